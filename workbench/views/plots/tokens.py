"""Tokens as words on a plot, at a size that can be read."""

from __future__ import annotations

import itertools
import re

from matplotlib.axes import Axes
from matplotlib.axis import XAxis

from workbench.text.quoting import columns
from workbench.views import tables
from workbench.views.focus import Focus
from workbench.views.fonts import drawable, literal

_SIZE = 10  # points
_PHRASE = 110  # points across, where each token cannot have a label of its own
_MOST_LINES = 6
_LONGEST = 16  # characters of one token
_END = "(end)"


def width(text: str, size: float = _SIZE) -> float:
    """In points, about: a Chinese character is square, and a letter a good half as wide."""
    return size * (0.1 * len(text) + 0.46 * columns(text))


def word(focus: Focus, step: int) -> str:
    """The chosen token. A dot is a further step of the same character."""
    label = focus.labels[step]
    if focus.chosen[step] == focus.spelling.layout.eot:
        return _END
    if label.part:
        return focus.pieces[step].strip() or "·"
    return (label.text.removeprefix("␣") or label.text)[:_LONGEST]


def plain(label: str) -> str:
    """A candidate as `word` would write it."""
    return label.replace("<|endoftext|>", _END).removeprefix("␣") or "␣"


def probability(value: float) -> str:
    """Never rounded to 0."""
    return f"{value:.2f}" if value >= 0.01 else f"{value:.1g}"


def logit_gap(value: float) -> str:
    return f"{value:.2f}" if value >= 0.005 else "less than 0.01"


def contest(focus: Focus, step: int) -> str | None:
    """The chosen token of a step against its best rival, in words. None if it had no rival."""
    rows = tables.candidate_list(focus, step)
    chosen, rival = (
        next((r for r in rows if r.chosen is wanted), None) for wanted in (True, False)
    )
    if chosen is None or rival is None:
        return None
    ours, theirs = (plain(str(row.label)) for row in (chosen, rival))
    if ours == theirs:  # they differ only by their space
        ours, theirs = str(chosen.label), str(rival.label)
    gap = logit_gap(abs(chosen.logit - rival.logit))
    if chosen.logit >= rival.logit:
        return f"“{ours}” beats “{theirs}” by {gap}"
    why = ""
    if step < focus.attempt.forced:
        why = ", and is dictated"
    elif focus.attempt.temperature:
        why = ", and is sampled"
    elif focus.trace.settings and focus.trace.settings.beam_size > 1:
        why = ", but its beam wins"
    return f"“{ours}” trails “{theirs}” by {gap}{why}"


def folded(focus: Focus, steps: range) -> str:
    """The text of some steps, with each loop written once."""
    parts, step = [], steps.start
    for loop in focus.loops:
        start, end = max(loop.onset, step), min(loop.end, steps.stop)
        if (count := round(loop.count * (end - start) / (loop.end - loop.onset))) > 1:
            parts += [*focus.pieces[step:start], f" {loop.unit} × {count} "]
            step = end
    return "".join([*parts, *focus.pieces[step : steps.stop]]).strip()


def wrapped(text: str, room: float, size: float, most: int, *, end: bool = False) -> list[str]:
    """At most `most` lines that fit in `room` points: the first ones, or those at its `end`."""
    lines = [""]
    for piece in re.findall(r" ?\S+", drawable(" ".join(text.split()))):
        for part in piece if width(piece, size) > room or columns(piece) > len(piece) else [piece]:
            if lines[-1] and width(lines[-1] + part, size) > room:
                lines.append("")
            lines[-1] = (lines[-1] + part).lstrip()
    if len(lines) <= most:
        return lines
    return ["…", *lines[1 - most :]] if end else [*lines[: most - 1], "…"]


def write_above(ax: Axes, focus: Focus, steps: range) -> None:
    """A label for each token if there is room, and else the text in columns over its steps."""
    pitch = ax.bbox.width * 72 / ax.figure.dpi / (len(steps) + 1)  # points a step
    top = ax.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    (_each_token if pitch >= _SIZE else _in_columns)(top.xaxis, focus, steps, pitch)


def _each_token(axis: XAxis, focus: Focus, steps: range, pitch: float) -> None:
    texts = [drawable(word(focus, step)) for step in steps]
    # Chinese reads downward as it is. Other words are turned.
    stacked = [columns(text) == 2 * len(text) and width(text) > 0.8 * pitch for text in texts]
    shown = ["\n".join(text) if down else text for text, down in zip(texts, stacked, strict=True)]
    axis.set_ticks(steps, shown, fontsize=_SIZE, **literal())
    axis.set_tick_params(length=0, pad=2)
    for label, text, down in zip(axis.get_ticklabels(), texts, stacked, strict=True):
        if len(text) > 1 and not down and width(text) > pitch:
            label.set_rotation(90)


def _in_columns(axis: XAxis, focus: Focus, steps: range, pitch: float) -> None:
    starts = _starts(focus, steps, round(_PHRASE / pitch))
    spans = [range(*span) for span in itertools.pairwise([*starts, steps.stop])]
    phrases = [folded(focus, span) or focus.labels[span.start].text for span in spans]
    texts = [
        wrapped(phrase, len(span) * pitch - 4, _SIZE, _MOST_LINES)
        for phrase, span in zip(phrases, spans, strict=True)
    ]
    rows = max(map(len, texts))
    shown = [
        "\n".join(f" {line}" for line in lines + [""] * (rows - len(lines))) for lines in texts
    ]
    height = 1.25 * _SIZE * rows
    axis.set_ticks([start - 0.5 for start in starts], shown, fontsize=_SIZE, ha="left", **literal())
    axis.set_tick_params(length=height, pad=2 - height, color="#bbbbbb")


def _starts(focus: Focus, steps: range, length: int) -> list[int]:
    """Of columns of about `length` steps. A loop is one column, and no word or character is cut."""
    of_loops = (step for loop in focus.loops for step in (loop.onset, loop.end) if step in steps)
    starts = []
    for first, last in itertools.pairwise(sorted({steps.start, steps.stop, *of_loops})):
        starts.append(first)
        for step in () if focus.in_loop(first) else range(first + 1, last - length // 2):
            piece, behind = focus.pieces[step], step - starts[-1]
            opens = piece.startswith(" ") or columns(piece[:1]) == 2
            if behind >= (length if opens else 1.5 * length):
                starts.append(step)
    return starts
