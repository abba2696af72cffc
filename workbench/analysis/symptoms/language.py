"""`language-mismatch`: a text in another language than the one that is spoken."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    Expected,
    Finding,
    Symptom,
    register,
)
from workbench.text.scripts import SCRIPT_OF, SPECIAL_TOKEN, english_share, script_of
from workbench.traces import Trace

_FEWEST = 6  # words of a reference, below which its language is not known


@register
class LanguageMismatch(Symptom):
    kind = "language-mismatch"
    rank = 27
    state = "is in the wrong language"
    noun = "the wrong language"
    of_rows = "are in another language than expected"
    pattern = 0.1, "Check the language and task tokens, and the tokenizer's model."

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.text and (expected.reference or expected.language):
            said, written, errors = expected.scored(run.text)
            wrong = not said or errors.total > errors.length / 2
            if wrong and (message := _other_language(run.text, expected, said, written)):
                yield Finding(self.kind, message)

    def in_triage(self, finding: Finding) -> str | None:
        return "other-language"


def _other_language(
    text: str, expected: Expected, said: list[str], written: list[str]
) -> str | None:
    wanted = script_of(expected.reference or "") or SCRIPT_OF.get(expected.language or "")
    found = script_of(SPECIAL_TOKEN.sub("", text))
    if wanted and found and found != wanted:
        return f"It is in {found} script, not {wanted}."
    if found != "Latin" or len(written) < 4:
        return None
    if expected.language is None and len(said) < _FEWEST:
        return None
    english = expected.language == "en" if expected.language else english_share(said) > 0
    share = english_share(written)
    if not english and share >= 0.2 and (expected.language or not set(said) & set(written)):
        return "It reads as English, which suggests a translation."
    if english and not share and len(written) >= 8 and english_share(said) >= 0.2:
        return "It does not read as English."
    return None
