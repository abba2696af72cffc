import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import PLAIN
from workbench.audio import RATE, Audio, read_audio
from workbench.backends import BACKENDS
from workbench.backends.base import Change, Route
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.backends.levelling import SOURCE
from workbench.backends.setup import Setup
from workbench.checkpoints import open_checkpoint
from workbench.decoding.voice import levelled
from workbench.experiments.runner import run_all

RUN = PLAIN | {"model": "tiny", "device": "cpu", "language": "en"}


@pytest.fixture(scope="module")
def uneven():
    """One talker, who is 50 dB quieter after the first sentence."""
    samples = read_audio(wb.bundled("one-talker")).samples[: 6 * RATE].copy()
    samples[int(2.6 * RATE) :] *= 0.003
    return Audio(samples)


@pytest.fixture(scope="module")
def emulations(uneven):
    setups = [Setup.of("faster-whisper", emulate=True, level_audio=on, **RUN) for on in (0, 1)]
    return [decoding.trace for decoding in run_all([(setup, uneven) for setup in setups])]


@given(st.integers(0, 40_000), st.integers(0, 99), st.sampled_from([0, 1e-6, 0.01, 1]))
def test_the_pasted_function_equals_ours(length, seed, scale):
    random, names = np.random.default_rng(seed), {}
    swell = 10 ** np.linspace(*random.uniform(-4, 0, 2), length)
    samples = (scale * swell * random.uniform(-1, 1, length)).astype(np.float32)
    exec(SOURCE, names)
    assert np.array_equal(names["level"](samples), levelled(samples))


def test_quiet_speech_beside_loud_speech_is_heard_among_batched_variants(emulations):
    plain, even = emulations
    assert len(even.text.split()) >= len(plain.text.split()) + 4


@pytest.mark.parametrize("backend", ["faster-whisper", "transformers"])
def test_a_real_engine_gets_the_levelled_audio(backend, uneven):
    run = wb.trace(uneven, backend=backend, level_audio=True, replay=False, **RUN)
    setups = [Setup.of(backend, emulate=True, level_audio=on, **RUN) for on in (0, 1)]
    plain, even = run_all([(setup, uneven) for setup in setups])
    assert run.tokens == even.trace.tokens != plain.trace.tokens
    assert run.settings.level_audio and run.audio.sha256 == uneven.sha256


def test_the_snippet_gives_the_levelled_text(uneven, emulations):
    plain, even = emulations
    change = Change(plain.settings, even.settings, plain.profile, even.spelling)
    names = {"model": whisper_model(open_checkpoint("tiny"), "cpu"), "audio": uneven.samples}
    exec(BACKENDS["faster-whisper"].snippet(change), names)
    assert "".join(segment.text for segment in names["segments"]).strip() == even.text


def test_every_profile_takes_it_as_host_code():
    vocabulary = open_checkpoint("tiny").vocabulary
    for backend in BACKENDS.values():
        for profile in backend.profiles:
            before, after = (backend.resolve({"level_audio": on}, profile) for on in (0, 1))
            assert backend.support("level_audio", profile).route is Route.HOST
            assert "level_audio" not in backend.lacks(after, profile)
            code = backend.snippet(Change(before, after, profile, vocabulary))
            assert code.startswith(SOURCE) and compile(code, "snippet", "exec")
