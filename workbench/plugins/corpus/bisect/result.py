"""What `bisect` found, in points of the measure on all the clips, and in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.plugins.corpus.spreadsheets import as_json
from workbench.plugins.corpus.sweep import Sweep
from workbench.plugins.corpus.verbs import CorpusResult
from workbench.settings import spell
from workbench.text.quoting import quoted

OTHER, UNEXPLAINED, UNREPRODUCED = "the other differences", "no setting explains", "not reproduced"
HARMED = "harmed clips"  # the measure, where there are no references
_PHRASES: dict[tuple[str, object], str] = {
    ("without_timestamps", False): "turning timestamps on",
    ("without_timestamps", True): "turning timestamps off",
    ("vocabulary", None): "the model's own vocabulary",
    ("always_task_tokens", False): "a prompt without language and task tokens",
    ("initial_prompt", None): "dropping initial_prompt",
    ("decoder_prompt", None): "dropping decoder_prompt",
    ("hotwords", None): "dropping hotwords",
    ("prefix", None): "dropping prefix",
    ("language", None): "detecting the language",
}
_NAMED = 5  # clips that a sentence lists
_NUMBERS = ("One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")


@dataclass(frozen=True, eq=False)
class Share:
    """One step of the waterfall from the bad side's rate to the good side's."""

    name: str
    kind: str  # "setting", "other" for the other differences together, or "unexplained"
    settings: Mapping[str, Any]  # the good side's values, which this step takes
    before: float
    after: float
    low: float | None  # the paired 95% interval of what it closes; one clip gives none
    high: float | None
    together: bool  # it has several settings, which close next to nothing apart
    alone: float | None  # what a later step closes without those before it
    evidence: str
    # The clips whose errors it changes, most first. `row_before` and `row_after` are of the sweep.
    clips: pd.DataFrame

    @property
    def closes(self) -> float:
        return self.before - self.after


@dataclass(frozen=True)
class CorpusFix:
    """A change to the bad side, run on all the clips."""

    name: str
    settings: Mapping[str, Any]  # to add to the bad side's, as `sweep` and --set take them
    closes: float
    rate: float  # with the change
    worsened: int  # clips that have more errors with it
    cost: float | None  # decoder steps × hypotheses, as a multiple of the bad side's
    route: str
    how: tuple[str, ...]
    rebuild: str | None  # why the engine must be rebuilt, if it must
    snippet: str | None
    evidence: str

    @property
    def price(self) -> str:
        """What it gains and costs, in words."""
        parts = [f"closes {fall(self.rate + self.closes, self.rate)} points, to {self.rate:.1f}%"]
        parts += [f"{self.cost:.2f}× the decoder steps"] if self.cost else []
        worse = {0: "no clip gets", 1: "1 clip gets"}.get(
            self.worsened, f"{self.worsened} clips get"
        )
        return "; ".join([*parts, f"{worse} worse"])


@dataclass(frozen=True)
class RoundedClip:
    """A clip whose text differs between two sides that differ only in precision."""

    clip: str
    errors_bad: int
    errors_good: int
    gap: float | None = None  # by how much float32 prefers another token, in log-probability
    near_tie: bool | None = None  # whether rounding explains that gap. Both are None if unmeasured

    def __str__(self) -> str:
        errors = f"{self.clip}: {self.errors_bad} errors against {self.errors_good}."
        if self.gap is None:
            return f"{errors} Where the texts part was not measured."
        verdict = "a near-tie" if self.near_tie else "more than rounding explains"
        return f"{errors} Where they part, float32 prefers its token by {self.gap:.3f}: {verdict}."


@dataclass(frozen=True, eq=False, repr=False)
class Bisection(CorpusResult):
    names: tuple[str, str]  # of the bad side and the good one
    measure: str  # "WER", "CER", both, or with no references "harmed clips"
    bad: float
    good: float
    low: float | None  # the paired 95% interval of the gap
    high: float | None
    nature: str  # what the gap consists of, and in how many clips; may be empty
    cause: tuple[str, ...]  # setting names
    shares: tuple[Share, ...]
    suspects: tuple[str, ...]  # what else differs, and may account for the unexplained share
    fixes: tuple[CorpusFix, ...]
    caveats: tuple[str, ...]
    sweep: Sweep  # every clip at every level of the waterfall
    rounded: tuple[RoundedClip, ...] = ()  # if precision is the only difference, the clips it turns

    @property
    def gap(self) -> float:
        return self.bad - self.good

    @property
    def unexplained(self) -> float:
        """The part of the gap that no setting accounts for."""
        return sum(share.closes for share in self.shares if share.kind == "unexplained")

    @property
    def summary(self) -> str:
        return " ".join([*_summary(self), *_rounding(self)])

    def to_dict(self) -> dict[str, Any]:
        plain = ("gap", "low", "high", "cause", "summary", "measure", "bad", "good", "unexplained")
        return {
            **{name: getattr(self, name) for name in plain},
            "shares": [
                vars(share) | {"closes": share.closes, "clips": as_json(share.clips)}
                for share in self.shares
            ],
            "fixes": list(map(asdict, self.fixes)),
            "suspects": self.suspects,
            "rounded": list(map(asdict, self.rounded)),
            "caveats": self.caveats,
            "clips": len(self.sweep.clips),
            "decoded": self.sweep.decoded,
        }

    def __repr__(self) -> str:
        return f"<Bisection: {self.summary}>"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def fall(before: float, after: float) -> str:
    """From the rates as they are shown, so that the steps shown add up to the gap shown."""
    return f"{round(before, 1) - round(after, 1):.1f}"


def shown(shares: Sequence[Share], kind: str) -> float:
    """What the steps of this kind close together, as the sum of the figures that are shown."""
    return round(sum(float(fall(s.before, s.after)) for s in shares if s.kind == kind), 1)


def change_in_words(settings: Mapping[str, Any]) -> str:
    """Such as "turning timestamps on"."""

    def phrase(name: str, value: Any) -> str:
        if name == "max_new_tokens":
            return f"a cap of {value}"
        if (value is None or isinstance(value, bool)) and (name, value) in _PHRASES:
            return _PHRASES[name, value]
        text = spell(value)
        return f"{name}={quoted(text, 30) if len(text) > 40 else text}"

    implied = {"timestamp_rules"} if "without_timestamps" in settings else set()
    return listed([phrase(name, value) for name, value in settings.items() if name not in implied])


def nature(gaps: np.ndarray, parts: Mapping[str, float]) -> str:
    """`gaps` has each clip's part of the gap, and `parts` that of each kind of error."""
    kind = max(parts, key=parts.__getitem__)
    share = parts[kind] / sum(max(0.0, part) for part in parts.values())
    ranked = np.sort(gaps[gaps > 0])[::-1]
    count = int(np.searchsorted(ranked.cumsum(), 0.8 * ranked.sum())) + 1
    where = f" in {count} of the {len(gaps)} clips" if 2 * count <= len(gaps) else ""
    if share <= 0.5:
        return where and f"nearly all of it is{where}"
    return f"{'nearly all' if share >= 0.8 else 'most'} of it is {kind}{where}"


def _summary(found: Bisection) -> Iterator[str]:
    bad, good = found.names
    rates = f"({found.measure} {found.bad:.1f}% against {found.good:.1f}%)"
    if found.measure == HARMED:
        yield "With no references, what counts is the share of clips with a harmful finding."
    if found.gap <= 0:
        yield f"On these clips {bad} is no worse than {good} {rates}."
        if found.gap < 0:
            yield f"To see what costs {good} {fall(found.good, found.bad)} points, swap the sides."
        return
    yield f"On these clips {bad} is {fall(found.bad, found.good)} points worse {rates}."
    if found.nature:
        yield f"{capital(found.nature)}."
    yield from _shares(found) if found.shares else ["That is too few errors to trace to a setting."]
    count = len(found.sweep.clips)
    if found.low is None or found.high is None:
        yield "One clip says nothing of the gap on other audio."
    elif found.low <= 0 or found.high - found.low > found.gap or count < 10:
        number = _NUMBERS[count - 1] if count <= len(_NUMBERS) else f"{count:,}"
        yield f"{number} clips are too few to say how large the gap is on other audio."
    else:
        yield f"On other audio of this kind, expect {found.low:.1f} to {found.high:.1f} points."


def _rounding(found: Bisection) -> Iterator[str]:
    if not found.rounded:
        return
    names = [clip.clip for clip in found.rounded]
    if len(names) > _NAMED:
        names[_NAMED:] = [f"{len(names) - _NAMED} more"]
    count = f"{len(found.rounded)} of the {len(found.sweep.clips)} clips"
    yield f"Only the precision differs, and it changes the text of {count}: {listed(names)}."
    measured = [clip.near_tie for clip in found.rounded if clip.near_tie is not None]
    if not measured:
        yield "Whether they sat on near-ties could not be measured."
        return
    yield f"Of the {len(measured)} that were measured, {sum(measured)} sat on a near-tie."
    if all(measured):
        yield "Any other small nudge can turn those as well, in either direction."


def _shares(found: Bisection) -> Iterator[str]:
    steps = [share for share in found.shares if share.kind == "setting"]
    if steps:
        clauses = [_clause(step, index, found) for index, step in enumerate(steps)]
        text = ", and ".join(filter(None, (", ".join(clauses[:-1]), clauses[-1])))
        yield f"{capital(text)}."
    for step in steps[1:]:
        if step.alone is not None and step.alone < step.closes / 4:
            what = f"only {step.alone:.1f}" if round(step.alone, 1) > 0 else "nothing"
            yield f"By itself, {step.name} closes {what}."
    for other in (share for share in found.shares if share.kind == "other"):
        who = "The other differences" if steps else "The settings that differ"
        if other.clips.empty:
            yield f"{who} change nothing."
        elif (closed := float(fall(other.before, other.after))) > 0:
            yield f"{who} close {closed:.1f} between them, and none could be singled out."
        else:
            yield f"{who} {f'give back {-closed:.1f}' if closed else 'cancel out'}."
    if rest := shown(found.shares, "unexplained"):
        part = "any of it" if rest == float(fall(found.bad, found.good)) else f"{rest:.1f} points"
        part = f"{-rest:.1f} points in favour of {found.names[0]}" if rest < 0 else part
        why = f": {listed(found.suspects)}" if found.suspects else ""
        yield f"No setting explains {part}{why}."


def _clause(step: Share, index: int, found: Bisection) -> str:
    amount = fall(step.before, step.after)
    if index == 0:
        amount += " points"
    if abs(step.after - found.good) < 0.05 and abs(found.unexplained) < 0.05:
        amount = f"the other {amount}" if index else f"all {amount}"
    subject = f"{step.name} then" if index else step.name
    if step.together:
        return f"{subject} close {amount}, but only together"
    return f"{subject} closes {amount}"


def capital(text: str) -> str:
    """A setting's name keeps its case."""
    return text if "=" in text.split()[0] else text[0].upper() + text[1:]
