"""The bans of a branch. Each is one more rule of its steps, so a saved branch still has them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import Summary
from workbench.errors import InputError
from workbench.traces import Attempt

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder


@dataclass(frozen=True)
class Ban:
    tokens: tuple[int, ...]
    step: int
    onward: bool

    @property
    def rule(self) -> str:
        """Its name in `Steps.rules`."""
        when = "from" if self.onward else "at"
        return f"ban {when} step {self.step}: {' '.join(map(str, self.tokens))}"

    def holds(self, step: int) -> bool:
        return step == self.step or (self.onward and step > self.step)


def bans_of(attempt: Attempt) -> list[Ban]:
    rules = attempt.steps.rules if attempt.steps else ()
    found = filter(None, (re.fullmatch(r"ban (at|from) step (\d+): ([\d ]+)", r) for r in rules))
    return [Ban(tuple(map(int, m[3].split())), int(m[2]), m[1] == "from") for m in found]


class Banning(Chain):
    """The request's rules, with the banned tokens taken away first."""

    def __init__(self, request: Request, bans: Sequence[Ban]) -> None:
        super().__init__(request)
        self._bans = bans

    def __call__(self, logits: np.ndarray, generated: Sequence[int]) -> np.ndarray:
        step, logits = len(generated), logits.copy()
        logits[[token for ban in self._bans if ban.holds(step) for token in ban.tokens]] = -np.inf
        row = super().__call__(logits, generated)
        if row.max() == -np.inf:
            raise InputError(f"With that ban, the rules leave no token at step {step}.")
        return row


def with_bans(
    decoded: Decoded, bans: Sequence[Ban], request: Request, reference: ReferenceDecoder
) -> Decoded:
    """`decoded`, with its numbers after the rules as the bans leave them."""
    steps, eot = decoded.steps, request.vocabulary.layout.eot
    assert steps and steps.before and steps.moved_by is not None and steps.overruled_by is not None
    chosen = decoded.tokens + (eot,) * (decoded.stop == "eot")
    rules, summary = Banning(request, bans), Summary(eot)
    moved_by, overruled_by = steps.moved_by.copy(), steps.overruled_by.copy()
    for step, row in enumerate(reference.logits(request.mel, request.prompt, chosen)):
        summary.add(rules(row, chosen[:step]), chosen[step])
        for index, ban in enumerate(bans, len(steps.rules)):
            if ban.holds(step):
                moved_by[step, np.isin(steps.before.ids[step], ban.tokens)] = index
                if steps.after.ids[step, 0] in ban.tokens:
                    overruled_by[step] = index
    after, names = summary.scores(steps.after.evidence), (*steps.rules, *(b.rule for b in bans))
    free = after.logprob[len(request.forced) :]
    return replace(
        decoded,
        logprob=float(free.sum()) if free.size and np.isfinite(free).all() else None,
        steps=replace(
            steps, after=after, rules=names, moved_by=moved_by, overruled_by=overruled_by
        ),
    )
