"""Sets of stretches of time, in seconds or in samples. Each is a sorted list of (start, end)."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence
from typing import TypeVar

Time = TypeVar("Time", int, float)


def joined(spans: Iterable[tuple[Time, Time]]) -> list[tuple[Time, Time]]:
    """In order, with those that overlap or touch made one."""
    found: list[tuple[Time, Time]] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def between(spans: Sequence[tuple[Time, Time]], start: Time, end: Time) -> list[tuple[Time, Time]]:
    """The parts of `spans` that lie between two moments."""
    first = bisect.bisect_right(spans, start, key=lambda span: span[1])
    last = bisect.bisect_left(spans, end, key=lambda span: span[0])
    return [(max(a, start), min(b, end)) for a, b in spans[first:last] if start < end]


def covered(spans: Sequence[tuple[float, float]], start: float, end: float) -> float:
    """How much of the time between two moments lies in `spans`."""
    return sum(b - a for a, b in between(spans, start, end))


def without(
    spans: Iterable[tuple[Time, Time]], holes: Sequence[tuple[Time, Time]]
) -> list[tuple[Time, Time]]:
    found: list[tuple[Time, Time]] = []
    for start, end in spans:
        reached = start
        for hole_start, hole_end in between(holes, start, end):
            if reached < hole_start:
                found.append((reached, hole_start))
            reached = hole_end
        if reached < end:
            found.append((reached, end))
    return found
