"""What was really said, as far as it is known: the yardstick for the text of a fix."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.analysis.symptoms import Expected
from workbench.experiments.explain.result import Count
from workbench.text.scoring import Errors, error_counts
from workbench.text.words import size, spoken_words
from workbench.traces.hearing import Hearing

_MADE_OUT = 0.8  # of the speech must be clear, for a second listening to stand for a reference
_SLOWEST = 0.5  # words for each second of voice; talk has 2 to 3


@dataclass(frozen=True)
class Yardstick:
    text: str | None = None  # None if the model cannot make it out, and there is no reference
    source: str | None = None  # in words
    language: str | None = None
    voiced: float = 0.0  # seconds

    @classmethod
    def of(cls, expected: Expected, hearing: Hearing | None, language: str | None) -> Yardstick:
        voiced = sum(end - start for start, end in hearing.voice) if hearing else 0.0
        if expected.reference:
            return cls(expected.reference, "the reference", expected.language, voiced)
        if hearing is None:
            return cls()
        clear = [passage for passage in hearing.passages if passage.clear and passage.words]
        if not clear or sum(hearing.voiced(p.start, p.end) for p in clear) < _MADE_OUT * voiced:
            return cls(voiced=voiced)
        text = "".join(word[2] for passage in clear for word in passage.words)
        return cls(text, "a second listening", clear[0].language or language, voiced)

    def errors(self, text: str) -> Errors | None:
        if self.text is None:
            return None
        errors = error_counts(self.text, text, self.language, fold_chinese=True)
        return errors if errors.length else None

    def right(self, text: str) -> Count | None:
        """How many of the words that were said `text` has."""
        if (errors := self.errors(text)) is None:
            return None
        return Count(errors.length - errors.substitutions - errors.deletions, errors.length)

    def is_too_little(self, text: str) -> bool:
        """Even where no word can be made out, the amount of speech is known."""
        return self.voiced > 4 and size(spoken_words(text)) < _SLOWEST * self.voiced
