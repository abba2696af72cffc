"""The course of a beam search: which hypotheses were alive, and when the winner took the lead."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench.traces import Attempt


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
