"""Experiments as data, and the verdict that follows from them. Nothing here runs a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench.experiments.causes import Names, moves
from workbench.experiments.explain.result import Count, Fix
from workbench.settings import DECLARATIONS, Settings

MOST = 0.75  # of some copies
REMOVED, RESTORED, TOP_FIX = "cause removed", "cause restored", "top fix"  # on a real engine
SUSPECT, OWN, STANDARD = range(3)  # tiers: the set-up's oddities, the symptom's remedies, the rest
SWAPPED = "swapped"  # one side's weights, under the other side's settings


@dataclass(frozen=True)
class Observation:
    """These settings, on this audio, gave these outcomes."""

    side: str
    run: str  # "as is", "first attempt", "given" `names` from the other side, "remedy", …
    over: str  # "clip", "copies", "failing copies", "twins" or "seeds"
    outcomes: tuple[bool, ...]  # true where it fails
    evidence: str
    names: Names = ()
    against: tuple[bool, ...] = ()  # the outcomes without the change; or the emulation's, if real
    settings: Settings | None = None
    tier: int = 0  # of a remedy: the lowest is the likeliest cause
    twins: int = 0  # how many of the last outcomes are on copies with noise alone

    @property
    def fails(self) -> Count:
        return Count(sum(self.outcomes), len(self.outcomes))

    @property
    def failed_before(self) -> Count:
        return Count(sum(self.against), len(self.against))

    @property
    def only_nudges(self) -> bool:
        return bool(self.names) and all(map(is_nudge, self.names))

    @property
    def cures(self) -> bool:
        # A nudge draws the outcome anew, so luck alone often ends some of the failures.
        if self.only_nudges and 4 * self.fails.hits > self.failed_before.hits:
            return False
        if self.twins:  # they count as one, so it must also halve the delayed copies' failures
            delayed = slice(-self.twins)
            if any(self.outcomes[-self.twins :]) or 2 * self.fails.hits > sum(
                self.against[delayed]
            ):
                return False
        return bool(moves(self.against, self.outcomes))

    @property
    def contradicts(self) -> bool:
        """Whether a real engine did not do what the emulation did."""
        return self.run in (REMOVED, RESTORED) and self.outcomes != self.against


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
    protected: Settings  # A with those
    retried: bool  # false if B's own first attempt was lucky, or if there is no B


@dataclass
class Log:
    """All that the search has seen so far."""

    b_fails: bool | None  # None with no good run
    matches: list[Match] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    rejection: Rejection | None = None
    remedies: list[Fix] | None = None  # all that were tried, once they have been
    searched: bool = False
    against_model: str | None = None  # "unclear" or "prefers": what speaks against the weights
    b_failed_gates: bool = False  # on every attempt
    caveats: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # kinds, and values

    def find(self, side: str, run: str, over: str) -> list[Observation]:
        return [o for o in self.observations if (o.side, o.run, o.over) == (side, run, over)]

    def proved(self, run: str) -> list[Observation]:
        """The changes to A that cure it. On a knife edge any nudge may, so none counts."""
        cures = (o for o in self.find("A", run, "copies") if o.cures)
        return [o for o in cures if not (self.knife_edge and o.only_nudges)]

    def count(self, side: str, run: str, over: str) -> Count:
        """Of the latest such observation; none of none if there is none."""
        return next((o.fails for o in reversed(self.find(side, run, over))), Count(0, 0))

    @property
    def steadiness(self) -> tuple[bool, ...]:
        """Whether A fails on each delayed copy."""
        return next((o.outcomes for o in reversed(self.find("A", "as is", "copies"))), ())

    @property
    def knife_edge(self) -> bool:
        """Whether a delay of a few milliseconds ends the failure more often than not."""
        return 2 * sum(self.steadiness) < len(self.steadiness)

    @property
    def too_rare(self) -> bool:
        """Whether so few delayed copies fail that no change could be proved on them."""
        return self.knife_edge and 4 * sum(self.steadiness) <= len(self.steadiness)


@dataclass(frozen=True)
class Verdict:
    kind: str  # as `Explanation.verdict`
    ground: str  # the rule of `decide` that gave it
    cause: Names = ()
    proofs: tuple[Observation, ...] = ()  # for each set of settings that suffices, the surest first

    @property
    def sets(self) -> tuple[Names, ...]:
        return tuple(dict.fromkeys(proof.names for proof in self.proofs))


def is_nudge(name: str) -> bool:
    """Whether a setting only moves the logits a little, as a delay does."""
    return DECLARATIONS[name].group == "precision" or name in (
        "padding",
        "pad_waveform_to",
        "mel_tail",
    )


def is_rule(name: str) -> bool:
    """Whether a setting only bars or penalises tokens, and leaves the logits as they are."""
    return DECLARATIONS[name].group == "rules"


def decide(log: Log) -> Verdict:
    if any(match.grade == "none" for match in log.matches):
        return Verdict("unexplained", "not reproduced")
    if log.count("A", SWAPPED, "clip").hits and not log.b_fails:
        return _of_weights(log)
    found = _by_remedy(log) if log.b_fails is not False else _by_difference(log)
    if found.kind == "setting":
        return _as_confirmed(found, log)
    if log.knife_edge and found.kind != "rescued":
        return Verdict("fragile", "knife edge")
    return found


def _of_weights(log: Log) -> Verdict:
    """B's settings do not cure A's weights. Do B's weights fail less, under either's settings?"""
    if not (theirs := log.find("B", SWAPPED, "copies") + log.find("B", "as is", "copies")):
        return Verdict("unexplained", "interrupted")
    if theirs[0].cures:
        return Verdict("model", "weights")
    return Verdict("model", "together") if theirs[-1].cures else Verdict("fragile", "lucky weights")


def _by_remedy(log: Log) -> Verdict:
    passed = log.proved("remedy")
    if passed:
        tier = min(o.tier for o in passed)
        return _setting("remedy", _smallest([o for o in passed if o.tier == tier]))
    if log.remedies is None:
        return Verdict("unexplained", "interrupted")
    if not log.knife_edge and (log.b_fails or log.against_model):
        return Verdict("model", "both fail" if log.b_fails else "no remedy")
    return Verdict("unexplained", "no remedy")


def _by_difference(log: Log) -> Verdict:
    if not log.searched:
        return Verdict("unexplained", "interrupted")
    if log.rejection and log.rejection.retried:
        return Verdict("rescued", "retry", log.rejection.cause)
    if returned := log.find("B", "given", "failing copies"):
        passed = _smallest(log.proved("given"))
        inside = [o for o in passed if set(o.names) <= set(returned[-1].names)]
        if log.count("B", "given", "clip").hits or returned[-1].fails.share >= 0.5:
            return _setting("both ways", inside)
        return Verdict("unexplained", "one way", (), tuple(inside))
    lucky = log.count("B", "as is", "failing copies")
    if lucky.hits and (lucky.hits < lucky.of or not log.count("B", "as is", "clip").hits):
        return Verdict("fragile", "lucky")
    return Verdict("unexplained", "no setting")


def _smallest(passed: Sequence[Observation]) -> list[Observation]:
    """The sets that cannot be cut down, less any that does much less than the best."""
    least = [o for o in passed if not any(set(p.names) < set(o.names) for p in passed)]
    least.sort(key=lambda o: o.fails.share)
    return [o for o in least if o.fails.share - least[0].fails.share <= 1 - MOST]


def _setting(ground: str, proofs: Sequence[Observation]) -> Verdict:
    cause = tuple(name for name in DECLARATIONS if any(name in o.names for o in proofs))
    return Verdict("setting", ground, cause, tuple(proofs))


def _as_confirmed(found: Verdict, log: Log) -> Verdict:
    """What a real engine contradicts is no cause."""
    refuted = [o for o in log.observations if o.contradicts]
    if any(o.run == RESTORED for o in refuted):
        return Verdict("unexplained", "contradicted", (), found.proofs)
    standing = [p for p in found.proofs if all(o.settings != p.settings for o in refuted)]
    if not standing:
        return Verdict("unexplained", "contradicted", (), found.proofs)
    return _setting(found.ground, standing)
