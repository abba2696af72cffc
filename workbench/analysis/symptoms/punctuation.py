"""`punctuation-lost`: a text that stops using punctuation and capitals."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import segment_starts
from workbench.analysis.symptoms.base import (
    NO_CONTEXT,
    NO_PROMPT,
    NO_TIMESTAMPS,
    TIMESTAMPS,
    Expected,
    Remedy,
    Symptom,
    register,
)
from workbench.text.quoting import quoted
from workbench.text.scripts import UNSPACED, script_of
from workbench.text.words import counted, size, words_of
from workbench.traces import Trace

_MARK = re.compile(r"[.,;:?!](?!\d)|[。，、；：？！।،؟…♪♫]")
_CAPITAL = re.compile(r"\b(?!I\b)[^\W\d_]")
_AFTER_MARKS, _FROM_THE_START = 40, 22  # words; a sentence seldom runs as long without a comma
_WITHOUT_CASE = 60  # words, where no missing capital bears it out; people's sentences reach 45
_HEAVIEST = 1.5  # the `size` of a word of nine letters, which is long for an average
_MARKED_CUES = (
    6  # people's subtitles close a cue with a mark now and then, but not so many in a row
)
_UNSPACED = re.compile(f"[{UNSPACED}]")
# The model writes as its prompt is written.
_SAMPLES = {
    "en": "Hello, and welcome. Let us begin.",
    "de": "Hallo, und willkommen. Fangen wir an.",
    "es": "Hola, y bienvenidos. Vamos a empezar.",
    "fr": "Bonjour, et bienvenue. Commençons.",
    "ja": "こんにちは、ようこそ。始めましょう。",
    "zh": "你好，欢迎。我们开始吧。",
}


@register
class PunctuationLost(Symptom):
    kind = "punctuation-lost"
    rank = 65
    state = "loses its punctuation"
    noun = "the loss of punctuation"
    yields_to = ("loop", "invented")
    remedies = (NO_PROMPT, NO_CONTEXT, NO_TIMESTAMPS, TIMESTAMPS)

    def remedies_for(self, run: Trace, finding: Finding | None) -> Sequence[Remedy]:
        sample = _SAMPLES.get(run.language or "en")
        return (*self.remedies, {"initial_prompt": sample}) if sample else self.remedies

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        text = run.text
        marks = {mark.end() for mark in _MARK.finditer(text)}
        for start, end in itertools.pairwise(sorted({0, len(text), *marks, *_cue_ends(run)})):
            part = text[start:end]
            if len(part) > 2 * _FROM_THE_START and _is_lost(run, start, end):
                words = words_of(part)
                what = "punctuation and no capitals" if _has_case(part) else "punctuation"
                message = f"{counted(words)} have no {what}: {quoted(part)}."
                yield located(run, self.kind, message, characters=(start + words[0].start, end))


def _cue_ends(run: Trace) -> Iterator[int]:
    """Chinese and Japanese subtitles let a cue's end stand for a mark.

    So it counts as one, unless the transcript opens by closing every cue with a mark.
    """
    opening = [segment.text.rstrip()[-1:] for segment in run.segments[:_MARKED_CUES]]
    if run.backend or all(map(_MARK.match, opening)):
        return
    for segment, end in zip(run.segments, segment_starts(run)[1:], strict=False):
        if _UNSPACED.search(segment.text):
            yield max(0, end)


def _has_case(text: str) -> bool:
    return text.lower() != text.upper() and not _UNSPACED.search(text)


def _is_lost(run: Trace, start: int, end: int) -> bool:
    """Whether a stretch between two marks is too long for a text that is meant to have them."""
    text, part = run.text, run.text[start:end]
    fewest = _AFTER_MARKS / _HEAVIEST if start else _FROM_THE_START
    if part.count(" ") + 1 < fewest and not _UNSPACED.search(part):
        return False  # as nearly every clause is, so this is asked first
    words, cased = words_of(part), _has_case(part)
    capitals = sum(map(str.isupper, _CAPITAL.findall(part)))
    if capitals > len(words) // _AFTER_MARKS or script_of(part) == "Thai":
        return False
    if start and cased:
        # A stray mark in a text that never had capitals is no sign that it was punctuated.
        one_sentence = part.lstrip()[:1].isupper() and _MARK.match(part[-1])
        least = _WITHOUT_CASE if one_sentence else _AFTER_MARKS
        return size(words) >= least and not text[:start].islower()
    if start:
        return size(words) >= _WITHOUT_CASE and part.count(" ") < 3  # spaces can stand for marks
    # Corpora are written so on purpose, and the small models write Chinese so.
    if run.backend:
        return cased and len(words) >= _FROM_THE_START
    punctuated_later = end < len(text) - 1 and not text[end:].islower()
    return cased and punctuated_later and len(words) >= _AFTER_MARKS
