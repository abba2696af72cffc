"""From rows of logits over the whole vocabulary to the few numbers that a trace keeps."""

import numpy as np

from workbench.traces import CANDIDATES, Evidence, Scores

_BLOCK = 256


def log_norm(row: np.ndarray) -> float:
    """What to subtract from a logit to get a log-probability."""
    peak = row.max()
    return float(peak + np.log(np.exp(row - peak).sum()))


def best(row: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` largest values, best first, and lowest index first in a tie."""
    # The count-th largest block maximum is a floor, and usually only a few values reach it.
    peaks = np.maximum.reduceat(row, np.arange(0, len(row), _BLOCK))
    floor = np.sort(peaks)[-count] if count <= len(peaks) else -np.inf
    pool = np.flatnonzero(row >= floor if floor > -np.inf else row > floor)
    if len(pool) < count:
        pool = np.concatenate([pool, np.flatnonzero(row == -np.inf)[: count - len(pool)]])
    return pool[np.argsort(-row[pool], kind="stable")[:count]]


class Summary:
    """Takes one row at a time, so that a window's rows never all sit in memory."""

    def __init__(self, eot: int) -> None:
        self._eot = eot
        self._rows: list[tuple[object, ...]] = []

    def add(self, row: np.ndarray, token: int) -> np.ndarray:
        """Record the step at which `token` was chosen, and return its top candidates."""
        ids = best(row, CANDIDATES)
        shifted = np.maximum(row - row[ids[0]], -80)  # exp(-80) is nothing, but 0 × inf is NaN
        weights = np.exp(shifted)
        total = weights.sum()
        entropy = np.log(total) - np.einsum("i,i", weights, shifted) / total
        norm, eot = row[ids[0]] + np.log(total), row[self._eot]
        rank = np.count_nonzero(row > eot) + 1 if eot > -np.inf else 0
        self._rows.append((ids, row[ids], norm, row[token] - norm, entropy, eot - norm, rank))
        return ids

    def scores(self, evidence: Evidence) -> Scores:
        ids, *numbers, rank = zip(*self._rows, strict=True)
        logits, norm, logprob, entropy, eot = (np.array(column, np.float32) for column in numbers)
        ranks = np.array(rank, np.int32)
        return Scores(evidence, np.array(ids, np.int32), logits, norm, logprob, entropy, eot, ranks)
