"""How whisper.cpp 1.8.5 searches, and where an attempt ends (whisper_full_with_state).

Several decoders draw their tokens, and a window counts only as far as its last timestamp, of which
<|0.00|> is none. The library's arithmetic and its generator are kept, so that on the library's own
logits this search makes the library's own choices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.decoding import fallback
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.search import Search
from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import Settings
from workbench.vocabulary import Layout

SLACK = 10  # frames; so little audio is not worth a window
VOTE = "loose_timestamps"  # the rule by which the timestamps together can outvote the text
MOST_DECODERS = 8
Draw = tuple[int, tuple[int, ...], float]  # its decoder, its tokens, and their score


class Ending(NamedTuple):
    counted: tuple[int, ...]  # the tokens that are scored, and become the previous text
    failed: bool  # it gives the next window no good place to start


def counts_to_last_timestamp(settings: Settings) -> bool:
    return settings.seeks_by_last_timestamp and settings.applies("seeks_by_last_timestamp")


def frame_of(token: int, layout: Layout) -> int:
    return round(layout.seconds(token) * FRAMES_PER_SECOND)


def frames_left(request: Request) -> float:
    """From the window's start to the end of the audio."""
    whole = request.frames >= request.settings.chunk_length * FRAMES_PER_SECOND
    return request.left or (math.inf if whole else request.frames)


def reaches_end(request: Request, token: int) -> bool:
    """Whether this is a timestamp at the end of the audio, which stops an attempt."""
    layout = request.vocabulary.layout
    stamp = token > layout.first_timestamp and counts_to_last_timestamp(request.settings)
    return stamp and frame_of(token, layout) + SLACK >= frames_left(request)


def ending(
    prompt: Sequence[int],
    tokens: tuple[int, ...],
    capped: bool,
    left: float,
    settings: Settings,
    layout: Layout,
) -> Ending:
    window = settings.chunk_length * FRAMES_PER_SECOND
    closed = max((i + 1 for i, t in enumerate(tokens) if t > layout.first_timestamp), default=0)
    if capped:
        early = not closed or frame_of(tokens[closed - 1], layout) < window / 2
        return Ending(tokens[:closed], early)
    if layout.no_timestamps in prompt or (not closed and left <= window + SLACK):
        return Ending((*tokens, layout.eot), False)
    return Ending(tokens[:closed], not closed)


def ending_of(request: Request, tokens: tuple[int, ...], stop: str) -> Ending:
    """Without the setting, every token counts."""
    settings, layout = request.settings, request.vocabulary.layout
    if not counts_to_last_timestamp(settings) or stop == "early":
        return Ending(tokens, False)
    return ending(request.prompt, tokens, stop == "cap", frames_left(request), settings, layout)


class Stream:
    """C++'s std::mt19937, as libstdc++'s discrete_distribution draws from it."""

    def __init__(self, seed: int | Sequence[int] | None) -> None:
        self._twister = np.random.RandomState(seed)

    def draw(self, logprobs: np.ndarray, count: int) -> list[int]:
        low, high = self._twister.randint(0, 2**32, (count, 2), np.uint32).T
        # exp(-80) is nothing, and below it lie slow subnormal numbers.
        weights = np.exp(np.maximum(logprobs, -80)) * (logprobs > -np.inf)
        cumulative = np.cumsum(weights, dtype=np.float64)
        places = np.searchsorted(cumulative, (low + high * 2.0**32) / 2.0**64 * cumulative[-1])
        return [int(place) for place in places]


def _streams(request: Request, count: int) -> list[Stream]:
    """With seed 0, a recording's first attempt has the numbers of a freshly loaded library."""
    seed, place = request.settings.seed, (request.window, request.attempt)
    if seed == 0 and place == (0, 0):
        return [Stream(decoder) for decoder in range(count)]
    return [Stream(None if seed is None else (seed, *place, decoder)) for decoder in range(count)]


class Decoders(Search):
    """Each decoder draws a token. With `beam_draws`, it draws several, and all take the best."""

    def __init__(self, request: Request, streams: Sequence[Stream] | None = None) -> None:
        settings = request.settings
        self.draws = settings.beam_size if settings.beam_draws else 1
        count = settings.best_of if request.temperature else self.draws
        super().__init__(request, count, count)
        self.streams = streams or _streams(request, count)
        self.unvoted = Chain(request)
        self.unvoted.edits.pop(VOTE, None)
        self.decoders = list(range(count))  # those of the live hypotheses
        self.ended: list[int] = []  # those of the finished ones
        self.scores: dict[tuple[int, ...], float] = {}  # of every hypothesis there has been
        self.history: list[np.ndarray] = []

    def logprobs(self, logits: np.ndarray, tokens: tuple[int, ...]) -> np.ndarray:
        """At the attempt's temperature. What the timestamps' vote masks keeps its share."""
        scale = np.float32(self.request.temperature or 1)
        row = pool = self.rules(logits, tokens) / scale
        if VOTE in self.rules.names and row[self.eot] == -np.inf:
            pool = self.unvoted(logits, tokens) / scale
        peak = pool.max()
        # Summed one by one in float32, which loses up to 1e-3 and can reorder two beams.
        return row - (np.log(np.cumsum(np.exp(np.maximum(pool - peak, -80)))[-1]) + peak)

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        found: list[Draw] = []
        known: dict[tuple[int, ...], np.ndarray] = {}
        for decoder, (tokens, score), logits in zip(self.decoders, self.live, rows, strict=True):
            if tokens not in known:
                known[tokens] = self.logprobs(logits, tokens)
            row = known[tokens]
            drawn = [int(row.argmax())]
            if self.request.draws:
                drawn = self.streams[decoder].draw(row, self.draws)
            found += [(decoder, (*tokens, token), score + float(row[token])) for token in drawn]
        decoders, self.decoders, self.live = self.decoders, [], []
        self.history.append(np.full((self.width, 3), np.nan, np.float32))
        taken = self._best(found, len(decoders)) if self.draws > 1 else found
        for decoder, (parent, tokens, score) in zip(decoders, taken, strict=True):
            shown_parent = parent if len(self.history) > 1 else 0  # all begin alike
            self.history[-1][decoder] = shown_parent, tokens[-1], score
            self.scores[tokens] = score
            if reaches_end(self.request, tokens[-1]):
                self.finished.append(Decoded(tokens, "audio end", score))
            elif not self.ends(tokens[:-1], tokens[-1], score):
                self.live.append((tokens, score))
                self.decoders.append(decoder)
                continue
            self.ended.append(decoder)

    @staticmethod
    def _best(found: list[Draw], count: int) -> list[Draw]:
        """Duplicates are skipped after the first step, and too short a list starts again."""
        ranked = sorted(found, key=lambda candidate: -candidate[2])
        if len(ranked[0][1]) > 1:
            before = [None, *(tokens for _, tokens, _ in ranked)]
            ranked = [c for c, earlier in zip(ranked, before, strict=False) if c[1] != earlier]
        return [ranked[index % len(ranked)] for index in range(count)]

    def _scored(self, found: Decoded) -> Decoded:
        counted, failed = ending_of(self.request, found.tokens, found.stop)
        if failed or not counted:
            return replace(found, logprob=None)
        return replace(found, mean=self.scores.get(counted, found.logprob or 0) / len(counted))

    def result(self) -> Decoded:
        """The likeliest that passes the gates on its tokens, or else the first decoder's."""
        finished = self.finished
        if len(self.ended) == len(finished):
            finished = [finished[index] for index in np.argsort(self.ended)]

        def merit(found: Decoded) -> float:
            failed = fallback.failures(self.request, found)
            return -math.inf if failed or found.mean is None else found.mean

        found = max(map(self._scored, finished), key=merit)
        shown = self.request.uses_beams and self.history
        return replace(found, beams=np.stack(self.history)) if shown else found

    def mean(self, rows: Sequence[np.ndarray], tokens: tuple[int, ...], stop: str) -> Decoded:
        """What this search would make of tokens that something else chose, given their logits."""
        chosen, score = Decoded(tokens, stop, None).chosen(self.eot), 0.0
        for step in range(len(self.request.forced), len(chosen)):
            score += float(self.logprobs(rows[step], chosen[:step])[chosen[step]])
            self.scores[chosen[: step + 1]] = score
        found = Decoded(tokens, stop, score)
        return self._scored(found) if math.isfinite(score) else replace(found, logprob=None)
