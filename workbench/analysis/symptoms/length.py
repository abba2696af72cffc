"""A text of the wrong length: cut off by the run, or out of step with its reference or audio."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from rapidfuzz.distance import Levenshtein

from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import characters_of_window, is_whole
from workbench.analysis.symptoms.base import (
    NO_SILENCERS,
    TIMESTAMPS,
    Expected,
    Mark,
    Symptom,
    register,
)
from workbench.decoding.segments import split
from workbench.traces import Attempt, Trace, Window
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, Layout

_FEWEST = 6  # units, below which a ratio of lengths means little
_FASTEST = {"word": 8, "character": 20}  # units a second; fast speech is about half of this
_LAST_STEPS = 5  # one token's attention can be anywhere
_AN_END, _NEARLY_ALL = 3, 0.9  # units that a cut text has and lacks at least; its most of the whole
_SLOWEST, _LONG_SECONDS = 0.2, 10


class _OfLength(Symptom):
    yields_to = ("loop", "speech-skipped", "invented", "truncated", "language-mismatch")
    needs_whole = True

    def is_part_of(self, finding: Finding, other: Finding) -> bool:
        return True  # a fault anywhere changes the length of the whole

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (fault := _fault(run.text, expected)) and fault[0] == self.kind:
            yield Finding(*fault)


class _Lacking(_OfLength):
    remedies = (TIMESTAMPS, {"max_new_tokens": 224}, *NO_SILENCERS)


@register
class Empty(_Lacking):
    kind = "empty"
    needs = "reference"
    rank = 26
    state = "writes nothing"
    noun = "the empty text"
    of_rows = "are empty"
    pattern = 0.2, "Check the end-of-text id, the prompt, and that audio reaches the model."


@register
class StopsEarly(_Lacking):
    kind = "cut"
    needs = "reference"
    rank = 51
    state = "stops before the end"
    noun = "the early stop"
    of_rows = "stop before the end"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        end = len(run.text)
        for whole in super().find(run, expected):
            yield located(run, self.kind, whole.message, characters=(end, end))


@register
class TooLong(_OfLength):
    kind = "too-long"
    needs = "reference"
    rank = 52
    state = "writes far too much"
    of_rows = "are far longer than their reference or their audio allows"
    pattern = 0.1, "Check the end-of-text id and the padding."


@register
class TooShort(_Lacking):
    kind = "too-short"
    needs = "reference"
    rank = 53
    state = "writes far too little"
    of_rows = "are far shorter than their reference or their audio suggests"
    pattern = 0.2, "Check the sample rate, and whether audio over 30 s is dropped."


def _fault(text: str, expected: Expected) -> tuple[str, str] | None:
    """The kind of fault in a text's length, and its message."""
    if text == expected.reference or (expected.reference is None and not expected.spoken):
        return None
    said, written, errors = expected.scored(text)
    count, length, unit = len(written), len(said), errors.unit
    if not text:
        return (Empty.kind, "The output is empty.") if said or expected.reference is None else None
    if length:
        sizes = f"{count} {unit}s, and the reference has {length}."
        is_short = _AN_END <= count <= min(length - _AN_END, _NEARLY_ALL * length)
        if is_short and _only_the_end_is_missing(said, written):
            return StopsEarly.kind, f"the text stops after {sizes}"
        if length >= _FEWEST and count < length / 2:
            return TooShort.kind, f"The text has {sizes}"
        if count >= _FEWEST and count > 2 * length:
            return TooLong.kind, f"The text has {sizes}"
    elif seconds := expected.seconds:
        pace = f"The text has {count} {unit}s for {seconds:g} s of audio."
        if count >= _FEWEST and count > _FASTEST[unit] * seconds:
            return TooLong.kind, pace
        if seconds >= _LONG_SECONDS and count < _SLOWEST * seconds:
            return TooShort.kind, pace
    return None


def _only_the_end_is_missing(said: list[str], written: list[str]) -> bool:
    head = Levenshtein.distance(said[: len(written)], written)
    return head <= len(written) / 2 and said[-2:] != written[-2:]


@register
class Truncated(Symptom):
    kind = "truncated"
    rank = 50
    state = "is cut short"
    noun = "the truncation"
    mark, plain_to_see = Mark.CUT_OFF, True
    remedies = ({"max_new_tokens": 110}, {"max_new_tokens": 224}, {"chunking": "sequential"})

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        settings, spelling = run.settings, run.spelling
        if settings is None or spelling is None:
            return
        for index, window, attempt in run.kept():
            if attempt.stop != "cap":
                continue
            _, used = split(attempt.tokens, window.frames, spelling.layout, keep_unclosed=False)
            if settings.chunking == "sequential" and used < window.frames:
                continue  # the next window hears the rest again
            cap = len(attempt.tokens)
            what = f"the text is cut off: decoding stopped at the cap of {cap} tokens."
            written = characters_of_window(run, index)
            yield located(
                run,
                self.kind,
                what,
                characters=written and (written[1], written[1]),
                seconds=(_reached(window, attempt, spelling.layout), window.end),
                window=index,
                step=cap - 1,
                details={"cap": cap},
            )
        chosen_parts = settings.clip_timestamps or settings.vad_filter
        if settings.chunking == "none" and run.audio and run.windows and not chosen_parts:
            heard = run.windows[-1].end
            if run.audio.seconds - heard > SECONDS_PER_TIMESTAMP:
                what = f"the audio was never decoded: this run takes only the first {heard:g} s."
                details = {"lost_seconds": round(run.audio.seconds - heard, 2)}
                lost = heard, run.audio.seconds
                yield located(run, self.kind, what, seconds=lost, details=details)


def _reached(window: Window, attempt: Attempt, layout: Layout) -> float:
    """How far into the recording a capped attempt got, by its attention or its last timestamp.

    With neither, all that is known is that its text ends within the window.
    """
    stamps = [token - layout.first_timestamp for token in attempt.tokens]
    known = [stamp * SECONDS_PER_TIMESTAMP for stamp in stamps if stamp > 0]
    if attempt.steps is not None and attempt.steps.attention is not None:
        known.append(float(np.median(attempt.steps.attention[-_LAST_STEPS:])))
    if not known or not is_whole(window):
        return window.end
    return round(min(window.start + max(known), window.end), 2)
