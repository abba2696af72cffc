"""`seeks_by_last_timestamp`: a window counts only as far as its last timestamp.

Follows whisper.cpp 1.8.5, whisper_full_with_state. There <|0.00|> closes nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workbench.decoding.request import Request
from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import Settings
from workbench.vocabulary import Layout

SLACK = 10  # frames; so little audio is not worth a window


class Ending(NamedTuple):
    counted: tuple[int, ...]  # the tokens that are scored, and become the previous text
    failed: bool  # it gives the next window no good place to start


def in_force(settings: Settings) -> bool:
    return settings.seeks_by_last_timestamp and settings.applies("seeks_by_last_timestamp")


def frame_of(token: int, layout: Layout) -> int:
    return round(layout.seconds(token) * FRAMES_PER_SECOND)


def reaches_end(request: Request, token: int) -> bool:
    """Whether this is a timestamp at the end of the audio, which stops an attempt."""
    layout = request.vocabulary.layout
    stamp = token > layout.first_timestamp and in_force(request.settings)
    return stamp and frame_of(token, layout) + SLACK >= request.frames_left


def ending(
    prompt: Sequence[int],
    tokens: tuple[int, ...],
    capped: bool,
    frames_left: float,
    settings: Settings,
    layout: Layout,
) -> Ending:
    window = settings.chunk_length * FRAMES_PER_SECOND
    closed = max((i + 1 for i, t in enumerate(tokens) if t > layout.first_timestamp), default=0)
    if capped:
        early = not closed or frame_of(tokens[closed - 1], layout) < window / 2
        return Ending(tokens[:closed], early)
    if layout.no_timestamps in prompt or (not closed and frames_left <= window + SLACK):
        return Ending((*tokens, layout.eot), False)
    return Ending(tokens[:closed], not closed)


def ending_of(request: Request, tokens: tuple[int, ...], stop: str) -> Ending:
    """Without the setting, every token counts."""
    settings, layout = request.settings, request.vocabulary.layout
    if not in_force(settings) or stop == "early":
        return Ending(tokens, False)
    return ending(request.prompt, tokens, stop == "cap", request.frames_left, settings, layout)
