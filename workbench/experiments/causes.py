"""What makes a cause: the smallest set of settings that flips an outcome, by more than chance."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from workbench.settings import Settings, differences

Names = tuple[str, ...]


Test = Callable[[Sequence[Names]], Sequence[bool]]  # takes many sets, so that they share a batch


_MOST_PAIRS = 66


def smallest_sets(names: Names, works: Test) -> list[Names]:
    """Every single name that works; or else every pair; or else one set that cannot be cut down."""
    for size in (1, 2):
        candidates = list(combinations(names, size))
        if len(candidates) <= _MOST_PAIRS and (found := _passing(candidates, works)):
            return found
    if not names or not _passing([names], works):
        return []
    while smaller := _passing(list(combinations(names, len(names) - 1)), works):
        needed = tuple(name for name in names if all(name in rest for rest in smaller))
        names = (_passing([needed], works) or smaller)[0]
    return [names]


def _passing(candidates: Sequence[Names], works: Test) -> list[Names]:
    candidates = [names for names in candidates if names]
    return [names for names, passed in zip(candidates, works(candidates), strict=True) if passed]


def given(settings: Settings, source: Settings, names: Iterable[str]) -> Settings:
    """`settings`, with these values from `source`."""
    values = {name: getattr(source, name) for name in names}
    if "max_new_tokens" in values:
        values["context_cap_budget"] = source.context_cap_budget
    return settings.replace(**values)


def changed(before: Settings, after: Settings, inert: bool = True) -> Names:
    """The settings that differ, less the one that only describes the cap."""
    found = (d.name for d in differences(before, after) if inert or not d.inert)
    return tuple(name for name in found if name != "context_cap_budget")


ENOUGH = 5  # copies that are cured, with none made worse, have odds of 1 in 32 under chance
FIRST = 6  # copies that are drawn before any test: one more than ENOUGH


def moves(before: Sequence[bool], after: Sequence[bool]) -> bool | None:
    """True if a change ends a third of the failures or more, and a sign test on the copies rules
    out chance. None if it is close, so that more copies may tell.

    With fewer than `FIRST` copies there is no test, and three quarters must be cured.

    >>> moves([True] * 6, [False] * 6), moves([True, False] * 3, [False] * 6)
    (True, None)
    """
    cured = sum(was and not now for was, now in zip(before, after, strict=True))
    broken = sum(now and not was for was, now in zip(before, after, strict=True))
    if len(before) < FIRST:
        return cured > 0 and 4 * sum(after) <= sum(before)
    if cured <= broken or 3 * sum(after) > 2 * sum(before):
        return False
    flips = cured + broken
    odds = sum(math.comb(flips, count) for count in range(broken + 1)) / 2**flips
    return True if odds <= 2**-ENOUGH else None
