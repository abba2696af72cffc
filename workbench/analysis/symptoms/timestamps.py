"""Timestamps that are missing, go backwards, lie past the end, or drift from the speech."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from workbench.analysis.positions import is_whole, places
from workbench.analysis.symptoms.base import (
    TIMESTAMPS,
    Dependence,
    Expected,
    Finding,
    Symptom,
    in_window,
    register,
)
from workbench.text.scripts import quoted
from workbench.traces import Attempt, Segment, Trace, Window
from workbench.vocabulary import Layout

_OVERSHOOT = 2.0  # seconds; Whisper rounds a last timestamp up, often to a whole even second
_DRIFT = 3.0  # seconds
_FEWEST_STEPS = 5  # one token's attention can be anywhere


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


class _OfTimestamps(Symptom):
    remedies = (TIMESTAMPS, {"decoder_prompt": None})

    def mask(self, fixed: Trace, broken: Trace, dependence: Dependence) -> str | None:
        return "It writes no timestamps at all." if untimed(fixed) else None


@register
class TimestampsMissing(_OfTimestamps):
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
            message = f"The prompt{in_window(index, len(run.windows))} leaves room for timestamps, "
            step, details = attempt.forced, dict[str, float]()
            if layout.no_timestamps in attempt.tokens[attempt.forced :]:
                step = attempt.tokens.index(layout.no_timestamps)
                details = _odds(attempt, step, layout)
                message += f"but the model itself chose <|notimestamps|> at step {step}"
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
            yield Finding(
                "timestamps-missing",
                f"{message}.",
                None,
                index,
                window.kept,
                step,
                window.start,
                details,
            )

    def shows(self, run: Trace, expected: Expected) -> bool:
        return bool(untimed(run))  # to stop asking for them is no cure


def _odds(attempt: Attempt, step: int, layout: Layout) -> dict[str, float]:
    if attempt.steps is None:
        return {}
    scores = attempt.steps.after
    odds = {"no_timestamps_prob": float(np.exp(scores.logprob[step]))}
    stamps = scores.logprobs[step, scores.ids[step] >= layout.first_timestamp]
    return odds | ({"timestamp_prob": float(np.exp(stamps[0]))} if stamps.size else {})


def _timed(trace: Trace) -> Iterator[tuple[Segment, float, float]]:
    for segment in trace.segments:
        if segment.start is not None and segment.end is not None:
            yield segment, segment.start, segment.end


def _at(kind: str, message: str, trace: Trace, segment: Segment, **details: float) -> Finding:
    kept = None if segment.window is None else trace.windows[segment.window].kept
    message = f"{quoted(segment.text)}{in_window(segment.window, len(trace.windows))} {message}."
    return Finding(kind, message, None, segment.window, kept, None, segment.start, details)


@register
class TimestampsBackwards(_OfTimestamps):
    kind = "timestamps-backwards"
    rank = 56
    state = "has timestamps that go backwards"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        """Subtitles of two speakers may overlap, so only starts are held against each other."""
        before = 0.0
        for segment, start, end in _timed(run):
            if end < start:
                words = f"ends at {end:g} s, before it starts at {start:g} s"
                yield _at("timestamps-backwards", words, run, segment, by=round(start - end, 2))
            elif start < before:
                words = (
                    f"starts at {start:g} s, though the segment before it starts at {before:g} s"
                )
                yield _at("timestamps-backwards", words, run, segment, by=round(before - start, 2))
            before = start


@register
class TimestampsCollapsed(_OfTimestamps):
    kind = "timestamps-collapsed"
    rank = 59
    state = "has words of no length"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        """An aligner that has lost its way puts every word at one moment."""
        words = [w for s in run.segments for w in s.words or [(s.start, s.end, s.text)]]
        for moment, some in itertools.groupby(words, lambda w: w[0] if w[0] == w[1] else None):
            if moment is not None and len(texts := [word[2] for word in some]) >= _FEWEST_STEPS:
                message = f"{len(texts)} words in a row start and end at {moment:g} s, "
                message += f"from {quoted(''.join(texts))}."
                yield Finding(self.kind, message, seconds=moment, details={"words": len(texts)})


@register
class TimestampsPastEnd(_OfTimestamps):
    kind = "timestamps-past-end"
    rank = 57
    state = "has timestamps past the end of the audio"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.audio is None:
            return
        length = run.audio.seconds
        for segment, start, end in _timed(run):
            if start >= length or end > length + _OVERSHOOT:
                words = f"is timed {start:g} to {end:g} s, and the audio ends at {length:.2f} s"
                yield _at("timestamps-past-end", words, run, segment, by=round(end - length, 2))
                return


@register
class TimestampsDrift(_OfTimestamps):
    kind = "timestamps-drift"
    rank = 58
    state = "has timestamps that drift from the speech"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        """Cross-attention is a second clock: it says where the model listened at each word."""
        if len(run.segments) < 2 or not run.windows:
            return
        heard = _moments(run)
        offsets = [
            (segment, _offset(heard[index], segment)) for index, segment in enumerate(run.segments)
        ]
        offsets = [(segment, offset) for segment, offset in offsets if offset is not None]
        for side, group in itertools.groupby(offsets, lambda pair: np.sign(pair[1] or 0)):
            adrift = [(segment, offset or 0.0) for segment, offset in group]
            worst = max((offset for _, offset in adrift), key=abs)
            if side and len(adrift) > 1 and abs(worst) > _DRIFT:
                words = (
                    f"is the first of {len(adrift)} segments timed up to {abs(worst):.1f} s "
                    f"{'later' if worst > 0 else 'earlier'} than the audio that the model "
                    "attended to"
                )
                yield _at(
                    "timestamps-drift", words, run, adrift[0][0], by=worst, segments=len(adrift)
                )


def _moments(trace: Trace) -> dict[int, list[float]]:
    """For each segment, the time in the recording that each of its tokens attended to."""
    owners = [index for index, segment in enumerate(trace.segments) for _ in segment.text]
    whole = "".join(segment.text for segment in trace.segments)
    lead = len(whole) - len(whole.lstrip())
    moments = defaultdict(list)
    for owner, place in dict.fromkeys(zip(owners[lead:], places(trace), strict=False)):
        window = place and trace.windows[place.window]
        steps = window and window.attempt and window.attempt.steps
        if place and window and steps and steps.attention is not None and is_whole(window):
            moments[owner].append(window.start + float(steps.attention[place.step]))
    return moments


def _offset(moments: list[float], segment: Segment) -> float | None:
    """How far a segment lies from the middle half of its tokens' moments; 0 if it meets them."""
    if len(moments) < _FEWEST_STEPS or segment.start is None or segment.end is None:
        return None
    early, late = np.percentile(moments, [25, 75])
    return round(float(max(0, segment.start - late) - max(0, early - segment.end)), 2)
