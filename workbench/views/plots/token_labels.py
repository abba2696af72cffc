"""The chosen tokens along the top of a plot, at a size that can be read."""

from __future__ import annotations

import itertools
import math

from matplotlib.axes import Axes

from workbench.views.characters import columns
from workbench.views.focus import Focus
from workbench.views.fonts import drawable, literal

_SIZE = 10  # points
_PHRASE = 8  # tokens that share a label, where each cannot have its own
_MOST_ROWS = 5
_LONGEST = 14  # characters of one token, or of what repeats


def write_tokens(ax: Axes, focus: Focus) -> None:
    """A label for each token if there is room, and else phrases, each from its first step."""
    pitch = ax.bbox.width * 72 / ax.figure.dpi / (len(focus.chosen) + 1)  # points a step
    top = ax.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    if pitch >= 1.05 * _SIZE:
        texts = [
            (piece.strip() or "·") if label.part else label.text[:_LONGEST]
            for piece, label in zip(focus.pieces, focus.labels, strict=True)
        ]
        top.set_xticks(range(len(texts)), map(drawable, texts), fontsize=_SIZE, **literal())
        top.tick_params(length=0, pad=2)
        for text in top.get_xticklabels():
            text.set_rotation(90 * (len(text.get_text()) > 1 and _width(text.get_text()) > pitch))
        return
    placed, free = {}, [-math.inf] * _MOST_ROWS  # where each row's last label ends
    for step, phrase in _phrases(focus):
        # One that would run off the right-hand edge is written to the left of its step.
        left = (len(focus.chosen) - step) * pitch < _width(phrase)
        start = step * pitch - left * _width(phrase)
        if (row := next((r for r, end in enumerate(free) if end <= start), None)) is not None:
            free[row], placed[step] = start + _width(phrase) + _SIZE / 2, (row, phrase, left)
    rows = max(row for row, _, _ in placed.values())
    lines = [drawable(phrase) + "\n" * (rows - row) for row, phrase, _ in placed.values()]
    top.set_xticks(list(placed), lines, fontsize=_SIZE, **literal())
    top.tick_params(length=4, pad=1)
    for text, (_, _, left) in zip(top.get_xticklabels(), placed.values(), strict=True):
        text.set_horizontalalignment("right" if left else "left")


def _width(text: str) -> float:
    """In points, about: a Chinese character is square, and a letter three fifths as wide."""
    return _SIZE * (0.2 * len(text) + 0.4 * columns(text))


def _phrases(focus: Focus) -> list[tuple[int, str]]:
    """Each with its first step. A loop is one phrase, and no word or character is cut."""
    loops, starts = {loop.onset: loop for loop in focus.loops}, [0]
    ends = {loop.end for loop in focus.loops}
    for step, piece in enumerate(focus.pieces[1:], 1):
        opens = piece.startswith(" ") or columns(piece[:1]) == 2
        due = step - starts[-1] >= _PHRASE * (1 if opens else 2) and not focus.in_loop(step)
        starts += [step] * (due or step in loops or step in ends)
    found = []
    for start, end in itertools.pairwise([*starts, len(focus.chosen)]):
        if loop := loops.get(start):
            unit = loop.unit if len(loop.unit) <= 3 * _LONGEST else f"{loop.unit[: 3 * _LONGEST]}…"
            text = f"{unit} × {loop.count}"
        else:
            text = "".join(focus.pieces[start:end]).strip() or focus.labels[start].text
        found.append((start, " ".join(text.split())))
    return found
