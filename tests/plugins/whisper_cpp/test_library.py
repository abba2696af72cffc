"""The real library. A trace is `measured` only if the emulation's search made its every choice."""

import sys

import numpy as np
import pytest

import workbench as wb
from tests.material import shared
from workbench.audio import RATE, read_audio
from workbench.backends import BACKENDS
from workbench.backends.base import Change
from workbench.checkpoints import open_checkpoint
from workbench.experiments.fidelity import TIE, reproduce
from workbench.plugins.whisper_cpp import running
from workbench.plugins.whisper_cpp.decoders import Stream
from workbench.plugins.whisper_cpp.library import model_file

ONE, TWO = wb.bundled("one-talker"), wb.bundled("two-talkers")
BRIEF = {"audio_ctx": 256, "clip_timestamps": [0, 2.5], "temperature": 0}  # the encoder is the cost
SILENCE = np.zeros(3 * RATE, np.float32)


def cpp(audio, **options):
    usual = {"backend": "whisper.cpp", "model": "tiny", "device": "cpu", "n_threads": 1}
    return wb.trace(audio, **usual | {"listen": False, "replay": False} | options)


def logit_error(run):
    """Between the library and the reference, whose prompt and features are the emulation's."""
    errors = [
        abs(logit - steps.before.logits[step][steps.before.ids[step] == token][0])
        for steps in (attempt.steps for window in run.windows for attempt in window.attempts)
        for step, (token, logit) in enumerate(
            zip(steps.after.ids[:, 0], steps.after.logits[:, 0], strict=True)
        )
        if token in steps.before.ids[step]
    ]
    return max(errors)


def test_the_reference_writes_what_the_library_does_up_to_a_near_tie(reference):
    run = cpp(ONE, replay=True)
    result = reproduce(run, run.recording, reference)
    assert (run.evidence, run.settings.compute_type, result.mismatch) == (
        "measured",
        "float16",
        None,
    )
    assert all(departure.gap < TIE["float16"] for departure in result.departures)
    assert "harbor" in run.text and "1.8.5" in run.notes[0] and logit_error(run) < 0.6


def test_discarded_attempts_of_random_beams_are_measured_on_any_number_of_threads():
    strict = {"temperature": [0, 0.6], "log_prob_threshold": 0, "initial_prompt": " Ferries 欸"}
    run = cpp(ONE, profile="cli", replay=True, n_threads=2, beam_size=3, **BRIEF | strict)
    first, second = run.windows[0].attempts
    assert (first.rejected_by, second.temperature) == (("log_prob_threshold",), 0.6)
    assert first.steps.after.evidence == second.steps.after.evidence == "measured"
    assert logit_error(run) < 0.6  # so the second attempt really lost its prompt


def test_a_short_audio_ctx_loses_speech():
    with pytest.warns(match="audio-ctx-short.* first 5.12 s"):
        run = cpp(ONE, audio_ctx=256, without_timestamps=True, temperature=0)
    assert "harbor" in run.text and "room" not in run.text


def test_context_carries_over_inside_a_file():
    samples = read_audio(ONE).samples
    twice = np.concatenate([np.pad(samples, (0, 30 * RATE - len(samples))), samples])
    run = cpp(twice, replay=True, attends_to_padding=False, without_timestamps=True, temperature=0)
    layout, (first, second) = run.spelling.layout, run.windows
    assert second.prompt[1 : second.prompt.index(layout.sot)] == first.attempt.chosen(layout.eot)
    assert logit_error(run) < 0.6  # so the library really had that prompt


def test_silence_is_written_down_in_symbols_and_the_gate_never_fires():
    run = cpp(SILENCE, replay=True, no_speech_threshold=0.1, log_prob_threshold=0, temperature=0)
    assert run.text == "[BLANK_AUDIO]" and run.evidence == "measured"
    assert run.windows[0].attempt.no_speech_prob > 0.6


def test_the_gate_does_fire_right_after_the_language_is_detected():
    run = cpp(SILENCE, language="auto", no_speech_threshold=0.1, log_prob_threshold=0)
    (window,) = run.windows
    assert (run.text, window.kept, len(window.attempts)) == ("", None, 1)


def test_the_default_language_is_english():
    clip = shared("audio/zh/fleurs_zh_006.wav")
    assert cpp(clip, temperature=0).text.isascii()
    assert cpp(clip, language="auto", temperature=0).language == "zh"


@pytest.mark.filterwarnings("ignore:audio-ctx-short")
def test_beams_differ_from_call_to_call():
    options = {"profile": "cli", "beam_size": 2, **BRIEF}
    runs = [cpp(TWO, earlier_calls=calls, **options) for calls in (0, 0, 2)]
    assert runs[0].tokens == runs[1].tokens != runs[2].tokens
    assert runs[2].evidence == "measured"


@pytest.mark.filterwarnings("ignore:audio-ctx-short")
def test_a_library_that_parts_from_its_emulation_is_replayed(monkeypatch):
    followed = cpp(TWO, profile="cli", **BRIEF)
    monkeypatch.setattr(running, "Stream", lambda seed: Stream(seed + 9))
    run = cpp(TWO, profile="cli", replay=True, **BRIEF)
    assert (run.text, run.evidence) == (followed.text, "replayed")
    assert "parted from its emulation at step" in run.notes[1]


def test_an_abort_costs_one_run(monkeypatch):
    order = running._order

    def impossible(*arguments):
        given = order(*arguments)
        return given | {"members": given["members"] | {"audio_ctx": 8, "prompt_tokens": [10**6]}}

    monkeypatch.setattr(running, "_order", impossible)
    with pytest.raises(wb.EngineError, match=r"process ended \(Abort.*GGML_ASSERT"):
        cpp(SILENCE)


@pytest.mark.parametrize("length", [1, 1700])
def test_less_than_a_tenth_of_a_second_gives_nothing(length):
    assert cpp(SILENCE[:length]).windows == cpp(SILENCE[:length], emulate=True).windows == ()


@pytest.mark.filterwarnings("ignore:audio-ctx-short")
def test_the_librarys_snippet_gives_the_fixed_text(tmp_path):
    fix = {"beam_size": 2, "best_of": 3, "suppress_tokens": [-1], "attends_to_padding": False}
    after = cpp(TWO, initial_prompt="it's \"'''\n); #", **BRIEF | fix)
    before = BACKENDS["whisper.cpp"].resolve({}, "library")
    before = before.replace(compute_type=after.settings.compute_type)  # the model file's
    code = BACKENDS["whisper.cpp"].snippet(
        Change(before, after.settings, "library", after.spelling)
    )
    names = {"model_path": str(model_file(open_checkpoint("tiny"))[0])}
    names["audio_path"] = after.recording.samples
    exec(code.replace("audio_path,", "audio_path, n_threads=1,"), names)
    assert " ".join(segment.text for segment in names["segments"]) == after.text


def test_without_the_library_it_is_emulated_and_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "_pywhispercpp", None)
    run = cpp(SILENCE)
    assert (run.evidence, run.text) == ("emulated", "[BLANK_AUDIO]")
    assert "pip install pywhispercpp==1.5.1" in " ".join(run.notes)
