"""The search for the smallest sets of settings that flip a symptom."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations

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
