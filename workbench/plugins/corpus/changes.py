"""Paired changes between two runs of a corpus, with intervals that stay within what is possible."""

from __future__ import annotations

import math

import numpy as np

from workbench.analysis import intervals
from workbench.analysis.intervals import Interval


def rate_change(before: np.ndarray, after: np.ndarray, lengths: np.ndarray) -> Interval:
    """From each clip's errors. A rate cannot fall below zero, but insertions let it pass 100%."""
    change, low, high = intervals.rate_difference(after, before, lengths)
    if math.isnan(low):
        return change, low, high
    return change, max(low, -float(before.sum() / lengths.sum())), high


def share_change(before: np.ndarray, after: np.ndarray) -> Interval:
    """From whether each clip is flagged."""
    change, low, high = intervals.share_difference(after.astype(bool), before.astype(bool))
    if math.isnan(low):
        return change, low, high
    start = float(before.mean())
    return change, max(low, -start), min(high, 1 - start)
