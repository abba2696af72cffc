"""capture.py must work alone, so it repeats a few of the library's lines. They are held equal."""

import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import languages, traces, vocabulary
from workbench.backends import BACKENDS
from workbench.backends.faster_whisper.dialect import halved_cap
from workbench.checkpoints import open_checkpoint
from workbench.decoding import fallback, scores
from workbench.settings import Settings
from workbench.standalone import capture
from workbench.traces import archive

ratios = st.none() | st.sampled_from([0.5, 0.6, 2.4, 3.0])
means = st.none() | st.sampled_from([-2.0, -1.0, -0.2])


@given(st.tuples(ratios, means, ratios), st.tuples(ratios, means, ratios))
def test_the_gates_are_the_same(numbers, limits):
    names = ("compression_ratio", "avg_logprob", "no_speech_prob")
    attempt = traces.Attempt((), "eot", **dict(zip(names, numbers, strict=True)))
    gates = ("compression_ratio_threshold", "log_prob_threshold", "no_speech_threshold")
    settings = Settings(**dict(zip(gates, limits, strict=True)))
    for name in ("rejections", "is_silence"):
        theirs = getattr(capture, name)(vars(attempt), vars(settings))
        assert getattr(fallback, name)(attempt, settings) == theirs


@given(st.text(min_size=1).map(str.strip), *[st.integers(1, 448)] * 3)
def test_the_compression_ratio_and_the_halved_cap_are_the_same(text, prompt, forced, budget):
    assert fallback.compression_ratio(text) == capture.compression(text.encode())
    assert halved_cap(prompt, forced, budget) == capture.halved_cap(prompt, forced, budget)


@given(st.integers(0, 1000), st.floats(0, 0.999))
def test_a_row_of_logits_is_reduced_to_the_same_numbers(seed, masked):
    random = np.random.default_rng(seed)
    row = random.normal(0, 5, 3000).astype(np.float32)
    row[1:][random.random(2999) < masked] = -np.inf
    ours, theirs = scores.Summary(7), capture.Rows(7)
    ours.add(row, 3), theirs.add(row, 3)
    np.testing.assert_equal(ours.scores(traces.Evidence.MEASURED).arrays(), theirs.arrays())


def test_a_record_is_written_to_the_same_entries():
    record = {"a": [{"mel": np.zeros((80, 9000)), "x": np.float32("nan")}, {"mel": np.ones(3)}]}

    def entries(write):
        write(record, stream := io.BytesIO())
        with zipfile.ZipFile(stream) as file:
            return [(each.filename, each.compress_type, file.read(each)) for each in file.filelist]

    assert entries(archive.write) == entries(capture.write)


def test_tokens_are_spelled_the_same():
    own = open_checkpoint("tiny").vocabulary
    piece = capture.piece_reader(own.tokenizer)
    assert all(own.piece(token) == piece(token) for token in range(own.layout.eot))
    assert (tuple(capture.LANGUAGES.split()), capture.TASK_NAMES) == (
        languages.CODES,
        vocabulary.TASK_NAMES,
    )


@pytest.mark.parametrize(
    ("backend", "profile", "recorded"),
    [
        ("faster-whisper", "sequential", capture.FASTER_WHISPER),
        ("faster-whisper", "batched", capture.FASTER_WHISPER_BATCHED),
        ("transformers", "short-form", capture.TRANSFORMERS),
        ("trtllm", "example-file", capture.TRTLLM),
    ],
)
def test_a_capture_records_the_rules_that_the_profile_states(backend, profile, recorded):
    settings = BACKENDS[backend].profiles[profile].settings
    assert settings.replace(**recorded) == settings
