"""What is known of each written word: when it would have been said, and how the model finds it."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.agreement import Agreement, Mismatch, word_times
from workbench.text.repeats import find_repeats
from workbench.text.words import Word, size, weight, words_of
from workbench.traces import Trace
from workbench.traces.hearing import Hearing
from workbench.traces.spans import joined, without

Seconds = tuple[float, float]


class Witnesses(Agreement):
    """The second listening, the voice detector, and the text forced through the model."""

    def __init__(self, run: Trace, hearing: Hearing) -> None:
        super().__init__(run.text, hearing, run.segments)
        self.is_own_text = run.model is not None and run.model.name == hearing.model
        last = max((span[1] for span in (*hearing.voice, *hearing.sound)), default=0.0)
        self.span = hearing.span or (0.0, max(last, run.audio.seconds if run.audio else 0.0))
        # For each written word, by its index, where it was measured:
        self.written_dependence: dict[int, float] = {}
        self.written_logprobs: dict[int, float] = {}
        self._attended: dict[int, float] = {}
        index_at = {word.start: index for index, word in enumerate(self.written)}
        for support in hearing.support:  # a later one is a better try at the same words
            if not run.text.startswith(support.text, support.character):
                continue
            indices = [index_at.get(support.character + w.start) for w in words_of(support.text)]
            for known, values in (
                (self.written_dependence, support.dependence),
                (self.written_logprobs, support.logprobs),
                (self._attended, support.moments),
            ):
                known.update((i, v) for i, v in zip(indices, values, strict=False) if i is not None)

    def heard_words_owe(self, heard: Sequence[int], least: float) -> bool:
        """Whether these heard words owe at least so much to the audio. True if that is unknown."""
        known = [owed for index in heard if (owed := self.dependence[index]) is not None]
        return not known or bool(np.mean(known) >= least)

    def owed(self, written: Sequence[int]) -> float | None:
        """The mean dependence of these words on the audio, if any of them was measured."""
        known = [self.written_dependence[i] for i in written if i in self.written_dependence]
        return sum(known) / len(known) if known else None

    def amount(self, written: Sequence[int]) -> float:
        return sum(weight(self.written[index].key) for index in written)

    def around(self, mismatch: Mismatch) -> Seconds:
        """From the end of the word that agrees before a mismatch to the start of the one after."""
        heard, times = mismatch.heard, self.heard_times
        start = times[heard.start - 1][1] if heard.start else self.span[0]
        end = times[heard.stop][0] if heard.stop < len(times) else self.span[1]
        return start, max(start, end)

    def unheard_segments(self, mismatch: Mismatch) -> Iterator[tuple[range, Seconds]]:
        """The whole segments in a mismatch whose own times can be believed, with those times."""
        if not mismatch.written or not self._keeps_time(mismatch):
            return
        earliest, latest = self.around(mismatch)
        for segment, some in itertools.groupby(mismatch.written, self.segment_of.__getitem__):
            own = list(some)
            first = bisect.bisect_left(self.segment_of, segment)
            words = range(first, bisect.bisect_right(self.segment_of, segment))
            if len(own) == len(words) and (times := self.segment_times(first)):
                start, end = max(times[0], earliest), min(times[1], latest)
                if end - start >= min((times[1] - times[0]) / 2, thresholds.SILENT_PAUSE) > 0:
                    yield words, (start, end)

    def _keeps_time(self, mismatch: Mismatch) -> bool:
        """Whether the words on each side were heard about when their segments say."""
        for index in (mismatch.written.start - 1, mismatch.written.stop):
            if index in self.anchors and (times := self.segment_times(index)):
                moment = self.moments[self.anchors[index]]
                if not times[0] - thresholds.OFF <= moment <= times[1] + thresholds.OFF:
                    return False
        return True

    @cached_property
    def written_times(self) -> list[Seconds]:
        """Words that were not heard are spread over the voice between those that were."""
        known = np.full((len(self.written), 2), np.nan)
        for mismatch in self.mismatches:
            for words, (start, end) in self.unheard_segments(mismatch):
                known[words[0], 0], known[words[-1], 1] = start, end
            earliest, latest = self.around(mismatch)
            attended = [
                i for i in self._supported(mismatch) if earliest < self._attended[i] < latest
            ]
            moments = [self._attended[index] for index in attended]
            said = word_times([self.written[i] for i in attended], moments, self.hearing.voice)
            for index, times in zip(attended, said, strict=True):
                known[index] = np.clip(times, earliest, latest)
        for index, heard in self.agreed.items():
            known[index] = self.heard_times[heard]
        edges = np.array([self.span[0], *known.ravel(), self.span[1]])
        steps = [step for word in self.written for step in (_BETWEEN_WORDS, weight(word.key))]
        places = np.cumsum([0, *steps, _BETWEEN_WORDS])
        seconds, talk = self._talk_so_far()
        given = ~np.isnan(edges)
        talk_at = np.maximum.accumulate(np.interp(edges[given], seconds, talk))
        spread = np.interp(np.interp(places, places[given], talk_at), talk, seconds)[1:-1]
        return [(start, end) for start, end in spread.round(2).reshape(-1, 2).tolist()]

    def _supported(self, mismatch: Mismatch) -> Iterator[int]:
        for index in mismatch.written:
            if index in self._attended and self.written_dependence[index] >= thresholds.OWED:
                yield index

    def _talk_so_far(self) -> tuple[list[float], list[float]]:
        """A clock that runs while someone speaks, slowly in other sound, and hardly in silence."""
        voice = self.hearing.voice
        sound = without(self.hearing.sound, voice)
        silence = without([self.span], joined([*voice, *sound]))
        paces = [(span, thresholds.PLACE_IN_VOICE) for span in voice]
        paces += [(span, thresholds.PLACE_IN_SOUND) for span in sound]
        paces += [(span, thresholds.PLACE_IN_SILENCE) for span in silence]
        seconds, talk = [self.span[0]], [0.0]
        for (start, end), pace in sorted(paces):
            seconds.append(end)
            talk.append(talk[-1] + pace * (end - start))
        return seconds, talk

    @cached_property
    def speech(self) -> list[Seconds]:
        """Where any witness finds speech: the text's own words can be the only one."""
        spans = list(self.hearing.voice)
        for mismatch in self.mismatches:
            own = [index for index in mismatch.written if index in self._attended]
            if self.amount(own) >= thresholds.FEW_WORDS:
                spans += made_out(
                    [self.written[index] for index in own],
                    [self._attended[index] for index in own],
                    [self.written_logprobs[index] for index in own],
                    [self.written_dependence[index] for index in own],
                )
        return joined(spans)


_BETWEEN_WORDS = 0.01  # of a word's length


def made_out(
    words: Sequence[Word],
    moments: Sequence[float],
    logprobs: Sequence[float],
    dependence: Sequence[float],
) -> list[Seconds]:
    """The lines in which the model is confident of several words that depend on the audio.

    That outweighs a voice detector, which misses singing and radio speech. Over music the model
    writes words too, but unsure ones that it would write over silence as well.
    """
    breaks = [
        index
        for index in range(1, len(words))
        if moments[index] - moments[index - 1] > thresholds.SUNG_PAUSE
    ]
    spans = []
    for first, stop in itertools.pairwise([0, *breaks, len(words)]):
        line = range(first, stop)
        sure = [
            index
            for index in line
            if logprobs[index] > thresholds.MADE_OUT and dependence[index] >= thresholds.OWED
        ]
        enough = size([words[index] for index in sure]) >= thresholds.FEW_WORDS
        if enough and not find_repeats(" ".join(words[index].key for index in sure)):
            owing = [index for index in line if dependence[index] >= thresholds.OWED]
            start = max(0.0, moments[owing[0]] - thresholds.VOICE_REACH)
            spans.append((round(start, 2), round(moments[owing[-1]] + thresholds.VOICE_REACH, 2)))
    return spans
