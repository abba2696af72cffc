"""How much of a text is wrong, with no reference: each word's doubt, and their sum.

`benchmarks/listening.py --only estimate` fits the weights, and tests them on sources left out.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.evidence.witnesses import Witnesses
from workbench.sentences import Sentence

_LEAST_LOGPROB, _MOST_DEPENDENCE = -6.0, 6.0  # beyond these, more says no more
_LEAST_HESITATION = 0.01  # log-probabilities are kept to two decimals
_NEIGHBOURS = 2  # words on each side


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
                "The model that listened is too weak for this recording, so the differences may "
                "be its own errors. If the text comes from a model like it, about {rate} % of the "
                "words are wrong; a better text may be right. A larger model can tell.",
                rate=rate,
            )
        if low == high:
            return Sentence("About {rate} % of the words are likely wrong or missing.", rate=rate)
        template = "About {rate} % of the words are likely wrong or missing ({low} to {high} %)."
        return Sentence(template, rate=rate, low=low, high=high)


def features(found: Witnesses, agreed: Sequence[bool]) -> dict[str, np.ndarray]:
    """For each name in `thresholds.DOUBT_WEIGHTS`, a value for each written word."""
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
    # On a log scale, since 0.99 is much surer than 0.9.
    hesitation = np.log(1 - probability + _LEAST_HESITATION)
    return {
        "constant": np.ones(count),
        "differs": differs,
        "probability, if agreed": probability * ~differs,
        "log-probability, if it differs": np.maximum(logprob, _LEAST_LOGPROB) * differs,
        "probability of what was heard instead": rival * differs,
        "dependence": np.clip(owed, 0, _MOST_DEPENDENCE),
        "hesitation": hesitation,
        "neighbours differ": _local_mean(differs, _NEIGHBOURS),
        "neighbours' probability": _local_mean(probability, _NEIGHBOURS),
        "neighbours' hesitation": _local_mean(hesitation, _NEIGHBOURS),
        "probability nearby": _local_mean(probability, thresholds.NEARBY_WORDS),
    }


def _local_mean(values: np.ndarray, reach: int) -> np.ndarray:
    sums, places = np.cumsum([0.0, *values]), np.arange(len(values))
    first, last = np.maximum(places - reach, 0), np.minimum(places + reach + 1, len(values))
    return (sums[last] - sums[first]) / (last - first)


def doubts(
    columns: Mapping[str, np.ndarray], weights: Mapping[str, float] = thresholds.DOUBT_WEIGHTS
) -> np.ndarray:
    """For each written word, the chance that it is wrong: a logistic regression."""
    odds = np.sum([weight * columns[name] for name, weight in weights.items()], axis=0)
    return 1 / (1 + np.exp(-odds))


def estimated(
    doubted: np.ndarray,
    shown: int,
    unwritten: float,
    lost: int,
    too_weak: bool = False,
    hidden: float = thresholds.HIDDEN_ERRORS,
    reach: tuple[float, float] = thresholds.RATE_REACH,
) -> Estimate:
    """From the doubts of the written words that may be right, and from counts of the others:
    `shown` to be wrong, likely `unwritten`, and of these the ones shown to be `lost`.

    Where words are doubtful, others are lost that the listener does not hear either. So the odds
    of an error are `hidden` times those of a wrong written word.
    """
    doubt = float(doubted.mean()) if len(doubted) else 0.0
    share = hidden * doubt / (1 + (hidden - 1) * doubt)
    said = max(len(doubted) + unwritten, 1.0)
    rate = min(1.0, (share * len(doubted) + shown + unwritten) / said)
    below, above = (each * uncertainty(rate, said) for each in reach)
    surely = min(rate, (shown + min(lost, unwritten)) / said)
    low = surely if too_weak else max(surely, rate - below)
    return Estimate(round(rate, 3), round(low, 3), round(min(1.0, rate + above), 3), too_weak)


def uncertainty(rate: float, words: float) -> float:
    """It grows with the rate. More words lessen it, but a recording's own bias stays."""
    share = max(rate, thresholds.LEAST_RATE)
    return float(np.sqrt(share * (1 / max(words, 1.0) + share / thresholds.BIAS_IN_WORDS)))
