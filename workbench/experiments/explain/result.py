"""What `explain` found. Plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.analysis.symptoms.base import Mechanism
from workbench.display import Displayable
from workbench.traces import Trace

VERDICTS = {
    "setting": "a setting is the cause",
    "rescued": "both first attempts fail, and one side recovers by retrying",
    "fragile": "any small nudge flips it",
    "model": "the model fails under every setting tried",
    "unexplained": "no setting accounts for it",
    "no-failure": "there is nothing to explain",
}


@dataclass(frozen=True)
class Count:
    hits: int
    of: int

    def __str__(self) -> str:
        return f"{self.hits} of {self.of}"

    @property
    def share(self) -> float:
        return self.hits / self.of if self.of else 0.0


@dataclass(frozen=True)
class Grade:
    """How well the reference reproduces one run."""

    side: str  # "A" is the bad run and "B" the good one
    grade: str  # "exact", "precision", "symptom" or "none"
    message: str
    step: int | None = None  # where it parts
    gap: float | None = None


@dataclass(frozen=True)
class Experiment:
    """One variant, and how often it shows the symptom."""

    description: str
    fails: Count
    over: str  # "the clip", "seeds", or a kind of copies
    evidence: str

    @property
    def result(self) -> str:
        if self.over == "the clip":
            return "fails on the clip" if self.fails.hits else "clean on the clip"
        return f"fails in {self.fails} {self.over}"


@dataclass(frozen=True)
class Fix:
    """A change that was run on the failing clip, with its price."""

    name: str
    settings: Mapping[str, Any]  # to add to the failing run's, as `trace` and --set take them
    outcome: str  # "cure", "mask" or "fails"
    judgement: str  # in words
    text: str
    cures: Count | None  # of the perturbed copies that fail without it
    route: str
    how: tuple[str, ...]
    rebuild: str | None  # why the engine must be rebuilt, if it must
    cost: float | None  # decoder rows computed, as a multiple of the failing run's
    harm: float | None  # change of the error rate on other clips, in points
    harm_to_repeats: float | None  # the same on a clip where words really repeat
    snippet: str | None
    evidence: str

    @property
    def price(self) -> str:
        """What it cures and costs, in words."""
        parts = [f"cures {self.cures} copies"] if self.cures else []
        parts += [f"{self.cost:.2f}× the decoding of this clip"] if self.cost else []
        for points, clips in ((self.harm, "other clips"), (self.harm_to_repeats, "real repeats")):
            parts += [] if points is None else [f"error rate {points:+.1f} on {clips}"]
        return "; ".join(parts)


@dataclass(eq=False, repr=False)
class Explanation(Displayable):
    bad: Trace
    good: Trace | None
    symptom: str
    verdict: str = "unexplained"
    cause: tuple[str, ...] = ()  # setting names
    alternatives: tuple[tuple[str, ...], ...] = ()  # other sets of settings that each suffice
    summary: list[str] = field(default_factory=list)  # sentences; never quotes a transcript
    grades: list[Grade] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    mechanism: Mechanism | None = None
    fixes: list[Fix] = field(default_factory=list)  # cures, best first
    rejected: list[Fix] = field(default_factory=list)  # masks, and what did not help
    caveats: list[str] = field(default_factory=list)
    script: str | None = None  # confirms an emulated verdict on the user's engine
    complete: bool = True  # false after an interrupt

    def to_dict(self) -> dict[str, Any]:
        plain = ("symptom", "verdict", "cause", "alternatives", "caveats", "script", "complete")
        lists = ("grades", "experiments", "fixes", "rejected")
        return {
            **{name: getattr(self, name) for name in plain},
            "summary": " ".join(self.summary),
            **{name: [asdict(item) for item in getattr(self, name)] for name in lists},
            "mechanism": self.mechanism and asdict(self.mechanism),
        }

    def __repr__(self) -> str:
        return f"<Explanation {self.verdict}: {' '.join(self.summary)}>"
