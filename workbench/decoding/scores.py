"""From rows of logits over the whole vocabulary to the few numbers that a trace keeps."""

from collections.abc import Sequence

import numpy as np

from workbench.standalone.capture import Rows, best
from workbench.traces import Evidence, Scores

__all__ = ["Summary", "best", "log_norm", "summarise"]


def log_norm(row: np.ndarray) -> float:
    """What to subtract from a logit to get a log-probability."""
    peak = row.max()
    return float(peak + np.log(np.exp(row - peak).sum()))


class Summary(Rows):
    def scores(self, evidence: Evidence) -> Scores:
        return Scores(evidence, **self.arrays())


def summarise(rows: Sequence[np.ndarray], tokens: Sequence[int], eot: int, by: Evidence) -> Scores:
    summary = Summary(eot)
    for row, token in zip(rows, tokens, strict=True):
        summary.add(row, token)
    return summary.scores(by)
