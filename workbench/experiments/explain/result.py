"""What `explain` found. Plain data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms.base import Finding, Mechanism
from workbench.display import Displayable
from workbench.traces import Trace

VERDICTS = {
    "setting": "a setting is the cause",
    "rescued": "both first attempts fail, and one side recovers by retrying",
    "fragile": "the clip sits on a knife edge, and any small nudge flips it",
    "model": "the weights are to blame, and no setting",
    "unexplained": "nothing that was tried accounts for it",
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
            return "fails on the clip" if self.fails.hits else "does not fail on the clip"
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
    right: Count | None = None  # of the words that were said, those that its text has
    error_rate: float | None = None  # of its text on this clip
    judged_against: str | None = None  # for those two: "the reference" or "a second listening"
    remains: tuple[str, ...] = ()  # the kinds of finding that its text has, or has still
    harm_on: str | None = None  # the audio on which `harm` was measured
    harm_to_repeats_on: str | None = None
    on_retry: bool = False  # `settings` apply only to a retry of what fails; the price is for that

    @property
    def gain(self) -> str:
        """How much right text it gives, in words."""
        if self.right is None or self.error_rate is None:
            return "its words were not scored, since the model cannot make out the speech"
        rate = f"error rate {100 * self.error_rate:.0f} %"
        return f"{self.right} right against {self.judged_against} ({rate})"

    @property
    def price(self) -> str:
        """What it cures and costs, and on how much audio that was measured, in words."""
        parts = [f"cures {self.cures} failing copies"] if self.cures else []
        parts += [f"{self.cost:.2f}× the decoding of this clip"] if self.cost else []
        for points, where, what in (
            (self.harm, self.harm_on, "other audio"),
            (self.harm_to_repeats, self.harm_to_repeats_on, "real repeats"),
        ):
            unknown = f"harm to {what} not measured"
            parts += [unknown if points is None else f"error rate {points:+.1f} on {where or what}"]
        return "; ".join(parts)


@dataclass(frozen=True)
class Culprit:
    """One setting of a cause. The values are spelled as --set takes them."""

    name: str
    value: str  # in the failing run
    other: str  # in the good run, or in the remedy
    meaning: str  # what the setting does


@dataclass(frozen=True)
class Account:
    """What every view of an explanation opens with, in this order."""

    failure: str | None  # the finding's message, which quotes the text
    words: tuple[str, str, str]  # the text before the fault, the fault, and what follows
    headline: str  # this and all below, but for each fix's text, never quote the text
    reasons: tuple[str, ...]
    cause: tuple[Culprit, ...]
    sides: tuple[str, str]  # whose a culprit's `value` and `other` are
    fixes: tuple[Fix, ...]  # best first
    no_fix: str | None  # what to say when there is a failure and no fix
    caveats: tuple[str, ...]


@dataclass(eq=False, repr=False)
class Explanation(Displayable):
    """What `explain` and `diagnose` return."""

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
    findings: Inspection = field(default_factory=Inspection)  # all of the failing run's
    finding: Finding | None = None  # the one that is explained
    culprits: tuple[Culprit, ...] = ()  # `cause`, with each side's value

    @property
    def text(self) -> str:
        """The failing run's."""
        return self.bad.text

    def account(self, names: tuple[str, str] = ("A", "B")) -> Account:
        """The first screen: the failing words, the cause and the fixes.

        `names` are what the sentences call the failing run and the good one.
        """

        def named(sentence: str) -> str:
            return re.sub(r"`[^`]*`|\b[AB]\b", lambda m: called.get(m[0], m[0]), sentence)

        called, no_fix = dict(zip("AB", names, strict=True)), None
        if self.verdict != "no-failure" and not self.fixes:
            no_fix = (
                "Nothing that was tried helps." if self.rejected else "There is no fix to offer."
            )
        pair = self.good is not None and not self._is_shared
        return Account(
            self.finding.message if self.finding else None,
            _around(self.text, self.finding),
            named(self.summary[0]),
            tuple(map(named, self.summary[1:])),
            self.culprits,
            (f"in {names[0]}", f"in {names[1]}") if pair else ("now", "in the fix"),
            tuple(self.fixes),
            no_fix,
            tuple(map(named, self.caveats)),
        )

    @property
    def _is_shared(self) -> bool:
        """Whether the good run has the failing run's values of the cause too."""
        a, b = self.bad.settings, self.good and self.good.settings
        return bool(a and b) and any(getattr(a, n) == getattr(b, n) for n in self.cause)

    def to_dict(self) -> dict[str, Any]:
        plain = ("symptom", "verdict", "cause", "alternatives", "caveats", "script", "complete")
        lists = ("grades", "experiments", "fixes", "rejected", "findings", "culprits")
        return {
            **{name: getattr(self, name) for name in plain},
            "summary": " ".join(self.summary),
            **{name: [asdict(item) for item in getattr(self, name)] for name in lists},
            "mechanism": self.mechanism and asdict(self.mechanism),
            "text": self.text,
            "checked": list(self.findings.checked),
        }

    def __repr__(self) -> str:
        return f"<Explanation {self.verdict}: {' '.join(self.summary)}>"


def _around(text: str, finding: Finding | None) -> tuple[str, str, str]:
    """A fault that has no words, as lost speech has none, lies between the first and the last."""
    if finding is None or finding.character is None:
        return _shortened(text, 300), "", ""
    start = finding.character
    end = start + finding.details.get("length", 0)
    before = text[:start] if start <= 120 else f"…{text[start - 120 : start]}"
    return before, _shortened(text[start:end], 120), _shortened(text[end:], 120)


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"
