"""Rows and runs of text, ready for a template to lay out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.analysis.comparison import Side
from workbench.analysis.findings import Finding
from workbench.traces import Scores, Trace
from workbench.views.focus import Focus

SHOWN_CANDIDATES = 4


def number(value: float | None, digits: int = 2) -> str:
    """A number for a table. One that is not known is a dash."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.{digits}f}" if math.isfinite(value) else "masked" if value < 0 else "∞"


@dataclass(frozen=True)
class Stretch:
    text: str
    loop: bool
    differs: bool


def stretches(
    trace: Trace, findings: Sequence[Finding], sides: Sequence[Side] = ()
) -> list[Stretch]:
    """The transcript, cut wherever a loop or a difference begins or ends."""
    loops = [
        (f.character, f.details["end"])
        for f in findings
        if f.kind == "loop" and f.character is not None
    ]
    text = trace.text
    marks = [[False, False] for _ in text]
    for column, spans in enumerate((loops, [(side.start, side.end) for side in sides])):
        for start, end in spans:
            for mark in marks[start:end]:
                mark[column] = True
    groups = itertools.groupby(zip(text, marks, strict=True), key=lambda pair: pair[1])
    return [Stretch("".join(c for c, _ in group), *mark) for mark, group in groups]


def candidates(focus: Focus, scores: Scores, step: int) -> list[tuple[str, str]]:
    pairs = zip(scores.ids[step, :SHOWN_CANDIDATES].tolist(), scores.logits[step], strict=False)
    return [
        (focus.spelling.label(token), number(logit)) for token, logit in pairs if logit > -math.inf
    ]


def step_rows(focus: Focus) -> Iterator[dict[str, Any]]:
    steps = focus.attempt.steps
    for step, label in enumerate(focus.labels):
        row: dict[str, Any] = {name: values[step] for name, values in focus.signals.items()}
        row |= {"step": step, "token": label}
        row["in_loop"] = any(loop.onset <= step < loop.end for loop in focus.loops)
        if steps:
            row["candidates"] = candidates(focus, steps.after, step)
            if steps.before and steps.overruled_by is not None and steps.overruled_by[step] >= 0:
                winner, _ = candidates(focus, steps.before, step)[0]
                row["overruled"] = (winner, steps.rules[steps.overruled_by[step]])
        yield row
