"""A text that is not what its reference says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.analysis.findings import Finding
from workbench.analysis.symptoms.base import (
    NO_PENALTIES,
    NO_PROMPT,
    Expected,
    Remedy,
    Symptom,
    register,
)
from workbench.text.scoring import error_counts
from workbench.text.scripts import simplified, traditional
from workbench.traces import Trace


def _some(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count} {thing}s"


@register
class WordErrors(Symptom):
    kind = "word-errors"
    needs = "reference"
    rank = 80
    state = "has wrong words"
    noun = "the difference from the reference"
    of_rows = "have more than half their reference wrong"
    remedies = (NO_PENALTIES, NO_PROMPT, {"beam_size": 4})
    cured_at, needs_whole = 0.7, True

    def amount(self, run: Trace, expected: Expected) -> float:
        return expected.scored(run.text).errors.total if expected.reference else 0

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (
            expected.reference
            and (run.text or not expected.spoken)
            and (errors := expected.scored(run.text).errors).rate
        ):
            message = f"{_some(errors.total, 'error')} in {_some(errors.length, errors.unit)}."
            details = {**vars(errors), "errors": errors.total, "rate": errors.rate}
            yield Finding(self.kind, message, details=details)

    def in_triage(self, finding: Finding) -> str | None:
        many = finding.details["rate"] > 0.5 and finding.details["errors"] > 1
        return "many-errors" if many else None


@register
class ChineseScript(Symptom):
    kind = "chinese-script"
    needs = "reference"
    rank = 86
    state = "is in the other Chinese script"
    noun = "the other script"

    def remedies_for(self, run: Trace, finding: Finding | None) -> Sequence[Remedy]:
        wanted = traditional if simplified(run.text) == run.text else simplified
        return ({"initial_prompt": wanted("下面这段话说的是汉语。")},)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if expected.reference and not run.text.isascii() and run.text != expected.reference:
            unfolded = error_counts(expected.reference, run.text, expected.language).total
            if (count := unfolded - expected.scored(run.text).errors.total) > 0:
                ours = "simplified" if simplified(run.text) == run.text else "traditional"
                message = f"{count} characters are {ours}, and the reference has them in the other "
                message += "script. They are not counted as errors."
                yield Finding(self.kind, message, details={"characters": count}, harms_text=False)


@register
class NoReference(Symptom):
    kind = "no-reference"
    needs = "reference"
    yields_to = ("no-speech", "invented")
    rank = 81
    state = "has text where the reference has none"
    of_rows = "have text where the reference is empty"
    unspoken = True

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if expected.reference == "" and expected.scored(run.text).written:
            yield Finding(self.kind, "There is text, and the reference is empty.")
