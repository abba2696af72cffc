"""The kinds of failure. Each module here declares its own with `@register`.

Every command asks these same symptoms, so no two can disagree on what is wrong.
"""

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module

from workbench.analysis.symptoms.base import SYMPTOMS, Expected, Finding, Symptom
from workbench.errors import unknown
from workbench.traces import Trace

__all__ = ["SYMPTOMS", "Expected", "Finding", "Symptom", "chosen_symptom", "findings_of"]

Predicate = Callable[[Trace], object]


def findings_of(run: Trace, expected: Expected | None = None) -> list[Finding]:
    """Gravest kind first, and one finding for one fault."""
    expected = expected or Expected()
    found = {kind: list(symptom.find(run, expected)) for kind, symptom in SYMPTOMS.items()}
    return [
        finding
        for kind, symptom in SYMPTOMS.items()
        for finding in found[kind]
        if not any(
            other.harms_text and symptom.is_part_of(finding, other)
            for name in symptom.yields_to
            for other in found[name]
        )
    ]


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


def _is_misheard(run: Trace, finding: Finding) -> bool:
    """A model that is asked for another language than is spoken often loops, and only for that."""
    spoken = finding.details.get("spoken")
    translates = run.settings is not None and run.settings.task == "translate"
    return spoken is not None and (translates or spoken != run.language)


def chosen_symptom(given: str | Predicate | None, run: Trace, expected: Expected) -> Symptom | None:
    """The one that is named, or else the run's gravest. One that the good run lacks goes first."""
    if callable(given):
        return UsersOwn(given)
    if given is not None:
        if given not in SYMPTOMS:
            raise unknown("symptom", given, SYMPTOMS)
        return SYMPTOMS[given]
    found = [finding for finding in findings_of(run, expected) if finding.harms_text]
    kinds = [finding.kind for finding in found]
    shared = {f.kind for f in findings_of(expected.good, expected)} if expected.good else set()
    if kinds and kinds[0] != "loop":  # a loop brings the others with it
        kinds.sort(key=shared.__contains__)
    elif upstream := [f for f in found if _is_misheard(run, f) and f.kind not in shared]:
        return SYMPTOMS[upstream[0].kind]
    return SYMPTOMS[kinds[0]] if kinds else None


for _found in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_found.name}")
