import json
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.material import ROOT, emulated, kinds, real, shared
from workbench.audio import read_audio
from workbench.cli import main
from workbench.cli.explaining import REPORTED

CLIP = str(wb.bundled("two-talkers"))
TRACE = ["trace", CLIP, "--backend", "trtllm", "--model", "tiny"]


@pytest.fixture
def answer(capsys):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_demo_shows_a_loop_on_one_side_and_none_on_the_other(answer, tmp_path):
    result = answer("demo", "--out", tmp_path / "new")
    assert result["findings"]["a"][0]["kind"] == "loop"
    assert "loop" not in [finding["kind"] for finding in result["findings"]["b"]]
    assert result["evidence"] == {"a": "emulated", "b": "measured"}
    assert result["explanation"]["verdict"] == "rescued"
    assert result["cause"] == ["temperature", "compression_ratio_threshold"]
    assert "generate" in result["fixes"][0]["snippet"]
    assert [wb.load(file).backend for file in result["traces"]] == ["trtllm", "faster-whisper"]
    assert "Change for A" in (tmp_path / "new" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", [1, 2])
def test_the_demo_holds_under_small_noise_and_other_seeds(seed):
    samples = read_audio(CLIP).samples
    noisy = samples + np.random.default_rng(seed).normal(0, samples.std() / 316, len(samples))
    assert "loop" in kinds(emulated(noisy))
    assert "loop" not in kinds(real(noisy, seed=seed, replay=False, **REPORTED))


def test_trace_inspect_compare_and_report_work_from_each_others_files(answer, looping, tmp_path):
    a, b = tmp_path / "a.trace", tmp_path / "b.trace"
    traced = answer(*TRACE, "--language", "en", "--out", a)
    assert (traced["tokens"], traced["text"], traced["evidence"]) == (
        looping.tokens,
        looping.text,
        "emulated",
    )
    assert traced["segments"][0].keys() == {"start", "end", "text"}
    assert answer("inspect", a)["findings"] == traced["findings"] != []
    answer(*TRACE, "--set", "no_repeat_ngram_size=3", "--set", "suppress_tokens=[1, 2]", "--out", b)
    compared = answer("compare", a, b, "--report", tmp_path / "ab.html")
    assert compared["settings"].keys() == {"no_repeat_ngram_size", "suppress_tokens"}
    assert compared["first_difference"]["step"] > 0
    assert answer("report", b, "--out", tmp_path / "b.html") == {"report": str(tmp_path / "b.html")}


def test_strict_turns_findings_into_status_1(capsys):
    looped, fine = (
        str(shared("cases/loop-trtllm.txt")),
        str(shared("cases/loop-faster-whisper.txt")),
    )
    assert [main(["inspect", looped]), main(["inspect", looped, "--strict"])] == [0, 1]
    assert main(["inspect", fine, "--strict"]) == 0
    assert "“欸” repeats 30 times" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trace", "gone.wav", *TRACE[2:]], "gone.wav does not exist"),
        (["trace", __file__, *TRACE[2:]], "is not audio"),
        ([*TRACE, "--model", "tinny"], "Did you mean 'tiny'"),
        ([*TRACE, "--backend", "fasterwhisper"], "Did you mean 'faster-whisper'"),
        ([*TRACE, "--profile", "tritn"], "Did you mean 'triton'"),
        ([*TRACE, "--language", "english"], "Did you mean 'en'"),
        ([*TRACE, "--set", "beams_size=2"], "Did you mean 'beam_size'"),
        ([*TRACE, "--set", "beam_size=two"], "whole number"),
        ([*TRACE, "--set", "beam_size"], "KEY=VALUE"),
        ([*TRACE, "--set", "vocabulary=larg-v3"], "Did you mean 'large-v3'"),
        ([*TRACE, "--device", "gpu"], "Unknown device"),
        ([*TRACE, "--out", CLIP], "would be lost"),
        (["inspect", CLIP], "is not text"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(capsys, arguments, words):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1 and words in printed.err


def test_a_transcript_cannot_steer_the_terminal(capsys, tmp_path):
    (tmp_path / "a.txt").write_text("\x1b[2Jhello")
    main(["inspect", str(tmp_path / "a.txt")])
    assert capsys.readouterr().out.startswith("\\x1b[2Jhello")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["inspect", ROOT / "data/README.md"], ["check", "--model=tiny"]]
)
def test_light_commands_import_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "workbench", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "workbench.cli" in imported
    assert not imported & {"torch", "matplotlib", "ctranslate2", "librosa"}
