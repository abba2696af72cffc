"""95% confidence intervals in which the clip is the unit, since a clip's errors come together."""

from __future__ import annotations

import math

import numpy as np

Interval = tuple[float, float, float]  # the estimate, and the low and high ends
_Z = 1.959964
_MISSING = (math.nan,) * 3


def share(flags: np.ndarray) -> Interval:
    """The share of clips that are flagged, with Wilson's interval."""
    from scipy.stats import binomtest

    if not (n := len(flags)):
        return _MISSING
    result = binomtest(int(flags.sum()), n)
    return result.statistic, *result.proportion_ci(method="wilson")


def share_difference(a: np.ndarray, b: np.ndarray) -> Interval:
    """The share flagged in `a` minus that in `b`, on the same clips (Agresti and Min, 2005).

    Unlike a bootstrap's, this interval does not shrink to a point when no clip differs.
    """
    if not (n := len(a)):
        return _MISSING
    gained, lost = int((a & ~b).sum()) + 0.5, int((~a & b).sum()) + 0.5
    centre = (gained - lost) / (n + 2)
    half = _Z * math.sqrt(gained + lost - (gained - lost) ** 2 / (n + 2)) / (n + 2)
    return (gained - lost) / n, max(-1.0, centre - half), min(1.0, centre + half)


def rate_difference(a: np.ndarray, b: np.ndarray, lengths: np.ndarray) -> Interval:
    """The pooled rate of the errors `a` minus that of `b`, on the same clips.

    It is a paired t interval for a ratio of sums, and needs two clips.
    """
    from scipy.special import stdtrit

    n, total = len(lengths), float(lengths.sum())
    if not total:
        return _MISSING
    estimate = float((a - b).sum()) / total
    if n < 2:
        return estimate, math.nan, math.nan
    residuals = a - b - estimate * lengths
    half = float(stdtrit(n - 1, 0.975)) * math.sqrt(n / (n - 1) * (residuals**2).sum()) / total
    return estimate, estimate - half, estimate + half


def rate_change(before: np.ndarray, after: np.ndarray, lengths: np.ndarray) -> Interval:
    """From each clip's errors. A rate cannot fall below zero, but insertions let it pass 100%."""
    change, low, high = rate_difference(after, before, lengths)
    if math.isnan(low):
        return change, low, high
    return change, max(low, -float(before.sum() / lengths.sum())), high


def share_change(before: np.ndarray, after: np.ndarray) -> Interval:
    """From whether each clip is flagged."""
    change, low, high = share_difference(after.astype(bool), before.astype(bool))
    if math.isnan(low):
        return change, low, high
    start = float(before.mean())
    return change, max(low, -start), min(high, 1 - start)
