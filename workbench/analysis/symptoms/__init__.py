"""The kinds of failure. Each module here declares its own with `@register`.

Every command asks these same symptoms, so no two can disagree on what is wrong.
"""

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module

from workbench.analysis.symptoms.base import SYMPTOMS, Expected, Finding, Symptom
from workbench.errors import unknown
from workbench.files import PathLike
from workbench.traces import Trace, as_trace

__all__ = ["SYMPTOMS", "Expected", "Finding", "Symptom", "chosen_symptom", "findings_of", "inspect"]

Predicate = Callable[[Trace], object]


def findings_of(run: Trace, expected: Expected | None = None) -> list[Finding]:
    """Gravest kind first."""
    expected = expected or Expected()
    return [finding for symptom in SYMPTOMS.values() for finding in symptom.find(run, expected)]


def inspect(run: Trace | PathLike) -> list[Finding]:
    """What is wrong in a trace, a saved trace or a transcript file, gravest kind first."""
    return findings_of(as_trace(run))


class UsersOwn(Symptom):
    """A function that is true of a failing trace."""

    kind = "custom"
    state = "shows the symptom"
    noun = "the symptom"
    reads_steps = True

    def __init__(self, predicate: Predicate) -> None:
        self.predicate = predicate
        self.remedies = SYMPTOMS["timestamps-missing"].remedies
        self.treatments = SYMPTOMS["loop"].treatments

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if self.predicate(run):
            yield Finding(self.kind, "The given function is true of this run.")


def chosen_symptom(given: str | Predicate | None, run: Trace, expected: Expected) -> Symptom | None:
    """The one that is named, or else the run's gravest. One that the good run lacks goes first."""
    if callable(given):
        return UsersOwn(given)
    if given is not None:
        if given not in SYMPTOMS:
            raise unknown("symptom", given, SYMPTOMS)
        return SYMPTOMS[given]
    kinds = [finding.kind for finding in findings_of(run, expected) if finding.harms_text]
    shared = {f.kind for f in findings_of(expected.good, expected)} if expected.good else set()
    if kinds and kinds[0] != "loop":  # a loop brings the others with it
        kinds.sort(key=shared.__contains__)
    return SYMPTOMS[kinds[0]] if kinds else None


for _found in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_found.name}")
