"""Rules that forbid tokens outright."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from workbench.decoding.request import Request
from workbench.standalone.timestamp_rules import apply_timestamp_rules, history
from workbench.vocabulary import SECONDS_PER_TIMESTAMP

if TYPE_CHECKING:
    from workbench.decoding.rules import Edit

_SPACE = 220  # in every Whisper vocabulary


def suppress_tokens(request: Request) -> Edit | None:
    listed = request.settings.suppress_tokens
    ids = np.array(request.vocabulary.suppressed(listed))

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
