"""The kinds of failure. Each module here declares its own with `@register`.

Every command asks these same symptoms, so no two can disagree on what is wrong.
"""

import pkgutil
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module

from workbench.analysis.findings import Finding, as_one, characters_of
from workbench.analysis.symptoms.base import SYMPTOMS, Expected, Mark, Symptom
from workbench.analysis.symptoms.loop import Loop
from workbench.analysis.symptoms.timestamps import TimestampsMissing
from workbench.errors import unknown
from workbench.text.words import letters
from workbench.traces import Trace

__all__ = [
    "SYMPTOMS",
    "Expected",
    "Finding",
    "Mark",
    "Symptom",
    "chosen_symptom",
    "findings_of",
    "folded",
    "mark_of",
]

_A_RUN = 3  # like findings; two are as quickly read as one line about two

Predicate = Callable[[Trace], object]


def findings_of(run: Trace, expected: Expected | None = None) -> list[Finding]:
    """Gravest kind first, and one finding for one fault."""
    expected = expected or Expected()
    found = {kind: list(symptom.find(run, expected)) for kind, symptom in SYMPTOMS.items()}
    for kind, symptom in SYMPTOMS.items():
        if symptom.explains_all and any(finding.harms_text for finding in found[kind]):
            return found[kind]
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


def folded(findings: Iterable[Finding], run: Trace | None) -> list[Finding]:
    """For a list that people read: a run of like findings becomes its first, and counts the rest.

    Findings are alike if they adjoin, or are about the same words. Those of a kind with no mark
    all are, since each says what the first does.
    """
    runs: list[list[Finding]] = []
    for finding in findings:
        if run and runs and _is_like(run, runs[-1][-1], finding):
            runs[-1].append(finding)
        else:
            runs.append([finding])
    lines = []
    for like in runs:
        lines += [as_one(run, like)] if run and len(like) >= _A_RUN else like
    return lines


def _is_like(run: Trace, one: Finding, other: Finding) -> bool:
    if (one.kind, one.harms_text) != (other.kind, other.harms_text):
        return False
    if mark_of(one) in (None, Mark.CUT_OFF):
        return True
    if mark_of(one) is Mark.REPEATED:
        return one.details["unit"] == other.details["unit"]
    if not (one.length and other.length):
        return False
    ours, theirs = (run.text[slice(*characters_of(f) or (0, 0))] for f in (one, other))
    return one.meets(other) or letters(ours) == letters(theirs)


def mark_of(finding: Finding) -> Mark | None:
    """How to show a finding. Those of a set-up, or of a user's own function, have no mark."""
    return SYMPTOMS[finding.kind].mark if finding.kind in SYMPTOMS else None


class UsersOwn(Symptom):
    """A function that is true of a failing trace."""

    kind = "custom"
    state = "shows the symptom"
    noun = "the symptom"
    reads_steps = True

    def __init__(self, predicate: Predicate) -> None:
        self.predicate = predicate
        self.remedies = TimestampsMissing.remedies
        self.treatments = Loop.treatments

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
    found = [finding for finding in findings_of(run, expected) if finding.harms_text]
    kinds = [finding.kind for finding in found]
    shared = {f.kind for f in findings_of(expected.good, expected)} if expected.good else set()
    if kinds and kinds[0] != Loop.kind:  # a loop brings the others with it
        kinds.sort(key=shared.__contains__)
    elif upstream := [
        f for f in found if SYMPTOMS[f.kind].causes_loop(run, f) and f.kind not in shared
    ]:
        return SYMPTOMS[upstream[0].kind]
    return SYMPTOMS[kinds[0]] if kinds else None


for _found in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_found.name}")
