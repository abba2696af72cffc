"""A text aligned with what was heard in its audio. `evidence` judges the differences."""

from __future__ import annotations

import bisect
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from rapidfuzz.distance import Indel

from workbench.analysis import thresholds
from workbench.text.repeats import find_repeats
from workbench.text.scripts import spaced
from workbench.text.words import Gap, Word, gaps, matches, size, spoken_words, weight
from workbench.traces import Segment
from workbench.traces.hearing import Hearing, Passage
from workbench.traces.spans import between

LEAST = thresholds.FEW_WORDS
_SENTENCE_END = re.compile(r"[.?!…。？！\n]")
_LONGEST_SLIDE = 40  # words. Inside a loop, one place is as good as another
_SPLITS_TRIED = 40
_AT_A_BREAK = 3  # outweighs one letter that two words share by chance, which counts 2


@dataclass(frozen=True)
class Mismatch:
    """Where the text has the words `written`, and the audio the words `heard`."""

    written: range
    heard: range
    surplus: float  # by how many words the audio has more


class Agreement:
    """`segments`, if given, are the text's own. They tell which copy of a phrase is extra."""

    def __init__(self, text: str, hearing: Hearing, segments: Sequence[Segment] = ()) -> None:
        self.text, self.hearing, self.segments = text, hearing, segments
        self.written = spoken_words(text)
        whole = "".join(segment.text for segment in segments)
        lead = len(whole) - len(whole.lstrip())
        ends = list(itertools.accumulate(len(segment.text) for segment in segments))
        self.segment_of = [bisect.bisect_right(ends, word.start + lead) for word in self.written]

        places = [(p, index) for p in hearing.passages for index in range(len(p.words))]
        texts = [passage.words[index][2] for passage, index in places]
        for at, (_, index) in enumerate(places):
            if at and index == 0:  # one space between passages, whichever of them has it
                space = " " if spaced(texts[at]).startswith(" ") else ""
                texts[at - 1], texts[at] = texts[at - 1].rstrip(), space + texts[at].lstrip()
        self.heard_text = "".join(texts)
        self.heard = spoken_words(self.heard_text)
        ends = list(itertools.accumulate(map(len, texts)))
        owners = [places[bisect.bisect_right(ends, word.start)] for word in self.heard]
        # For each heard word:
        self.passages: list[Passage] = [passage for passage, _ in owners]
        self.moments = [passage.words[index][0] for passage, index in owners]
        self.logprobs = [passage.words[index][1] for passage, index in owners]
        self.dependence = [p.dependence[index] if p.dependence else None for p, index in owners]

        self._ours = [word.key for word in self.written]
        self._theirs = [word.key for word in self.heard]

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        """The differences, each taken together with those that chance words part it from."""
        groups: list[Gap] = []
        for gap in gaps(self._ours, self._theirs):
            while groups and self._parted_by_chance(groups[-1], gap):
                gap = _spanning(groups.pop(), gap)
            groups.append(gap)
        found = [gap for gap in map(self._trimmed, groups) if gap.a or gap.b]
        placed: list[Gap] = []
        for index, gap in enumerate(found):
            if not (gap.a and gap.b):
                floor = placed[-1].a.stop if placed else 0
                last_one = index + 1 == len(found)
                ceiling = len(self.written) if last_one else found[index + 1].a.start
                gap = self._slid(gap, floor, ceiling)
            if placed and placed[-1].a.stop == gap.a.start:  # they have slid together
                gap = _spanning(placed.pop(), gap)
            placed.append(gap)
        return [self._mismatch(*gap) for gap in placed]

    def mismatches_between(self, first: int, last: int) -> list[Mismatch]:
        """Those that reach between two written words."""
        start = bisect.bisect_left(self.mismatches, first, key=lambda each: each.written.stop)
        stop = bisect.bisect_right(self.mismatches, last, key=lambda each: each.written.start)
        return self.mismatches[start:stop]

    def _parted_by_chance(self, earlier: Gap, later: Gap) -> bool:
        bridge = size(self.written[earlier.a.stop : later.a.start])
        shorter = min(max(len(gap.a), len(gap.b)) for gap in (earlier, later))
        if shorter >= thresholds.LOPSIDED * bridge:
            return bridge <= thresholds.CHANCE_WORDS_IN_A_LONG_ONE
        return bridge <= thresholds.CHANCE_WORDS

    def _trimmed(self, gap: Gap) -> Gap:
        """Without the words at its ends that agree: the aligner may have matched those inside."""
        a, b = gap
        while a and b and self._ours[a[0]] == self._theirs[b[0]]:
            a, b = range(a.start + 1, a.stop), range(b.start + 1, b.stop)
        while a and b and self._ours[a[-1]] == self._theirs[b[-1]]:
            a, b = range(a.start, a.stop - 1), range(b.start, b.stop - 1)
        return Gap(a, b)

    def _slid(self, gap: Gap, floor: int, ceiling: int) -> Gap:
        """Extra or missing words that repeat their neighbours can stand at several places.

        The best is at the edge of a segment or sentence, and leaves the heard words inside their
        own segments' times. `floor` and `ceiling` are the written words that it may not pass.
        """
        keys, own = (self._ours, gap.a) if gap.a else (self._theirs, gap.b)
        back, on = (
            min(gap.a.start - floor, _LONGEST_SLIDE),
            min(ceiling - gap.a.stop, _LONGEST_SLIDE),
        )
        low = high = 0
        while -low < back and keys[own.start + low - 1] == keys[own.stop + low - 1]:
            low -= 1
        while high < on and keys[own.start + high] == keys[own.stop + high]:
            high += 1

        def fit(by: int) -> tuple[int, int, int]:
            written, heard = (
                [
                    *range(side.start + low, side.start + by),
                    *range(side.stop + by, side.stop + high),
                ]
                for side in gap
            )
            breaks = self.breaks_before(gap.a.start + by) + self.breaks_before(gap.a.stop + by)
            return breaks, sum(map(self._is_on_time, written, heard)), by

        by = max(range(low, high + 1), key=fit)
        return Gap(*(range(side.start + by, side.stop + by) for side in gap))

    def _is_on_time(self, written: int, heard: int) -> bool:
        times = self.segment_times(written)
        return times is not None and times[0] <= self.moments[heard] <= times[1]

    def _mismatch(self, a: range, b: range) -> Mismatch:
        written, heard = self.written[a.start : a.stop], self.heard[b.start : b.stop]
        surplus = size(heard) - size(written)
        # A number in digits can stand for several words.
        digits = sum(c.isdigit() for word in (written if surplus > 0 else heard) for c in word.key)
        return Mismatch(a, b, math.copysign(max(0.0, abs(surplus) - digits), surplus))

    @cached_property
    def anchors(self) -> dict[int, int]:
        """For each written word outside the mismatches, which heard word it is."""
        ours = set(range(len(self.written))).difference(*(m.written for m in self.mismatches))
        theirs = set(range(len(self.heard))).difference(*(m.heard for m in self.mismatches))
        return dict(zip(sorted(ours), sorted(theirs), strict=True))

    @cached_property
    def agreed(self) -> dict[int, int]:
        """`anchors`, and the words that agree inside a mismatch whose sides are about as long."""
        pairs = list(self.anchors.items())
        for mismatch in self.mismatches:
            a, b = mismatch.written, mismatch.heard
            if max(len(a), len(b)) <= thresholds.LOPSIDED * min(len(a), len(b)):
                for i, j, n in matches(
                    self._ours[a.start : a.stop], self._theirs[b.start : b.stop]
                ):
                    pairs += zip(a[i : i + n], b[j : j + n], strict=True)
        return dict(sorted(pairs))

    def breaks_before(self, written: int) -> bool:
        """Whether a segment or a sentence begins with this word, or the text ends before it."""
        if not 0 < written < len(self.written):
            return True
        before, word = self.written[written - 1 : written + 1]
        marks = self.text[before.end - 1 : word.start]
        timed = self.segment_times(written) is not None  # a cue's lines break anywhere
        return self.segment_of[written - 1] != self.segment_of[written] or bool(
            _SENTENCE_END.search(marks.replace("\n", "") if timed else marks)
        )

    def segment_times(self, written: int) -> tuple[float, float] | None:
        """The times that the text itself gives to a word's segment."""
        segment = self.segments[self.segment_of[written]] if self.segments else None
        if segment is None or segment.start is None or segment.end is None:
            return None
        return segment.start, segment.end

    def missing(self) -> Iterator[Mismatch]:
        """Runs of heard words that the text lacks. `written` is empty, at their place."""
        for mismatch in self.mismatches:
            if mismatch.surplus >= LEAST:
                yield self.missing_part(mismatch)

    def missing_part(self, mismatch: Mismatch) -> Mismatch:
        written = self.written[mismatch.written.start : mismatch.written.stop]
        heard = self.heard[mismatch.heard.start : mismatch.heard.stop]
        places = range(mismatch.written.start, mismatch.written.stop + 1)
        split, first, last = _surplus_part(written, heard, list(map(self.breaks_before, places)))
        at, part = mismatch.written.start + split, mismatch.heard[first:last]
        return Mismatch(range(at, at), self._at_pauses(part) if written else part, mismatch.surplus)

    def _at_pauses(self, heard: range) -> range:
        """Without a word or two at either end that a long pause parts from the rest."""
        start, stop = heard.start, heard.stop
        for j in heard[1:]:
            if self.moments[j] - self.moments[j - 1] > thresholds.PAUSE:
                if size(self.heard[heard.start : j]) <= thresholds.CHANCE_WORDS:
                    start = j
                elif size(self.heard[j : heard.stop]) <= thresholds.CHANCE_WORDS:
                    stop = min(stop, j)
        return range(start, stop)

    @cached_property
    def likeness(self) -> float:
        """The share of the shorter side's words that the other has in runs, so not by chance."""
        written = len(self.written) - sum(
            len(self.written_between(loop.start, loop.end)) for loop in find_repeats(self.text)
        )
        return len(self._in_runs) / max(1, min(written or len(self.written), len(self.heard)))

    @cached_property
    def _in_runs(self) -> list[tuple[int, int]]:
        agreed = self.agreed
        return [
            (i, j)
            for i, j in agreed.items()
            if agreed.get(i + 1) == j + 1 or agreed.get(i - 1) == j - 1
        ]

    @cached_property
    def sureness(self) -> float:
        """The share of the heard words that the model made out with confidence."""
        pairs = zip(self.passages, self.logprobs, strict=True)
        sure = sum(passage.clear and logprob > thresholds.MADE_OUT for passage, logprob in pairs)
        return sure / max(1, len(self.heard))

    @property
    def can_judge(self) -> bool:
        """False in a language that the model hardly knows, or in heavy crosstalk."""
        related = self.likeness > thresholds.RELATED
        return not self.heard or related or self.sureness > thresholds.MOSTLY_SURE

    def share_heard(self, start: int = 0, end: int | None = None) -> float:
        """Of the words between two characters, those that were heard on listening again."""
        end = len(self.text) if end is None else end
        own = self.written_between(start, end)
        heard = (self.passages[self.agreed[i]] for i in own if i in self.agreed)
        return sum(p.clear and p.heard != "screened" for p in heard) / len(own) if own else 0.0

    def written_between(self, start: int, end: int) -> range:
        """The written words that reach between two characters."""
        first = bisect.bisect_right(self.written, start, key=lambda word: word.end)
        return range(first, bisect.bisect_left(self.written, end, key=lambda word: word.start))

    def written_during(self, heard: range) -> range:
        """The written words that stand where these were heard."""
        start = max((i + 1 for i, j in self._in_runs if j < heard.start), default=0)
        stop = min((i for i, j in self._in_runs if j >= heard.stop), default=len(self.written))
        return range(start, max(start, stop))

    def characters(self, written: range) -> tuple[int, int]:
        """Where these words lie in the text; with no words, the place after the one before."""
        if written:
            return self.written[written.start].start, self.written[written[-1]].end
        place = self.written[written.start - 1].end if written.start else 0
        return place, place

    def quote(self, heard: range) -> str:
        if not heard:
            return ""
        return self.heard_text[self.heard[heard.start].start : self.heard[heard[-1]].end]

    def timed_words(self, heard: range) -> list[tuple[float, float, str]]:
        """Each one's start, end and text. The texts, end to end, are the `quote`."""
        cuts = [self.heard[j - 1].end if j > heard.start else self.heard[j].start for j in heard]
        return [
            (*self.heard_times[j], self.heard_text[cut : self.heard[j].end])
            for j, cut in zip(heard, cuts, strict=True)
        ]

    def seconds(self, heard: range) -> tuple[float, float]:
        """When these words were said; with no words, the time between those around the place."""
        if heard:
            return self.heard_times[heard.start][0], self.heard_times[heard[-1]][1]
        start = self.heard_times[heard.start - 1][1] if heard.start else 0.0
        return start, self.heard_times[heard.start][0] if heard.start < len(self.heard) else start

    @cached_property
    def heard_times(self) -> list[tuple[float, float]]:
        return word_times(self.heard, self.moments, self.hearing.voice)


def word_times(
    words: Sequence[Word], moments: Sequence[float], voice: Sequence[tuple[float, float]]
) -> list[tuple[float, float]]:
    """Each word's start and end. Next to a pause, the voice's own edge is the better witness."""
    starts: list[float] = []
    for before, moment in itertools.pairwise([-math.inf, *moments]):
        start = moment - thresholds.WORD_LEAD
        earliest = max(before + thresholds.WORD_LEAD, moment - thresholds.VOICE_REACH)
        spans = between(voice, earliest, moment + thresholds.VOICE_REACH)
        onsets = [onset for onset, end in spans if earliest < onset and moment < end]
        if onsets and not any(onset <= earliest and moment < end for onset, end in spans):
            start = onsets[0]
        starts.append(max(start, starts[-1] if starts else 0.0))
    times = []
    for word, start, following in zip(words, starts, [*starts[1:], math.inf], strict=False):
        end = start + thresholds.WORD_SECONDS * weight(word.key)
        latest = end + thresholds.DRAWN_OUT
        spans = between(voice, start, latest)
        if spans and spans[0][0] < end and spans[0][1] < min(latest, following):
            end = spans[0][1]
        times.append((round(start, 2), round(min(end, following), 2)))
    return times


def _spanning(first: Gap, last: Gap) -> Gap:
    return Gap(range(first.a.start, last.a.stop), range(first.b.start, last.b.stop))


def _surplus_part(
    short: Sequence[Word], long: Sequence[Word], breaks: Sequence[bool]
) -> tuple[int, int, int]:
    """Misheard words can flank those that one side lacks. Finds where `short` splits around them,
    and the part of `long` that is left over. A split where a sentence `breaks` is the likelier.
    """
    before = np.cumsum([0, *(weight(word.key) for word in short)])
    reach = np.cumsum([0, *(weight(word.key) for word in long)])

    def parted(split: int) -> tuple[int, int, int]:
        first = min(int(np.abs(reach - before[split]).argmin()), len(long) - 1)
        last = int(np.abs(reach[-1] - reach - (before[-1] - before[split])).argmin())
        return split, first, max(last, first + 1)

    def likeness(parts: tuple[int, int, int]) -> int:
        split, first, last = parts
        sides = ((short[:split], long[:first]), (short[split:], long[last:]))
        spelled = (["".join(word.key for word in words) for words in side] for side in sides)
        return sum(Indel.similarity(*side) for side in spelled) + _AT_A_BREAK * breaks[split]

    splits = [*range(0, len(short), 1 + len(short) // _SPLITS_TRIED), len(short)]
    return max(map(parted, splits), key=likeness)


agreement = lru_cache(maxsize=8)(Agreement)
