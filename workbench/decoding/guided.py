"""A search that follows an output which is already known, and finds where its windows end."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from workbench.decoding.request import Request
from workbench.decoding.search import Search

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
