"""Logits for several steps at once, on a guess of the tokens between them.

A guess changes the cost and never the result: where a rule or a search picks otherwise, the cache
is wound back. There are two sources of guesses.

- A loop will go on. So its next rounds are fed in one pass, for about the cost of two steps.
- On a GPU the model follows its own best tokens, since a fetch at every step would stall it.
"""

from __future__ import annotations

import numpy as np

from workbench.decoding.model import Cache, Whisper

Text = tuple[int, ...]  # a hypothesis's prompt and tokens
_MOST_STEPS = 16
_MOST_ROWS = 64  # hypotheses × steps; a larger pass costs as much as its steps one by one
_LONGEST_PERIOD = 32


def next_rounds(text: Text, count: int) -> Text:
    """The `count` tokens that follow if `text` goes on repeating itself; none if it is not."""
    for period in range(1, min(_LONGEST_PERIOD, len(text) // 2) + 1):
        seen = max(period, 3)
        if text[-seen:] == text[-seen - period : -period]:
            return (text[-period:] * count)[:count]
    return ()


class Lookahead:
    """Hands out each step's logits, on the host, where the rules run."""

    def __init__(self, model: Whisper, cache: Cache, texts: list[Text], length: int) -> None:
        self.model, self.cache, self.texts, self.length = model, cache, texts, length
        self.ready: list[np.ndarray] = []  # this step's logits, and those that rest on guesses
        self.guesses: list[list[int]] = []
        self.streak = 0  # steps in a row at which every hypothesis took the model's best token

    def logits(self) -> np.ndarray:
        if not self.ready:
            self._fetch()
        return self.ready[0]

    def _fetch(self) -> None:
        feed = [text[self.cache.length :] for text in self.texts]
        room = min(self.length - len(self.texts[0]), _MOST_ROWS // len(feed), _MOST_STEPS)
        steps = max(1, min(self.streak, room))
        rounds = [next_rounds(text, steps - 1) for text in self.texts] if steps > 1 else [()]
        if all(rounds):
            fed = [last + guess for last, guess in zip(feed, rounds, strict=True)]
            logits = self.model.logits(self.model.decode(fed, self.cache)).swapaxes(0, 1)
            self.ready, self.guesses = list(logits), np.transpose(rounds).tolist()
        else:
            steps = steps if self.model.on_device else 1
            ahead, guesses = self.model.look_ahead(feed, self.cache, steps)
            self.ready, self.guesses = list(ahead.float().cpu().numpy()), guesses.tolist()

    def follow(self, parents: list[int], texts: list[Text]) -> None:
        """Row i is now `texts[i]`, which adds one token to what row `parents[i]` was."""
        logits, tokens, self.texts = self.ready.pop(0), [text[-1] for text in texts], texts
        in_place = parents == list(range(len(logits)))
        self.streak = self.streak + 1 if in_place and tokens == logits.argmax(-1).tolist() else 0
        if not (self.ready and in_place and tokens == self.guesses.pop(0)):
            self.cache.length -= len(self.ready)
            self.ready = []
            self.cache.branch(parents)
