"""`speech-skipped`: speech that no text accounts for."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from workbench.analysis.evidence import Reason, WordTable, word_table
from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import frames_between, loud, place_of
from workbench.analysis.symptoms.base import (
    LEVELLING,
    NO_SILENCERS,
    NO_TIMESTAMPS,
    TIMESTAMPS,
    Expected,
    Mark,
    Mend,
    Remedy,
    Symptom,
    register,
    seconds_of,
)
from workbench.analysis.symptoms.language import LanguageMismatch, language_remedies
from workbench.decoding.segments import reported
from workbench.mel import FRAMES_PER_SECOND
from workbench.text.quoting import quoted
from workbench.text.words import counted
from workbench.traces import Segment, Trace, Window, spans
from workbench.vocabulary import SECONDS_PER_TIMESTAMP

_LEAST = 2.0  # seconds of speech; timestamps themselves can be a second out
_UNTIMED_TAIL = 5.0  # seconds
_NEAR_THE_CAP = 8  # steps
_MOSTLY = 0.8  # of a missing stretch's length was filtered out of its window
_SYLLABLE = 41  # frames around a loud one that may be speech too


@register
class SpeechSkipped(Symptom):
    kind = "speech-skipped"
    rank = 45
    state = "skips speech"
    noun = "the loss of speech"
    mark = Mark.MISSING
    yields_to = ("language-mismatch", "loop", "vocabulary-mismatch")
    remedies = (TIMESTAMPS, NO_TIMESTAMPS, {"vad_filter": True}, *NO_SILENCERS, LEVELLING)
    last_resorts = ({**LEVELLING, **TIMESTAMPS}, {"chunking": "silence", "chunk_length": 10})

    def is_part_of(self, finding: Finding, other: Finding) -> bool:
        """A translation stands for the speech under it, and not for the speech beside it."""
        is_beside = other.kind == LanguageMismatch.kind and finding.details.get("between_segments")
        return not is_beside and super().is_part_of(finding, other)

    def remedies_for(self, run: Trace, finding: Finding | None) -> Sequence[Remedy]:
        return (*language_remedies(run), *self.remedies)

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        words, place = finding.details.get("words"), finding.character
        return Mend((place, place), words=words) if words and place is not None else None

    def amount(self, run: Trace, expected: Expected) -> float:
        return seconds_of(self.find(run, expected))

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (table := word_table(run)) is None:
            yield from self._between_segments(run) if run.windows else _untimed_tail(run)
            return
        # The run itself says more of a text that it decoded and dropped.
        dropped = [found for found in self._between_segments(run) if found.details["text"]]
        yield from dropped
        for found in _unwritten(run, table):
            start, end = found.seconds or 0, found.until or 0
            if not any(start < (d.until or 0) and (d.seconds or 0) < end for d in dropped):
                yield found

    def _between_segments(self, run: Trace) -> Iterator[Finding]:
        owners = [segment.window or 0 for segment in run.segments]
        for index, window in enumerate(run.windows):
            following = run.windows[index + 1 : index + 2]
            if following and following[0].start == window.start:
                continue  # decoded again as a whole
            near = slice(
                bisect.bisect_left(owners, index - 2), bisect.bisect_right(owners, index + 2)
            )
            covered = _covered(window, run.segments[near])
            ends_bare = 2 * covered[-_SYLLABLE:].mean() < 1
            dropped = _dropped_text(run, window) if ends_bare else ""
            last_moment = window.end - SECONDS_PER_TIMESTAMP
            if following and following[0].start < last_moment and not covered.all():
                dropped = ""  # the next window hears it again, and answers for it
            seconds = _unreported(window, covered)
            if not dropped and seconds < _LEAST:
                continue
            start, end = _longest_gap(window, covered)
            if dropped:
                message = f"there is no text: {quoted(dropped)} was decoded and then dropped, "
                message += "because no timestamp closes it."
            else:
                message = f"there is no text. At least {seconds:.1f} s of the window's speech are "
                message += "in no segment."
                if window.kept is None:
                    message += " The window was dropped as silence."
                elif window.attempts[window.kept].stop == "unknown" and end > last_moment:
                    message += " The server may have dropped text that has no closing timestamp."
            details = {
                "speech_seconds": round(seconds, 2) or None,
                "text": dropped or None,
            }
            yield located(
                run, self.kind, message, seconds=(start, end), window=index, details=details
            )


def _unwritten(run: Trace, table: WordTable) -> Iterator[Finding]:
    """The stretches that were heard, and that the text lacks."""
    for stretch in table.stretches:
        character, _ = table.characters(stretch.written)
        if stretch.reason is not Reason.MISSING or _is_capped(run, character):
            continue  # what a cap cuts off is `truncated`
        (start, end), heard = stretch.seconds, table.quote(stretch.heard)
        amount = counted(table.heard[stretch.heard.start : stretch.heard.stop])
        if not all(table.passages[index].clear for index in stretch.heard):
            amount += ", hard to make out"
        what = "speech is missing from the text. "
        what += f"Heard again, it is {quoted(heard, 120)} ({amount})."
        index, how = _how_lost(run, start, end)
        place = place_of(run, character)
        yield located(
            run,
            SpeechSkipped.kind,
            what + how,
            characters=(character, character),
            seconds=(start, end),
            window=None if place and place.window == index else index,
            details={
                "speech_seconds": round(table.spoken(start, end), 2),
                "text": None,
                "heard": heard,
                "words": [list(word) for word in table.timed_words(stretch.heard)],
                "between_segments": _is_between_segments(run, start, end),
            },
        )


def _is_between_segments(run: Trace, start: float, end: float) -> bool:
    """Whether the text's own times leave most of this speech without a segment."""
    timed = [(s.start, s.end) for s in run.segments if s.start is not None and s.end is not None]
    return bool(timed) and spans.covered(spans.joined(timed), start, end) < (end - start) / 2


def _is_capped(run: Trace, character: int) -> bool:
    """Whether the token cap ended a window's text within a few characters of this one."""
    place = place_of(run, max(0, character - 1))
    attempt = run.windows[place.window].attempt if place else None
    if not (place and attempt and attempt.stop == "cap"):
        return False
    return len(attempt.tokens) - place.step < _NEAR_THE_CAP


def _how_lost(run: Trace, start: float, end: float) -> tuple[int | None, str]:
    """The window that held a stretch, if one did, and what became of it there."""
    middle = (start + end) / 2
    holding = [i for i, window in enumerate(run.windows) if window.start <= middle < window.end]
    filtered = run.settings is not None and run.settings.vad_filter
    if not holding:
        return None, " The voice filter removed it." if filtered else ""
    window = run.windows[holding[-1]]
    if window.kept is None:
        return holding[-1], " The window was dropped as silence."
    removed = filtered and window.end - window.start - window.seconds > _MOSTLY * (end - start)
    return holding[-1], " The voice filter may have removed it." if removed else ""


def _untimed_tail(run: Trace) -> Iterator[Finding]:
    """In a transcript that states how long its audio is."""
    ends = [segment.end for segment in run.segments if segment.end is not None]
    if run.audio and ends and (bare := run.audio.seconds - max(ends)) > _UNTIMED_TAIL:
        what = f"the last {bare:.1f} s of the audio have no text. "
        what += "Only the audio can tell whether anyone speaks there."
        yield located(run, SpeechSkipped.kind, what, seconds=(max(ends), run.audio.seconds))


def _covered(window: Window, segments: Sequence[Segment]) -> np.ndarray:
    """For each 10 ms from the window's start to its end, whether a segment lies over it."""
    covered = np.zeros(max(1, round((window.end - window.start) * FRAMES_PER_SECOND)), bool)
    for segment in segments:
        if segment.start is None or segment.end is None:
            return ~np.zeros_like(covered)
        covered[frames_between(window, segment.start, segment.end)] = True
    return covered


def _unreported(window: Window, covered: np.ndarray) -> float:
    """A lower bound: the speech that a detector heard, less all sound under the segments."""
    if not window.speech:
        return 0.0
    bare = int((~covered).sum()) / FRAMES_PER_SECOND
    if (sound := loud(window, within=1.0)) is not None:
        sound = np.convolve(sound, np.ones(_SYLLABLE), "same") > 0
        covered = covered[: len(sound)] & sound[: len(covered)]
    return min(bare, max(0.0, window.speech - int(covered.sum()) / FRAMES_PER_SECOND))


def _dropped_text(trace: Trace, window: Window) -> str:
    attempt, settings, spelling = window.attempt, trace.settings, trace.spelling
    if attempt is None or settings is None or spelling is None:
        return ""
    layout = spelling.layout
    if layout.no_timestamps in window.prompt:
        return ""
    pieces, _ = reported(window.prompt, attempt.tokens, window.frames, settings, layout)
    return spelling.decode(attempt.tokens[sum(len(piece.tokens) for piece in pieces) :]).strip()


def _longest_gap(window: Window, covered: np.ndarray) -> tuple[float, float]:
    edges = np.flatnonzero(np.diff([1, *covered.astype(int), 1])).reshape(-1, 2)
    first, last = max(edges.tolist(), key=lambda gap: gap[1] - gap[0], default=(0, 0))
    return (
        round(window.start + first / FRAMES_PER_SECOND, 2),
        round(window.start + last / FRAMES_PER_SECOND, 2),
    )
