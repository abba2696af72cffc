"""`punctuation-lost`: a text that stops using punctuation and capitals."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from workbench.analysis.findings import Finding, located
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

_MARK = re.compile(r"[.,;:?!](?!\d)|[。，、；：？！।،؟]")
_CAPITAL = re.compile(r"\b(?!I\b)[^\W\d_]")
_AFTER_MARKS, _FROM_THE_START = 40, 22  # words; a sentence seldom runs as long without a comma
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
        edges = [0, *(mark.end() for mark in _MARK.finditer(text)), len(text)]
        for start, end in itertools.pairwise(edges):
            if end - start < 2 * _FROM_THE_START:
                continue
            part = text[start:end]
            words, capitals = words_of(part), sum(map(str.isupper, _CAPITAL.findall(part)))
            cased = part.lower() != part.upper() and not re.search(f"[{UNSPACED}]", part)
            if start:
                lost = size(words) >= _AFTER_MARKS * (1 if cased else 1.5) and (
                    cased or part.count(" ") < 3
                )
            else:
                # Corpora are written so on purpose, and the small models write Chinese so.
                ours = run.backend is not None or (not text[end:].islower() and end < len(text) - 1)
                lost = (
                    ours
                    and cased
                    and len(words) >= (_FROM_THE_START if run.backend else _AFTER_MARKS)
                )
            # A stray mark in a text that never had capitals is no sign that it was punctuated.
            lost = lost and not (start and cased and text[:start].islower())
            if lost and capitals <= len(words) // _AFTER_MARKS and script_of(part) != "Thai":
                start += words[0].start
                what = "punctuation and no capitals" if cased else "punctuation"
                message = f"{counted(words)} have no {what}: {quoted(part)}."
                yield located(run, self.kind, message, characters=(start, end))
