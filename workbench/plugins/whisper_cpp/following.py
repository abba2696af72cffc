"""What the library did, from the rows of logits that it shows.

Its callback is given a decoder's tokens so far and their logits. It is never given an attempt's
last token, its temperature, its winner or the gates' verdict. So the emulation's own search runs
on those rows, with the library's random numbers, and each call of the callback confirms or refutes
the step before.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench.decoding.decoders import MOST_DECODERS, Decoders, Stream
from workbench.decoding.request import Decoded, Request
from workbench.decoding.scores import Summary
from workbench.languages import CODES
from workbench.plugins.whisper_cpp.library import Events
from workbench.traces import Evidence, Scores, Steps


class Lost(Exception):
    """The library did something else than its emulation."""


class Follower:
    """Answers the requests of one call of the library."""

    def __init__(
        self, events: Events, first: Stream, no_speech: Callable[[Request], float | None]
    ) -> None:
        """The `first` decoder's numbers go on from call to call. The others' start again."""
        self.events, self.no_speech = events, no_speech
        self.streams = [first, *map(Stream, range(1, MOST_DECODERS))]

    def detect(self, mel: np.ndarray) -> tuple[str, float]:
        kind, language, *_ = self.events.peek()
        return (CODES[language] if kind == "window" else "en"), 1.0

    def answer(self, request: Request) -> Decoded:
        where = f"window {request.window}, attempt {request.attempt}"
        if not request.attempt:
            self._take("window", where)
        search, eot = Decoders(request, self.streams), request.vocabulary.layout.eot
        seen: dict[tuple[int, ...], Scores] = {}  # the last step of each hypothesis
        while live := [tokens for tokens, _ in search.live]:
            rows, done = self._rows(live if live[0] else [()], request, where), len(search.finished)
            search.advance([rows[tokens] for tokens in live])
            ended = (d.tokens + (eot,) * (d.stop == "eot") for d in search.finished[done:])
            for chosen in {*ended, *(tokens for tokens, _ in search.live)}:
                summary = Summary(eot)
                summary.add(search.rules(rows[chosen[:-1]], chosen[:-1]), chosen[-1])
                seen[chosen] = summary.scores(Evidence.MEASURED)
        found = search.result()
        chosen = found.tokens + (eot,) * (found.stop == "eot")
        steps = Steps(_joined([seen[chosen[: n + 1]] for n in range(len(chosen))]))
        return replace(found, steps=steps, no_speech_prob=self.no_speech(request))

    def _rows(
        self, live: Sequence[tuple[int, ...]], request: Request, where: str
    ) -> dict[tuple[int, ...], np.ndarray]:
        """Threads show their rows in any order, and divided by the temperature."""
        shown = [self._take("row", where) for _ in live]
        if Counter(tokens for tokens, _ in shown) != Counter(live):
            raise Lost(f"at step {len(live[0])} of {where}")
        scale = np.float32(request.temperature or 1)
        return {tokens: np.frombuffer(row, np.float32) * scale for tokens, row in shown}

    def _take(self, kind: str, where: str) -> tuple:
        if self.events.peek()[0] != kind:
            raise Lost(f"in {where}")
        return self.events.take()[1:]


def _joined(steps: Sequence[Scores]) -> Scores:
    columns = {name: [vars(step)[name] for step in steps] for name in steps[0].arrays()}
    return Scores(Evidence.MEASURED, **{k: np.concatenate(v) for k, v in columns.items()})
