"""Logit rules: what an engine does to the model's scores before it picks a token.

A rule is a function that takes a `Request` and returns an edit, or None if the settings switch
it off. The edit changes one row of logits in place, given the tokens generated so far.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from workbench.decoding.request import Request
from workbench.decoding.rules import masks, repetition
from workbench.decoding.scores import log_norm

Edit = Callable[[np.ndarray, Sequence[int]], None]
Rule = Callable[[Request], Edit | None]

# Each is registered under the name of its setting, in the order in which it runs.
BUILT_IN: dict[str, Rule] = {
    "repetition_penalty": repetition.repetition_penalty,
    "presence_penalty": repetition.presence_penalty,
    "frequency_penalty": repetition.frequency_penalty,
    "no_repeat_ngram_size": repetition.no_repeat_ngram,
    "suppress_tokens": masks.suppress_tokens,
}
# Engines that lack these take them as logits processors, which may run before the others.
PROCESSORS: dict[str, Rule] = {
    "suppress_blank": masks.suppress_blank,
    "timestamp_rules": masks.timestamp_rules,
}
_NORMALISE = "normalise"


def _normalise(row: np.ndarray, generated: Sequence[int]) -> None:
    row -= log_norm(row)


class Chain:
    """The rules that are in force for one request, in order."""

    def __init__(self, request: Request) -> None:
        settings = request.settings
        built_in, processors = (
            {name: edit for name, rule in rules.items() if (edit := rule(request))}
            for rules in (BUILT_IN, PROCESSORS)
        )
        self.yields_log_probs = request.uses_beams and settings.beam_rules_on_log_probs
        if self.yields_log_probs:
            built_in = {_NORMALISE: _normalise} | built_in
        first = settings.rule_order == "processors-first"
        self._edits = processors | built_in if first else built_in | processors
        self.names = tuple(name for name in self._edits if name != _NORMALISE)

    def __call__(self, logits: np.ndarray, generated: Sequence[int]) -> np.ndarray:
        """A copy of `logits` with every rule applied."""
        row = logits.copy()
        for edit in self._edits.values():
            edit(row, generated)
        return row

    def one_by_one(self, row: np.ndarray, generated: Sequence[int]) -> Iterator[int | None]:
        """Edit `row` in place, pausing after each edit with its index in `names`, if it has one."""
        for name, edit in self._edits.items():
            edit(row, generated)
            yield None if name == _NORMALISE else self.names.index(name)
