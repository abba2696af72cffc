import errno
import json
import os
import resource
import subprocess
import sys

import pytest

import workbench as wb
from workbench.cli import main

CLIP = str(wb.bundled("one-talker"))
QUICK = ["--backend=trtllm", "--model=tiny", "--set=max_new_tokens=2", "--set=padding=none"]


@pytest.fixture
def full_disk(monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        (["trace", CLIP, *QUICK, "--out", "a.trace", "--srt", "a.srt"], "text"),
        (["sweep", CLIP, *QUICK, "--out", "."], "ranking"),
        (["triage", "m.csv", "--out", "rows.csv"], "scores"),
        (["compare", "a.txt", "a.txt", "--report", "a.html"], "findings"),
    ],
)
def test_a_result_is_printed_though_it_cannot_be_saved(
    arguments, key, full_disk, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text("text,pred\na,b\n")
    (tmp_path / "a.txt").write_text("words")
    assert main([*arguments, "--json"]) == 2
    printed = capsys.readouterr()
    data = json.loads(printed.out)
    assert data[key] and data["not_saved"] and not data.get("report")
    assert printed.err.count("No space left") == len(data["not_saved"])
    assert not any((tmp_path / name).exists() for name in data["not_saved"])
    assert main(arguments) == 2
    assert "(not saved)" in capsys.readouterr().out.splitlines()[-1]


def test_a_folder_that_goes_during_the_run_costs_only_the_file(tmp_path, monkeypatch, capsys):
    (text := tmp_path / "a.txt").write_text("words")
    compare = wb.compare

    def meanwhile(*sides, **options):
        (tmp_path / "out").write_text("a file, where the folder was to be")
        return compare(*sides, **options)

    monkeypatch.setattr(wb, "compare", meanwhile)
    assert main(["compare", str(text), str(text), "--report", str(tmp_path / "out/a.html")]) == 2
    printed = capsys.readouterr()
    assert "words" in printed.out and "not a writable folder" in printed.err


def test_a_trace_is_not_written_over_another_recording(tmp_path, capsys):
    (other := tmp_path / "other.flac").write_bytes(sound := wb.bundled("noise").read_bytes())
    assert main(["trace", CLIP, *QUICK, "--out", str(other)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, other.read_bytes()) == ("", sound) and "is a recording" in printed.err


@pytest.mark.parametrize("command", ["compare", "explain"])
def test_a_reports_suffix_is_refused_before_anything_is_read(command, tmp_path, capsys):
    assert main([command, "absent.txt", "absent.txt", "--report", str(tmp_path / "a.pdf")]) == 2
    assert "must end in .html" in capsys.readouterr().err


def test_standard_output_that_takes_no_more_gets_one_line(tmp_path):
    (tmp_path / "a.txt").write_text("words")
    with (tmp_path / "out").open("w") as out:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "workbench", "inspect", tmp_path / "a.txt"],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1)),
        )
    assert done.returncode == 2
    assert done.stderr == "workbench: Cannot write to standard output: File too large.\n"
