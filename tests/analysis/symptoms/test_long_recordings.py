from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, kinds
from workbench.audio import read_audio
from workbench.traces import Attempt, AudioInfo, Segment, Window

CLIP = wb.bundled("one-talker")
TIMED = {"backend": "vllm", "language": "en", "without_timestamps": False, "timestamp_rules": True}


def found(run, kind):
    return [finding for finding in wb.inspect(run) if finding.kind == kind]


@pytest.fixture(scope="module")
def timed():
    return emulated(np.tile(read_audio(CLIP).samples, 2), **TIMED)


def test_an_ordinary_timed_run_has_no_findings(timed):
    assert len(timed.segments) > 2 and kinds(timed) == []


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([(0, 3), (2, 9)], []),
        ([(0, 3), (2, 4)], ["speech-skipped"]),
        ([(5, 6), (2, 7)], ["timestamps-backwards"]),
        ([(9, 8)], ["timestamps-backwards"]),
        ([(8, 11)], []),
        ([(8, 30)], ["timestamps-past-end"]),
        ([(10.2, 10.4)], ["timestamps-past-end"]),
    ],
)
def test_times_that_cannot_be_are_found(times, expected):
    segments = tuple(Segment(start, end, f" at {start}") for start, end in times)
    assert kinds(wb.Trace(segments, audio=AudioInfo("a", 10))) == expected


def test_times_on_a_slow_clock_drift_from_where_the_model_listened(timed):
    slow = tuple(replace(s, start=s.start / 2, end=s.end / 2) for s in timed.segments)
    (drift,) = found(replace(timed, segments=slow), "timestamps-drift")
    assert drift.details["by"] < -3 and "earlier" in drift.message


def test_text_with_no_closing_timestamp_is_skipped_speech():
    run = emulated(CLIP, **TIMED, max_new_tokens=6)
    (skipped,) = found(run, "speech-skipped")
    assert run.text == "" and skipped.details["text"].startswith("The fairy leaves")


def test_a_cut_through_a_word_is_found_and_a_cut_in_a_pause_is_not():
    plain = {"backend": "vllm", "language": "en"}
    assert found(emulated(CLIP, **plain, chunking="sequential", chunk_length=2), "words-lost")
    assert kinds(emulated(CLIP, **plain, chunking="silence", chunk_length=5)) == []


def test_overlapping_windows_that_are_only_joined_double_words():
    run = emulated(CLIP, backend="vllm", language="en", chunking="overlap", chunk_length=5)
    texts = [" It never waits for anyone.", " waits for anyone. We moved the meeting"]
    joined = tuple(Segment(3 * i, 3 * i + 3, text, i) for i, text in enumerate(texts))
    (doubled,) = found(replace(run, segments=joined), "words-doubled")
    assert (doubled.window, doubled.details["text"]) == (1, "waits for anyone")
    assert not found(run, "words-doubled")


@pytest.mark.parametrize("carries", [True, False])
def test_a_carried_loop_names_the_window_where_it_began(carries, clean, reference):
    vocabulary, loop = reference.checkpoint.vocabulary, " Thank you." * 9
    texts, windows = [" Good morning.", f" So.{loop}", loop, loop, " Goodbye."], []
    for i, text in enumerate(texts):
        context = vocabulary.encode("".join(texts[:i])) if carries else []
        attempt = Attempt(tuple(vocabulary.encode(text)), "eot")
        prompt = (*context, *clean.windows[0].prompt)
        windows.append(Window(30 * i, 30 * i + 30, 3000, prompt, (attempt,), 0))
    run = replace(
        clean,
        windows=tuple(windows),
        segments=tuple(Segment(30 * i, 30 * i + 30, text, i) for i, text in enumerate(texts)),
        settings=clean.settings.replace(condition_on_previous_text=True, chunking="sequential"),
    )
    spans = [(f.window, f.details["last_window"]) for f in found(run, "loop-carried")]
    assert spans == ([(1, 3)] if carries else [])


def test_a_capped_text_is_marked_where_it_is_cut():
    run = emulated(CLIP, max_new_tokens=14)
    (cut,) = found(run, "truncated")
    assert run.text.rstrip(".").endswith("anyone")  # which is said until 4.1 s
    assert 2.5 < cut.seconds < 4.5 and cut.until == run.windows[0].end
    assert (cut.character, cut.length, cut.step) == (len(run.text), 0, 13)
