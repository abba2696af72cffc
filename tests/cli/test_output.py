import errno
import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

import workbench as wb
from workbench.checkpoints import open_checkpoint
from workbench.cli import main, shell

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


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's files, which must be as they were afterwards."""
    monkeypatch.chdir(tmp_path)
    files = {
        "a.txt": b"words",
        "true.html": b"words",
        "m.csv": b"path,text,pred\na.wav,a,b\n",
        "ggml-base.bin": b"lmgg" + bytes(60),
        "tuned/model.safetensors": b'\x08\0\0\0\0\0\0\0{"a":{}}',
        "tuned/pytorch_model.bin": b"PK\3\4" + bytes(60),
        "tuned/config.json": b"{}",
        "tuned/merges.txt": b"a b",
        "blobs/4d7a": b'\x08\0\0\0\0\0\0\0{"a":{}}',
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "link.trace").symlink_to("tuned/config.json")
    yield tmp_path
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trace CLIP --backend=trtllm --model ggml-base.bin --out ggml-base.bin", "would be lost"),
        ("trace CLIP --backend=trtllm --model tuned --srt tuned/model.safetensors", "a model's"),
        ("trace CLIP --backend=trtllm --model tuned --vtt tuned/merges.txt", "a model's"),
        ("trace CLIP --backend=trtllm --model tiny --out blobs/4d7a", "a model's"),
        ("inspect a.txt --model tuned --out tuned/pytorch_model.bin", "a model's"),
        ("inspect a.txt --model tuned --out link.trace", "a model's"),
        ("shrink a.trace --model tuned --out tuned/config.json", "a model's"),
        ("diagnose CLIP a.txt --model tiny --script ./a.txt", "also an input"),
        ("compare a.txt a.txt --reference true.html --report true.html", "also an input"),
        ("triage m.csv --out m.csv", "also an input"),
        ("diagnose CLIP --model tiny --script why.html --report why.html", "twice"),
        ("explain a.txt --script why.md --report tuned/../why.md", "twice"),
        ("diagnose CLIP --model tiny --out why --srt why", "twice"),
    ],
)
def test_no_output_replaces_an_input_a_model_or_another_output(folder, capsys, line, words):
    assert main([CLIP if word == "CLIP" else word for word in line.split()]) == 2
    assert words in capsys.readouterr().err


def test_python_spares_a_model_too_but_replaces_a_trace_of_any_name(folder):
    run = wb.load("a.txt")
    with pytest.raises(wb.InputError, match="a model's file"):
        run.save("ggml-base.bin")
    assert wb.load(run.save(run.save("run.bin"))).text == "words"


def test_a_new_commands_outputs_are_checked_with_no_code_of_its_own(folder, monkeypatch, capsys):
    class Copy(shell.Command):
        def arguments(self, parser):
            parser.add_argument("source")
            parser.add_argument("--out")

    monkeypatch.setitem(shell.COMMANDS, "copy", Copy())
    assert main(["copy", "a.txt", "--out", "a.txt"]) == 2
    assert "also an input" in capsys.readouterr().err


def test_a_crash_does_not_exit_as_findings_do(folder, monkeypatch, capsys):
    monkeypatch.setattr(wb, "inspect", lambda *_, **__: [][0])
    assert main(["inspect", "a.txt", "--strict"]) == 4
    said = capsys.readouterr().err
    assert "internal error" in said and "IndexError" in said and "Traceback" not in said


def test_an_interrupted_diagnosis_is_printed_and_exits_as_interrupted(monkeypatch, capsys):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("workbench.experiments.diagnose.explain", stop)
    assert main(["diagnose", CLIP, *QUICK, "--json"]) == 130
    assert json.loads(capsys.readouterr().out)["complete"] is False


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "check --model models/ggml-base.bin",
            "The model file models/ggml-base.bin does not exist",
        ),
        ("check --model pointer.bin", "pointer.bin is a Git LFS pointer"),
        ("check --model cloned", "config.json is a Git LFS pointer"),
        ("trace CLIP --backend=trtllm --model half", "model.safetensors is a Git LFS pointer"),
        ("trace pointer.wav --backend=trtllm --model tiny", "pointer.wav is a Git LFS pointer"),
        ("inspect pointer.trace", "pointer.trace is a Git LFS pointer"),
        ("triage pointer.csv", "pointer.csv is a Git LFS pointer"),
    ],
)
def test_a_file_that_is_not_really_there_is_named(folder, capsys, line, words):
    for name in ("cloned", "half"):
        (folder / name).mkdir()
    shutil.copy(open_checkpoint("tiny").folder / "config.json", folder / "half")
    names = [f"pointer.{suffix}" for suffix in ("bin", "wav", "trace", "csv")]
    for name in (*names, "cloned/config.json", "half/model.safetensors"):
        (folder / name).write_text("version https://git-lfs.github.com/spec/v1\nsize 151061672\n")
    assert main([CLIP if word == "CLIP" else word for word in line.split()]) == 2
    assert words in capsys.readouterr().err


def test_a_reference_file_that_is_missing_is_not_scored_as_the_text(folder):
    with pytest.raises(wb.InputError, match=r"my reference\.txt does not exist"):
        wb.inspect("a.txt", reference="my reference.txt")
