"""A transcript with some edits applied.

An edit refers to the original's words alone, so any of them can be left out.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.analysis.positions import segment_starts
from workbench.plugins.repair.style import Style
from workbench.text.scripts import spaced
from workbench.text.words import words_of
from workbench.traces import Segment, Trace

Times = tuple[float, float]

SENTENCE_ENDS = ".?!…。？！؟।"
_CLAUSE_ENDS = ",;:，、；：،"
_PAUSE = 1.5  # seconds between two words, across which no new cue is held
_LONGEST_CUE = 7.0  # seconds, the usual limit of broadcast subtitles
_SHORTEST_CUE = 0.3  # seconds
_OVERLAPPING = 8  # cues; in a meeting, one may still be shown so many cues later


@dataclass(frozen=True)
class TimedWord:
    """A word with the space before it and the marks after it, and when it is said."""

    text: str
    seconds: float
    until: float
    index: int | None = None  # among the original's pieces; None for a new one


@dataclass(eq=False)
class Edit:
    """One change to the transcript. Set `accepted` to false to leave it out."""

    kind: str  # of the finding that it mends
    seconds: float  # where it begins in the recording
    until: float
    before: str
    after: str
    evidence: str  # why it is made
    accepted: bool = True
    _cut: range = field(default=range(0), repr=False)  # of the original's pieces
    _words: tuple[TimedWord, ...] = field(default=(), repr=False)  # that take their place
    _times: Mapping[int, Times] = field(default_factory=dict, repr=False)  # new, by segment

    def to_dict(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


@dataclass(frozen=True)
class DraftCue:
    start: float
    end: float
    pieces: tuple[TimedWord, ...]
    segment: int | None = None  # the original's that it stands for; None for a new cue

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


class Draft:
    """The original as pieces, from which the cues for any choice of edits are made."""

    def __init__(self, run: Trace, said: Mapping[int, Times], style: Style) -> None:
        """`said` has the times of the words, by their first character in `run.text`."""
        self.run, self.style = run, style
        self.is_timed = all(segment.start is not None for segment in run.segments)
        self.pieces: list[TimedWord] = []
        self.original: list[DraftCue] = []
        characters = sorted(said)
        offsets = segment_starts(run)
        for number, segment in enumerate(run.segments):
            first = len(self.pieces)
            for start, end in _piece_spans(segment.text):
                # A word with no time of its own, such as "um", takes that of the one before.
                known = bisect.bisect_left(characters, offsets[number] + end) - 1
                times = said[characters[max(0, known)]] if characters else (0.0, 0.0)
                self.pieces.append(TimedWord(segment.text[start:end], *times, len(self.pieces)))
            own = tuple(self.pieces[first:])
            self.original.append(DraftCue(*self._times_of(segment, own), own, number))

    def _times_of(self, segment: Segment, own: Sequence[TimedWord]) -> Times:
        """What the file does not tell, the audio does."""
        start = segment.start
        if start is None:
            start = own[0].seconds if own else self.original[-1].end if self.original else 0.0
        if segment.end is None:
            return start, max(start + _SHORTEST_CUE, own[-1].until if own else 0.0)
        return start, segment.end

    def text_of(self, pieces: range) -> str:
        return "".join(self.pieces[index].text for index in pieces).strip()

    def opens_sentence(self, piece: int) -> bool:
        return piece == 0 or self.pieces[piece - 1].text.rstrip().endswith(tuple(SENTENCE_ENDS))

    def cues(self, edits: Sequence[Edit]) -> list[DraftCue]:
        gone = {index for edit in edits for index in edit._cut}
        moved = {number: times for edit in edits for number, times in edit._times.items()}
        cues = []
        for number, cue in enumerate(self.original):
            kept = tuple(_without(cue.pieces, gone))
            if kept or not cue.pieces:
                cues.append(DraftCue(*moved.get(number, (cue.start, cue.end)), kept, number))
        _make_way(cues, moved)
        for edit in sorted((e for e in edits if e._words), key=lambda edit: edit._words[0].seconds):
            self._put_in(cues, edit._cut.start, edit._words)
        return cues

    def as_trace(self, cues: Sequence[DraftCue]) -> Trace:
        """The mended text, as a transcript that can be inspected again."""
        segments = (
            Segment(cue.start, cue.end, cue.text)
            if self.is_timed
            else Segment(None, None, cue.text)
            for cue in cues
        )
        run = self.run
        return Trace(
            tuple(segments),
            audio=run.audio,
            name=run.name,
            recording=run.recording,
            stated_language=run.language,
        )

    def timed_by_audio(self, cues: Sequence[DraftCue]) -> list[DraftCue]:
        """For a text that had no times: each of its lines is cut into cues where it is said."""
        timed: list[DraftCue] = []
        for cue in cues:
            if cue.pieces:
                timed += self.cut_into_cues(cue.pieces, timed[-1].end if timed else 0.0, np.inf)
        return timed

    def _put_in(self, cues: list[DraftCue], place: int, words: tuple[TimedWord, ...]) -> None:
        """Put `words` before the original's piece number `place`."""
        at, split = _place_among(cues, place)
        if split == 0:  # between two cues
            opens = max((cue.end for cue in cues[max(0, at - _OVERLAPPING) : at]), default=0.0)
            closes = cues[at].start if at < len(cues) else np.inf
            start, end = words[0].seconds, words[-1].until
            room = min(end, closes) - max(start, opens)
            if not cues or (room > _SHORTEST_CUE and 2 * room >= end - start):
                cues[at:at] = self.cut_into_cues(words, opens, closes)
                return
            # A neighbour is shown while these words are said, so they belong to it.
            if at == len(cues) or (at > 0 and opens - start > end - closes):
                at, split = at - 1, len(cues[at - 1].pieces)
        cues[at : at + 1] = self._within(cues, at, split, words)

    def _within(
        self, cues: list[DraftCue], at: int, split: int, words: tuple[TimedWord, ...]
    ) -> list[DraftCue]:
        """A cue with `words` among its own. If it then is too long, it is parted around them."""
        host = cues[at]
        head, tail = host.pieces[:split], host.pieces[split:]
        opens = host.start if head else min(host.start, cues[at - 1].end if at else 0.0)
        following = cues[at + 1].start if at + 1 < len(cues) else np.inf
        closes = host.end if tail else max(host.end, following)
        start = max(words[0].seconds, opens + (_SHORTEST_CUE if head else 0))
        end = min(words[-1].until, closes - (_SHORTEST_CUE if tail else 0))
        joined = (*head, *opened(words), *opened(tail))
        if end - start < _SHORTEST_CUE:
            return [replace(host, pieces=joined)]
        if self.style.fits([piece.text for piece in joined]):
            return [DraftCue(min(host.start, start), max(host.end, end), joined, host.segment)]
        parts = self.cut_into_cues(words, start, end)
        if head:
            parts.insert(0, DraftCue(host.start, min(host.end, start), head, host.segment))
        if tail:
            parts.append(DraftCue(max(host.start, end), host.end, opened(tail), host.segment))
        return parts

    def cut_into_cues(
        self, words: Sequence[TimedWord], opens: float, closes: float
    ) -> list[DraftCue]:
        """New cues for `words`, which lie between two times and overlap nowhere."""
        groups = list(self._groups(words))
        edges = [time for group in groups for time in (group[0].seconds, group[-1].until)]
        edges = _squeezed(edges, opens, closes)
        cues = []
        for number, group in enumerate(groups):
            last = replace(group[-1], text=self.style.closing(group[-1].text))
            start, end = edges[2 * number : 2 * number + 2]
            cues.append(DraftCue(start, end, opened((*group[:-1], last))))
        return cues

    def _groups(self, words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
        """Each cue is as full as it can be, and ends with a sentence or a clause where it can."""
        first = 0
        while first < len(words):
            stop = first + 1
            while stop < len(words) and self._can_hold(words[first : stop + 1]):
                stop += 1
            if stop < len(words) and words[stop].seconds - words[stop - 1].until <= _PAUSE:
                stop = first + _best_break(words[first:], stop - first)
            yield words[first:stop]
            first = stop

    def _can_hold(self, words: Sequence[TimedWord]) -> bool:
        return (
            words[-1].seconds - words[-2].until <= _PAUSE
            and words[-1].until - words[0].seconds <= _LONGEST_CUE
            and self.style.fits([word.text for word in words])
        )


def _piece_spans(text: str) -> list[tuple[int, int]]:
    """A text with no word, such as "♪", is one piece."""
    if not text.strip():
        return []
    starts = [len(text[: word.start].rstrip()) for word in words_of(text)[1:]]
    return list(itertools.pairwise([0, *starts, len(text)]))


def _without(pieces: Sequence[TimedWord], gone: set[int]) -> Iterator[TimedWord]:
    """Where a cue loses the end of its sentence, the word that is now last takes the full stop."""
    kept = [piece for piece in pieces if piece.index not in gone]
    if kept and pieces[-1].index in gone:
        mark, last = pieces[-1].text.rstrip()[-1], kept[-1].text.rstrip(_CLAUSE_ENDS + " ")
        if mark in SENTENCE_ENDS and last[-1:].isalnum():
            kept[-1] = replace(kept[-1], text=last + mark)
    yield from opened(kept) if kept and pieces[0].index in gone else kept


def _make_way(cues: list[DraftCue], moved: Mapping[int, Times]) -> None:
    """A cue that is moved keeps some length, and gives way to a neighbour that is not."""
    for at, cue in enumerate(cues):
        if cue.segment not in moved:
            continue
        start, end = cue.start, max(cue.end, cue.start + _SHORTEST_CUE / 3)
        if at > 0 and cues[at - 1].segment not in moved and cues[at - 1].end + _SHORTEST_CUE < end:
            start = max(start, cues[at - 1].end)
        following = cues[at + 1] if at + 1 < len(cues) else None
        if following and following.segment not in moved and start + _SHORTEST_CUE < following.start:
            end = min(end, following.start)
        cues[at] = replace(cue, start=round(start, 3), end=round(end, 3))


def opened(pieces: Sequence[TimedWord]) -> tuple[TimedWord, ...]:
    """With a space before the first, if its script has them."""
    if not pieces:
        return ()
    return (replace(pieces[0], text=spaced(pieces[0].text)), *pieces[1:])


def _place_among(cues: Sequence[DraftCue], place: int) -> tuple[int, int]:
    """The cue that holds the first original piece from `place` on, and where in the cue it is."""
    for at, cue in enumerate(cues):
        for split, piece in enumerate(cue.pieces):
            if piece.index is not None and piece.index >= place:
                return at, split
    return len(cues), 0


def _best_break(words: Sequence[TimedWord], most: int) -> int:
    """How many of these words a cue takes, of the `most` that fit. It is at least a third full."""
    for marks in (SENTENCE_ENDS, _CLAUSE_ENDS):
        for count in range(most, most // 3, -1):
            if words[count - 1].text.rstrip().endswith(tuple(marks)):
                return count
    # A sentence that is a little too long is halved, so that its last words do not stand alone.
    for count in range(most + 1, min(len(words), most + most // 2) + 1):
        if count == len(words) or words[count - 1].text.rstrip().endswith(tuple(SENTENCE_ENDS)):
            return (count + 1) // 2
    return most


def _squeezed(times: Sequence[float], opens: float, closes: float) -> list[float]:
    """Rising times between `opens` and `closes`. Only those near an end that is passed move."""
    rising = list(times)
    for index in range(1, len(rising)):
        is_end = index % 2 == 1
        rising[index] = max(rising[index], rising[index - 1] + (_SHORTEST_CUE if is_end else 0))
    first, last = rising[0], rising[-1]
    early, late = max(0.0, opens - first), max(0.0, last - closes)
    inner = [first + 2 * early, last - 2 * late]
    if inner[0] >= inner[1]:
        inner = []
    moved = np.interp(rising, [first, *inner, last], [first + early, *inner, last - late])
    return [round(float(time), 3) for time in moved]
