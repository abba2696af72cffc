"""The speed tricks. None changes a token, so a reader of `decoding` can pass them over.

`ArrayCache` is bounded in bytes, and `trim_heap` keeps a long run's memory flat.

`Lookahead` gets the logits of several steps at once, on a guess of the tokens between them. Where
a rule or a search picks otherwise, the cache is wound back. There are three sources of guesses.

- A text that began like a recent one will go on like it. `explain` decodes one clip many times.
- A loop will go on. So its next rounds are fed in one pass, for about the cost of two steps.
- On a GPU the model follows its own best tokens, since a fetch at every step would stall it.
"""

from __future__ import annotations

import ctypes
import hashlib
import itertools
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from workbench.decoding.model import Cache, Encoding, Whisper

# Under glibc, each window leaves a few small arrays between the encoder's large freed blocks,
# which the allocator then neither reuses nor returns: about 2 MB a window on tiny.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_calls = itertools.count(1)


def trim_heap(every: int = 1) -> None:
    """Give freed pages back, on one call in `every`: they cost time to fetch again."""
    if _trim and next(_calls) % every == 0:
        _trim(0)


def digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


class ArrayCache(OrderedDict[Hashable, Any]):
    """Drops the least recently used first, but never the latest."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self.most_bytes, self._bytes, self._lock = most_bytes, 0, threading.RLock()

    def computed(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self:
                self[key] = compute()
                self._bytes += self[key].nbytes
            self.move_to_end(key)
            while self._bytes > self.most_bytes and len(self) > 1:
                self._bytes -= self.popitem(last=False)[1].nbytes
            return self[key]

    def clear(self) -> None:
        with self._lock:
            super().clear()
            self._bytes = 0


Tokens = tuple[int, ...]  # a hypothesis's prompt and tokens
_MOST_STEPS = 16
_MOST_ROWS = 64  # hypotheses × steps; a larger pass costs as much as its steps one by one
_LONGEST_PERIOD = 32


def next_rounds(text: Tokens, count: int) -> Tokens:
    """The `count` tokens that follow if `text` goes on repeating itself; none if it is not."""
    for period in range(1, min(_LONGEST_PERIOD, len(text) // 2) + 1):
        seen = max(period, 3)
        if text[-seen:] == text[-seen - period : -period]:
            return (text[-period:] * count)[:count]
    return ()


def as_before(text: Tokens, recent: Sequence[Tokens], count: int) -> Tokens:
    """The `count` tokens that followed `text` in the latest of `recent` that began with it.

    >>> as_before((1, 2), [(1, 2, 5), (1, 2, 3, 4), (1, 9)], 3)
    (3, 4, 4)
    """
    for earlier in reversed(recent):
        if (rest := earlier[len(text) :]) and earlier[: len(text)] == text:
            return (rest + rest[-1:] * count)[:count]
    return ()


class Lookahead:
    """Hands out each step's logits, on the host, where the rules run."""

    def __init__(
        self,
        model: Whisper,
        cache: Cache,
        texts: list[Tokens],
        length: int,
        recent: Sequence[Tokens] = (),
    ) -> None:
        self.model, self.cache, self.texts, self.length = model, cache, texts, length
        self.recent = recent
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
        rounds = [self._guess(text, steps - 1) for text in self.texts] if steps > 1 else [()]
        if all(rounds):
            fed = [last + guess for last, guess in zip(feed, rounds, strict=True)]
            logits = self.model.logits(self.model.decode(fed, self.cache)).swapaxes(0, 1)
            self.ready, self.guesses = list(logits), np.transpose(rounds).tolist()
        else:
            steps = steps if self.model.on_device else 1
            ahead, guesses = self.model.look_ahead(feed, self.cache, steps)
            self.ready, self.guesses = list(ahead.float().cpu().numpy()), guesses.tolist()

    def _guess(self, text: Tokens, count: int) -> Tokens:
        return as_before(text, self.recent, count) or next_rounds(text, count)

    def follow(self, parents: list[int], texts: list[Tokens]) -> None:
        """Row i is now `texts[i]`, which adds one token to what row `parents[i]` was."""
        logits, tokens, self.texts = self.ready.pop(0), [text[-1] for text in texts], texts
        in_place = parents == list(range(len(logits)))
        self.streak = self.streak + 1 if in_place and tokens == logits.argmax(-1).tolist() else 0
        if not (self.ready and in_place and tokens == self.guesses.pop(0)):
            self.cache.length -= len(self.ready)
            self.ready = []
            self.cache.branch(parents)


Row = tuple["Encoding", Tokens]  # of a batch


def seated(rows: list[Row], place: dict[Row, int]) -> list[Row]:
    """`rows`, each in its parent's place where it can be, since a move copies its cache."""
    seats: dict[int, Row] = {}
    standing = []
    for row in rows:
        seat = place[row[0], row[1][:-1]]
        if seat >= len(rows) or seats.setdefault(seat, row) is not row:
            standing.append(row)
    return [seats.get(seat) or standing.pop() for seat in range(len(rows))]
