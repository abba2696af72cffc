"""What `bisect` found. All figures are points of the measure, on all the clips."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from workbench.display import Displayable
from workbench.plugins.corpus.bisect import wording
from workbench.plugins.corpus.results import Sweep
from workbench.plugins.corpus.rows import as_json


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
        parts = [f"closes {self.closes:.1f} points, to {self.rate:.1f}%"]
        parts += [f"{self.cost:.2f}× the decoder steps"] if self.cost else []
        worse = {0: "no clip gets", 1: "1 clip gets"}.get(
            self.worsened, f"{self.worsened} clips get"
        )
        return "; ".join([*parts, f"{worse} worse"])


@dataclass(frozen=True, eq=False, repr=False)
class Bisection(Displayable):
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

    @property
    def gap(self) -> float:
        return self.bad - self.good

    @property
    def unexplained(self) -> float:
        """The part of the gap that no setting accounts for."""
        return sum(share.closes for share in self.shares if share.kind == "unexplained")

    @property
    def summary(self) -> str:
        return " ".join(wording.summary(self))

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
            "caveats": self.caveats,
            "clips": len(self.sweep.clips),
            "decoded": self.sweep.decoded,
        }

    def __repr__(self) -> str:
        return f"<Bisection: {self.summary}>"
