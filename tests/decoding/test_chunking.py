import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated, kinds, manifest, shared
from workbench.audio import RATE, Audio, read_audio
from workbench.decoding.chunking import CHUNKERS, cut_at
from workbench.decoding.transcription import _whole
from workbench.decoding.voice import Track
from workbench.mel import FFT, HOP, log_mel, log_mel_part, peak_power
from workbench.plugins.vllm.dialect import closed_pieces
from workbench.text.scoring import error_counts
from workbench.vocabulary import MULTILINGUAL


def noise(length):
    return np.random.default_rng(0).normal(0, 0.1, length).astype(np.float32)


def cuts(samples, **options):
    chosen = wb.Settings(**{"padding": "none"} | options)
    track = Track(Audio(samples), chosen)
    return list(_whole(CHUNKERS[chosen.chunking](track, chosen, 80))), track, chosen


@settings(max_examples=40)
@given(
    chunking=st.sampled_from(["sequential", "silence", "overlap"]),
    length=st.integers(HOP, 6 * RATE),
    window=st.integers(1, 3),
    seconds=st.floats(0, 15),
)
def test_windows_cover_the_audio_and_can_be_cut_again(chunking, length, window, seconds):
    options = {"chunk_length": window, "chunk_overlap": seconds, "silence_search": seconds}
    found, track, chosen = cuts(noise(length), chunking=chunking, **options)
    spans = [(round(cut.start * 100), round(cut.start * 100) + cut.frames) for cut in found]
    assert spans[0][0] == 0 and spans[-1][1] == length // HOP and found[-1].is_last
    for (start, end), (following, _) in itertools.pairwise(spans):
        assert start < following <= end and (following == end or chunking == "overlap")
    for cut in found:
        again = cut_at(track, chosen, 80, round(cut.start * RATE), cut.frames)
        assert cut.frames <= 100 * window and np.array_equal(again.mel, cut.mel)


@pytest.mark.parametrize(("search", "start"), [(5, 26.0), (1, 29.4)])
def test_the_cut_falls_in_the_quietest_moment_within_reach(search, start):
    samples = noise(31 * RATE)
    samples[26 * RATE : round(26.1 * RATE)] = 0
    samples[round(29.4 * RATE) : round(29.5 * RATE)] /= 10
    found, _, _ = cuts(samples, chunking="silence", silence_search=search)
    assert [cut.start for cut in found] == [0, start]


@settings(max_examples=30)
@given(length=st.integers(HOP, RATE), tail=st.sampled_from(["reflect", "zeros"]), data=st.data())
def test_a_part_of_the_mel_equals_that_part_of_the_whole(length, tail, data):
    samples = noise(length) * np.geomspace(1e-6, 1, length, dtype=np.float32)
    start = data.draw(st.integers(0, length // HOP - 1))
    end = data.draw(st.integers(start + 1, length // HOP))
    part = log_mel_part(samples, 80, start, end, tail, peak_power(samples, 80, tail, FFT))
    np.testing.assert_allclose(part, log_mel(samples, 80, tail=tail)[:, start:end], atol=1e-6)


@pytest.mark.parametrize(
    ("tokens", "times"),
    [
        ([0, "a"], []),
        ([0, "a", 50], [(0, 1)]),
        ([0, "a", 50, 100, "a"], [(0, 1)]),
        ([0, "a", 50, 100, "a", 150], [(0, 1), (2, 3)]),
    ],
)
def test_only_text_with_a_closing_timestamp_is_a_closed_piece(tokens, times):
    ids = [11 if token == "a" else MULTILINGUAL.first_timestamp + token for token in tokens]
    assert [piece[:2] for piece in closed_pieces(ids, 3000, MULTILINGUAL)] == times


def test_chinese_is_neither_lost_nor_doubled_where_windows_overlap():
    rows = [row for row in manifest() if row["path"].startswith("zh/aishell")][1:7]
    samples = np.concatenate([read_audio(shared(f"audio/{row['path']}")).samples for row in rows])
    run = emulated(samples, backend="vllm", language="zh", chunking="overlap", chunk_length=20)
    errors = error_counts("".join(row["text"] for row in rows), run.text, "zh", fold_chinese=True)
    assert len(run.windows) == 3 and errors.deletions + errors.insertions <= 4
    assert not {"words-lost", "words-doubled"} & set(kinds(run))
