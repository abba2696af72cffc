"""From a window's tokens to timed segments."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from workbench.decoding import closing
from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import Settings
from workbench.vocabulary import Layout, Spelling


class Piece(NamedTuple):
    start: float  # seconds into the window
    end: float
    tokens: tuple[int, ...]
    carried: bool = True  # into the previous text of the next window


def split(
    tokens: Sequence[int], frames: int, layout: Layout, keep_unclosed: bool
) -> tuple[list[Piece], int]:
    """Cut between each pair of timestamps. Also returns how many frames the pieces use up.

    Text after the last pair is unclosed, unless it ends in a timestamp. A sequential decoder
    drops it and hears that audio again in the next window.
    """
    tokens, seconds = tuple(tokens), frames / FRAMES_PER_SECOND
    stamp = [token >= layout.first_timestamp for token in tokens]
    cuts = [i for i in range(1, len(tokens)) if stamp[i - 1] and stamp[i]]
    if not cuts:
        times = [layout.seconds(t) for t in tokens if t >= layout.first_timestamp]
        return [Piece(0.0, times[-1] if times and times[-1] else seconds, tokens)], frames

    closed = stamp[-2:] == [False, True]
    if closed or keep_unclosed:
        cuts.append(len(tokens))
    pieces = []
    for begin, end in zip([0, *cuts], cuts, strict=False):
        # The model may have written language and task tokens before its first timestamp.
        opening = next(t for t in tokens[begin:end] if not layout.eot < t < layout.first_timestamp)
        start = layout.seconds(opening) if opening >= layout.first_timestamp else 0.0
        stop = layout.seconds(tokens[end - 1]) if stamp[end - 1] else max(start, seconds)
        pieces.append(Piece(start, stop, tokens[begin:end]))
    used = frames if closed or keep_unclosed else round(pieces[-1].end * FRAMES_PER_SECOND)
    return pieces, used or frames  # a pair at 0.00 would decode this window for ever


def closed_pieces(tokens: Sequence[int], frames: int, layout: Layout) -> list[Piece]:
    """The pieces that end in a timestamp: all that vLLM 0.35's `verbose_json` reports."""
    stamp = [token >= layout.first_timestamp for token in tokens]
    if stamp[-2:] == [False, True]:
        tokens = (*tokens, tokens[-1])
    elif (True, True) not in itertools.pairwise(stamp):
        return []
    return split(tokens, frames, layout, keep_unclosed=False)[0]


def up_to_last_timestamp(
    prompt: Sequence[int], tokens: Sequence[int], frames: int, settings: Settings, layout: Layout
) -> tuple[list[Piece], int]:
    """Cut after each timestamp that follows text. A failed attempt is written whole."""
    tokens, first = tuple(tokens), layout.first_timestamp
    left = frames if frames < settings.chunk_length * FRAMES_PER_SECOND else math.inf
    capped = len(tokens) >= settings.max_new_tokens
    counted, failed = closing.ending(prompt, tokens, capped, left, settings, layout)
    written = tokens if failed else counted
    pieces, begin, start = [], 0, 0.0
    for index, token in enumerate(counted):
        if token > first and index and counted[index - 1] < first:
            pieces.append(Piece(start, layout.seconds(token), counted[begin : index + 1]))
            begin = index + 1
        start = layout.seconds(token) if token > first else start
    closed = bool(pieces) and begin == len(written)
    used = frames if closed or not start else min(frames, round(start * FRAMES_PER_SECOND))
    end = max(start, used / FRAMES_PER_SECOND)
    pieces += [
        Piece(start, end, counted[begin:]),
        Piece(start, end, written[len(counted) :], False),
    ]
    return [piece for piece in pieces if piece.tokens], used


def hides_ending(prompt: Sequence[int], settings: Settings, layout: Layout) -> bool:
    """Whether only the closed segments of a window with this prompt come back."""
    timed = layout.no_timestamps not in prompt
    return timed and settings.closed_segments_only and settings.applies("closed_segments_only")


def reported(
    prompt: Sequence[int], tokens: Sequence[int], frames: int, settings: Settings, layout: Layout
) -> tuple[list[Piece], int]:
    """`split`, as these settings do it."""
    if closing.in_force(settings):
        return up_to_last_timestamp(prompt, tokens, frames, settings, layout)
    keep_unclosed = settings.keep_unclosed_text and settings.chunking != "sequential"
    pieces, used = split(tokens, frames, layout, keep_unclosed)
    if hides_ending(prompt, settings, layout):
        pieces = closed_pieces(tokens, frames, layout)
    return pieces, used


def told(
    prompt: Sequence[int],
    tokens: Sequence[int],
    frames: int,
    settings: Settings,
    spelling: Spelling,
) -> tuple[list[Piece], int]:
    """Those of the reported pieces that become segments."""
    pieces, used = reported(prompt, tokens, frames, settings, spelling.layout)
    if closing.in_force(settings):  # even a piece with no text is carried on
        return pieces, used
    if settings.chunking == "sequential":
        pieces = [piece for piece in pieces if piece.start != piece.end]
    return [piece for piece in pieces if spelling.decode(piece.tokens).strip()], used
