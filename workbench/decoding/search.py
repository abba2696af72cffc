"""How the next token is picked: greedily, by sampling, or by beam search.

A search holds its live hypotheses. Given a row of logits for each, it advances by one token.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from workbench.decoding.closing import reaches_end
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import best, log_norm

Hypothesis = tuple[tuple[int, ...], float]  # the tokens so far, and their summed log-probability
_BLOCK = 256  # tokens; to draw a block and then a token takes far fewer random numbers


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

    def _ends(self, tokens: tuple[int, ...], token: int, score: float) -> bool:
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

    def _rank(self, found: Decoded) -> float:
        length = self.lead + len(found.tokens) + (self.counts_eot and found.stop == "eot")
        if self.settings.length_plus_five:
            return float((found.logprob or 0) / ((5 + length) / 6) ** self.settings.length_penalty)
        if length == 0 and self.settings.length_penalty > 0:
            return -math.inf
        return float((found.logprob or 0) / max(length, 1) ** self.settings.length_penalty)

    def result(self) -> Decoded:
        return max(self.finished, key=self._rank)


def step_score(request: Request, row: np.ndarray, token: int) -> float:
    """What a greedy or sampled step adds to the score, which ignores temperature."""
    settings, pool = request.settings, row
    if settings.gates_on_ids and request.temperature and settings.top_k:
        pool = row[best(row, min(settings.top_k, len(row)))]
    return float(row[token]) - log_norm(pool)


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
            if not self._ends(tokens, token, score):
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
    """Follows CTranslate2 4.8, src/decoding.cc. The maths settings cover other engines."""

    def __init__(self, request: Request) -> None:
        super().__init__(request, 1, request.settings.beam_size)
        self.counts_eot = self.settings.beam_length_counts_eot
        self.lead = len(request.prompt) * self.settings.beam_length_counts_prompt
        self.history: list[np.ndarray] = []
        self.kept_mass: dict[tuple[int, ...], float] = {}  # what the rules left, in log, so far

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        candidates = self._candidates(rows)
        spares = (c for c in candidates[self.width :] if c[1] != self.eot)
        at_cap = len(self.live[0][0]) + 1 >= self.request.cap
        survivors = []
        for parent, token, score in candidates[: self.width]:
            if not self._ends(self.live[parent][0], token, score):
                survivors.append((parent, token, score))
            elif spare := next(spares, None):
                survivors.append(spare)

        self.history.append(np.full((self.width, 3), np.nan, np.float32))
        if self.settings.length_penalty == 0 and self.settings.beam_waits_for_leader:
            done = candidates[0][1] == self.eot
        elif self.settings.beam_runs_until_beaten:
            done = self._beaten(survivors)
        else:
            done = len(self.finished) >= max(1, int(self.width * self.settings.patience + 0.5))
        shown = candidates[: self.width] if done or at_cap else survivors
        self.history[-1][: len(shown)] = shown
        self.live = [((*self.live[p][0], token), score) for p, token, score in survivors]
        if done or at_cap:
            self.live = []

    def _beaten(self, survivors: Sequence[tuple[int, int, float]]) -> bool:
        """transformers 5.27, generation/utils.py, with early_stopping off."""
        ranks = sorted(map(self._rank, self.finished), reverse=True)
        length = len(self.live[0][0]) + 1
        leader = max((s for _, _, s in survivors), default=-math.inf)
        hope = leader / length**self.settings.length_penalty
        return len(ranks) >= self.width and hope <= ranks[self.width - 1]

    def _extensions(self, rows: Sequence[np.ndarray]) -> list[tuple[int, int, float]]:
        """Each beam's best 2 × width (parent, token, score), all together and best first."""
        found = []
        for parent, ((tokens, score), logits) in enumerate(zip(self.live, rows, strict=True)):
            row = self.rules(logits, tokens)
            if self.settings.gates_on_ids and self.rules.yields_log_probs:
                self.kept_mass[tokens] = self.kept_mass.get(tokens[:-1], 0.0) + log_norm(row)
            base = score if self.rules.yields_log_probs else score - log_norm(row)
            found += [(parent, int(t), base + float(row[t])) for t in best(row, 2 * self.width)]
        return sorted(found, key=lambda c: -c[2])

    def _candidates(self, rows: Sequence[np.ndarray]) -> list[tuple[int, int, float]]:
        found = self._extensions(rows)[: 2 * self.width]  # enough even if every beam ends
        if self.request.forced and self.live[0][0] == self.request.forced:
            found[1:] = [c for c in found[1:] if c[1] != self.eot]  # only the leader may stop here
        return found[:1] + [c for c in found[1:] if c[2] > -math.inf]

    def result(self) -> Decoded:
        found = super().result()
        beams = np.stack(self.history) if self.history else None
        parent = found.tokens if found.stop == "eot" else found.tokens[:-1]
        logprob = found.logprob and found.logprob - self.kept_mass.get(parent, 0.0)
        return Decoded(found.tokens, found.stop, logprob, beams=beams)


class BeamsToTheCap(BeamSearch):
    """Follows vLLM 0.32 and 0.35, entrypoints/generate/beam_search/online.py."""

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        found = [c for c in self._extensions(rows) if c[2] > -math.inf]
        going = [c for c in found if c[1] != self.eot][: self.width]
        self.history.append(np.full((self.width, 3), np.nan, np.float32))
        self.history[-1][: len(going)] = np.reshape(going, (-1, 3))
        self.live = [
            ((*self.live[parent][0], token), score)
            for parent, token, score in [c for c in found if c[1] == self.eot] + going
            if not self._ends(self.live[parent][0], token, score)
        ]
        if self.live and self.finished:
            # A score only falls, so this is the best that a live beam can still reach.
            tokens, score = self.live[0]
            longest = (self.lead + self.request.cap) ** self.settings.length_penalty
            shortest = (self.lead + len(tokens)) ** self.settings.length_penalty
            if score / max(longest, shortest) < max(map(self._rank, self.finished)):
                self.live = []


class LiveBeams(BeamSearch):
    """Follows openai-whisper 20250625, BeamSearchDecoder."""

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        wanted = max(1, round(self.width * self.settings.patience))
        going: list[tuple[int, int, float]] = []
        ended: list[tuple[int, int, float]] = []
        for candidate in self._extensions(rows):
            if len(going) < self.width and candidate[2] > -math.inf:
                (ended if candidate[1] == self.eot else going).append(candidate)
        for parent, token, score in ended[: wanted - len(self.finished)]:
            self._ends(self.live[parent][0], token, score)
        self.live = [((*self.live[parent][0], token), score) for parent, token, score in going]
        capped = not going or len(self.live[0][0]) >= self.request.cap
        if capped or len(self.finished) >= wanted:  # live beams make up a short list
            missing, stop = max(0, self.width - len(self.finished)), "cap" if capped else "unknown"
            self.finished += [Decoded(tokens, stop, score) for tokens, score in self.live[:missing]]
            self.live, going = [], sorted(going + ended, key=lambda c: -c[2])[: self.width]
        self.history.append(np.full((self.width, 3), np.nan, np.float32))
        self.history[-1][: len(going)] = going


def search_for(request: Request) -> Search:
    from workbench.decoding import decoders  # it builds on this module

    if decoders.takes(request):
        return decoders.Decoders(request)
    if not request.uses_beams:
        return Sampling(request)
    if request.settings.beam_eot_takes_no_place:
        return LiveBeams(request)
    return (BeamsToTheCap if request.settings.beam_runs_to_cap else BeamSearch)(request)


_LONGEST_UNSPOKEN = 4  # special tokens in a row: a whole prompt, if the model writes its own


class Guided(Search):
    """Takes each token from `script`, and ends the window where the model would.

    Text has lost its timestamps and other special tokens. With `restore`, the model puts them
    back. The `last` window takes all that is left.
    """

    def __init__(self, request: Request, script: Sequence[int], restore: bool, last: bool) -> None:
        super().__init__(request, 1, 1)
        self.script, self.restore, self.last = script, restore, last
        self.taken = sum(token < self.eot or not restore for token in request.forced)
        self.first_timestamp = request.vocabulary.layout.first_timestamp

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        ((tokens, _),) = self.live
        token = self._next(self.rules(rows[0], tokens), tokens)
        self.live = [] if self._ends(tokens, token, 0.0) else [((*tokens, token), 0.0)]

    def _next(self, row: np.ndarray, tokens: tuple[int, ...]) -> int:
        wanted = int(row.argmax())
        stamp = self.first_timestamp + int(row[self.first_timestamp :].argmax())
        timed = self.restore and "timestamp_rules" in self.rules.names
        at_end = bool(tokens) and reaches_end(self.request, tokens[-1])
        if at_end and (self.taken >= len(self.script) or not self.last):
            return self.eot
        if self.taken >= len(self.script):
            return stamp if timed and tokens and tokens[-1] < self.eot else self.eot
        token = self.script[self.taken]
        if wanted == self.eot and token != self.eot and not self.last:
            return self.eot
        if self.restore:
            unspoken = [t > self.eot for t in tokens[-_LONGEST_UNSPOKEN:]]
            if wanted > self.eot and sum(unspoken) < _LONGEST_UNSPOKEN:
                return wanted
            if timed and row[: self.eot].max() == -np.inf:
                return stamp
        elif token >= self.first_timestamp and row[token] == -np.inf and tokens and not self.last:
            return self.eot  # time has started again, so this opens the next window
        self.taken += 1
        return token
