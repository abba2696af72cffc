"""Timestamps that are missing, go backwards, or span too much or too little."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.evidence import word_table
from workbench.analysis.evidence.times import cues as heard_cues
from workbench.analysis.findings import Finding, clock, located
from workbench.analysis.positions import segment_starts
from workbench.analysis.symptoms.base import (
    TIMESTAMPS,
    Dependence,
    Expected,
    Mend,
    Symptom,
    register,
)
from workbench.text.quoting import quoted
from workbench.text.words import Word, counted, size, spoken_words
from workbench.traces import Attempt, Trace, Window
from workbench.vocabulary import Layout

_OVERSHOOT = 2.0  # seconds; Whisper rounds a last timestamp up, often to a whole even second
# No cue of the people's subtitles in docs/figures.md reaches these limits, a song's included.
_LINGERING, _SLOWEST = 10.0, 1.5  # seconds that a cue may last, and more for each word
_LONGEST_WORD = 5.0  # seconds
_HELD = re.compile(r"[aou]+h*|la|na|whoa")  # what a singer holds for as long as the music goes on
_FEWEST_COLLAPSED = 5  # words; a short one or two can round to no length


def untimed(trace: Trace) -> list[tuple[int, Window, Attempt]]:
    """The windows that have text and no timestamp, whether or not any was asked for."""
    spelling = trace.spelling
    return [
        (index, window, attempt)
        for index, window, attempt in trace.kept()
        if spelling
        and (free := attempt.tokens[attempt.forced :])
        and max(free) < spelling.layout.first_timestamp
        and spelling.decode(free).strip()
    ]


class TimestampSymptom(Symptom):
    remedies = (TIMESTAMPS, {"decoder_prompt": None})
    last_resorts = ({**TIMESTAMPS, "beam_size": 1},)  # some engines apply no rules under beams

    def mask(self, fixed: Trace, broken: Trace, dependence: Dependence) -> str | None:
        return "It writes no timestamps at all." if untimed(fixed) else None

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        """Each of its segments goes to where its words are heard, if most of them are."""
        table, first, last = word_table(run), finding.segment, finding.last_segment
        if table is None or first is None or last is None:
            return None
        times = {}
        for cue in heard_cues(table):
            segment = run.segments[cue.segment]
            if (
                first <= cue.segment <= last
                and segment.start is not None
                and segment.end is not None
            ):
                allowed = thresholds.OFF if segment.start < segment.end else 0.0
                start = cue.speech_starts if abs(cue.late) > allowed else segment.start
                end = segment.end - cue.lingers if abs(cue.lingers) > allowed else segment.end
                if start < end and (start, end) != (segment.start, segment.end):
                    times[cue.segment] = start, end
        return Mend(times=times) if times else None


@register
class TimestampsMissing(TimestampSymptom):
    kind = "timestamps-missing"
    rank = 55
    state = "has no timestamps"
    noun = "the lack of timestamps"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.spelling is None:
            return
        layout = run.spelling.layout
        for index, window, attempt in untimed(run):
            if layout.no_timestamps in window.prompt:
                continue
            message = "the prompt leaves room for timestamps, "
            step, details = attempt.forced, dict[str, float]()
            if layout.no_timestamps in attempt.tokens[attempt.forced :]:
                step = attempt.tokens.index(layout.no_timestamps)
                details = _odds(attempt, step, layout)
                message += "but the model itself chose <|notimestamps|>"
                if len(details) == 2:
                    message += (
                        " (probability {:.2g}, against {:.2g} for the best timestamp)".format(
                            *details.values()
                        )
                    )
            else:
                message += "but the model wrote none"
            if run.settings and not run.settings.timestamp_rules:
                message += ". Only timestamp_rules make it write them"
            yield located(run, self.kind, f"{message}.", window=index, step=step, details=details)

    def shows(self, run: Trace, expected: Expected) -> bool:
        return bool(untimed(run))  # to stop asking for them is no cure


def _odds(attempt: Attempt, step: int, layout: Layout) -> dict[str, float]:
    if attempt.steps is None:
        return {}
    scores = attempt.steps.after
    odds = {"no_timestamps_prob": float(np.exp(scores.logprob[step]))}
    stamps = scores.logprobs[step, scores.ids[step] >= layout.first_timestamp]
    return odds | ({"timestamp_prob": float(np.exp(stamps[0]))} if stamps.size else {})


def _timed(trace: Trace) -> Iterator[tuple[int, float, float]]:
    """Each segment that has times: its index, start and end."""
    for index, segment in enumerate(trace.segments):
        if segment.start is not None and segment.end is not None:
            yield index, segment.start, segment.end


def _of_segment(run: Trace, kind: str, index: int, fault: str, **details: float) -> Finding:
    what = f"{quoted(run.segments[index].text)} {fault}."
    return located(run, kind, what, segments=(index, index), details=details)


@register
class TimestampsBackwards(TimestampSymptom):
    kind = "timestamps-backwards"
    rank = 56
    state = "has timestamps that go backwards"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        """Subtitles of two speakers may overlap, so only starts are held against each other."""
        before = 0.0
        for index, start, end in _timed(run):
            if end < start:
                fault = f"ends {start - end:.3g} s before it starts"
                yield _of_segment(run, self.kind, index, fault, by=round(start - end, 2))
            elif start < before:
                fault = f"starts {before - start:.3g} s earlier than the text before it"
                yield _of_segment(run, self.kind, index, fault, by=round(before - start, 2))
            before = start


@register
class TimestampsCollapsed(TimestampSymptom):
    kind = "timestamps-collapsed"
    rank = 59
    state = "has words of no length"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        """An aligner that has lost its way puts every word at one moment."""
        words = [
            (index, *word)
            for index, segment in enumerate(run.segments)
            for word in segment.words or [(segment.start, segment.end, segment.text)]
        ]
        for moment, some in itertools.groupby(words, lambda w: w[1] if w[1] == w[2] else None):
            if moment is not None and len(collapsed := list(some)) >= _FEWEST_COLLAPSED:
                text = "".join(word[3] for word in collapsed)
                yield located(
                    run,
                    self.kind,
                    f"{len(collapsed)} words in a row take no time at all: {quoted(text)}.",
                    seconds=(moment, moment),
                    segments=(collapsed[0][0], collapsed[-1][0]),
                    details={"words": len(collapsed)},
                )


@register
class TimestampsStretched(TimestampSymptom):
    kind = "timestamps-stretched"
    rank = 64
    state = "has words that last far too long"
    # Each of these says why a few words stand over so much time.
    yields_to = (
        "loop",
        "no-speech",
        "invented",
        "speech-skipped",
        "stock-phrase",
        "timestamps-drift",
        "timestamps-past-end",
        "language-mismatch",
    )

    def is_part_of(self, finding: Finding, other: Finding) -> bool:
        if other.seconds is None or finding.seconds is None:
            return False
        return other.seconds < (finding.until or 0) and finding.seconds < (other.until or 0)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        without_times = {index for index, _, _ in untimed(run)}  # those have their window's
        # Where a file gives only starts, each line lasts until the next, pauses and all.
        has_ends = bool(run.segments) and run.segments[-1].end is not None
        for index, start, end in _timed(run) if has_ends else ():
            segment = run.segments[index]
            if end - start <= _LONGEST_WORD or segment.window in without_times:
                continue
            if segment.words:
                yield from self._words(run, index)
            elif end - start > _LINGERING and (words := _brief_words(segment.text)):
                too_long = end - start > _LINGERING + _SLOWEST * size(words)
                if too_long and not _is_voiced(run, start, end):
                    fault = f"lasts {end - start:,.0f} s, far too long for {counted(words)}"
                    yield _of_segment(run, self.kind, index, fault, lasts=round(end - start, 2))

    def _words(self, run: Trace, index: int) -> Iterator[Finding]:
        text, offset, reached = run.segments[index].text, segment_starts(run)[index], 0
        for start, end, spaced_word in run.segments[index].words:
            word = spaced_word.strip()
            at = max(reached, text.find(word, reached))
            reached = at + len(word)
            if (
                end - start > _LONGEST_WORD
                and _brief_words(word)
                and not _is_voiced(run, start, end)
            ):
                yield located(
                    run,
                    self.kind,
                    f"the single word {quoted(word)} lasts {end - start:.1f} s.",
                    characters=(max(0, offset + at), offset + reached),
                    seconds=(start, end),
                    details={"lasts": round(end - start, 2)},
                )


def _brief_words(text: str) -> list[Word]:
    """Its words; but none for what can last any time, as [music] and a sung "ooh" can."""
    words = spoken_words(text)
    return [] if "♪" in text or all(_HELD.fullmatch(word.key) for word in words) else words


def _is_voiced(run: Trace, start: float, end: float) -> bool:
    """A singer can hold a line that long. If it is other speech, that is `speech-skipped`."""
    return run.hearing is not None and run.hearing.voiced(start, end) > (end - start) / 2


@register
class TimestampsPastEnd(TimestampSymptom):
    kind = "timestamps-past-end"
    rank = 57
    state = "has timestamps past the end of the audio"
    yields_to = ("timestamps-drift",)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.audio is None:
            return
        length = run.audio.seconds
        for index, start, end in _timed(run):
            if start >= length or end > length + _OVERSHOOT:
                fault = f"is timed past the end of the audio, which is at {clock(length, True)}"
                yield _of_segment(run, self.kind, index, fault, by=round(end - length, 2))
                return
