"""What a fix does to all of the recording, and not only to the fault that it was found for."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from workbench.analysis.positions import seconds_of_characters
from workbench.analysis.symptoms import SYMPTOMS, Expected, Finding, findings_of
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.analysis.text_differences import is_respelled
from workbench.audio import Audio
from workbench.experiments.explain.result import FaultSpan, Whole
from workbench.experiments.explain.trials import Excerpt, Trials
from workbench.listening.checking import with_hearing, with_support
from workbench.text.scoring import error_counts
from workbench.text.scripts import UNSPACED
from workbench.text.words import Word, gaps, spoken_words
from workbench.traces import Trace
from workbench.traces.hearing import Hearing

# Any change rewords a word or two here and there, and two listenings differ by as much.
_LEAST_WORDS, _LEAST_CHARACTERS = 3, 5
_BRIDGE = 3  # words that stay as they were, within one stretch that gets worse
_MADE_OUT = 0.5  # of the heard words must be clear, for an error rate to mean anything
_SPARE = 0.8  # of the time that is left is planned with, since the pace is only estimated
_NEAR = 1.0  # seconds; two runs place one fault this closely


@dataclass(frozen=True)
class SpokenText:
    """What was said, word by word: from a reference, or from a second listening."""

    text: str
    words: Sequence[Word]
    sure: Sequence[bool]  # for each word, false where the listener could not make it out
    moments: Sequence[float] = ()  # for each word, in seconds; a reference has none

    @classmethod
    def of_reference(cls, text: str) -> SpokenText:
        words = spoken_words(text)
        return cls(text, words, [True] * len(words))

    @classmethod
    def of_hearing(cls, hearing: Hearing) -> SpokenText:
        heard = [(at, text, p.clear) for p in hearing.passages for at, _, text in p.words]
        text = "".join(piece for _, piece, _ in heard)
        by_character = [(at, clear) for at, piece, clear in heard for _ in piece]
        words = spoken_words(text)
        moments = [by_character[word.start][0] for word in words]
        return cls(text, words, [by_character[word.start][1] for word in words], moments)

    def errors(self, text: str) -> list[int]:
        """How many errors `text` has at each word, and last of all after the end.

        Where the listener is unsure, it may have missed any number of words. So only surplus
        words that repeat count there.
        """
        written, errors = spoken_words(text), [0] * (len(self.words) + 1)
        for gap in gaps([word.key for word in written], [word.key for word in self.words]):
            if is_respelled(_quote(text, written, gap.a), _quote(self.text, self.words, gap.b)):
                continue
            allowed = len(gap.b)
            if not all(self.sure[max(0, gap.b.start - 1) : gap.b.stop + 1]):
                keys = [written[index].key for index in gap.a]
                allowed = max(allowed, len(set(pairwise(keys))) + 1)
            errors[gap.b.start] += max(0, len(gap.a) - allowed)
            for index in gap.b:
                errors[index] += self.sure[index]
        return errors


def _quote(text: str, words: Sequence[Word], part: range) -> str:
    return text[words[part.start].start : words[part[-1]].end] if part else ""


def rises(before: Sequence[int], after: Sequence[int]) -> Iterator[tuple[range, int]]:
    """Each stretch in which the errors add up to more than before, and by how many.

    A gain next to a loss does not hide it.

    >>> list(rises([0, 0, 1, 1, 1, 0], [1, 1, 0, 0, 0, 4]))
    [(range(0, 2), 2), (range(5, 6), 4)]
    """
    index = 0
    while index < len(before):
        total, most, stop = 0, 0, index + 1
        for at in range(index, len(before)):
            total += after[at] - before[at]
            if total <= 0 or at - stop > _BRIDGE:
                break
            if total > most:
                most, stop = total, at + 1
        if most:
            yield range(index, stop), most
        index = stop


@dataclass(frozen=True, eq=False)
class WholeRun:
    """A fix's run of a span, and what it comes to."""

    run: Trace  # timed as in the recording, with what was heard
    whole: Whole
    change: int  # in the number of errors
    left: Sequence[Finding]  # the faults from before that it still has

    @property
    def is_worse(self) -> bool:
        return self.change > 0 and (self.whole.after is not None or bool(self.whole.worse))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The failing run on a span of the recording, against which each fix is held."""

    run: Trace  # with what was heard
    span: Excerpt
    recording_seconds: float
    expected: Expected

    @cached_property
    def spoken(self) -> SpokenText:
        if self.expected.reference is not None:
            return SpokenText.of_reference(self.expected.reference)
        assert self.run.hearing is not None
        return SpokenText.of_hearing(self.run.hearing)

    @cached_property
    def errors(self) -> list[int]:
        return self.spoken.errors(self.run.text)

    @cached_property
    def faults(self) -> list[Finding]:
        return self._faults(self.run)

    def _faults(self, run: Trace) -> list[Finding]:
        found = findings_of(run, self.expected)
        return [each for each in found if each.harms_text and each.kind != WordErrors.kind]

    def against(self, run: Trace, evidence: str) -> WholeRun:
        errors, faults = self.spoken.errors(run.text), self._faults(run)
        new = [_span(f) for f in faults if not any(_is_same(f, old) for old in self.faults)]
        # A finding says more than a count of words, so it stands for both.
        wrong = [s for s in self._wrong_words(errors) if not any(_overlap(s, f) for f in new)]
        left = [f for f in faults if any(_is_same(f, old) for old in self.faults)]
        ended = [old for old in self.faults if not any(_is_same(f, old) for f in faults)]
        has_reference = self.expected.reference is not None
        whole = Whole(
            before=self._rate(self.run.text, self.errors),
            after=self._rate(run.text, errors),
            worse=tuple(sorted([*new, *wrong], key=lambda span: span.seconds or 0)),
            ended=tuple(map(_span, ended)),
            left=tuple(map(_span, left)),
            seconds=round(self.span.start, 2),
            until=round(self.span.end, 2),
            covered=round(self.span.audio.seconds / self.recording_seconds, 3),
            judged_against="the reference" if has_reference else "a second listening",
            evidence=evidence,
        )
        return WholeRun(run, whole, sum(errors) - sum(self.errors), left)

    def _rate(self, text: str, errors: Sequence[int]) -> float | None:
        reference, sure = self.expected.reference, sum(self.spoken.sure)
        if reference is not None:
            rate = error_counts(reference, text, self.expected.language, fold_chinese=True).rate
            return None if rate is None else round(rate, 3)
        if not sure or sure < _MADE_OUT * len(self.spoken.words):
            return None
        return round(sum(errors) / sure, 3)

    def _wrong_words(self, errors: Sequence[int]) -> Iterator[FaultSpan]:
        words = self.spoken.words
        for part, more in rises(self.errors, errors):
            inside = range(min(part.start, len(words) - 1), min(part.stop, len(words)))
            by_character = bool(words) and re.match(f"[{UNSPACED}]", words[inside.start].key)
            if more >= (_LEAST_CHARACTERS if by_character else _LEAST_WORDS):
                seconds = self._when(inside) if words else (self.span.start, self.span.end)
                yield FaultSpan(WordErrors.kind, *seconds, f"has {more} more errors")

    def _when(self, part: range) -> tuple[float | None, float | None]:
        if moments := self.spoken.moments:
            return round(moments[part.start], 2), round(moments[part[-1]], 2)
        # A reference has no times, so they are those of the failing run's words for it.
        written = spoken_words(self.run.text)
        if not written:
            return None, None
        places = [part.start, part[-1]]
        for gap in gaps([w.key for w in written], [w.key for w in self.spoken.words]):
            shift = gap.a.stop - gap.b.stop
            for end, index in enumerate((part.start, part[-1])):
                if gap.b.start <= index:
                    places[end] = max(gap.a.start, index + shift)
        first, last = (written[min(place, len(written) - 1)] for place in places)
        return seconds_of_characters(self.run, first.start, last.end) or (None, None)


def _span(finding: Finding) -> FaultSpan:
    return FaultSpan(finding.kind, finding.seconds, finding.until, SYMPTOMS[finding.kind].state)


def _overlap(one: Finding | FaultSpan, other: Finding | FaultSpan) -> bool:
    """True also if either does not say when it is."""
    if one.seconds is None or other.seconds is None:
        return True
    ends = one.until or one.seconds, other.until or other.seconds
    return max(one.seconds, other.seconds) <= min(ends) + _NEAR


def _is_same(one: Finding | FaultSpan, other: Finding | FaultSpan) -> bool:
    return one.kind == other.kind and _overlap(one, other)


def besides(finding: Finding | None, faults: Sequence[FaultSpan]) -> list[FaultSpan]:
    """The faults other than the one that is explained."""
    return [fault for fault in faults if not (finding and _is_same(fault, finding))]


def elsewhere(finding: Finding | None, faults: Sequence[FaultSpan]) -> list[FaultSpan]:
    """Also without those at its place, which it may bring with it, as a loop does the cap."""
    return [fault for fault in faults if not (finding and _overlap(fault, finding))]


Decode = Callable[
    [Excerpt], tuple[Trace, str]
]  # a fix's run, timed as in the recording; its evidence


class WholeRecording:
    """Runs fixes on all of a recording, or on as much as the time allows."""

    def __init__(
        self,
        bad: Trace,
        recording: Audio,
        trials: Trials,
        expected: Expected,
        time_limit: float | None = None,
    ) -> None:
        self.bad, self.recording, self.trials, self.expected = bad, recording, trials, expected
        self.time_left = time_limit
        self.all = Excerpt(recording) if self.is_long else trials.excerpt
        self._baselines: dict[tuple[float, float], Baseline] = {}

    @property
    def is_long(self) -> bool:
        """Whether the trials had only an excerpt."""
        return self.trials.excerpt.window is not None

    @property
    def heard(self) -> Trace | None:
        """The failing run with all of a long recording heard, once it has been."""
        baseline = self._baselines.get((0.0, self.all.end)) if self.is_long else None
        return baseline.run if baseline and not self._is_cut_off else None

    def hear_all(self) -> None:
        """So that every fault is listed, though no fix came to be run. Not under a time limit."""
        if self.is_long and self.time_left is None and not self._is_cut_off:
            self._baseline(self.all)

    def of_clip(self, run: Trace, evidence: str) -> WholeRun:
        """For a recording that is not long, of which `run` is already the whole."""
        return self._baseline(self.all).against(self.trials.heard(run, support=True), evidence)

    def of(self, decode: Decode) -> WholeRun:
        """With a time limit: first on the excerpt, and then on as much as that pace allows."""
        if self.time_left is None:
            return self._on(self.all, decode)
        span = self.trials.excerpt
        while True:
            began = time.monotonic()
            result = self._on(span, decode)
            spent = time.monotonic() - began
            self.time_left -= spent
            affordable = _SPARE * self.time_left / spent * span.audio.seconds
            if span is self.all:
                return result
            if affordable >= self.recording.seconds:
                span = self.all
            elif affordable >= 2 * span.audio.seconds:
                span = span.widened(affordable, self.recording, self.bad)
            else:
                return result

    def _on(self, span: Excerpt, decode: Decode) -> WholeRun:
        run, evidence = decode(span)
        baseline = self._baseline(span)
        run = replace(run, hearing=baseline.run.hearing)
        return baseline.against(with_support(run, self.recording, self.trials.reference), evidence)

    @property
    def _is_cut_off(self) -> bool:
        return self.bad.settings is not None and self.bad.settings.chunking == "none"

    def _baseline(self, span: Excerpt) -> Baseline:
        if (key := (span.start, span.end)) not in self._baselines:
            # A reference is of the whole recording.
            expected = Expected(self.expected.reference if span is self.all else None)
            run = self._heard(span)
            self._baselines[key] = Baseline(run, span, self.recording.seconds, expected)
        return self._baselines[key]

    def _heard(self, span: Excerpt) -> Trace:
        if not self.is_long:
            return self.trials.heard(self.bad, support=True)
        # Else only what the run was asked to decode is heard.
        between = (span.start, span.end) if self._is_cut_off or span is not self.all else None
        if between is None and self.bad.hearing and not self.bad.hearing.screened:
            return self.bad
        reference, model = self.trials.reference, str(self.trials.setup.model)
        run = span.part_of(self.bad)
        return with_hearing(run, self.recording, reference, model, between=between)
