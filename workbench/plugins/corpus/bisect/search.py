"""Which of many differences matter, given only the errors under any mix of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.experiments.causes import Names, smallest_sets

# For each set of differences, the errors of the bad side once it takes those from the good one.
Errors = Callable[[Sequence[Names]], Sequence[float]]


def least_that_counts(gap: float, floor: float, fewest: float) -> float:
    """The fewest errors for which a setting is named. `floor` is the good side's count.

    Any change of settings turns a few near-ties, and those grow about as the root of the errors.
    """
    return max(fewest, 0.03 * gap, min(gap / 3, 1.5 * math.sqrt(floor)))


@dataclass(frozen=True)
class MixSearch:
    names: Names  # the differences; where two serve alike, the earlier is taken
    errors: Errors
    least: float

    def cause(self, known: Names = ()) -> Names:
        """The differences that close the gap, beside those that are `known` to be needed."""
        rest = self._without(self.names, known)
        # One at a time, each bad value is planted in the good side. There no other fault hides
        # its harm, and no harmless setting gets credit for ending a loop by luck.
        start, floor, *planted = self.errors(
            [known, self.names, *(self._without(self.names, (name,)) for name in rest)]
        )
        if start - floor < self.least:
            return known
        harms = zip(rest, planted, strict=True)
        cause = (*known, *(name for name, errors in harms if errors - floor >= self.least))
        # That misses a fault against which the good side has two defences.
        while (left := self.errors([cause])[0] - floor) >= self.least:
            wide = left >= max(3 * self.least, (start - floor) / 2)  # else pairs are not worth it
            if not (more := self._next(cause, self._without(rest, cause), left / 4, wide)):
                break
            cause += more
        return self.pruned(cause, known)

    def pruned(self, cause: Names, known: Names = ()) -> Names:
        """Without what is not needed, given the rest."""
        while spare := [
            name for name in reversed(self.names) if name in cause and name not in known
        ]:
            whole, *less = self.errors([cause, *(self._without(cause, (n,)) for n in spare)])
            if min(less) - whole >= self.least:
                break
            cause = self._without(cause, (spare[less.index(min(less))],))
        return tuple(name for name in self.names if name in cause)

    def steps(self, cause: Names) -> list[Names]:
        """What closes most comes first. Differences that close nothing apart share a step."""
        steps: list[Names] = []
        done: Names = ()
        while rest := self._without(cause, done):
            steps.append(self._next(done, rest, 0, wide=True) or rest)
            done += steps[-1]
        return steps

    def _next(self, done: Names, rest: Names, wanted: float, wide: bool) -> Names:
        """The smallest set that closes `wanted` more errors; of several, the best."""
        now, closed = self.errors([done])[0], dict[Names, float]()

        def work(sets: Sequence[Names]) -> list[bool]:
            tried = [each for each in sets if wide or len(each) == 1]
            after = self.errors([done + each for each in tried])
            closed.update({each: now - errors for each, errors in zip(tried, after, strict=True)})
            return [closed.get(each, 0) >= max(wanted, self.least) for each in sets]

        found = smallest_sets(rest, work)
        best = max(map(closed.__getitem__, found), default=0)
        return next((each for each in found if closed[each] >= best - self.least / 2), ())

    @staticmethod
    def _without(names: Names, others: Names) -> Names:
        return tuple(name for name in names if name not in others)
