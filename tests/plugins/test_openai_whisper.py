import sys

import numpy as np
import pytest
import whisper

import workbench as wb
from workbench.audio import RATE, Audio, read_audio
from workbench.backends import BACKENDS
from workbench.backends.base import Change
from workbench.checkpoints import open_checkpoint
from workbench.experiments.fidelity import TIE, reproduce
from workbench.plugins.openai_whisper.running import loaded_model

ENGINE = BACKENDS["openai-whisper"]
NASTY = "-it's \"''' \\n\n); import os #"
pytestmark = pytest.mark.filterwarnings("ignore:FP16 is not supported")


@pytest.fixture(scope="module")
def clip():
    return Audio(read_audio(wb.bundled("two-talkers")).samples[: 4 * RATE])


@pytest.fixture(scope="module")
def model():
    return loaded_model(open_checkpoint("tiny"), "cpu")


def original(audio, **options):
    usual = {"backend": "openai-whisper", "model": "tiny", "device": "cpu", "language": "en"}
    return wb.trace(audio, **usual | {"replay": False} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"language": None, "temperature": [0, 0.6], "log_prob_threshold": -0.01, "best_of": 2},
        {"beam_size": 3, "patience": 1.5, "length_penalty": 0.5, "suppress_tokens": [13]},
        {"beam_size": 2, "max_new_tokens": 6, "clip_timestamps": [0, 2, 2, 99], "max_context": 224}
        | {"initial_prompt": "Notes:", "carry_initial_prompt": True, "without_timestamps": True},
    ],
    ids=str,
)
def test_the_reference_does_what_openai_whisper_does(reference, clip, options):
    run = original(clip, **{"temperature": 0} | options)
    result = reproduce(run, clip, reference)
    assert result.mismatch is None and result.score_error < 1e-3
    assert [d for d in result.departures if d.gap > TIE["float32"]] == []
    assert result.attempts == sum(len(window.attempts) for window in run.windows) > 0
    assert run.evidence == ("text-only" if "beam_size" in options else "measured")


def test_a_capture_holds_the_callers_own_call(reference, model, clip, tmp_path):
    options = {"language": "English", "suppress_tokens": "13,11", "word_timestamps": True}
    with wb.capture(model, name="tiny", replay=False) as runs:
        result = whisper.transcribe(model, clip.samples, temperature=0, sample_len=12, **options)
    run = wb.load(runs[0].save(tmp_path / "run.trace"))
    asked = {"language": "en", "suppress_tokens": [11, 13], "word_timestamps": True, "seed": None}
    assert run.settings == ENGINE.resolve(
        asked | {"temperature": 0, "max_new_tokens": 12}, "function"
    )
    assert (run.text, run.audio.sha256) == (result["text"].strip(), clip.sha256)
    assert run.segments[0].words and run.windows[0].attempt.steps.before.evidence == "measured"
    assert whisper.transcribe is whisper.Whisper.transcribe


def test_a_capture_that_sees_no_call_says_so(model):
    with pytest.warns(match="saw no call"), wb.capture(model):
        pass


def test_both_snippets_give_the_fixed_text(model, clip, tmp_path, monkeypatch):
    fix = {"language": "en", "initial_prompt": NASTY, "temperature": 0, "beam_size": 1}
    after = original(clip, suppress_tokens=[-1, 814], **fix)

    def command(words, check):
        """The real command, in this process and on the checkpoint's weights."""
        monkeypatch.setattr(sys, "argv", [*words, "-o", str(tmp_path), "-f", "txt"])
        sys.modules["whisper.transcribe"].cli()

    monkeypatch.setattr("subprocess.run", command)
    monkeypatch.setattr(whisper, "load_model", lambda *_, **__: model)
    monkeypatch.setattr(whisper.audio, "load_audio", lambda file: clip.samples)  # it needs ffmpeg
    names = {"model": model, "audio": clip.samples, "model_name": "tiny"}
    names["audio_path"] = str(tmp_path / "clip.wav")
    for profile in ENGINE.profiles:
        change = Change(ENGINE.resolve({}, profile), after.settings, profile, after.spelling)
        exec(ENGINE.snippet(change), names)
    written = (tmp_path / "clip.txt").read_text().split()
    assert names["result"]["text"].split() == written == after.text.split()


def test_the_function_and_the_command_have_different_defaults():
    found = wb.compare_setups("openai-whisper", {"backend": "openai-whisper", "profile": "cli"})
    assert [(d.name, d.a, d.b) for d in found.settings] == [("beam_size", 1, 5), ("best_of", 1, 5)]


def test_a_missing_package_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "whisper", None)
    with pytest.raises(wb.EngineError, match="pip install openai-whisper"):
        original(np.zeros(RATE))
