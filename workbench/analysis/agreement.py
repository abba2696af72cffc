"""A text against what was heard in its audio: what it lacks, and what it has besides."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from rapidfuzz.distance import Indel

from workbench.text.words import Word, gaps, grouped, size, spoken_words, weight, words_of
from workbench.traces.hearing import Hearing, Passage, Support

LEAST = 3.2  # words. Two hearings of one sound seldom differ in length by as much
_SUPPORTED = 1.0  # nats a token that a word owes to the audio. Speech has about 4
_ALIKE, _SURE = 0.3, 0.7  # of `likeness` and `sureness`
_BRIDGE = 1.3  # words that agree by chance within one difference
_PAUSE, _STRAY = 1.2, 1.3  # seconds, and words
_WORD_SECONDS = 0.25  # a word's moment lies about this far from its ends


@dataclass(frozen=True)
class Mismatch:
    """Where the text has the words `written`, and the audio the words `heard`."""

    written: range
    heard: range
    surplus: float  # by how many words the audio has more


class Agreement:
    def __init__(self, text: str, hearing: Hearing) -> None:
        self.text, self.hearing = text, hearing
        self.written = spoken_words(text)
        pieces = [(passage, *word) for passage in hearing.passages for word in passage.words]
        self.heard_text = "".join(piece[3] for piece in pieces)
        self.heard = spoken_words(self.heard_text)
        ends = np.cumsum([len(piece[3]) for piece in pieces]).tolist()
        owners = [pieces[bisect.bisect_right(ends, word.start)] for word in self.heard]
        self.passages: list[Passage] = [owner[0] for owner in owners]
        self.moments: list[float] = [owner[1] for owner in owners]
        self.logprobs: list[float] = [owner[2] for owner in owners]
        self.gaps = gaps([w.key for w in self.written], [w.key for w in self.heard])

    @cached_property
    def agreed(self) -> dict[int, int]:
        """For each written word that was heard, which heard word it is."""
        ours = sorted(set(range(len(self.written))).difference(*(gap.a for gap in self.gaps)))
        theirs = sorted(set(range(len(self.heard))).difference(*(gap.b for gap in self.gaps)))
        return dict(zip(ours, theirs, strict=True))

    @cached_property
    def stretches(self) -> list[Mismatch]:
        """The differences, each taken together with those that a chance word parts it from."""
        return [self._stretch(*gap) for gap in grouped(self.gaps, self.written, _BRIDGE)]

    def _stretch(self, a: range, b: range) -> Mismatch:
        written, heard = self.written[a.start : a.stop], self.heard[b.start : b.stop]
        surplus = size(heard) - size(written)
        # A number in digits can stand for several words.
        digits = sum(c.isdigit() for word in (written if surplus > 0 else heard) for c in word.key)
        return Mismatch(a, b, float(np.sign(surplus)) * max(0.0, abs(surplus) - digits))

    def missing(self) -> Iterator[Mismatch]:
        """The heard words that the text lacks. `written` is empty, and says where they belong."""
        for stretch in self.stretches:
            if stretch.surplus >= LEAST:
                written = self.written[stretch.written.start : stretch.written.stop]
                heard = self.heard[stretch.heard.start : stretch.heard.stop]
                split, first, last = _surplus_part(written, heard)
                at = stretch.written.start + split
                yield Mismatch(
                    range(at, at), self._at_pauses(stretch.heard[first:last]), stretch.surplus
                )

    def _at_pauses(self, heard: range) -> range:
        """Without a word or two at either end that a long pause parts from the rest."""
        pauses = [j for j in heard[1:] if self.moments[j] - self.moments[j - 1] > _PAUSE]
        start = max(
            (j for j in pauses if size(self.heard[heard.start : j]) <= _STRAY), default=heard.start
        )
        stop = min(
            (j for j in pauses if j > start and size(self.heard[j : heard.stop]) <= _STRAY),
            default=heard.stop,
        )
        return range(start, stop)

    def unheard(self) -> Iterator[Mismatch]:
        """The stretches in which the text has several words that were not heard."""
        for stretch in self.stretches:
            if size([self.written[i] for i in stretch.written if i not in self.agreed]) >= LEAST:
                yield stretch

    @cached_property
    def invented(self) -> list[tuple[range, Mismatch, float | None]]:
        """Runs of written words that the audio does not support, and how little they owe to it."""
        scored = {(s.character, s.text): s for s in self.hearing.support}
        found: list[tuple[range, Mismatch, float | None]] = []
        for stretch in self.unheard():
            start, end = self.characters(stretch.written)
            if (support := scored.get((start, self.text[start:end]))) is None:
                found += [(stretch.written, stretch, None)] * (stretch.surplus <= -LEAST)
            elif run := unsupported(self, stretch, support):
                found.append((run[0], stretch, run[1]))
        return found

    @cached_property
    def likeness(self) -> float:
        """The share of the shorter side's words that the other has in runs, so not by chance."""
        agreed = self.agreed
        paired = sum(
            agreed.get(i + 1) == j + 1 or agreed.get(i - 1) == j - 1 for i, j in agreed.items()
        )
        return paired / max(1, min(len(self.written), len(self.heard)))

    @cached_property
    def sureness(self) -> float:
        """The share of the heard words that the model made out with confidence."""
        sure = sum(
            p.clear and logprob > -1
            for p, logprob in zip(self.passages, self.logprobs, strict=True)
        )
        return sure / max(1, len(self.heard))

    @property
    def can_judge(self) -> bool:
        """False in a language that the model hardly knows, or in heavy crosstalk."""
        return not self.heard or self.likeness > _ALIKE or self.sureness > _SURE

    def is_unrelated(self) -> bool:
        """Whether the text is of another recording altogether."""
        strange = sum(len(run) for run, _, _ in self.invented)
        both = min(size(self.written), size(self.heard)) >= 2 * LEAST
        return (
            both and self.can_judge and self.likeness < _ALIKE and strange > len(self.written) / 2
        )

    def share_heard(self, start: int = 0, end: int | None = None) -> float:
        """Of the words between two characters, those that were heard on listening again."""
        end = len(self.text) if end is None else end
        own = [i for i, word in enumerate(self.written) if start < word.end and word.start < end]
        heard = (self.passages[self.agreed[i]] for i in own if i in self.agreed)
        return sum(p.clear and p.heard != "screened" for p in heard) / len(own) if own else 0.0

    def written_during(self, heard: range) -> range:
        """The written words that stand where these were heard."""
        solid = [
            (i, j)
            for i, j in self.agreed.items()
            if j + 1 == self.agreed.get(i + 1) or j - 1 == self.agreed.get(i - 1)
        ]
        start = max((i + 1 for i, j in solid if j < heard.start), default=0)
        stop = min((i for i, j in solid if j >= heard.stop), default=len(self.written))
        return range(start, max(start, stop))

    def characters(self, written: range) -> tuple[int, int]:
        """Where these words lie in the text; with no words, the place after the one before."""
        if written:
            return self.written[written.start].start, self.written[written[-1]].end
        return (self.written[written.start - 1].end if written.start else 0,) * 2

    def quote(self, heard: range) -> str:
        return self.heard_text[self.heard[heard.start].start : self.heard[heard[-1]].end]

    def seconds_of(self, written: range, stretch: Mismatch) -> tuple[float, float]:
        """When some written words of a stretch would have been said."""
        before = size(self.written[stretch.written.start : written.start])
        after = size(self.written[written.stop : stretch.written.stop])
        reach = np.cumsum([0, *(weight(self.heard[j].key) for j in stretch.heard)])
        first = int(np.abs(reach - before).argmin())
        last = max(first, int(np.abs(reach[-1] - reach - after).argmin()))
        return self.seconds(range(stretch.heard.start + first, stretch.heard.start + last))

    def seconds(self, heard: range) -> tuple[float, float]:
        """When these words were said; with no words, the time between those around the place."""
        if heard:
            start = max(self.moments[heard.start] - _WORD_SECONDS, self.passages[heard.start].start)
            end = min(self.moments[heard[-1]] + 2 * _WORD_SECONDS, self.passages[heard[-1]].end)
        else:
            before = self.moments[heard.start - 1 : heard.start] if heard.start else []
            start = before[0] + _WORD_SECONDS if before else 0.0
            end = next(iter(self.moments[heard.start :][:1]), start)
        return round(start, 2), round(max(start, end), 2)


def _surplus_part(short: Sequence[Word], long: Sequence[Word]) -> tuple[int, int, int]:
    """Misheard words can flank a missing stretch. Finds where `short` splits around it, and the
    part of `long` that is left over.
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
        return sum(Indel.similarity(*("".join(w.key for w in s) for s in side)) for side in sides)

    return max(map(parted, range(0, len(short) + 1, 1 + len(short) // 40)), key=likeness)


def unsupported(
    found: Agreement, stretch: Mismatch, support: Support
) -> tuple[range, float] | None:
    """The run of words in a stretch that owes least to the audio, and their mean dependence."""
    gains = {
        support.character + word.start: gain
        for word, gain in zip(words_of(support.text), support.dependence, strict=False)
    }
    scored = [
        (i, gains[w.start]) for i in stretch.written if (w := found.written[i]).start in gains
    ]
    best, total, first = (0.0, 0, 0), 0.0, 0
    for place, (index, gain) in enumerate(scored):
        total += weight(found.written[index].key) * max(-2.0, min(2.0, 2 * _SUPPORTED - gain))
        if total <= 0:
            total, first = 0.0, place + 1
        best = max(best, (total, first, place + 1))
    run = scored[best[1] : best[2]]
    if not run:
        return None
    mean = sum(gain for _, gain in run) / len(run)
    # Only the opening of a long stretch is scored, and the rest goes with its last words.
    last = stretch.written[-1] if run[-1] == scored[-1] else run[-1][0]
    written = range(run[0][0], last + 1)
    amount = sum(weight(found.written[index].key) for index in written)
    return (written, mean) if amount >= LEAST and mean < _SUPPORTED else None


agreement = lru_cache(maxsize=8)(Agreement)
