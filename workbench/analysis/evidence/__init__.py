"""One table of evidence on a text: a row for every word, written or heard.

Findings, the estimate of the error rate, the plots and `repair` all read it. It is made from a
trace's `Hearing`, and runs no model. Its thresholds stand in `analysis/thresholds.py`.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.agreement import Mismatch
from workbench.analysis.evidence import estimate, stretches, times
from workbench.analysis.evidence.estimate import Estimate
from workbench.analysis.evidence.stretches import Reason, Stretch
from workbench.analysis.evidence.witnesses import Witnesses
from workbench.text.words import size
from workbench.traces import Trace
from workbench.traces.spans import covered

__all__ = ["Estimate", "Reason", "Stretch", "WordRow", "WordTable", "word_table"]

WordGrade = Literal["agrees", "unconfirmed", "wrong"]


@dataclass(frozen=True)
class WordRow:
    """A word of the text, or one that the second listening hears and the text lacks."""

    word: str
    characters: tuple[int, int] | None  # in the text; None if it was only heard
    segment: int | None
    seconds: float  # when it was said, or would have been
    until: float
    voice: bool  # whether anyone speaks then
    probability: float | None  # the geometric mean of its tokens'
    dependence: float | None  # how much the audio adds to their log-probability
    agreed: bool  # whether the text and the second listening both have it
    grade: WordGrade  # "wrong" if it is shown to be invented, doubled or missing
    doubt: float  # the chance that it is wrong; of a word that was only heard, that it is missing


class WordTable(Witnesses):
    @cached_property
    def stretches(self) -> list[Stretch]:
        """What is shown to be wrong, or could not be confirmed, in the order of time."""
        return [] if self.unrelated else stretches.stretches(self)

    @cached_property
    def mistimings(self) -> list[times.Mistiming]:
        return times.mistimings(self) if self.can_check_times else []

    @cached_property
    def can_check_times(self) -> bool:
        """Whether any cue was heard. In a text that mostly differs, a few can agree by chance."""
        fewest = 1 if self.likeness > thresholds.RELATED else thresholds.MANY_CUES
        return len(times.cues(self)) >= fewest

    @cached_property
    def unrelated(self) -> bool:
        """Whether the text is of another recording altogether."""
        enough = min(size(self.written), size(self.heard)) >= 2 * thresholds.FEW_WORDS
        if not enough or not self.can_judge or self.likeness >= thresholds.RELATED:
            return False
        owed = self.owed([i for i in range(len(self.written)) if i not in self.agreed])
        return (owed or 0.0) < thresholds.OWED_LITTLE

    def spoken(self, start: float, end: float) -> float:
        """Seconds of speech between two moments, by any witness."""
        return covered(self.speech, start, end)

    def is_silent(self, start: float, end: float) -> bool:
        """Music can pass for a moment of voice, in which the model then makes out no words."""
        spoken = self.spoken(start, end)
        heard = range(*(bisect.bisect_left(self.moments, at) for at in (start, end)))
        has_words = any(self.passages[index].clear for index in heard)
        is_scrap = not has_words and spoken < thresholds.SILENT_SHARE * (end - start)
        return spoken < thresholds.SHORTEST_WORD or is_scrap

    @cached_property
    def rows(self) -> list[WordRow]:
        rows: list[WordRow] = []
        done, matched = 0, set(self.agreed.values())
        for mismatch in self.mismatches:
            rows += map(self._written_row, range(done, mismatch.written.start))
            own = list(map(self._written_row, mismatch.written))
            if mismatch not in self._respellings:
                own += [self._heard_row(j, mismatch) for j in mismatch.heard if j not in matched]
            rows += sorted(own, key=lambda row: row.seconds)
            done = mismatch.written.stop
        return [*rows, *map(self._written_row, range(done, len(self.written)))]

    def _written_row(self, index: int) -> WordRow:
        word, (start, end) = self.written[index], self.written_times[index]
        logprob, dependence = self.written_logprobs.get(index), self.written_dependence.get(index)
        if (heard := self.agreed.get(index)) is not None:
            logprob, dependence = self.logprobs[heard], self.dependence[heard]
        grade: WordGrade = "unconfirmed"
        if index in self.wrong_written:
            grade = "wrong"
        elif self.is_agreed[index] or stretches.is_likely(self, index):
            grade = "agrees"
        return WordRow(
            word=self.text[word.start : word.end],
            characters=(word.start, word.end),
            segment=self.segment_of[index],
            seconds=start,
            until=end,
            voice=self.spoken(start, end) > 0,
            probability=None if logprob is None else round(math.exp(logprob), 3),
            dependence=dependence,
            agreed=self.is_agreed[index],
            grade=grade,
            doubt=round(float(self.doubts[index]), 3),
        )

    def written_rows(self, start: int, end: int) -> list[WordRow]:
        """Of the words that begin between two characters of the text."""
        return [row for row in self.rows if row.characters and start <= row.characters[0] < end]

    def _heard_row(self, index: int, mismatch: Mismatch) -> WordRow:
        start, end = self.heard_times[index]
        is_missing = index in self.wrong_heard
        return WordRow(
            word=self.quote(range(index, index + 1)),
            characters=None,
            segment=None,
            seconds=start,
            until=end,
            voice=self.spoken(start, end) > 0,
            probability=round(math.exp(self.logprobs[index]), 3),
            dependence=self.dependence[index],
            agreed=False,
            grade="wrong" if is_missing else "unconfirmed",
            doubt=1.0 if is_missing else round(self._missing_share(mismatch), 3),
        )

    @cached_property
    def _respellings(self) -> set[Mismatch]:
        return {each for each in self.mismatches if stretches.is_respelling(self, each)}

    @cached_property
    def is_agreed(self) -> list[bool]:
        """For each written word: whether it was heard, in this spelling or another."""
        respelled = {index for mismatch in self._respellings for index in mismatch.written}
        return [index in self.agreed or index in respelled for index in range(len(self.written))]

    @cached_property
    def wrong_written(self) -> set[int]:
        if self.unrelated:
            return set(range(len(self.written)))
        return {index for stretch in self._shown() for index in stretch.written}

    @cached_property
    def wrong_heard(self) -> set[int]:
        """The heard words that are shown to be missing from the text."""
        return {index for stretch in self._shown() for index in stretch.heard}

    def _shown(self) -> Iterator[Stretch]:
        return (stretch for stretch in self.stretches if stretch.reason is not Reason.UNCONFIRMED)

    def _missing_share(self, mismatch: Mismatch) -> float:
        """Of a mismatch's heard words, those that are likely said and have no word in the text."""
        heard = mismatch.heard
        if len(heard) <= len(mismatch.written) or mismatch in self._respellings:
            return 0.0
        sure = np.mean(
            [1.0 if j in self.wrong_heard else math.exp(self.logprobs[j]) for j in heard]
        )
        return float(sure) * (len(heard) - len(mismatch.written)) / len(heard)

    @cached_property
    def doubts(self) -> np.ndarray:
        """For each written word, the chance that it is wrong."""
        doubts = estimate.doubts(estimate.features(self, self.is_agreed))
        doubts[list(self.wrong_written)] = 1.0
        return doubts

    @cached_property
    def unwritten(self) -> float:
        """How many words the text is likely to lack."""
        return sum(self._missing_share(each) * len(each.heard) for each in self.mismatches)

    @cached_property
    def listener_too_weak(self) -> bool:
        """Whether the text may be better than the listener, whose errors the differences then are.

        The listener is unsure of its own words, and many of the text's are not what it would have
        written; but not more than its own errors can explain.
        """
        if self.is_own_text or self.unrelated or not self.written:
            return False
        if not self.can_judge:
            return True
        unsure = 1 - float(np.exp(self.logprobs).mean()) if self.heard else 1.0
        foreign = sum(
            self.written_logprobs.get(index, -math.inf) < thresholds.FOREIGN_LOGPROB
            for index, is_agreed in enumerate(self.is_agreed)
            if not is_agreed and index not in self.wrong_written
        )
        share = foreign / len(self.written)
        is_explained = share <= thresholds.ERRORS_BY_DOUBT * unsure
        return unsure >= thresholds.UNSURE_LISTENER and share >= thresholds.FOREIGN and is_explained

    @cached_property
    def estimate(self) -> Estimate | None:
        """None after a screen, which takes most of a text at its word."""
        if self.hearing.screened:
            return None
        if not self.written and not self.heard:
            if self.spoken(*self.span) < thresholds.UNTOLD_VOICE:
                return Estimate(0.0, 0.0, 0.0)
            return Estimate(1.0, 0.0, 1.0, listener_too_weak=True)
        doubted, shown = np.delete(self.doubts, list(self.wrong_written)), len(self.wrong_written)
        lost = len(self.wrong_heard)
        return estimate.estimated(doubted, shown, self.unwritten, lost, self.listener_too_weak)


@lru_cache(maxsize=8)
def word_table(run: Trace) -> WordTable | None:
    """None if the text was not held against its audio."""
    return None if run.hearing is None else WordTable(run, run.hearing)
