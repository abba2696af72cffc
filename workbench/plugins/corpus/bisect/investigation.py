"""The experiments of a bisection: search on a few clips, and confirm on all of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.experiments.causes import Names
from workbench.plugins.corpus.bisect import wording
from workbench.plugins.corpus.bisect.fixes import priced
from workbench.plugins.corpus.bisect.mixes import Pair
from workbench.plugins.corpus.bisect.result import CorpusFix
from workbench.plugins.corpus.bisect.search import Search, least_that_counts
from workbench.plugins.corpus.bisect.trials import Trials

_ROUNDS = 3
_FEWEST_CLIPS, _MOST_CLIPS = 2, 16  # that one round searches; between them, a quarter of all


class Investigation:
    def __init__(self, pair: Pair, trials: Trials) -> None:
        self.pair, self.trials, self.names = pair, trials, tuple(pair.differences)
        self.bad, self.good = trials.errors([pair.own, pair.donor], trials.everywhere)
        self.gap = float(self.bad.sum() - self.good.sum())
        self.least = least_that_counts(self.gap, self.good.sum(), trials.fewest)
        self.cause: Names = ()
        self.steps: list[Names] = []
        self.searched: list[int] = []
        self.caveats: list[str] = []

    @property
    def real(self) -> bool:
        """Whether the waterfall is measured on the bad side's engine."""
        return self._runs_for_real(self.cause)

    def _runs_for_real(self, names: Names) -> bool:
        """A built engine can refuse what its runtime has an option for, such as a higher cap."""
        if not self.pair.runs_for_real(names):
            return False
        tried = self.trials.results([self.pair.mix(names, real=True)], self.searched[:1])
        refusals = [result["error"] for (result,) in tried if "error" in result]
        for caveat in (f"The real engine refused the change: {reason}" for reason in refusals):
            self.caveats += [caveat] * (caveat not in self.caveats)
        return not refusals

    def run(self) -> None:
        """Each round takes the clips in which most of the gap is left."""
        left, dropped = self.bad - self.good, set[str]()
        for _ in range(_ROUNDS):
            if not (self.names and (sample := self._sample(left))):
                break
            self.searched += sample
            found = self._search(sample, self.names).cause(self.cause)
            self.cause = self._everywhere(found).pruned(found)
            dropped = (dropped | set(found)) - set(self.cause)
            if (left := self.left_to_other_settings()).sum() < self.least:
                break
        self.steps = self._everywhere(self.cause).steps(self.cause)
        if names := tuple(name for name in self.names if name in dropped):
            self.caveats.append(
                f"Not named: {wording.change(self.pair.values(names))}. That helped on the clips "
                "that were searched, and too little on all of them."
            )

    def level(self, names: Names) -> np.ndarray:
        """Each clip's errors, once the bad side has taken these differences."""
        return self.trials.errors([self.pair.mix(names, self.real)], self.trials.everywhere)[0]

    def left_to_other_settings(self) -> np.ndarray:
        """For each clip, the errors that the remaining differences close."""
        left = np.zeros(len(self.bad))
        on = np.flatnonzero(self.level(self.cause) != self.good).tolist()
        if self.cause != self.names:
            ours, theirs = self.trials.errors(
                list(map(self.pair.mix, (self.cause, self.names))), on
            )
            left[on] = ours - theirs
        return left

    def _sample(self, left: np.ndarray) -> list[int]:
        order = np.argsort(-left, kind="stable").tolist()
        order = [index for index in order if left[index] > 0 and index not in self.searched]
        enough = int(np.searchsorted(left[order].cumsum(), 0.8 * left[order].sum())) + 1
        return order[: max(_FEWEST_CLIPS, min(enough, len(left) // 4, _MOST_CLIPS))]

    def _totals(self, sets: Sequence[Names], on: Sequence[int], real: bool) -> list[float]:
        mixes = [self.pair.mix(names, real) for names in sets]
        return list(self.trials.errors(mixes, on).sum(axis=1)) if mixes else []

    def _search(self, on: Sequence[int], names: Names) -> Search:
        gap, floor = (self.bad - self.good)[on].sum(), self.good[on].sum()
        least = min(self.least, least_that_counts(gap, floor, self.trials.fewest))
        return Search(names, lambda sets: self._totals(sets, on, False), least)

    def _everywhere(self, cause: Names) -> Search:
        real, on = self._runs_for_real(cause), self.trials.everywhere
        return Search(self.names, lambda sets: self._totals(sets, on, real), self.least)

    def fixes(self) -> list[CorpusFix]:
        """The cause undone; or, if the engine cannot do that, the best of what it can do."""
        pair, names = self.pair, self.cause
        if reason := pair.why_not(names):
            self.caveats.append(reason)
            usable = tuple(name for name in self.names if not pair.why_not((name,)))
            known = tuple(name for name in names if name in usable)
            names = self._search(self.searched, usable).cause(known)
            names = self._everywhere(names).pruned(names)
        if not names or pair.why_not(names):
            return []
        return [priced(names, pair, self.trials, self._runs_for_real(names))]

    def confirm_in_reverse(self) -> None:
        """Where only the good side's engine is here, the cause is planted in that."""
        back = Pair(self.pair.donor, self.pair.own, self.pair.languages)
        if not self.cause or self.real or back.own.setup.emulated:
            return
        title = back.own.setup.engine.title
        if reason := back.why_not(self.cause):
            self.caveats.append(f"The cause could not be planted in real {title}: {reason}")
            return
        on, runs = self.searched, [back.mix((), True), back.mix(self.cause, True)]
        before, after = self.trials.errors(runs, on).sum(axis=1)
        rise, expected = after - before, (self.level(()) - self.level(self.cause))[on].sum()
        what = "errors" if self.trials.scored else "clips with a finding"
        outcome = "Confirmed" if rise >= expected / 2 else "Not confirmed"
        self.caveats.append(
            f"{outcome} on real {title}: given the bad side's values, it goes from {before:.0f} to "
            f"{after:.0f} {what} on the {len(on)} searched clip{'s' * (len(on) != 1)}. "
            f"In emulation the cause adds {expected:.0f}."
        )
