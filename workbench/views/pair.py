"""An attempt of each of two runs, laid side by side so that the same words share a column."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.analysis.comparison import Comparison, Parting, compare
from workbench.analysis.positions import places, shared_length
from workbench.errors import InputError
from workbench.traces import Segment, Trace, Window
from workbench.views.focus import Focus

_SAME_START = 1.0  # seconds
_MOSTLY = 0.75  # of two windows' audio
_LONGEST_TOKEN = 4  # characters, of those that reach over the start of a word: Chinese ones
StepPair = tuple[int, int]  # a step of each side


@dataclass(frozen=True, eq=False)
class StepAlignment:
    sides: tuple[Focus, Focus]
    columns: tuple[np.ndarray, np.ndarray]  # of each side's steps
    forks: tuple[StepPair, ...]  # the steps at which the two part, in order
    deciding: StepPair | None  # the one that leads into a loop; else a timestamp; else the longest
    same_text: bool

    @classmethod
    def of(cls, a: Focus, b: Focus) -> StepAlignment:
        """The forks are the partings of `compare`, so that a plot agrees with its words."""
        comparison = compare(_alone(a), _alone(b))
        partings = [p for p in comparison.partings if not _is_seam(p, a, b)]
        forks = {fork: p for p in partings if (fork := _fork(p, a, b))}
        gravest = sorted(forks, key=lambda fork: _gravity(forks[fork]), reverse=True)
        # After a timestamp that differs, the two have other histories, which later words only echo.
        if (timed := _timestamp_fork(a, b)) is not None:
            gravest.insert(1 if comparison.deciding else 0, timed)
        anchors = _in_order([*gravest, *_shared_steps(comparison)])
        kept = tuple(anchor for anchor in anchors if anchor in gravest)
        deciding = gravest[0] if gravest else None
        same_text = comparison.first_character is None
        return cls((a, b), _columns(a, b, anchors), kept, deciding, same_text)

    @property
    def width(self) -> int:
        return max(int(columns.max(initial=-1)) for columns in self.columns) + 1

    def column_of(self, fork: StepPair) -> int:
        return int(self.columns[0][fork[0]])

    def steps_in(self, side: int, columns: range) -> range:
        """The steps of one side that stand in these columns."""
        return range(*np.searchsorted(self.columns[side], [columns.start, columns.stop]).tolist())

    def columns_of(self, steps: range | None) -> range:
        """The columns in which these steps of the first side stand. None means all columns."""
        if steps is None:
            return range(self.width)
        ours = self.columns[0]
        start = int(ours[steps.start - 1]) + 1 if steps.start else 0
        return range(start, int(ours[steps.stop]) if steps.stop < len(ours) else self.width)


def at_steps(fork: StepPair, names: Sequence[str]) -> str:
    """As in "step 11 of A (12 of B)"."""
    if fork[0] == fork[1]:
        return f"step {fork[0]}"
    return f"step {fork[0]} of {names[0]} ({fork[1]} of {names[1]})"


def counterpart(window: Window, other: Trace) -> int | None:
    """The window of `other` that heard much the same audio. Steps of any other do not compare."""

    def shared(index: int) -> float:
        theirs = other.windows[index]
        both = min(window.end, theirs.end) - max(window.start, theirs.start)
        either = max(window.end, theirs.end) - min(window.start, theirs.start)
        return (abs(window.start - theirs.start) <= _SAME_START) + both / max(either, 0.01)

    best = max(range(len(other.windows)), key=shared, default=None)
    return best if best is not None and shared(best) >= _MOSTLY else None


def beside(ours: Focus, other: Trace, attempt: int | None = None) -> StepAlignment:
    """`ours` against the window of `other` that heard the same audio."""
    window = counterpart(ours.window, other) if other.windows else 0
    if window is None:
        span = f"{ours.window.start:.1f} to {ours.window.end:.1f} s"
        raise InputError(f"B decoded no window like A's window {ours.window_index}, from {span}.")
    return StepAlignment.of(ours, Focus.on(other, window, attempt))


def _alone(focus: Focus) -> Trace:
    """A trace in which this attempt is all there is."""
    window = replace(focus.window, attempts=(focus.attempt,), kept=0)
    text = Segment(window.start, window.end, "".join(focus.pieces), window=0)
    return replace(focus.trace, windows=(window,), segments=(text,), hearing=None)


def _is_seam(parting: Parting, a: Focus, b: Focus) -> bool:
    """Whether one side only leaves these last words to its next window, which begins earlier."""
    if parting.role != "ending":
        return False
    for side, own, other in ((parting.a, a, b), (parting.b, b, a)):
        following = own.trace.windows[own.window_index + 1 :]
        if not side.text.strip() and following and following[0].start < other.window.end:
            return True
    return False


def _fork(parting: Parting, a: Focus, b: Focus) -> StepPair | None:
    """The steps that open a parting, both with the same text behind them, so that they compare.

    That is earlier than the parting on one side, if the other's token began in the shared text.
    """
    if not (parting.a.place and parting.b.place):
        return None
    steps = [parting.a.place.step, parting.b.place.step]
    offsets = [_offsets(a, parting.a.start), _offsets(b, parting.b.start)]
    while (ahead := offsets[0][steps[0]] - offsets[1][steps[1]]) != 0:
        later = 0 if ahead > 0 else 1
        if steps[later] == 0 or offsets[later][steps[later]] < -_LONGEST_TOKEN:
            return parting.a.place.step, parting.b.place.step
        steps[later] -= 1
    return steps[0], steps[1]


def _timestamp_fork(a: Focus, b: Focus) -> StepPair | None:
    """Where both write timestamps, the step at which one differs, if no word has differed yet."""
    step = shared_length(a.chosen, b.chosen)
    if step == min(len(a.chosen), len(b.chosen)):
        return None
    both_timed = all(any(map(f.is_timestamp, range(len(f.chosen)))) for f in (a, b))
    return (step, step) if both_timed and (a.is_timestamp(step) or b.is_timestamp(step)) else None


def _offsets(focus: Focus, character: int) -> list[int]:
    """How far each step's text begins behind a character of the attempt's text, spaces aside."""
    before = len("".join("".join(focus.pieces).strip()[:character].split()))
    lengths = (len("".join(piece.split())) for piece in focus.pieces)
    return list(itertools.accumulate(lengths, initial=-before))


def _gravity(parting: Parting) -> tuple[bool, int]:
    return parting.role == "leads-to-loop", len(parting.a.text) + len(parting.b.text)


def _shared_steps(comparison: Comparison) -> Iterator[StepPair]:
    """In the text between the partings, the steps that open with the same character."""
    a, b, partings = comparison.a, comparison.b, comparison.partings
    openings = []
    for trace in (a, b):
        backwards = reversed(list(enumerate(places(trace))))
        first = {place.step: character for character, place in backwards if place}
        openings.append({character: step for step, character in first.items()})
    starts = [(0, 0), *((parting.a.end, parting.b.end) for parting in partings)]
    ends = [*(parting.a.start for parting in partings), len(a.text)]
    for (ours, theirs), end in zip(starts, ends, strict=True):
        for offset in range(shared_length(a.text[ours:end], b.text[theirs:])):
            if ours + offset in openings[0] and theirs + offset in openings[1]:
                yield openings[0][ours + offset], openings[1][theirs + offset]


def _in_order(wanted: Sequence[StepPair]) -> list[StepPair]:
    """The pairs that can all share a column at once. Of two that cross, the earlier is kept."""
    kept: list[StepPair] = []
    for a, b in wanted:
        if all((a - other_a) * (b - other_b) > 0 for other_a, other_b in kept):
            kept.append((a, b))
    return sorted(kept)


def _columns(a: Focus, b: Focus, anchors: Sequence[StepPair]) -> tuple[np.ndarray, np.ndarray]:
    """Between two anchors the sides go in step, but a timestamp never stands over a word."""
    ours: list[int] = []
    theirs: list[int] = []
    column = 0
    for next_a, next_b in [*anchors, (len(a.chosen), len(b.chosen))]:
        while len(ours) < next_a or len(theirs) < next_b:
            moves_a, moves_b = len(ours) < next_a, len(theirs) < next_b
            if moves_a and moves_b:
                timed_a, timed_b = a.is_timestamp(len(ours)), b.is_timestamp(len(theirs))
                if timed_a != timed_b:
                    moves_a, moves_b = timed_a, timed_b
            if moves_a:
                ours.append(column)
            if moves_b:
                theirs.append(column)
            column += 1
        ours.append(column)
        theirs.append(column)
        column += 1
    return np.array(ours[:-1], int), np.array(theirs[:-1], int)  # the last anchor is past the end
