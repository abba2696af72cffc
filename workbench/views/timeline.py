"""A whole recording on one axis of seconds: its sound, windows, attempts, segments and findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analysis.positions import place_of, segment_starts
from workbench.analysis.symptoms import Finding
from workbench.audio import RATE
from workbench.errors import InputError
from workbench.traces import Trace, Window
from workbench.traces.values import nearest_window
from workbench.views.focus import is_of_sound, span_of

_COLUMNS = 600
_MOST_NUMBERS = 20


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


@dataclass(frozen=True)
class TimeBar:
    start: float
    end: float
    label: str
    window: int | None
    attempt: int | None = None
    step: int | None = None
    fates: tuple[str, ...] = ()  # of a window's attempts: "kept" or "discarded"
    kind: str = ""  # of a finding
    grave: bool = False  # of a finding that harms the text


@dataclass(frozen=True, eq=False)
class Timeline:
    seconds: float
    levels: np.ndarray  # from 0 to 1 in equal columns; NaN where nothing is known
    source: str  # of the levels: "waveform", "mel energy", "voice heard" or "no audio"
    windows: list[TimeBar]
    segments: list[TimeBar]
    findings: list[TimeBar]

    @classmethod
    def of(cls, trace: Trace, findings: Sequence[Finding]) -> Timeline:
        segments = list(_segments(trace))
        windows = [_window(index, window) for index, window in enumerate(trace.windows)]
        ends = [bar.end for bar in (*windows, *segments)]
        if not ends and trace.audio is None:
            raise InputError(f"{trace.title} has no times to lay out.")
        seconds = max(*ends, trace.audio.seconds if trace.audio else 0, 0.01)
        marks = [bar for finding in findings if (bar := _finding(trace, finding))]
        return cls(seconds, *sound_levels(trace, 0, seconds), windows, segments, marks)

    @property
    def numbered(self) -> list[TimeBar]:
        """The windows that there is room to number."""
        found: list[TimeBar] = []
        for bar in self.windows:
            apart = (bar.start + bar.end - found[-1].start - found[-1].end) / 2 if found else np.inf
            if apart >= self.seconds / _MOST_NUMBERS:
                found.append(bar)
        return found

    @property
    def outline(self) -> str:
        """The levels as an SVG path, in a box of `len(levels)` by 100."""
        heights = enumerate(np.maximum(1, np.round(self.levels * 50)))
        return "".join(f"M{x}.5 {50 - h:.0f}v{2 * h:.0f}" for x, h in heights if not np.isnan(h))


def has_timeline(trace: Trace, findings: Sequence[Finding]) -> bool:
    """Whether there is anything to lay out in time, beyond one window with one text."""
    timed = [s for s in trace.segments if s.start is not None and s.end is not None]
    spans = trace.audio is not None and any(map(is_of_sound, findings))
    return len(trace.windows) > 1 or len(timed) > 1 or spans


def _segments(trace: Trace) -> Iterator[TimeBar]:
    for at, segment in zip(segment_starts(trace), trace.segments, strict=False):
        if segment.start is None or segment.end is None:
            continue
        text, window = segment.text.strip(), segment.window
        place = place_of(trace, at + segment.text.index(text)) if text else None
        attempt = None if window is None else trace.windows[window].kept
        step = place.step if place and place.window == window else None
        times = sorted((segment.start, segment.end))
        yield TimeBar(times[0], times[1], text, window, attempt, step)


def _window(index: int, window: Window) -> TimeBar:
    count = len(window.attempts)
    fates = tuple("kept" if a == window.kept else "discarded" for a in range(count))
    label = f"window {index}: {counted(count, 'attempt')}"
    if window.kept is None:
        label += ", dropped as silence"
    return TimeBar(window.start, window.end, label, index, fates=fates)


def _finding(trace: Trace, finding: Finding) -> TimeBar | None:
    """A mark where it begins, drawn out only if the finding says where it ends."""
    start, index = finding.seconds, finding.window
    if start is None:
        if index is None:
            return None
        start = trace.windows[index].start
    if index is None and trace.windows:
        index = nearest_window(trace, start)
    _, end = span_of(finding) or (start, start)
    label = f"{finding.kind}: {finding.message}"
    return TimeBar(
        start,
        max(start, end),
        label,
        index,
        finding.attempt,
        finding.step,
        kind=finding.kind,
        grave=finding.harms_text,
    )


def sound_levels(trace: Trace, start: float, end: float) -> tuple[np.ndarray, str]:
    """The loudness between two moments, in equal columns, and what it is taken from."""
    levels, seconds = np.full(_COLUMNS, np.nan), end - start
    source = "no audio"
    if trace.recording is not None:
        source, edges = "waveform", np.linspace(start * RATE, end * RATE, _COLUMNS + 1).astype(int)
        for column in range(_COLUMNS):
            if len(part := trace.recording.samples[edges[column] : edges[column + 1] + 1]):
                levels[column] = max(part.max(), -part.min())
    for window in trace.windows if trace.recording is None else ():
        # Where silence was cut out of a window, its frames have no known place in time.
        if window.mel is None or window.end - window.start > window.seconds + 0.05:
            continue
        # A mel value is (log10(power) + 4) / 4.
        power = 10 ** (4 * window.mel[:, : window.frames].astype(np.float32) - 4)
        amplitude = np.repeat(np.sqrt(power.sum(0)), max(1, int(_COLUMNS / seconds / 50)))
        times = window.start + np.linspace(0, window.seconds, len(amplitude), endpoint=False)
        inside = (start <= times) & (times < end)
        columns = np.minimum((times[inside] - start) / seconds * _COLUMNS, _COLUMNS - 1)
        np.fmax.at(levels, columns.astype(int), amplitude[inside])
        source = "mel energy"
    if source == "no audio" and trace.hearing is not None:
        source, middles = "voice heard", start + (np.arange(_COLUMNS) + 0.5) * seconds / _COLUMNS
        levels[:] = 0
        for first, last in trace.hearing.voice:
            levels[(first <= middles) & (middles < last)] = 1
    return levels / (np.nanmax([*levels, 0]) or 1), source
