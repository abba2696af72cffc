"""From a window's tokens to timed segments."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.decoding.dialects import varies_with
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


@varies_with("seeks_by_last_timestamp", "closed_segments_only")
def reported(
    prompt: Sequence[int], tokens: Sequence[int], frames: int, settings: Settings, layout: Layout
) -> tuple[list[Piece], int]:
    """`split`, as these settings do it."""
    keep_unclosed = settings.keep_unclosed_text and settings.chunking != "sequential"
    return split(tokens, frames, layout, keep_unclosed)


@varies_with("seeks_by_last_timestamp")
def written(
    prompt: Sequence[int],
    tokens: Sequence[int],
    frames: int,
    settings: Settings,
    spelling: Spelling,
) -> tuple[list[Piece], int]:
    """Those of the reported pieces that become segments."""
    pieces, used = reported(prompt, tokens, frames, settings, spelling.layout)
    if settings.chunking == "sequential":
        pieces = [piece for piece in pieces if piece.start != piece.end]
    return [piece for piece in pieces if spelling.decode(piece.tokens).strip()], used
