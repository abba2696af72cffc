"""The chosen tokens along the top of a plot, at a size that can be read."""

from __future__ import annotations

import itertools
import re

from matplotlib.axes import Axes
from matplotlib.axis import XAxis

from workbench.text.characters import columns
from workbench.views.focus import Focus
from workbench.views.fonts import drawable, literal

_SIZE = 10  # points
_PHRASE = 110  # points across, where each token cannot have a label of its own
_MOST_LINES = 6
_LONGEST = 14  # characters of one token


def write_tokens(ax: Axes, focus: Focus) -> None:
    """A label for each token if there is room, and else the text in columns over its steps."""
    pitch = ax.bbox.width * 72 / ax.figure.dpi / (len(focus.chosen) + 1)  # points a step
    top = ax.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    (_each_token if pitch >= _SIZE else _in_columns)(top.xaxis, focus, pitch)


def _each_token(axis: XAxis, focus: Focus, pitch: float) -> None:
    texts = [
        drawable((piece.strip() or "·") if label.part else label.text[:_LONGEST])
        for piece, label in zip(focus.pieces, focus.labels, strict=True)
    ]
    if focus.attempt.stop == "eot":
        texts[-1] = "(end)"
    # Chinese reads downward as it is. Other words are turned.
    stacked = [columns(text) == 2 * len(text) and _width(text) > 0.8 * pitch for text in texts]
    shown = ["\n".join(text) if down else text for text, down in zip(texts, stacked, strict=True)]
    axis.set_ticks(range(len(texts)), shown, fontsize=_SIZE, **literal())
    axis.set_tick_params(length=0, pad=2)
    for label, text, down in zip(axis.get_ticklabels(), texts, stacked, strict=True):
        label.set_rotation(90 * (len(text) > 1 and not down and _width(text) > pitch))


def _in_columns(axis: XAxis, focus: Focus, pitch: float) -> None:
    spans = list(itertools.pairwise([*_starts(focus, round(_PHRASE / pitch)), len(focus.chosen)]))
    texts = [_wrapped(_phrase(focus, *span), (span[1] - span[0]) * pitch - 4) for span in spans]
    rows = max(map(len, texts))
    shown = [
        "\n".join(f" {line}" for line in lines + [""] * (rows - len(lines))) for lines in texts
    ]
    height = 1.25 * _SIZE * rows
    places = [start - 0.5 for start, _ in spans]
    axis.set_ticks(places, shown, fontsize=_SIZE, ha="left", **literal())
    axis.set_tick_params(length=height, pad=2 - height, color="#bbbbbb")


def _width(text: str) -> float:
    """In points, about: a Chinese character is square, and a letter a good half as wide."""
    return _SIZE * (0.1 * len(text) + 0.45 * columns(text))


def _starts(focus: Focus, length: int) -> list[int]:
    """Of columns of about `length` steps. A loop is one column, and no word or character is cut."""
    edges = {0, len(focus.chosen), *(s for loop in focus.loops for s in (loop.onset, loop.end))}
    starts = []
    for first, last in itertools.pairwise(sorted(edges)):
        starts.append(first)
        for step in () if focus.in_loop(first) else range(first + 1, last - length // 2):
            piece, behind = focus.pieces[step], step - starts[-1]
            opens = piece.startswith(" ") or columns(piece[:1]) == 2
            starts += [step] * (behind >= length * (1 if opens else 1.5))
    return starts


def _phrase(focus: Focus, start: int, end: int) -> str:
    if loop := next((loop for loop in focus.loops if loop.onset == start), None):
        return f"{loop.unit} × {loop.count}"
    return "".join(focus.pieces[start:end]).strip() or focus.labels[start].text


def _wrapped(text: str, width: float) -> list[str]:
    lines = [""]
    for word in re.findall(r" ?\S+", drawable(" ".join(text.split()))):
        for part in word if _width(word) > width or columns(word) > len(word) else [word]:
            if lines[-1] and _width(lines[-1] + part) > width:
                lines.append("")
            lines[-1] = (lines[-1] + part).lstrip()
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]
