"""Gives a run its `Hearing`: in full, or after a screen that listens only where it has doubts."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.analysis.agreement import Agreement, Mismatch, unsupported
from workbench.analysis.symptoms import SYMPTOMS, Expected
from workbench.audio import RATE, Audio
from workbench.decoding.voice import Span, Track
from workbench.listening.listener import Group, Listener, listener_for, timed_words
from workbench.mel import WINDOW_SAMPLES
from workbench.progress import bar
from workbench.text.repeats import find_repeats
from workbench.text.words import gaps, letters, matches, words_of
from workbench.traces import Trace, Window
from workbench.traces.hearing import Hearing, Passage, Support

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

_UNATTENDED = 1.4  # seconds of voice between two words, which no word takes to say
_SURE = -0.6  # mean log-probability of words that need not be heard twice
_CROWD = 5, 0.45  # this many words in as many seconds are more than anyone says
_UNSURE = 5, -1.6  # this many words in a row with this mean log-probability


def with_hearing(
    run: Trace,
    audio: Audio,
    reference: ReferenceDecoder,
    model: str,
    language: str | None = None,
    screen: bool = False,
) -> Trace:
    """`run`, with what `reference` hears in `audio`. `language` is the one that is expected.

    With `screen`, a window whose own steps raise no doubt is taken at its word.
    """
    check = _Check(listener_for(reference, audio), run, audio, model, language or run.language)
    return replace(run, hearing=check.hearing(screen))


def with_support(run: Trace, audio: Audio, reference: ReferenceDecoder) -> Trace:
    """For a run with another text's hearing: what its own unheard words owe to `audio`."""
    assert run.hearing is not None
    check = _Check(listener_for(reference, audio), run, audio, run.hearing.model, run.language)
    check.groups = check.listener.packed(check.pieces)
    return replace(run, hearing=check.supported(run.hearing))


class _Check:
    def __init__(
        self, listener: Listener, run: Trace, audio: Audio, model: str, language: str | None
    ) -> None:
        self.listener, self.run, self.audio, self.language = listener, run, audio, language
        scope = _scope(run, len(audio.samples))
        self.pieces = _within(listener.pieces, scope)
        voice = (
            (round(a / RATE, 2), round(b / RATE, 2)) for a, b in _within(listener.voice, scope)
        )
        self.bare = Hearing(model, tuple(voice), ())
        self.groups: list[Group] = []
        self.heard: dict[Group, Passage] = {}

    def hearing(self, screen: bool) -> Hearing:
        trusted = list(self._screened()) if screen else []
        pieces = [p for p in self.pieces if _outside(p, trusted)]
        runs = itertools.groupby(self.pieces, set(pieces).__contains__)
        groups = self.groups = [
            g for wanted, some in runs if wanted for g in self.listener.packed(list(some))
        ]
        with bar("Listening", len(groups), "windows") as progress:
            for group in groups:
                self.heard[group] = self.listener.hear(group, self.language, "together")
                progress.update()
            found = Agreement(self.run.text, self._joined(trusted))
            doubts = [found.seconds(stretch.heard) for stretch in found.missing()]
            for group, passage in list(self.heard.items()):
                if len(group) > 1:
                    self._hear_apart(group, passage, [*doubts, *self._doubts(passage)])
            return self.supported(self._joined(trusted))

    def supported(self, hearing: Hearing) -> Hearing:
        found = Agreement(self.run.text, hearing)
        return replace(hearing, support=tuple(self._support(found, s) for s in found.unheard()))

    def _joined(self, trusted: Sequence[Passage]) -> Hearing:
        parts = [
            part for passage in trusted for part in _around(passage, list(self.heard.values()))
        ]
        passages = sorted([*parts, *self.heard.values()], key=lambda passage: passage.start)
        return replace(self.bare, passages=tuple(passages))

    def _doubts(self, passage: Passage) -> Iterator[tuple[float, float]]:
        """The times at which a passage's words do not account for its sound."""
        text = "".join(word[2] for word in passage.words)
        if not passage.clear or find_repeats(text):
            yield passage.start, passage.end
        moments = [passage.start, *(word[0] for word in passage.words), passage.end]
        for start, end in itertools.pairwise(moments):
            if end - start > _UNATTENDED and self.bare.voiced(start, end) > _UNATTENDED:
                yield start + 0.3, end
        moments, logprobs = moments[1:-1], [word[1] for word in passage.words]
        for first in range(len(moments) - _CROWD[0] + 1):
            start, end = moments[first], moments[first + _CROWD[0] - 1]
            if (
                end - start < _CROWD[1]
                or np.mean(logprobs[first : first + _UNSURE[0]]) < _UNSURE[1]
            ):
                yield start, end

    def _hear_apart(
        self, group: Group, passage: Passage, doubts: Sequence[tuple[float, float]]
    ) -> None:
        """Each doubted piece is heard alone, where no louder voice or other language hides it."""

        def doubted(piece: Span) -> bool:
            return any(start < piece[1] / RATE and piece[0] / RATE < end for start, end in doubts)

        if not any(map(doubted, group)):
            return
        del self.heard[group]
        for again, some in itertools.groupby(group, doubted):
            pieces = tuple(some)
            if again:
                self.heard |= {(piece,): self._alone(piece, passage) for piece in pieces}
            else:
                self.heard[pieces] = _part(passage, pieces[0][0] / RATE, pieces[-1][1] / RATE)

    def _alone(self, piece: Span, together: Passage) -> Passage:
        """Murmur gives fluent words too, but other ones each time."""
        alone = self.listener.hear((piece,), self.language, "alone")
        earlier = _keys(_part(together, piece[0] / RATE, piece[1] / RATE).words)
        again = sum(length for _, _, length in matches(_keys(alone.words), earlier))
        sure = not alone.words or np.mean([word[1] for word in alone.words]) > _SURE
        return alone if sure or 3 * again >= len(alone.words) else replace(alone, clear=False)

    def _support(self, found: Agreement, stretch: Mismatch) -> Support:
        """Forces the words on the audio at their place, and on silence."""
        first, last = found.characters(stretch.written)
        text, at = found.text[first:last], stretch.heard.start
        moment = found.moments[at - 1] if at else found.moments[0] if found.moments else 0.0
        language = self.language or (
            found.passages[max(0, at - 1)].language if found.heard else None
        )

        def forced(group: Group) -> Support:
            begin = bisect.bisect_left(found.moments, group[0][0] / RATE)
            before = found.quote(range(begin, at)) if begin < at else ""
            gains = self.listener.dependence(group, language, before and f" {before}", text)
            return Support(first, text, tuple(gains))

        # The window in which the place was heard is already encoded, and usually settles it.
        for group in self.groups:
            near = group[0][0] <= moment * RATE <= group[-1][1]
            if near and not unsupported(found, stretch, support := forced(group)):
                return support
        # Else the audio as it is, from the phrase before: the voice detector may have missed them.
        starts = [start for start, end in self.pieces if start <= moment * RATE <= end and at]
        start = starts[0] if starts else max(0, round((moment if at else moment - 10) * RATE))
        until = found.moments[stretch.heard.stop :][:1]
        end = round((until[0] + 2) * RATE) if until else self.listener.length
        return forced(
            ((start, max(start + 1, min(end, start + WINDOW_SAMPLES, self.listener.length))),)
        )

    def _screened(self) -> Iterator[Passage]:
        """The run's own words, for each window in which nothing raises a doubt."""
        run, windows = self.run, self.run.windows
        if not (windows and run.settings and run.spelling):
            return
        suspect = (s for s in SYMPTOMS.values() if s.raises_doubt)
        flagged = {f.window for s in suspect for f in s.find(run, Expected())}
        edges = [0.0, *(window.start for window in windows[1:]), self.audio.seconds]
        track = Track(self.audio, run.settings)
        for index, window in enumerate(windows):
            passage = self._own(index, window, track, edges[index], edges[index + 1])
            if passage and not flagged & {index, None} and not any(self._doubts(passage)):
                unvoiced = [
                    w for w in passage.words if not self.bare.voiced(w[0] - 0.5, w[0] + 0.7)
                ]
                if len(unvoiced) < min(3, len(passage.words)):
                    yield passage

    def _own(
        self, index: int, window: Window, track: Track, start: float, end: float
    ) -> Passage | None:
        attempt, spelling = window.attempt, self.run.spelling
        steps = attempt.steps if attempt else None
        if not (attempt and spelling and steps and steps.attention is not None):
            return None
        language = spelling.layout.language_of(window.prompt) or "en"
        spoken, probability = steps.spoken or (language, None)
        if spoken != language or (spelling.layout.translate in window.prompt and spoken != "en"):
            return None
        offset = track.sample_at(window.start) / RATE
        timed = timed_words(attempt.tokens, steps, spelling)
        # What a window wrote and no segment kept is not in the text.
        kept = "".join(segment.text for segment in self.run.segments if segment.window == index)
        lost = {i for gap in gaps(_keys(timed), [w.key for w in words_of(kept)]) for i in gap.a}
        words = tuple(
            (track.in_recording(offset + moment), logprob, text)
            for number, (moment, logprob, text) in enumerate(timed)
            if number not in lost
        )
        clear = attempt.stop != "cap"
        return Passage(
            start,
            max(start, end),
            "screened",
            words,
            language,
            probability and round(probability, 3),
            clear,
        )


def _keys(timed: Sequence[tuple[float, float, str]]) -> list[str]:
    return [letters(text) for _, _, text in timed]


def _scope(run: Trace, length: int) -> list[Span]:
    """The parts of the recording that the run was asked to decode."""
    if run.settings is None:
        return [(0, length)]
    points = [round(time * RATE) for time in run.settings.clip_timestamps] or [0]
    if run.settings.chunking == "none" and run.windows:  # the rest is `truncated`
        length = length if run.settings.vad_filter else round(run.windows[-1].end * RATE)
    return [(a, min(b, length)) for a, b in zip(points[::2], [*points[1::2], length], strict=False)]


def _within(spans: Sequence[Span], scope: Sequence[Span]) -> list[Span]:
    cut = ((max(start, a), min(end, b)) for start, end in spans for a, b in scope)
    return sorted({(start, end) for start, end in cut if end - start >= RATE // 50})


def _outside(piece: Span, trusted: Sequence[Passage]) -> bool:
    """Whether more than a scrap of this piece lies in no trusted window."""
    start, end = piece[0] / RATE, piece[1] / RATE
    covered = sum(max(0.0, min(end, p.end) - max(start, p.start)) for p in trusted)
    return end - start - covered > min(0.5, (end - start) / 2)


def _part(passage: Passage, start: float, end: float) -> Passage:
    start, end = round(start, 2), round(end, 2)
    words = tuple(word for word in passage.words if start <= word[0] < end)
    return replace(passage, start=start, end=end, words=words)


def _around(passage: Passage, heard: Sequence[Passage]) -> list[Passage]:
    """A trusted window, less the pieces that reach into it and were heard again."""
    near = [other for other in heard if other.start < passage.end and passage.start < other.end]
    if not near:
        return [passage]
    start = max([passage.start, *(p.end for p in near if p.start <= passage.start)])
    end = min([passage.end, *(p.start for p in near if p.start > passage.start)])
    return [_part(passage, start, end)] if start < end else []
