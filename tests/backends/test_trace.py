"""What holds on every backend."""

import huggingface_hub
import numpy as np
import pytest

import workbench as wb
from tests.material import PLAIN, kinds, real
from workbench.audio import RATE, read_audio
from workbench.backends import BACKENDS

SPEECH = read_audio(wb.bundled("one-talker")).samples[RATE // 4 :]
BRIEF = {"beam_size": 1, "temperature": 0, "max_new_tokens": 4, "without_timestamps": True}


# whisper.cpp has no cap to set, and its own tests hold that it skips so short a clip.
@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "whisper.cpp"])
@pytest.mark.parametrize("seconds", [0.05, 30])
def test_a_twentieth_of_a_second_and_exactly_30_s_are_one_window(backend, seconds):
    run = real(np.resize(SPEECH, round(seconds * RATE)), backend=backend, replay=False, **BRIEF)
    assert [(window.start, window.end) for window in run.windows] == [(0, seconds)]


def test_a_cached_model_needs_no_network(monkeypatch, clean):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    assert real(wb.bundled("one-talker"), **BRIEF).tokens == clean.tokens[:4]


def test_a_model_that_cannot_be_fetched_is_an_engine_error_that_says_so(monkeypatch):
    def unreachable(*arguments, **options):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    with pytest.raises(wb.EngineError, match=r"not in the cache.*unreachable"):
        real(SPEECH, model="someone/never-fetched")


@pytest.mark.parametrize("emulate", [True, False])
def test_a_spoken_window_dropped_as_silence_is_found_on_the_engine_as_in_emulation(emulate):
    gates = {"no_speech_threshold": 0, "log_prob_threshold": 0}
    run = real(wb.bundled("one-talker"), emulate=emulate, **PLAIN, **gates)
    assert (run.text, kinds(run)) == ("", ["speech-skipped"])
