"""What `explain` found. Plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.analysis.evidence import Estimate
from workbench.analysis.findings import clock
from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms.base import Finding, Mechanism
from workbench.display import Displayable
from workbench.traces import Trace

_MOST_TOLD = 4  # faults in one sentence
_POINTS_APART = 0.02  # error rates that are closer than this are told with a decimal


@dataclass(frozen=True)
class Count:
    hits: int
    of: int

    def __str__(self) -> str:
        return f"{self.hits} of {self.of}"

    @property
    def share(self) -> float:
        return self.hits / self.of if self.of else 0.0

    @property
    def others(self) -> Count:
        return Count(self.of - self.hits, self.of)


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
        return f"fails on {self.fails} {self.over}"


@dataclass(frozen=True)
class FaultSpan:
    """A stretch of the recording in which the text is at fault."""

    kind: str  # of finding
    seconds: float | None
    until: float | None
    state: str  # what the run does there, such as "loops"

    def __str__(self) -> str:
        if self.seconds is None:
            return f"it {self.state}"
        start, end = clock(self.seconds), clock(self.until or self.seconds)
        when = f"at {start}" if start == end else f"from {start} to {end}"
        return f"{when} it {self.state}"


def some_of(faults: Sequence[FaultSpan]) -> str:
    """The first few, as part of a sentence."""
    told = [str(fault) for fault in faults[:_MOST_TOLD]]
    if len(faults) > _MOST_TOLD:
        told.append(f"and {len(faults) - _MOST_TOLD} more")
    return "; ".join(told)


@dataclass(frozen=True)
class Whole:
    """What a fix does to all the audio given, or to as much as the time limit allowed."""

    before: float | None  # the error rate, as a share of 1; None if the speech is not made out
    after: float | None
    worse: tuple[FaultSpan, ...]  # each stretch that gets worse
    ended: tuple[FaultSpan, ...]  # the failing run's faults that it ends
    left: tuple[FaultSpan, ...]  # and those that it leaves
    seconds: float  # where the audio that was covered begins
    until: float
    covered: float  # the share of the recording that this is
    judged_against: str  # "the reference" or "a second listening"
    evidence: str

    @property
    def message(self) -> str:
        """The same in words."""
        where = "On the whole recording"
        if self.covered < 1:
            where = (
                f"The time limit allowed {100 * self.covered:.0f} % of the recording, "
                f"from {clock(self.seconds)} to {clock(self.until)}. There"
            )
        if self.before is None or self.after is None:
            rates = f"{where}, the model makes out too little speech to give an error rate."
        else:
            digits = 0 if abs(self.after - self.before) >= _POINTS_APART else 1
            before, after = (f"{100 * rate:.{digits}f} %" for rate in (self.before, self.after))
            moves = f"stays at {after}" if before == after else f"goes from {before} to {after}"
            rates = f"{where}, the error rate {moves}, against {self.judged_against}."
        if self.worse:
            places = "one place" if len(self.worse) == 1 else f"{len(self.worse)} places"
            return f"{rates} The text gets worse in {places}: {some_of(self.worse)}."
        return rates if self.after is None else f"{rates} No stretch gets worse."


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
    harm: float | None  # change of the error rate on your other clips, in points; None with none
    harm_to_repeats: float | None  # for a penalty or a ban: the same where words really repeat
    snippet: str | None
    evidence: str
    right: Count | None = None  # of the words that were said, those that its text has
    error_rate: float | None = None  # of its text on this clip
    judged_against: str | None = None  # for those two: "the reference" or "a second listening"
    remains: tuple[str, ...] = ()  # the kinds of finding that its text has, or has still
    harm_on: str | None = None  # the audio on which `harm` was measured
    harm_to_repeats_on: str | None = None
    on_retry: bool = False  # `settings` apply only to a retry of what fails; the price is for that
    whole: Whole | None = None  # None if it was not run on all the audio given

    @property
    def gain(self) -> str:
        """What it does to the whole recording, in words."""
        if self.whole:
            return self.whole.message
        return "It was not run on the whole recording."

    @property
    def price(self) -> str:
        """How surely it works, what it costs and what it harms, in words."""
        sentences = []
        if self.cures:
            sentences.append(f"It works on {self.cures} failing copies of the clip.")
        if self.cost:
            sentences.append(_decoding(self.cost))
        if self.harm is None:
            sentences.append("Harm to other recordings was not measured.")
        else:
            sentences.append(_harm(self.harm, self.harm_on or "other audio"))
        if self.harm_to_repeats is not None:
            sentences.append(_harm(self.harm_to_repeats, self.harm_to_repeats_on or "real repeats"))
        return " ".join(sentences)


def _decoding(cost: float) -> str:
    if cost >= 2:
        return f"On this clip it takes {cost:.1f} times the decoding."
    if not (percent := round(100 * (cost - 1))):
        return "On this clip it takes no more decoding."
    return f"On this clip it takes {abs(percent)} % {'more' if percent > 0 else 'less'} decoding."


def _harm(points: float, audio: str) -> str:
    if not points:
        return f"On {audio}, the error rate stays the same."
    moves = "rises" if points > 0 else "falls"
    return f"On {audio}, the error rate {moves} by {abs(points):.1f} points."


@dataclass(frozen=True)
class Culprit:
    """One setting of a cause. The values are spelled as --set takes them."""

    name: str
    value: str  # in the failing run
    other: str  # in the good run, or in the remedy
    meaning: str  # what the setting does


@dataclass(eq=False, repr=False)
class Explanation(Displayable):
    """What `explain` and `diagnose` return."""

    bad: Trace
    good: Trace | None
    symptom: str
    verdict: str = (
        "unexplained"  # or "setting", "rescued", "fragile", "model", "audio", "no-failure"
    )
    cause: tuple[str, ...] = ()  # setting names
    alternatives: tuple[tuple[str, ...], ...] = ()  # other sets of settings that each suffice
    summary: list[str] = field(default_factory=list)  # sentences; never quotes a transcript
    grades: list[Grade] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    mechanism: Mechanism | None = None
    fixes: list[Fix] = field(default_factory=list)  # a few cures, each another idea, best first
    rejected: list[Fix] = field(default_factory=list)  # masks, and what did not help
    caveats: list[str] = field(default_factory=list)
    script: str | None = None  # confirms an emulated verdict on the user's engine
    complete: bool = True  # false after an interrupt
    findings: Inspection = field(default_factory=Inspection)  # all of the failing run's
    finding: Finding | None = None  # the one that is explained
    culprits: tuple[Culprit, ...] = ()  # `cause`, with each side's value
    advice: list[str] = field(default_factory=list)  # on the first fix, and the other faults

    @property
    def text(self) -> str:
        """The failing run's."""
        return self.bad.text

    @property
    def estimate(self) -> Estimate | None:
        """Of the failing run's error rate. None if not all of its audio was heard."""
        return self.findings.estimate

    def to_dict(self) -> dict[str, Any]:
        plain = ("symptom", "verdict", "cause", "alternatives", "caveats", "script", "complete")
        lists = ("grades", "experiments", "fixes", "rejected", "findings", "culprits")
        return {
            **{name: getattr(self, name) for name in plain},
            "summary": " ".join(self.summary),
            "advice": list(self.advice),
            **{name: [asdict(item) for item in getattr(self, name)] for name in lists},
            "mechanism": self.mechanism and asdict(self.mechanism),
            "text": self.text,
            "estimate": self.estimate and self.estimate.to_dict(),
            "checked": list(self.findings.checked),
        }

    def __repr__(self) -> str:
        return f"<Explanation {self.verdict}: {' '.join(self.summary)}>"
