import numpy as np
import pytest
import torch
from transformers import WhisperProcessor

import workbench as wb
from tests.material import kinds, real, shared
from workbench.audio import RATE, read_audio
from workbench.backends import BACKENDS
from workbench.backends.base import Change
from workbench.checkpoints import open_checkpoint
from workbench.experiments.fidelity import reproduce
from workbench.plugins.transformers.running import loaded_model

ENGINE = BACKENDS["transformers"]
TALK = read_audio(wb.bundled("one-talker"))
LONG = read_audio(
    np.concatenate([TALK.samples, read_audio(wb.bundled("real-repeats")).samples] * 3)[: 36 * RATE]
)
ALL_FAIL = {"temperature": [0, 0.9], "log_prob_threshold": 0, "max_new_tokens": 12}


def run(audio, **options):
    return real(audio, backend="transformers", **options)


@pytest.mark.parametrize(
    ("audio", "options"),
    [
        (TALK, {"language": None, "max_new_tokens": 12}),
        (TALK, {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "initial_prompt": "ferry"}),
        (TALK, {"beam_size": 3, "without_timestamps": False, "log_prob_threshold": -9}),
        (TALK, ALL_FAIL | {"compression_ratio_threshold": 0.5, "no_speech_threshold": 0.9}),
        (
            TALK,
            {"padding": "mel", "suppress_tokens": [], "suppress_blank": False, "language": None},
        ),
        (LONG, {"profile": "long-form", "condition_on_previous_text": True}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_the_reference_agrees_token_for_token(audio, options, reference):
    trace = run(audio, replay=False, **options)
    result = reproduce(trace, audio, reference)
    assert (result.departures, result.mismatch) == ([], None)
    assert result.attempts >= len(trace.windows) > 0 and result.score_error < 1e-3
    assert (len(trace.windows) > 1) == (audio is LONG)


def test_short_form_decodes_again_what_follows_the_last_pair_of_timestamps():
    clip, options = shared("audio/long/librivox_sonnet3.mp3"), {"without_timestamps": False}
    engine, emulation = run(clip, replay=False, **options), run(clip, emulate=True, **options)
    assert [window.start for window in engine.windows] == [0, 29.48]
    assert (emulation.tokens, emulation.segments) == (engine.tokens, engine.segments)


def test_greedy_numbers_are_measured_and_beams_are_replayed():
    greedy, emulation = (run(TALK, max_new_tokens=6, emulate=e) for e in (False, True))
    ours, theirs = (t.windows[0].attempt.steps.after for t in (emulation, greedy))
    np.testing.assert_allclose(ours.logits, theirs.logits, atol=2e-3)
    assert (greedy.evidence, greedy.settings) == ("measured", emulation.settings)
    assert kinds(greedy) == ["truncated"]
    assert run(TALK, max_new_tokens=3, beam_size=2).evidence == "replayed"


def test_when_every_attempt_fails_the_last_is_kept():
    (window,) = run(TALK, replay=False, **ALL_FAIL | {"temperature": [0, 5]}).windows
    assert window.kept == 1 and window.attempts[0].avg_logprob > window.attempt.avg_logprob


def test_a_snippet_runs_on_transformers_and_gives_the_promised_text():
    checkpoint = open_checkpoint("tiny")
    options = {"initial_prompt": "'''\"Ferry\\", "no_repeat_ngram_size": 1, "max_new_tokens": 14}
    promised = run(TALK, emulate=True, **options)
    before = ENGINE.resolve({"language": "en"}, "short-form")
    code = ENGINE.snippet(Change(before, promised.settings, "short-form", checkpoint.vocabulary))
    names = {"model": loaded_model(checkpoint, "cpu", "float32"), "audio": TALK.samples}
    names["processor"] = WhisperProcessor.from_pretrained(checkpoint.folder)
    exec(code, names)
    assert names["text"].strip() == promised.text != ""


def test_a_run_leaves_torchs_random_stream_alone():
    state = torch.get_rng_state()
    run(TALK, temperature=1, max_new_tokens=2, replay=False)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"best_of": 2, "temperature": 1}, "one sample"),
        ({"no_speech_threshold": 0.5}, "also needs log_prob_threshold"),
        ({"profile": "long-form", "without_timestamps": True}, "seeks by timestamps"),
        ({"compute_type": "int8"}, "int8 is not available"),
        ({"padding": "none"}, "always pads"),
        ({"num_beams": 2}, "Did you mean 'beam_size'"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(options, words):
    with pytest.raises(wb.InputError, match=words):
        run(TALK, **options)


def test_a_release_that_cannot_be_recorded_is_refused(monkeypatch):
    monkeypatch.setattr("workbench.plugins.transformers.running.transformers.__version__", "4.46.3")
    with pytest.raises(wb.EngineError, match=r"4\.48 or later.*emulate"):
        wb.trace(wb.bundled("noise"), backend="transformers", model="tiny")
