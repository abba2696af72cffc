"""Per-step signals. Each is a function of one attempt, and gives None where it is not known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.decoding.fallback import compression_ratio
from workbench.traces import Attempt
from workbench.vocabulary import Spelling

Signal = Callable[[Attempt, Spelling], np.ndarray | None]


def repetition(tokens: Sequence[int], eot: int) -> tuple[np.ndarray, np.ndarray]:
    """At each step, the period in tokens and the count of the repeat that ends there.

    The repeat is the one that covers most tokens beyond its first round. Where there is none,
    the period is 0 and the count 1. Special tokens, timestamps among them, are passed over.
    """
    is_text = np.array(tokens, int) < eot
    text = np.array(tokens, int)[is_text]
    period, excess = np.zeros(len(text) + 1, int), np.zeros(len(text) + 1, int)
    index = np.arange(1, len(text) + 1)
    for lag in range(1, len(text) // 2 + 1):
        same = np.concatenate([np.zeros(lag, bool), text[lag:] == text[:-lag]])
        run = index - np.maximum.accumulate(np.where(same, 0, index))
        better = np.concatenate([[False], (run >= lag) & (run > excess[1:])])
        period[better], excess[better] = lag, run[better[1:]]
    count = 1 + excess // np.maximum(period, 1)
    latest = np.cumsum(is_text)
    return period[latest], count[latest]


def _repetition(column: int) -> Signal:
    def signal(attempt: Attempt, spelling: Spelling) -> np.ndarray:
        eot = spelling.layout.eot
        return repetition(attempt.chosen(eot), eot)[column]

    return signal


def running_compression(attempt: Attempt, spelling: Spelling) -> np.ndarray:
    ends = range(1, len(attempt.chosen(0)) + 1)
    return np.array([compression_ratio(spelling.decode(attempt.tokens[:end])) for end in ends])


def lead(attempt: Attempt, spelling: Spelling) -> np.ndarray | None:
    """The chosen token's logit minus the best other's. A beam or a sample can make it negative."""
    if attempt.steps is None:
        return None
    after, chosen = attempt.steps.after, np.array(attempt.chosen(spelling.layout.eot), int)
    rival = np.where(after.ids == chosen[:, None], -np.inf, after.logprobs).max(axis=1)
    with np.errstate(invalid="ignore"):  # a dictated token can be masked, and all its rivals too
        return after.logprob - rival


def _scored(name: str) -> Signal:
    return lambda attempt, _: getattr(attempt.steps.after, name) if attempt.steps else None


def _stored(name: str) -> Signal:
    return lambda attempt, _: getattr(attempt.steps, name) if attempt.steps else None


SIGNALS: dict[str, Signal] = {
    **{name: _scored(name) for name in ("logprob", "entropy", "margin", "eot_logprob", "eot_rank")},
    "lead": lead,
    "repeat_period": _repetition(0),
    "repeat_count": _repetition(1),
    "compression_ratio": running_compression,
    "attention": _stored("attention"),
    "audio_dependence": _stored("audio_dependence"),
}


def attempt_signals(attempt: Attempt, spelling: Spelling) -> dict[str, np.ndarray]:
    """Every signal that this attempt has, each with one value a step."""
    values = {name: signal(attempt, spelling) for name, signal in SIGNALS.items()}
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Beam:
    tokens: tuple[int, ...]
    score: float  # summed log-probability
    wins: bool  # the final text begins with these tokens


@dataclass(frozen=True)
class Race:
    steps: list[list[Beam]]  # best first; empty where a prefix dictated the token
    overtook: int | None  # the step from which the winner led, if it trailed before
    trails: bool  # it was still behind when last seen, and won on length or by ending


def race(attempt: Attempt, eot: int) -> Race | None:
    """None unless the attempt recorded its beams, as the reference's beam search does."""
    if attempt.beams is None:
        return None
    winner, alive = attempt.chosen(eot), [attempt.tokens[: attempt.forced]]
    steps: list[list[Beam]] = [[] for _ in range(attempt.forced)]
    overtook, trails = None, False
    for rows in attempt.beams[: len(winner) - attempt.forced]:
        rows = rows[~np.isnan(rows[:, 0])]
        alive = [(*alive[int(parent)], int(token)) for parent, token, _ in rows]
        scored = zip(alive, rows[:, 2].tolist(), strict=True)
        beams = [Beam(tokens, score, tokens == winner[: len(tokens)]) for tokens, score in scored]
        beams.sort(key=lambda beam: -beam.score)
        # A hypothesis that ends gives its place to another, so the winner can be absent.
        if any(beam.wins for beam in beams):
            if beams[0].wins and trails:
                overtook = len(steps)
            trails = not beams[0].wins
        steps.append(beams)
    return Race(steps, None if trails else overtook, trails)
