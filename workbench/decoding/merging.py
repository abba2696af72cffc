"""Joining the texts of two windows that heard the same seconds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.text.scripts import UNSPACED
from workbench.traces import Segment

_WORD = re.compile(rf"\s*(?:([{UNSPACED}])|[^\s{UNSPACED}]+)")
_FASTEST = 8  # words or Chinese characters a second
_SLIP = 0.5  # what a word that the other window lacks costs; one that they share gains 1
_LATE = 0.5  # seconds by which two windows may differ on the end of a phrase
_SURE = 4  # a score that chance does not give


class PlacedWord(NamedTuple):
    """A word, or one character of a script that has no spaces."""

    key: str  # without case, punctuation or the difference between Chinese scripts
    segment: int
    offset: int  # in the segment's text, with the space before it


@dataclass(frozen=True)
class Seam:
    """The audio that the earlier text covers, and that the later window heard again."""

    start: float  # seconds into the recording
    end: float
    voiced: float  # seconds


def words(segments: Sequence[Segment]) -> list[PlacedWord]:
    from workbench.text.words import word_key  # the rest of the reference needs only numpy

    found = []
    for index, segment in enumerate(segments):
        for match in _WORD.finditer(segment.text):
            if key := word_key(match[0]):
                found.append(PlacedWord(key, index, match.start()))
    return found


def align(earlier: Sequence[str], later: Sequence[str]) -> tuple[float, list[tuple[int, int]]]:
    """The best match of an end of `earlier` with a beginning of `later`: its score, and its pairs.

    Both windows garble the words at their edges, so an exact common run is too much to ask.
    """
    Cell = tuple[float, tuple[tuple[int, int], ...]]
    row: list[Cell] = [(-_SLIP * j, ()) for j in range(len(later) + 1)]
    for i, word in enumerate(earlier):
        above, row = row, [(0.0, ())]
        for j, other in enumerate(later):
            score, pairs = above[j]
            step = (score + 1, (*pairs, (i, j))) if word == other else (score - _SLIP, pairs)
            skips = ((score - _SLIP, pairs) for score, pairs in (above[j + 1], row[j]))
            row.append(max(step, *skips, key=lambda cell: cell[0]))
    score, pairs = max(row, key=lambda cell: cell[0])
    return score, list(pairs)


def merge(text: list[Segment], later: Sequence[Segment], seam: Seam) -> None:
    """Add a window's segments to `text`, so that what both heard stands once.

    The texts change over in the middle of what they agree on, far from either window's edge.
    Where they agree on nothing, words are doubled rather than lost.
    """
    first = len(text)
    while first and (text[first - 1].end or 0) > seam.start - 1:
        first -= 1
    earlier, later = text[first:], list(later)
    most = round(_FASTEST * (seam.voiced or seam.end - seam.start)) + 3
    ours, theirs = words(earlier)[-most:], words(later)[:most]
    score, pairs = align([w.key for w in ours], [w.key for w in theirs])
    if score >= (_SLIP if seam.voiced else _SURE):  # across a pause, a repeat is a real one
        i, j = pairs[len(pairs) // 2]
        earlier, later = _before(earlier, ours[i]), _from(later, theirs[j], seam)
    elif seam.voiced and _is_echo(later[:1], ours, seam):
        del later[0]
    if earlier and later:
        last, following = earlier[-1], later[0]
        start = max(following.start or 0, last.start or 0)
        earlier[-1] = replace(last, end=min(last.end or 0, start))
        later[0] = replace(following, start=start, end=max(following.end or 0, start))
    text[first:] = _in_order([*earlier, *later])


def _is_echo(opening: Sequence[Segment], ours: Sequence[PlacedWord], seam: Seam) -> bool:
    """Too garbled to align, but timed within the seam, and made mostly of the earlier words."""
    keys, known = [word.key for word in words(opening)], {word.key for word in ours}
    within = all((segment.end or 0) <= seam.end + _LATE for segment in opening)
    return within and sum(key in known for key in keys) > max(2, len(keys) / 2)


def _before(segments: list[Segment], word: PlacedWord) -> list[Segment]:
    split = segments[word.segment]
    head = split.text[: word.offset]
    return [*segments[: word.segment], *([replace(split, text=head)] if head.strip() else [])]


def _from(segments: list[Segment], word: PlacedWord, seam: Seam) -> list[Segment]:
    """The moment of a word inside a segment is not known, so it is taken from its place."""
    split = segments[word.segment]
    start, end = split.start or 0, split.end or 0
    moment = max(start, min(start + (end - start) * word.offset / len(split.text), seam.end))
    rest = replace(split, start=round(moment, 2), text=split.text[word.offset :])
    return [rest, *segments[word.segment + 1 :]]


def _in_order(segments: list[Segment]) -> list[Segment]:
    """Two windows time the same seconds differently. No segment may begin before the last."""
    ordered, floor = [], 0.0
    for segment in segments:
        floor = max(floor, segment.start or 0)
        ordered.append(replace(segment, start=floor, end=max(floor, segment.end or 0)))
    return ordered
