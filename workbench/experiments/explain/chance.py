"""Whether a change moves the rate of a failure by more than chance."""

from __future__ import annotations

import math
from collections.abc import Sequence

ENOUGH = 5  # copies that are cured, with none made worse, have odds of 1 in 32 under chance
FIRST = 6  # copies that are drawn before any test: three noisy, and three delayed too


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
