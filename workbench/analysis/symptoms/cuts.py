"""`words-doubled` and `words-lost`: what goes wrong where one window gives way to the next."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from workbench.analysis.evidence import Reason, word_table
from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import frames_between, loud
from workbench.analysis.symptoms.base import (
    TIMESTAMPS,
    Expected,
    Mark,
    Mend,
    Symptom,
    register,
)
from workbench.decoding.merging import words
from workbench.mel import FRAMES_PER_SECOND
from workbench.text.quoting import quoted
from workbench.traces import Segment, Trace, Window
from workbench.vocabulary import SECONDS_PER_TIMESTAMP

_EDGE = 4  # frames on each side of a cut
_FEWEST_BYTES = 9  # two short words, or three Chinese characters
_LOST = 0.5  # seconds of loud frames, which is about two words
_SYLLABLE = 0.3  # seconds
_WIDEST = 4.0  # seconds; a wider gap is skipped speech, or no speech at all
_OTHER_CUTS = ({"chunking": "silence"}, {"chunking": "sequential", **TIMESTAMPS})


@dataclass(frozen=True)
class _Join:
    index: int  # of the later window
    earlier: Window
    later: Window
    before: list[Segment]
    after: list[Segment]

    @property
    def overlaps(self) -> bool:
        return self.later.start < self.earlier.end - SECONDS_PER_TIMESTAMP

    @property
    def splits_a_sound(self) -> bool:
        if abs(self.later.start - self.earlier.end) > SECONDS_PER_TIMESTAMP:
            return False
        left, right = loud(self.earlier), loud(self.later)
        if left is None or right is None:
            return False
        return bool(left[-_EDGE:].all() and right[:_EDGE].all())


def _joins(trace: Trace) -> Iterator[_Join]:
    groups = [
        (w, list(group)) for w, group in itertools.groupby(trace.segments, lambda s: s.window)
    ]
    for (first, before), (second, after) in itertools.pairwise(groups):
        if first is not None and second == first + 1:
            yield _Join(second, trace.windows[first], trace.windows[second], before, after)


def _at_cut(
    run: Trace, kind: str, what: str, join: _Join, seconds: tuple[float, float], **details: object
) -> Finding:
    return located(run, kind, what, seconds=seconds, window=join.index, details=details)


@register
class WordsDoubled(Symptom):
    kind = "words-doubled"
    rank = 60
    state = "writes words twice"
    reads_support = True
    mark = Mark.UNSPOKEN
    yields_to = ("loop", "no-speech")
    remedies = _OTHER_CUTS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        heard = list(self._said_once(run))
        yield from heard
        for found in self._at_cuts(run):
            if not any(other.window in (found.window, (found.window or 0) - 1) for other in heard):
                yield found

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        return Mend.taking_out(finding)

    def _said_once(self, run: Trace) -> Iterator[Finding]:
        if (table := word_table(run)) is None:
            return
        for stretch in table.stretches:
            if stretch.reason is Reason.DOUBLED:
                first, last = table.characters(stretch.written)
                text = run.text[first:last]
                yield located(
                    run,
                    self.kind,
                    f"{quoted(text)} doubles the words next to it, which are said only once.",
                    characters=(first, last),
                    seconds=stretch.seconds,
                    details={"text": text, "words": len(stretch.written)},
                )

    def _at_cuts(self, run: Trace) -> Iterator[Finding]:
        """People repeat themselves too. So both windows must have heard the same sound."""
        for join in _joins(run):
            tail, head = ([word.key for word in words(side)] for side in (join.before, join.after))
            longest = min(len(tail), len(head), 40) if join.overlaps else int(join.splits_a_sound)
            count = next((n for n in range(longest, 0, -1) if tail[-n:] == head[:n] != []), 0)
            enough = count > 1 and len("".join(head[:count]).encode()) >= _FEWEST_BYTES
            looping = (
                tail[-2 * count :] == 2 * head[:count] or head[: 2 * count] == 2 * head[:count]
            )
            if count and not looping and (enough or not join.overlaps):
                spaced = " " if join.after[0].text.startswith(" ") else ""
                text = spaced.join(head[:count])
                what = f"{quoted(text)} is written twice: windows {join.index - 1} and "
                what += f"{join.index} both heard that audio."
                shared = join.later.start, max(join.later.start, join.earlier.end)
                yield _at_cut(run, self.kind, what, join, shared, text=text, words=count)


@register
class WordsLost(Symptom):
    kind = "words-lost"
    rank = 61
    state = "loses words at a cut"
    remedies = _OTHER_CUTS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        for join in _joins(run):
            last, first = join.before[-1], join.after[0]
            where = f"between {quoted(last.text[-20:])} and {quoted(first.text[:20])}"
            seconds = _untold_sound(join, run.spelling.layout.eot) if run.spelling else 0.0
            cut = join.later.start
            if seconds >= _LOST:
                what = "there is sound and no text, at the cut between two windows. "
                what += f"Words are likely missing {where}."
                gap = last.end or cut, first.start or cut
                yield _at_cut(run, self.kind, what, join, gap, loud_seconds=seconds)
            elif join.splits_a_sound:
                what = "the cut between two windows goes through a sound, and neither hears all "
                what += f"of it. A word {where} may be lost or changed."
                yield _at_cut(run, self.kind, what, join, (cut, cut))


def _untold_sound(join: _Join, eot: int) -> float:
    """Loud seconds between the two texts, in a gap that reaches the cut."""
    start, end = join.before[-1].end, join.after[0].start
    if start is None or end is None or not 0 < end - start <= _WIDEST:
        return 0.0
    # Timestamps can be a second out. So the text must break off, and attention must agree.
    if (
        join.before[-1].text.rstrip()[-1:] in ".?!。？！"
        and not join.after[0].text.lstrip()[:1].islower()
    ):
        return 0.0
    start = max(start, _attended(join.earlier, eot, slice(-2, None), default=start) + _SYLLABLE)
    end = max(start, min(end, _attended(join.later, eot, slice(1), default=end)))
    cut = float(np.clip(join.later.start, start, end))
    sides = ((join.earlier, start, cut), (join.later, cut, end))
    frames = sum(
        int(sound[frames_between(window, begin, stop)].sum())
        for window, begin, stop in sides
        if (sound := loud(window)) is not None
    )
    return frames / FRAMES_PER_SECOND


def _attended(window: Window, eot: int, which: slice, default: float) -> float:
    """The latest time in the recording that some of the window's text tokens attended to."""
    attempt = window.attempt
    if attempt is None or attempt.steps is None or attempt.steps.attention is None:
        return default
    steps = [step for step, token in enumerate(attempt.tokens) if token < eot][which]
    return window.start + float(attempt.steps.attention[steps].max()) if steps else default
