"""Rules that act on tokens already seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from workbench.decoding.request import Request

if TYPE_CHECKING:
    from workbench.decoding.rules import Edit


def _history(request: Request, generated: Sequence[int]) -> list[int]:
    counted = request.prompt if request.settings.history_includes_prompt else ()
    return [*counted, *generated]


def _additive(request: Request, penalty: float) -> float:
    """Temperature is applied last here. Subtracting after it equals subtracting T × as much."""
    after_temperature = request.settings.rule_order == "processors-first"
    return penalty * request.temperature if after_temperature and request.temperature else penalty


def repetition_penalty(request: Request) -> Edit | None:
    penalty = request.settings.repetition_penalty

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        seen = _history(request, generated)
        row[seen] = np.where(row[seen] < 0, row[seen] * penalty, row[seen] / penalty)

    return edit if penalty != 1 else None


def presence_penalty(request: Request) -> Edit | None:
    penalty = _additive(request, request.settings.presence_penalty)

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        row[list(set(_history(request, generated)))] -= penalty

    return edit if penalty else None


def frequency_penalty(request: Request) -> Edit | None:
    penalty = _additive(request, request.settings.frequency_penalty)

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
