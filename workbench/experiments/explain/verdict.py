"""Experiments as data, and the verdict that follows from them. Nothing here runs a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from workbench.experiments.causes import Names
from workbench.experiments.explain.result import Count, Fix

MOST = 0.75  # of the failing copies must be cured, for a flip to be more than luck


@dataclass(frozen=True)
class Observation:
    """These settings, on this audio, gave these outcomes."""

    side: str
    run: str  # "as is", "first attempt", "given" `names` from the other side, or "retries" of B's
    over: str  # "clip", "copies", "failing copies" or "seeds"
    outcomes: tuple[bool, ...]  # true where it fails
    evidence: str
    names: Names = ()

    @property
    def fails(self) -> Count:
        return Count(sum(self.outcomes), len(self.outcomes))


@dataclass(frozen=True)
class Match:
    """How well the reference reproduces one run."""

    side: str
    grade: str  # "exact", "precision", "symptom" or "none"
    step: int | None = None  # where it parts
    window: int = 0
    gap: float | None = None  # by how much it prefers its own token; infinite if theirs is masked
    mismatch: str | None = None
    forced: bool = False  # whether sampled attempts were forced
    precision: str = "float32"


@dataclass(frozen=True)
class Rejection:
    """How a gate caught B's first attempt."""

    gate: str
    tokens: int
    capped: bool
    needs: Names  # what else A needs from B for that gate to fire
    cause: Names  # all that A needs to recover as B does


@dataclass
class Log:
    """All that the search has seen so far."""

    b_fails: bool | None  # None with no good run
    matches: list[Match] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    rejection: Rejection | None = None
    remedies: list[Fix] | None = None  # the standard ones, once tried
    searched: bool = False
    caveats: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # kinds, and values

    def find(self, side: str, run: str, over: str) -> list[Observation]:
        return [o for o in self.observations if (o.side, o.run, o.over) == (side, run, over)]

    def count(self, side: str, run: str, over: str) -> Count:
        """Of the latest such observation; none of none if there is none."""
        return next((o.fails for o in reversed(self.find(side, run, over))), Count(0, 0))


@dataclass(frozen=True)
class Verdict:
    kind: str  # one of `result.VERDICTS`
    ground: str  # the rule of `decide` that gave it
    cause: Names = ()
    sets: tuple[Names, ...] = ()  # of settings that each suffice, the surest first


def is_fragile(log: Log) -> bool:
    count = log.count("A", "as is", "copies")
    return bool(count.of) and count.share <= 1 - MOST


def cures(observation: Observation) -> bool:
    return 1 - observation.fails.share >= MOST


def decide(log: Log) -> Verdict:
    if any(match.grade == "none" for match in log.matches):
        return Verdict("unexplained", "not reproduced")
    if is_fragile(log):
        return Verdict("fragile", "knife edge")
    if log.b_fails is None and log.remedies is not None:
        good = [
            f for f in log.remedies if f.outcome == "cure" and f.cures and f.cures.share >= MOST
        ]
        sets = tuple(dict.fromkeys(tuple(fix.settings) for fix in good))
        cause = tuple(dict.fromkeys(name for names in sets for name in names))
        return Verdict("setting", "remedy", cause, sets) if sets else Verdict("model", "no remedy")
    if not log.searched:
        return Verdict("unexplained", "interrupted")
    if log.b_fails:
        return Verdict("model", "both fail")
    if log.rejection:
        return Verdict("rescued", "retry", log.rejection.cause)
    if returned := log.find("B", "given", "failing copies"):
        cause = returned[-1].names
        passed = [o for o in log.find("A", "given", "failing copies") if cures(o)]
        smallest = [o for o in passed if not any(set(p.names) < set(o.names) for p in passed)]
        inside = sorted(
            (o for o in smallest if set(o.names) <= set(cause)), key=lambda o: o.fails.hits
        )
        sets = tuple(o.names for o in inside)
        if log.count("B", "given", "clip").hits or returned[-1].fails.share >= 0.5:
            return Verdict("setting", "both ways", cause, sets)
        return Verdict("unexplained", "one way", (), sets)
    lucky = log.count("B", "as is", "failing copies")
    if lucky.hits and (lucky.hits < lucky.of or not log.count("B", "as is", "clip").hits):
        return Verdict("fragile", "lucky")
    return Verdict("unexplained", "no setting")
