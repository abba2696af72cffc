"""Gives a run its `Hearing`: the model hears the phrases, and then tries the text on them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.agreement import Agreement
from workbench.analysis.evidence import Reason, Stretch, WordTable
from workbench.analysis.evidence.witnesses import Seconds, made_out
from workbench.audio import RATE, Audio
from workbench.decoding.voice import Span
from workbench.listening import screen as screening
from workbench.listening.listener import listener_for
from workbench.listening.phrases import Group, packed
from workbench.mel import WINDOW_SAMPLES
from workbench.progress import Bar, bar
from workbench.text.language import language_of
from workbench.text.words import Word, letters, matches, size, spoken_words
from workbench.traces import Trace
from workbench.traces.hearing import Hearing, Passage, Support
from workbench.traces.spans import between, joined

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

_AT_ONCE = 8  # windows are heard and then checked, while the model still holds their encodings
_SHORTEST = RATE // 50
_LEAD_IN = 2.0  # seconds of audio on each side of words that get a second try
# The parts of the work, in per cent of the progress bar. Hard speech needs more of the later ones.
_FINDING_VOICE, _HEARING, _HEARING_APART, _FORCING, _SECOND_TRIES = 4, 58, 20, 12, 6


def with_hearing(
    run: Trace,
    audio: Audio,
    reference: ReferenceDecoder,
    model: str,
    language: str | None = None,
    screen: bool = False,
    between: Seconds | None = None,
) -> Trace:
    """`run`, with what `reference` hears in `audio`. `language` is the one that is expected.

    With `screen`, a window whose own steps raise no doubt is taken at its word. With `between`,
    the text is taken to be that of these seconds, and nothing else is heard.
    """
    check = _Check(run, audio, reference, language or run.language, between)
    return replace(run, hearing=check.hearing(model, screen))


def with_support(run: Trace, audio: Audio, reference: ReferenceDecoder) -> Trace:
    """For a run with another text's hearing: what its own unheard words owe to `audio`."""
    assert run.hearing is not None
    check = _Check(run, audio, reference, run.language, run.hearing.span)
    hearing = replace(run.hearing, support=())
    hearing = check.supported(hearing, packed(check.phrases), every_word=False)
    return replace(run, hearing=check.tried_again(hearing))


class _Check:
    def __init__(
        self,
        run: Trace,
        audio: Audio,
        reference: ReferenceDecoder,
        language: str | None,
        span: Seconds | None,
    ) -> None:
        self.run, self.audio, self.language, self.span = run, audio, language, span
        self.listener = listener_for(reference, audio)
        self.scope = _scope(run, len(audio.samples), span)

    @cached_property
    def phrases(self) -> list[Span]:
        return self._in_scope(self.listener.phrases.spans)

    def _in_scope(self, spans: Sequence[Span]) -> list[Span]:
        parts = (part for start, end in self.scope for part in between(spans, start, end))
        return [(start, end) for start, end in parts if end - start >= _SHORTEST]

    def _seconds(self, spans: Sequence[Span]) -> tuple[Seconds, ...]:
        return tuple((round(a / RATE, 2), round(b / RATE, 2)) for a, b in self._in_scope(spans))

    def hearing(self, model: str, screen: bool) -> Hearing:
        with bar("Listening", 100, "%") as progress:
            detected = self.listener.phrases
            voice, sound = self._seconds(detected.voice), self._seconds(detected.sound)
            self.bare = Hearing(model, voice, (), sound=sound, span=self.span)
            trusted = (
                list(screening.trusted_windows(self.run, self.audio, self.bare)) if screen else []
            )
            parts = itertools.groupby(
                self.phrases, lambda span: screening.is_trusted(span, trusted)
            )
            groups = [group for skip, some in parts if not skip for group in packed(list(some))]
            progress.update(_FINDING_VOICE)

            heard: dict[Group, list[Passage]] = {}
            for first in range(0, len(groups), _AT_ONCE):
                block = groups[first : first + _AT_ONCE]
                for group in block:
                    heard[group] = [self.listener.hear(group, self._expected(group), "together")]
                    progress.update(_HEARING / len(groups))
                found = Agreement(self.run.text, self._joined(heard, trusted))
                missing = [found.seconds(mismatch.heard) for mismatch in found.missing()]
                for group in block:
                    heard[group] = self._heard_apart(group, heard[group][0], missing)
                    progress.update(_HEARING_APART / len(groups))
                # The listener remembers these. Only the last block's see all that was heard.
                table = WordTable(self.run, self._joined(heard, trusted))
                is_last = first + _AT_ONCE >= len(groups)
                for group in groups[max(0, first - 1) : first + _AT_ONCE - (0 if is_last else 1)]:
                    self._forced(table, groups, group, every_word=not screen)
                    progress.update(_FORCING / len(groups))
            hearing = self.supported(self._joined(heard, trusted), groups, every_word=not screen)
            return self.tried_again(hearing, progress)

    def _expected(self, group: Group) -> str | None:
        """Where the model cannot tell the language, the text's own is the best guess."""
        if self.language or self.listener.language(group)[1] >= thresholds.OTHER_LANGUAGE:
            return self.language
        return self._written_language

    @cached_property
    def _written_language(self) -> str | None:
        return language_of(self.run.text)

    def _joined(self, heard: dict[Group, list[Passage]], trusted: Sequence[Passage]) -> Hearing:
        """Words count only where there is a voice, or where the model is sure of a line."""
        passages = [passage for own in heard.values() for passage in own]
        lines = [line for passage in passages for line in self._unvoiced_lines(passage)]
        hearing = replace(self.bare, voice=tuple(joined([*self.bare.voice, *lines])))
        passages = [screening.with_words(p, _were_said(p, hearing)) for p in passages]
        kept = [part for own in trusted for part in screening.less_what_was_heard(own, passages)]
        return replace(hearing, passages=tuple(sorted([*kept, *passages], key=lambda p: p.start)))

    def _unvoiced_lines(self, passage: Passage) -> list[Seconds]:
        """The parts of the detector's "sound" that are speech after all."""
        sound = between(self.bare.sound, passage.start, passage.end)
        if not sound or not passage.words:
            return []
        moments, logprobs, texts = zip(*passage.words, strict=True)
        words = [Word(letters(text), 0, 0) for text in texts]
        lines = made_out(words, moments, logprobs, passage.dependence)
        parts = (part for line in lines for part in between(sound, *line))
        return [(a, b) for a, b in parts if any(a <= moment <= b for moment in moments)]

    def _heard_apart(
        self, group: Group, together: Passage, missing: Sequence[Seconds]
    ) -> list[Passage]:
        """Doubted phrases are heard alone, where no louder voice or other language hides them."""
        if len(group) == 1:
            return [together]
        parts = {
            span: screening.part_of(together, span[0] / RATE, span[1] / RATE) for span in group
        }

        def touched(doubts: Sequence[Seconds]) -> list[Span]:
            return [
                s for s, p in parts.items() if any(a < p.end and p.start < b for a, b in doubts)
            ]

        unwritten = [s for s in touched(missing) if _logprob(parts[s]) < thresholds.BEYOND_DOUBT]
        unattended = screening.unattended(together, self.bare, thresholds.PASSED_OVER)
        pressing = [*unwritten, *touched(list(unattended))]
        unsure = touched(list(screening.mumbled(together)))
        may_be_mixed = (together.language_probability or 1.0) < thresholds.ONE_LANGUAGE
        if screening.is_garbled(together) or may_be_mixed:
            unsure = list(group)
        unsure = [span for span in unsure if self.bare.voiced(parts[span].start, parts[span].end)]
        unsure.sort(key=lambda span: _logprob(parts[span]))

        again: dict[Span, Passage] = {}
        for span in dict.fromkeys([*pressing, *unsure]):
            if span not in pressing and not all(p.heard == "alone" for p in again.values()):
                break  # the speech is hard, and not hidden: more tries would only cost time
            alone = self.listener.hear((span,), self._expected((span,)), "alone")
            again[span] = _better(parts[span], alone)
        if not again:
            return [together]
        return [again.get(span, part) for span, part in parts.items()]

    def supported(self, hearing: Hearing, groups: Sequence[Group], every_word: bool) -> Hearing:
        """With the text forced on the audio: all of it, or only the windows with unheard runs."""
        table = WordTable(self.run, hearing)
        forced = (self._forced(table, groups, group, every_word) for group in groups)
        return replace(hearing, support=tuple(filter(None, forced)))

    def tried_again(self, hearing: Hearing, progress: Bar | None = None) -> Hearing:
        """Before words are called unsaid, they are tried on the audio at their place, uncut."""
        table, support = WordTable(self.run, hearing), list(hearing.support)
        accused = [stretch for stretch in table.stretches if _needs_second_try(table, stretch)]
        for stretch in accused:
            if better := self._second_try(table, stretch):
                support.append(better)
            if progress:
                progress.update(_SECOND_TRIES / len(accused))
        return replace(hearing, support=tuple(support))

    def _forced(
        self, table: WordTable, groups: Sequence[Group], group: Group, every_word: bool
    ) -> Support | None:
        """The written words that belong to a window, on its audio."""
        index = bisect.bisect_left(groups, group)
        start, end = group[0][0] / RATE, group[-1][1] / RATE
        # A word that lies between two windows goes with the nearer, unless it is far from both.
        before = groups[index - 1][-1][1] / RATE if index else -math.inf
        after = groups[index + 1][0][0] / RATE if index + 1 < len(groups) else math.inf
        edges = max(start - _LEAD_IN, (before + start) / 2), min(end + _LEAD_IN, (end + after) / 2)
        first, stop = (bisect.bisect_left(table.written_times, at, key=_middle) for at in edges)
        unheard = [
            table.amount([i for i in mismatch.written if first <= i < stop])
            for mismatch in table.mismatches_between(first, stop)
        ]
        if max(unheard, default=0) <= (0 if every_word else thresholds.CHANCE_WORDS):
            return None
        return self._support(table, group, range(first, stop), "")

    def _second_try(self, table: WordTable, stretch: Stretch) -> Support | None:
        (start, end), owed = stretch.seconds, table.owed(stretch.written)
        first = max(0, round((start - _LEAD_IN) * RATE))
        first = min([first, *(a for a, b in self.phrases if a < first < b)])
        last = min(round((end + _LEAD_IN) * RATE), first + WINDOW_SAMPLES, len(self.audio.samples))
        context = range(*(bisect.bisect_left(table.moments, at) for at in (first / RATE, start)))
        group = ((first, max(last, first + 1)),)
        support = self._support(table, group, stretch.written, table.quote(context))
        is_better = support.dependence and (owed is None or np.mean(support.dependence) > owed)
        return support if is_better else None

    def _support(self, table: WordTable, group: Group, written: range, before: str) -> Support:
        first, last = table.characters(written)
        text = table.text[first:last]
        words = self.listener.force(group, self._language_at(table, group), text, before)
        return Support(
            first,
            text,
            dependence=tuple(word.dependence or 0.0 for word in words),
            logprobs=tuple(word.logprob for word in words),
            moments=tuple(word.moment for word in words),
        )

    def _language_at(self, table: WordTable, group: Group) -> str | None:
        """That of the middle word that was heard there."""
        edges = group[0][0] / RATE, group[-1][1] / RATE
        first, stop = (bisect.bisect_left(table.moments, at) for at in edges)
        if first < stop:
            return table.passages[(first + stop) // 2].language
        return self.language or (
            table.passages[0].language if table.heard else self._written_language
        )


def _needs_second_try(table: WordTable, stretch: Stretch) -> bool:
    if not stretch.written or stretch.reason is Reason.UNCONFIRMED:
        return False
    # A window leaves out long pauses. Words with none were tried in the one that holds their place.
    start, end = stretch.seconds
    return table.owed(stretch.written) is None or end - start >= thresholds.SILENT_PAUSE


def _were_said(passage: Passage, hearing: Hearing) -> list[bool]:
    """For each word. What the model makes up has no voice, or crowds onto a scrap of one."""
    moments = [word[0] for word in passage.words]
    said = [screening.has_voice(hearing, moment) for moment in moments]
    for first in range(len(moments) - thresholds.CROWD_WORDS + 1):
        stop = first + thresholds.CROWD_WORDS
        is_crowd = moments[stop - 1] - moments[first] < thresholds.CROWD_SECONDS
        if is_crowd and np.mean(passage.dependence[first:stop]) < thresholds.OWED_LITTLE:
            said[first:stop] = [False] * thresholds.CROWD_WORDS
    return said


def _better(earlier: Passage, alone: Passage) -> Passage:
    """Of two tries at a phrase, the one that makes out more. A phrase alone has less context."""
    ours, theirs = (spoken_words("".join(word[2] for word in p.words)) for p in (earlier, alone))
    gained, clearer = size(theirs) - size(ours), _logprob(alone) - _logprob(earlier)
    is_new = alone.language != earlier.language or gained > thresholds.CHANCE_WORDS
    is_clearer = clearer > thresholds.CLEARER and gained > -thresholds.FEW_WORDS
    if screening.loops(earlier) or (alone.clear and (is_new or is_clearer)):
        chosen, words, ended = alone, theirs, alone.clear
    else:
        chosen, words, ended = earlier, ours, True
    # Murmur gives fluent words too, but other ones each time.
    shared = sum(n for _, _, n in matches([w.key for w in ours], [w.key for w in theirs]))
    is_repeatable = shared >= thresholds.REPEATABLE * len(words)
    least = thresholds.MADE_OUT if is_repeatable else thresholds.SURE
    return replace(chosen, clear=ended and _logprob(chosen) > least)


def _logprob(passage: Passage) -> float:
    return float(np.mean([word[1] for word in passage.words])) if passage.words else 0.0


def _middle(seconds: Seconds) -> float:
    return (seconds[0] + seconds[1]) / 2


def _scope(run: Trace, length: int, span: Seconds | None) -> list[Span]:
    """The parts of the recording that the run was asked to decode."""
    if span is not None:
        return [(max(0, round(span[0] * RATE)), min(length, round(span[1] * RATE)))]
    if run.settings is None:
        return [(0, length)]
    points = [round(time * RATE) for time in run.settings.clip_timestamps] or [0]
    if run.settings.chunking == "none" and run.windows and not run.settings.vad_filter:
        length = round(run.windows[-1].end * RATE)  # the rest is `truncated`
    clips = zip(points[::2], [*points[1::2], length], strict=False)
    return joined((start, min(end, length)) for start, end in clips if start < min(end, length))
