"""What counts as failing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from workbench.analysis.findings import FINDERS, Finding, inspect
from workbench.analysis.findings.timestamps import untimed
from workbench.errors import unknown
from workbench.traces import Trace

Predicate = Callable[[Trace], object]
_NOUNS = {
    "loop": "the loop",
    "truncated": "the truncation",
    "timestamps-missing": "the lack of timestamps",
    "vocabulary-mismatch": "the mismatch of ids",
}


@dataclass(frozen=True)
class Symptom:
    """A kind of finding, or the user's own predicate."""

    kind: str | None
    predicate: Predicate | None = None

    @classmethod
    def of(cls, given: str | Predicate | None, bad: Trace, good: Trace | None) -> Symptom | None:
        """Without `given`, the gravest finding of `bad`: first of all one that `good` lacks."""
        if callable(given):
            return cls(None, given)
        if given is not None:
            if given not in FINDERS:
                raise unknown("symptom", given, FINDERS)
            return cls(given)
        kinds = [finding.kind for finding in inspect(bad) if finding.harms_text]
        shared = {finding.kind for finding in inspect(good)} if good else set()
        if kinds and kinds[0] != "loop":  # a loop brings the others with it
            kinds.sort(key=shared.__contains__)
        return cls(kinds[0]) if kinds else None

    @property
    def name(self) -> str:
        return self.kind or "custom"

    @property
    def noun(self) -> str:
        """As in "… comes from padding"."""
        if self.kind is None:
            return "the symptom"
        return _NOUNS.get(self.kind, f"the {self.kind} finding")

    @property
    def state(self) -> str:
        """As in "A …"."""
        return FINDERS[self.kind].state if self.kind else "shows the symptom"

    def finding(self, trace: Trace) -> Finding | None:
        return next(iter(FINDERS[self.kind].find(trace)), None) if self.kind else None

    def shows(self, trace: Trace) -> bool:
        if self.kind == "timestamps-missing":  # to stop asking for them is no cure
            return bool(untimed(trace))
        return bool(self.predicate(trace)) if self.predicate else self.finding(trace) is not None
