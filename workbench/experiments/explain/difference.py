"""Two texts that differ, with no finding in either, as a symptom that can be searched."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rapidfuzz.distance import Levenshtein

from workbench.analysis.findings import located
from workbench.analysis.positions import shared_length
from workbench.analysis.symptoms import Expected, Finding, Symptom
from workbench.text.scripts import quoted
from workbench.text.words import words_of
from workbench.traces import Trace


class Differs(Symptom):
    """A run has it in so far as its text is nearer to A's than to B's."""

    kind = "difference"
    state = "keeps to A's text"
    noun = "the difference in the text"
    cured_at, needs_whole = 0.25, True

    def __init__(self, a: str, b: str) -> None:
        self.a, self.b = a, b
        self.by_word = _keys(a) != _keys(b)  # else only case, marks or script differ

    def distance(self, one: str, other: str) -> int:
        if self.by_word:
            return Levenshtein.distance(_keys(one), _keys(other))
        return Levenshtein.distance(one, other)

    def amount(self, run: Trace, expected: Expected) -> float:
        nearer = self.distance(run.text, self.b) - self.distance(run.text, self.a)
        return self.distance(self.a, self.b) + nearer

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if not self.amount(run, expected):
            return
        text, other = run.text, self.b
        start = shared_length(text, other)
        start = next((w.start for w in words_of(text) if w.start <= start <= w.end), start)
        tail = shared_length(text[start:][::-1], other[start:][::-1])
        ours, theirs = text[start : len(text) - tail], other[start : len(other) - tail]
        message = f"A has {quoted(ours)} where B has {quoted(theirs)}."
        found = located(run, self.kind, message, characters=(start, start + len(ours)))
        yield replace(found, message=message)


def _keys(text: str) -> Sequence[str]:
    return [word.key for word in words_of(text)]
