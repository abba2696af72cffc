"""`word-errors` and `no-reference`: a text that is not what its reference says."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    Expected,
    Finding,
    Symptom,
    register,
)
from workbench.traces import Trace


@register
class WordErrors(Symptom):
    kind = "word-errors"
    rank = 80
    state = "has wrong words"
    noun = "the difference from the reference"
    of_rows = "have more than half their reference wrong"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if expected.reference and run.text and (errors := expected.scored(run.text).errors).rate:
            message = f"{errors.total} errors in {errors.length} {errors.unit}s."
            yield Finding(self.kind, message, details={"errors": errors.total, "rate": errors.rate})

    def in_triage(self, finding: Finding) -> str | None:
        many = finding.details["rate"] > 0.5 and finding.details["errors"] > 1
        return "many-errors" if many else None


@register
class NoReference(Symptom):
    kind = "no-reference"
    rank = 81
    state = "has text where the reference has none"
    of_rows = "have text where the reference is empty"
    unspoken = True

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if expected.reference == "" and expected.scored(run.text).written:
            yield Finding(self.kind, "There is text, and the reference is empty.")
