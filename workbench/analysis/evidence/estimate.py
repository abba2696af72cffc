"""How much of a text is wrong, with no reference: each word's doubt, and their sum.

`benchmarks/listening.py --only estimate` fits the weights, and tests them on sources left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.evidence.witnesses import Witnesses
from workbench.sentences import Sentence

_LEAST_LOGPROB, _MOST_DEPENDENCE = -6.0, 6.0  # beyond these, more says no more


@dataclass(frozen=True)
class Estimate:
    """The error rate that a text is likely to have, and a range. All are shares of 1."""

    rate: float
    low: float
    high: float
    listener_too_weak: bool = False  # the differences may all be the listener's own errors

    def to_dict(self) -> dict[str, float]:
        return {"rate": self.rate, "low": self.low, "high": self.high}

    @property
    def sentence(self) -> Sentence:
        rate, low, high = (round(100 * share) for share in (self.rate, self.low, self.high))
        if self.listener_too_weak:
            return Sentence(
                "The model that listened is too weak for this recording, and the text may well be "
                "better than what it hears: between 0 and {high} % of the words are wrong. "
                "A larger model can tell.",
                high=high,
            )
        template = "About {rate} % of the words are likely wrong or missing ({low} to {high} %)."
        return Sentence(template, rate=rate, low=low, high=high)


def features(found: Witnesses, agreed: Sequence[bool]) -> np.ndarray:
    """For each written word, a row in the order of `thresholds.DOUBT_WEIGHTS`."""
    count = len(found.written)
    logprob, owed, rival = np.zeros(count), np.zeros(count), np.zeros(count)
    for index in range(count):
        heard = found.agreed.get(index)
        if heard is None:
            logprob[index] = found.written_logprobs.get(index, _LEAST_LOGPROB)
            owed[index] = found.written_dependence.get(index, 0.0)
        else:
            logprob[index] = found.logprobs[heard]
            owed[index] = thresholds.OWED if (own := found.dependence[heard]) is None else own
    differs = ~np.array(agreed, bool)
    for mismatch in found.mismatches:
        if mismatch.heard:
            sure = np.exp([found.logprobs[index] for index in mismatch.heard]).mean()
            rival[mismatch.written.start : mismatch.written.stop] = sure
    probability = np.exp(logprob)
    columns = (
        np.ones(count),
        differs,
        probability * ~differs,
        np.maximum(logprob, _LEAST_LOGPROB) * differs,
        np.clip(owed, 0, _MOST_DEPENDENCE),
        rival * differs,
        _local_mean(differs, 2),
        _local_mean(probability, 2),
        _local_mean(probability, thresholds.NEARBY_WORDS),
    )
    return np.stack(columns, axis=1)


def _local_mean(values: np.ndarray, reach: int) -> np.ndarray:
    sums, places = np.cumsum([0.0, *values]), np.arange(len(values))
    first, last = np.maximum(places - reach, 0), np.minimum(places + reach + 1, len(values))
    return (sums[last] - sums[first]) / (last - first)


def doubts(rows: np.ndarray, weights: Sequence[float] = thresholds.DOUBT_WEIGHTS) -> np.ndarray:
    return 1 / (1 + np.exp(-rows @ np.array(weights)))


def estimated(
    doubted: float,
    unwritten: float,
    words: float,
    too_weak: bool,
    line: tuple[float, float] = thresholds.RATE_LINE,
    reach: float = thresholds.RATE_REACH,
) -> Estimate:
    """From the sums of the doubts of the written words and of the missing ones.

    `words` is how many were likely said. `line` makes up for what neither side has heard.
    """
    rate = min(1.0, line[0] + line[1] * (doubted + unwritten) / max(words, 1.0))
    rate = max(0.0, rate)
    margin = reach * uncertainty(rate, words)
    low = 0.0 if too_weak else max(0.0, rate - margin)
    return Estimate(round(rate, 3), round(low, 3), round(min(1.0, rate + margin), 3), too_weak)


def uncertainty(rate: float, words: float) -> float:
    """It grows with the rate. More words lessen it, but a recording's own bias stays."""
    share = max(rate, thresholds.LEAST_RATE)
    return float(np.sqrt(share * (1 / max(words, 1.0) + share / thresholds.BIAS_IN_WORDS)))
