"""`special-tokens` and `garbled`: tokens that were turned into text wrongly."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    NO_PENALTIES,
    Expected,
    Finding,
    Symptom,
    at_character,
    register,
)
from workbench.text.scripts import SPECIAL_TOKEN
from workbench.traces import Trace


@register
class SpecialTokens(Symptom):
    kind = "special-tokens"
    rank = 28
    state = "has special tokens in its text"
    of_rows = "hold special tokens such as <|en|>"
    pattern = 0.02, "Check that the tokenizer is the model's own, and skips them."

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if special := SPECIAL_TOKEN.search(run.text):
            yield at_character(
                self.kind, f"{special[0]} was left in the text.", run, special.start()
            )


@register
class Garbled(Symptom):
    kind = "garbled"
    yields_to = ("loop", "invented", "vocabulary-mismatch")
    rank = 62
    state = "has broken characters"
    noun = "the broken text"
    remedies = (NO_PENALTIES,)
    of_rows = "hold broken characters"
    pattern = 0.05, "Check the tokenizer, the token cap, and that tokens are decoded together."

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        # A cap that falls inside a character is `truncated`.
        capped = sum(attempt.stop == "cap" for _, _, attempt in run.kept())
        if run.text.count("\ufffd") > capped:
            message = "Some tokens do not make whole characters."
            yield at_character(self.kind, message, run, run.text.index("\ufffd"))
