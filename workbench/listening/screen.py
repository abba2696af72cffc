"""The screen: takes a window at its word if its own steps raise no doubt."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.evidence.witnesses import Seconds
from workbench.analysis.symptoms import SYMPTOMS, Expected
from workbench.audio import RATE, Audio
from workbench.decoding.voice import Span, Track
from workbench.listening.listener import measured_words
from workbench.text.repeats import find_repeats
from workbench.text.words import gaps, letters, words_of
from workbench.traces import Trace, Window
from workbench.traces.hearing import Hearing, Passage

_SCRAP = 0.5  # seconds of a phrase that may lie outside the trusted windows
_FEWEST_UNVOICED = 3  # words; a single one's attention can be anywhere


def unattended(passage: Passage, hearing: Hearing, least: float) -> Iterator[Seconds]:
    """The voice that none of a passage's words accounts for, from `least` seconds on."""
    moments = [passage.start, *(word[0] for word in passage.words), passage.end]
    for start, end in itertools.pairwise(moments):
        if hearing.voiced(start, end) > least:
            yield start + thresholds.WORD_SECONDS, end


def mumbled(passage: Passage) -> Iterator[Seconds]:
    """Where a passage's words are unsure, or crowd together with nothing in the audio for it."""
    for first in range(len(passage.words) - thresholds.CROWD_WORDS + 1):
        words = passage.words[first : first + thresholds.CROWD_WORDS]
        start, end = words[0][0], words[-1][0]
        is_unsure = np.mean([word[1] for word in words]) < thresholds.MUMBLED
        owed = passage.dependence[first : first + thresholds.CROWD_WORDS]
        is_owed = bool(owed) and np.mean(owed) >= thresholds.OWED
        if is_unsure or (end - start < thresholds.CROWD_SECONDS and not is_owed):
            yield start, end


def is_garbled(passage: Passage) -> bool:
    return not passage.clear or loops(passage)


def loops(passage: Passage) -> bool:
    return bool(find_repeats("".join(word[2] for word in passage.words)))


def has_voice(hearing: Hearing, moment: float) -> bool:
    return hearing.voiced(moment - thresholds.VOICE_REACH, moment + thresholds.VOICE_REACH) > 0


def trusted_windows(run: Trace, audio: Audio, hearing: Hearing) -> Iterator[Passage]:
    """The run's own words, for each window in which nothing raises a doubt."""
    if not (run.windows and run.settings and run.spelling):
        return
    suspect = (symptom for symptom in SYMPTOMS.values() if symptom.raises_doubt)
    flagged = {found.window for symptom in suspect for found in symptom.find(run, Expected())}
    edges = [0.0, *(window.start for window in run.windows[1:]), audio.seconds]
    track = Track(audio, run.settings)
    for index, window in enumerate(run.windows):
        passage = _own_words(run, index, window, track, edges[index], edges[index + 1])
        if passage is None or flagged & {index, None} or is_garbled(passage):
            continue
        unvoiced = sum(not has_voice(hearing, word[0]) for word in passage.words)
        is_voiced = unvoiced < min(_FEWEST_UNVOICED, len(passage.words))
        doubts = [*unattended(passage, hearing, thresholds.UNATTENDED), *mumbled(passage)]
        if is_voiced and not doubts:
            yield passage


def _own_words(
    run: Trace, index: int, window: Window, track: Track, start: float, end: float
) -> Passage | None:
    attempt, spelling = window.attempt, run.spelling
    steps = attempt.steps if attempt else None
    if not (attempt and spelling and steps and steps.attention is not None):
        return None
    language = spelling.layout.language_of(window.prompt) or "en"
    spoken, probability = steps.spoken or (language, None)
    if spoken != language or (spelling.layout.translate in window.prompt and spoken != "en"):
        return None
    offset = track.sample_at(window.start) / RATE
    decoded = measured_words(attempt.tokens, steps, spelling)
    # What a window wrote and no segment kept is not in the text.
    kept = "".join(segment.text for segment in run.segments if segment.window == index)
    differences = gaps([letters(w.text) for w in decoded], [w.key for w in words_of(kept)])
    lost = {number for gap in differences for number in gap.a}
    words = tuple(
        (track.in_recording(offset + word.moment), word.logprob, word.text)
        for number, word in enumerate(decoded)
        if number not in lost
    )
    probability = probability and round(probability, 3)
    clear = attempt.stop != "cap"
    return Passage(start, max(start, end), "screened", words, language, probability, clear)


def is_trusted(phrase: Span, trusted: Sequence[Passage]) -> bool:
    """Whether no more than a scrap of this phrase lies outside the trusted windows."""
    start, end = phrase[0] / RATE, phrase[1] / RATE
    inside = sum(max(0.0, min(end, each.end) - max(start, each.start)) for each in trusted)
    return end - start - inside <= min(_SCRAP, (end - start) / 2)


def less_what_was_heard(passage: Passage, heard: Sequence[Passage]) -> list[Passage]:
    """A trusted window, less the phrases that reach into it and were heard again."""
    near = [other for other in heard if other.start < passage.end and passage.start < other.end]
    if not near:
        return [passage]
    start = max([passage.start, *(p.end for p in near if p.start <= passage.start)])
    end = min([passage.end, *(p.start for p in near if p.start > passage.start)])
    return [part_of(passage, start, end)] if start < end else []


def part_of(passage: Passage, start: float, end: float) -> Passage:
    start, end = round(start, 2), round(end, 2)
    kept = [start <= word[0] < end for word in passage.words]
    return replace(with_words(passage, kept), start=start, end=end)


def with_words(passage: Passage, kept: Sequence[bool]) -> Passage:
    return replace(
        passage,
        words=tuple(itertools.compress(passage.words, kept)),
        dependence=tuple(itertools.compress(passage.dependence, kept)),
    )
