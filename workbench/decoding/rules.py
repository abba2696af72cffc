"""Logit rules: what an engine does to the model's scores before it picks a token.

A rule is a function that takes a `Request` and returns an edit, or None if the settings switch
it off. The edit changes one row of logits in place, given the tokens generated so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from workbench.decoding.dialects import varies_with
from workbench.decoding.request import Request
from workbench.decoding.scores import log_norm
from workbench.standalone.timestamp_rules import apply_timestamp_rules, history
from workbench.vocabulary import SECONDS_PER_TIMESTAMP

Edit = Callable[[np.ndarray, Sequence[int]], None]
Rule = Callable[[Request], Edit | None]

_SPACE = 220  # in every Whisper vocabulary


def suppress_tokens(request: Request) -> Edit | None:
    listed = request.settings.suppress_tokens
    ids = np.array(request.vocabulary.suppressed(listed), int)

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        row[ids] = -np.inf

    return edit if listed else None


def suppress_blank(request: Request) -> Edit | None:
    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        if len(generated) == len(request.forced):
            row[[_SPACE, request.vocabulary.layout.eot]] = -np.inf

    return edit if request.settings.suppress_blank else None


def timestamp_rules(request: Request) -> Edit | None:
    layout, forced = request.vocabulary.layout, len(request.forced)
    latest = round(request.settings.max_initial_timestamp / SECONDS_PER_TIMESTAMP)

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        if forced and len(generated) <= forced:  # the prefix has opened the first segment
            row[layout.no_timestamps] = -np.inf
        else:
            free = history(request.prompt, generated[forced:], layout.eot, layout.first_timestamp)
            apply_timestamp_rules(row, free, layout.eot, layout.first_timestamp, latest)

    wanted = request.settings.timestamp_rules and layout.no_timestamps not in request.prompt
    return edit if wanted else None


def _history(request: Request, generated: Sequence[int]) -> list[int]:
    counted = request.prompt if request.settings.history_includes_prompt else ()
    return [*counted, *generated]


@varies_with("rule_order")
def additive(request: Request, penalty: float) -> float:
    """What a penalty takes from a logit, before the temperature divides it."""
    return penalty


def repetition_penalty(request: Request) -> Edit | None:
    penalty = request.settings.repetition_penalty

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        seen = _history(request, generated)
        row[seen] = np.where(row[seen] < 0, row[seen] * penalty, row[seen] / penalty)

    return edit if penalty != 1 else None


def presence_penalty(request: Request) -> Edit | None:
    penalty = additive(request, request.settings.presence_penalty)

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        row[list(set(_history(request, generated)))] -= penalty

    return edit if penalty else None


def frequency_penalty(request: Request) -> Edit | None:
    penalty = additive(request, request.settings.frequency_penalty)

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        seen, counts = np.unique(np.array(_history(request, generated), int), return_counts=True)
        row[seen] -= penalty * counts

    return edit if penalty else None


def no_repeat_ngram(request: Request) -> Edit | None:
    size = request.settings.no_repeat_ngram_size

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        history = _history(request, generated)
        begun = history[len(history) - size + 1 :]
        for start in range(len(history) - size + 1):
            if history[start : start + size - 1] == begun:
                row[history[start + size - 1]] = -np.inf

    return edit if size else None


# Each is registered under the name of its setting, in the order in which it runs.
BUILT_IN: dict[str, Rule] = {
    "repetition_penalty": repetition_penalty,
    "presence_penalty": presence_penalty,
    "frequency_penalty": frequency_penalty,
    "no_repeat_ngram_size": no_repeat_ngram,
    "suppress_tokens": suppress_tokens,
}
# Engines that lack these take them as logits processors, which may run before the others.
PROCESSORS: dict[str, Rule] = {
    "suppress_blank": suppress_blank,
    "timestamp_rules": timestamp_rules,
}
_NORMALISE = "normalise"


def _normalise(row: np.ndarray, generated: Sequence[int]) -> None:
    row -= log_norm(row)


@varies_with("masks_special_tokens")
def built_in(request: Request) -> dict[str, Edit]:
    return {name: edit for name, rule in BUILT_IN.items() if (edit := rule(request))}


@varies_with("loose_timestamps")
def processors(request: Request) -> dict[str, Edit]:
    return {name: edit for name, rule in PROCESSORS.items() if (edit := rule(request))}


@varies_with("rule_order")
def in_order(request: Request, own: dict[str, Edit], added: dict[str, Edit]) -> dict[str, Edit]:
    """An engine's own rules run before the processors that are added to it."""
    return own | added


class Chain:
    """The rules that are in force for one request, in order."""

    def __init__(self, request: Request) -> None:
        own = built_in(request)
        self.yields_log_probs = request.uses_beams and request.settings.beam_rules_on_log_probs
        if self.yields_log_probs:
            own = {_NORMALISE: _normalise} | own
        self.edits = in_order(request, own, processors(request))
        self.names = tuple(name for name in self.edits if name != _NORMALISE)

    def __call__(self, logits: np.ndarray, generated: Sequence[int]) -> np.ndarray:
        """A copy of `logits` with every rule applied."""
        row = logits.copy()
        for edit in self.edits.values():
            edit(row, generated)
        return row

    def one_by_one(self, row: np.ndarray, generated: Sequence[int]) -> Iterator[int | None]:
        """Edit `row` in place, pausing after each edit with its index in `names`, if it has one."""
        for name, edit in self.edits.items():
            edit(row, generated)
            yield None if name == _NORMALISE else self.names.index(name)
