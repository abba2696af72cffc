import os
import stat
import subprocess
import sys

import pytest

import workbench as wb
from tests.material import transcript
from workbench.files import replacing, writable


def test_a_write_that_fails_leaves_the_old_file_and_no_litter(tmp_path):
    file = tmp_path / "kept"
    file.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "old")


def test_an_output_may_not_replace_an_input_or_a_folder(tmp_path):
    (tmp_path / "in").write_text("x")
    with pytest.raises(wb.InputError, match="also an input"):
        writable(tmp_path / "sub" / ".." / "in", keep=(tmp_path / "in",))
    with pytest.raises(wb.InputError, match="is a folder"):
        writable(tmp_path)
    with pytest.raises(wb.InputError, match="not a writable folder"):
        writable(tmp_path / "in" / "out")


def write(path):
    with replacing(path) as stream:
        stream.write(b"new")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode_and_a_link_its_target(tmp_path, mode):
    (file := tmp_path / "file").write_text("old")
    file.chmod(mode)
    (link := tmp_path / "link").symlink_to(file)
    write(link)
    assert (link.is_symlink(), file.read_text()) == (True, "new")
    assert stat.S_IMODE(file.stat().st_mode) == mode


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    transcript("words").save(pipe)
    (tmp_path / "a.trace").write_bytes(os.read(reader, 1 << 16))
    os.close(reader)
    assert pipe.is_fifo() and wb.load(tmp_path / "a.trace").text == "words"


@pytest.mark.parametrize("name", ["take.flac", "take"])
def test_only_audio_replaces_a_recording(tmp_path, name):
    (file := tmp_path / name).write_bytes(sound := wb.bundled("noise").read_bytes())
    with pytest.raises(wb.InputError, match="is a recording"):
        transcript("words").save(file)
    assert file.read_bytes() == sound
    with replacing(file) as stream:
        stream.write(other := wb.bundled("one-talker").read_bytes())
    assert file.read_bytes() == other


@pytest.mark.parametrize("name", ["x" * 300, "new/" + "x" * 300, "x" * 300 + "/a"])
def test_a_name_that_is_too_long_is_refused_before_the_work(tmp_path, name):
    with pytest.raises(wb.InputError, match="too long"):
        writable(tmp_path / name)


AS_NOBODY = """
import os, sys
from workbench.files import InputError, writable
if os.getuid() == 0:
    os.setuid(65534)
try:
    writable(sys.argv[1])
except InputError as error:
    print(error)
"""


def test_a_locked_folder_is_refused_in_words(tmp_path):
    (tmp_path / "locked").mkdir(mode=0)
    command = [sys.executable, "-c", AS_NOBODY, tmp_path / "locked" / "sub" / "a.html"]
    assert subprocess.check_output(command, text=True).endswith("Permission denied.\n")
    (tmp_path / "locked").chmod(0o700)


def test_the_suffix_of_a_report_decides_or_is_refused(tmp_path):
    run = transcript("words")
    assert wb.report(run, tmp_path / "a.MD").read_text("utf-8") == wb.summary(run)
    assert "<html" in wb.report(run, tmp_path / "a.htm").read_text("utf-8")
    with pytest.raises(wb.InputError, match=r"must end in \.html"):
        wb.report(run, tmp_path / "a.pdf")
    assert not (tmp_path / "a.pdf").exists()


def test_a_trace_under_the_name_of_another_format_draws_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="End the name in .trace"):
        wb.Trace(()).save(tmp_path / "a.srt")
    assert wb.load(tmp_path / "a.srt").text == ""
