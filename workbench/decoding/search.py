"""How the next token is picked: greedily, by sampling, or by beam search.

A search holds its live hypotheses. Given a row of logits for each, it advances by one token.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from workbench.decoding.dialects import varies_with
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import best, log_norm
from workbench.settings import Settings

Hypothesis = tuple[tuple[int, ...], float]  # the tokens so far, and their summed log-probability
_BLOCK = 256  # tokens; to draw a block and then a token takes far fewer random numbers


class Extension(NamedTuple):
    """A live hypothesis with one more token."""

    parent: int
    token: int
    score: float


class Search:
    def __init__(self, request: Request, hypotheses: int, width: int) -> None:
        self.request, self.settings = request, request.settings
        self.rules = Chain(request)
        self.eot = request.vocabulary.layout.eot
        self.width = width  # the most hypotheses that are ever live
        self.live: list[Hypothesis] = [(request.forced, 0.0)] * hypotheses
        self.finished: list[Decoded] = []
        self.counts_eot, self.lead = False, 0  # what counts toward a length, beside the tokens
        if len(request.forced) >= request.cap:
            self.live, self.finished = [], [Decoded(request.forced[: request.cap], "cap", 0.0)]

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        raise NotImplementedError

    def ends(self, tokens: tuple[int, ...], token: int, score: float) -> bool:
        """Whether `token` finishes this hypothesis, which then joins the finished ones."""
        if token == self.eot:
            self.finished.append(Decoded(tokens, "eot", score))
        elif len(tokens) + 1 >= self.request.cap:
            self.finished.append(Decoded((*tokens, token), "cap", score))
        else:
            return False
        return True

    def abandon(self) -> None:
        """Stop here, with the leading hypothesis as the result."""
        tokens, score = self.live[0]
        self.live, self.finished = [], [Decoded(tokens, "early", score)]

    def length(self, found: Decoded) -> int:
        if self.counts_eot and found.stop == "eot":
            return self.lead + len(found.tokens) + 1
        return self.lead + len(found.tokens)

    def rank(self, found: Decoded) -> float:
        return length_normalised(self.settings, found.logprob or 0, self.length(found))

    def result(self) -> Decoded:
        return max(self.finished, key=self.rank)


@varies_with("length_plus_five")
def length_normalised(settings: Settings, score: float, length: int) -> float:
    """What finished hypotheses are ranked by, since every token lowers a score."""
    if length == 0 and settings.length_penalty > 0:
        return -math.inf
    return float(score / max(length, 1) ** settings.length_penalty)


@varies_with("gates_on_ids")
def step_score(request: Request, row: np.ndarray, token: int) -> float:
    """What a greedy or sampled step adds to the score, which ignores temperature."""
    return float(row[token]) - log_norm(row)


class Sampling(Search):
    """Independent hypotheses, one token at a time. At temperature 0 this is greedy search."""

    def __init__(self, request: Request) -> None:
        settings = request.settings
        self.greedy = request.temperature == 0 or settings.top_k == 1
        count = 1 if self.greedy else settings.best_of
        super().__init__(request, count, count)
        # Each attempt has its own stream, so that it can be run again alone.
        seed = None if settings.seed is None else (settings.seed, request.window, request.attempt)
        self.random = np.random.default_rng(seed)

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        live, self.live = self.live, []
        for (tokens, score), logits in zip(live, rows, strict=True):
            row = self.rules(logits, tokens)
            token = int(row.argmax()) if self.greedy else self._draw(row)
            score += step_score(self.request, row, token)
            if not self.ends(tokens, token, score):
                self.live.append(((*tokens, token), score))

    def _draw(self, row: np.ndarray) -> int:
        scaled = (row - row.max()) / self.request.temperature
        weights = np.exp(np.maximum(scaled, -60))  # below that lie slow subnormal numbers
        if self.settings.top_k:
            pool = np.sort(best(row, min(self.settings.top_k, len(row))))
            return int(pool[self._race(weights[pool])])
        start = _BLOCK * self._race(np.add.reduceat(weights, np.arange(0, len(row), _BLOCK)))
        return start + self._race(weights[start : start + _BLOCK])

    def _race(self, weights: np.ndarray) -> int:
        """An index, as likely as its weight. Rounding turns a draw from the cumulative sum, but
        all but never this one. So a seed gives one text in any batch.
        """
        return int((weights / self.random.standard_exponential(len(weights))).argmax())


class BeamSearch(Search):
    """Keeps the `beam_size` likeliest hypotheses. Follows CTranslate2 4.8, src/decoding.cc."""

    def __init__(self, request: Request) -> None:
        super().__init__(request, 1, request.settings.beam_size)
        self.counts_eot = self.settings.beam_length_counts_eot
        if self.settings.beam_length_counts_prompt:
            self.lead = len(request.prompt)
        self.history: list[np.ndarray] = []

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        candidates = self._candidates(rows)
        spares = (c for c in candidates[self.width :] if c.token != self.eot)
        at_cap = len(self.live[0][0]) + 1 >= self.request.cap
        survivors = []
        for candidate in candidates[: self.width]:
            if not self.ends(self.live[candidate.parent][0], candidate.token, candidate.score):
                survivors.append(candidate)
            elif spare := next(spares, None):
                survivors.append(spare)

        if self.settings.length_penalty == 0 and self.settings.beam_waits_for_leader:
            done = candidates[0].token == self.eot
        else:
            done = has_enough(self, survivors)
        if done or at_cap:
            self.show(candidates[: self.width])
            self.live = []
        else:
            self.show(survivors)
            self.live = self.extended(survivors)

    def extensions(self, rows: Sequence[np.ndarray]) -> list[Extension]:
        """Each beam's best 2 × width, all together and best first."""
        found = []
        for parent, ((tokens, score), logits) in enumerate(zip(self.live, rows, strict=True)):
            row = self.rules(logits, tokens)
            base = score if self.rules.yields_log_probs else score - log_norm(row)
            for token in best(row, 2 * self.width):
                found.append(Extension(parent, int(token), base + float(row[token])))
        return sorted(found, key=lambda c: -c.score)

    def _candidates(self, rows: Sequence[np.ndarray]) -> list[Extension]:
        leader, *others = self.extensions(rows)[: 2 * self.width]  # enough even if every beam ends
        if self.request.forced and self.live[0][0] == self.request.forced:
            others = [c for c in others if c.token != self.eot]  # only the leader may stop here
        return [leader, *(c for c in others if c.score > -math.inf)]

    def extended(self, chosen: Sequence[Extension]) -> list[Hypothesis]:
        return [((*self.live[parent][0], token), score) for parent, token, score in chosen]

    def show(self, chosen: Sequence[Extension]) -> None:
        """Keep this step's beams for the trace."""
        self.history.append(np.full((self.width, 3), np.nan, np.float32))
        self.history[-1][: len(chosen)] = np.reshape(chosen, (-1, 3))

    def result(self) -> Decoded:
        found = super().result()
        beams = np.stack(self.history) if self.history else None
        return Decoded(found.tokens, found.stop, reported_score(self, found), beams=beams)


@varies_with("beam_runs_until_beaten")
def has_enough(search: BeamSearch, survivors: Sequence[Extension]) -> bool:
    """Whether so many hypotheses have finished that the beams may stop."""
    return len(search.finished) >= max(1, int(search.width * search.settings.patience + 0.5))


@varies_with("gates_on_ids")
def reported_score(search: BeamSearch, winner: Decoded) -> float | None:
    return winner.logprob


@varies_with(
    "gates_on_ids",
    "beam_draws",
    "seeks_by_last_timestamp",
    "beam_eot_takes_no_place",
    "beam_runs_to_cap",
)
def search_for(request: Request) -> Search:
    return BeamSearch(request) if request.uses_beams else Sampling(request)


@varies_with("seeks_by_last_timestamp")
def ends_audio(request: Request, token: int) -> bool:
    """Whether this token stops an attempt as end-of-text does. Usually none does."""
    return False


@varies_with("beam_draws", "seeks_by_last_timestamp")
def as_if_found(request: Request, forced: Decoded, logits: Callable[[], np.ndarray]) -> Decoded:
    """Tokens that something else chose, with the scores that the request's search would give."""
    return forced
