"""Plots of a trace. Each draws on `ax`, or on a new figure, and returns its artists.

`window` and `attempt` pick what is shown; by default, the kept attempt of the first window.
`steps=(first, last)` shows only those steps. `seconds=(start, end)` shows only that part of the
recording, and picks the window in which it lies.

>>> import workbench as wb
>>> run = wb.trace(wb.bundled("two-talkers"), backend="trtllm", model="tiny")
>>> (line,) = wb.plots.entropy(run)
>>> len(line.get_ydata())
96
"""

from __future__ import annotations

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench import plugins
from workbench.analysis.comparison import Comparison, compare
from workbench.analysis.inspection import Inspection, inspected
from workbench.errors import InputError, unknown
from workbench.traces import Trace
from workbench.views.focus import AXIS_LABELS, Focus, faults_in
from workbench.views.pair import beside
from workbench.views.plots import figures, panels, recording, two_runs
from workbench.views.runs import PairView
from workbench.views.timeline import Timeline, counted

_HEADING_LETTERS = 125  # on one line, beside the label of the evidence
_NAMES = [
    "end_of_text",
    "entropy",
    "logits",
    "overlay",
    "overview",
    "repetition",
    "spectrogram",
    "text_against_sound",
    "timeline",
]
__getattr__, __dir__ = plugins.joined(__name__, _NAMES, "views.plots")
_AROUND = 0.5  # seconds of the spectrogram on either side of a range of steps


def _figure(height: float = 3) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(11, height), layout="constrained")


def _range(name: str, given: Any) -> tuple[float, float]:
    try:
        first, last = given
        if math.isfinite(first) and first <= last and (first < last or name == "steps"):
            return first, last
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"Give {name} as two numbers, the lower first, such as (5, 20); not {given!r}."
    )


def _part(
    trace: Trace, window: int | None, attempt: int | None, steps: Any, seconds: Any
) -> tuple[Focus, panels.PanelStyle]:
    """The attempt that was asked for, and which of its steps to show."""
    if steps is not None and seconds is not None:
        raise InputError("Give a range of steps or of seconds, not both.")
    seconds = None if seconds is None else _range("seconds", seconds)
    if window is None:
        window = _window_with_most_of(trace, *seconds) if seconds else 0
    focus = Focus.on(trace, window, attempt)
    if not focus.chosen and (steps is not None or seconds):
        raise InputError(f"{focus.title} has no tokens to plot.")
    shown, times = None, focus.moments if steps is not None or seconds else None
    if steps is not None:
        first, last = _range("steps", steps)
        shown = range(max(0, math.ceil(first)), int(min(last + 1, len(focus.chosen))))
        if not shown or last < 0:
            count = len(focus.chosen)
            raise InputError(f"There is no step from {first} to {last}; they go up to {count - 1}.")
        if times is not None:
            seconds = times[shown[0]] - _AROUND, times[shown[-1]] + _AROUND
    elif seconds:
        if times is None:
            raise InputError(f"{focus.title} does not say when its tokens are spoken. Give steps.")
        start, end = focus.window.start, focus.window.end
        if seconds[1] <= start or seconds[0] >= end:
            raise InputError(f"Window {window} is from {start:.1f} to {end:.1f} s.")
        inside = np.flatnonzero((seconds[0] <= times) & (times <= seconds[1]))
        # Where speech was skipped, the steps on either side of the gap are what there is to see.
        after = int(np.searchsorted(times, seconds[0]))
        first, last = inside[[0, -1]] if len(inside) else (after - 1, after)
        shown = range(max(0, first), min(last + 1, len(times)))
    faults = faults_in(focus, inspected(trace))
    return focus, panels.PanelStyle(faults=faults, steps=shown, seconds=seconds)


def _window_with_most_of(trace: Trace, start: float, end: float) -> int:
    shares = [min(end, window.end) - max(start, window.start) for window in trace.windows]
    if shares and max(shares) <= 0:
        raise InputError(f"{trace.title} decoded no window between {start:g} and {end:g} s.")
    return shares.index(max(shares)) if shares else 0


def _pair(
    a: Trace,
    b: Trace,
    window: int | None,
    attempts: tuple[int | None, int | None],
    steps: Any,
    seconds: Any,
) -> two_runs.PairPlot:
    ours, style = _part(a, window, attempts[0], steps, seconds)
    aligned = beside(ours, b, attempts[1])
    if not aligned.width:
        raise InputError("Neither run has tokens to plot in that window.")
    faults = style.faults, faults_in(aligned.sides[1], inspected(b))
    return two_runs.PairPlot(aligned, faults=faults, steps=style.steps)


def spectrogram(
    trace: Trace,
    *,
    window: int | None = None,
    attempt: int | None = None,
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> list[Any]:
    """The mel that the encoder was given, with its padding and the path of cross-attention."""
    focus, style = _part(trace, window, attempt, steps, seconds)
    return panels.spectrogram(ax or _figure().subplots(), focus, style)


def logits(
    trace: Trace,
    *,
    window: int | None = None,
    attempt: int | None = None,
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    raw: bool = False,
    ax: Axes | None = None,
) -> list[Any]:
    """The top candidates of each step after the rules, with the rivals named at the deciding steps.

    Each step's log-sum-exp is taken off its logits, since it drifts by tens; `raw` leaves it in.
    """
    focus, style = _part(trace, window, attempt, steps, seconds)
    return panels.logits(ax or _figure(4.5).subplots(), focus, style, raw)


def entropy(
    trace: Trace,
    *,
    window: int | None = None,
    attempt: int | None = None,
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> list[Any]:
    """The entropy of each step, over the whole vocabulary."""
    focus, style = _part(trace, window, attempt, steps, seconds)
    return panels.entropy(ax or _figure().subplots(), focus, style)


def end_of_text(
    trace: Trace,
    *,
    window: int | None = None,
    attempt: int | None = None,
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> list[Any]:
    """The log-probability of end-of-text against the winner's."""
    focus, style = _part(trace, window, attempt, steps, seconds)
    return panels.end_of_text(ax or _figure().subplots(), focus, style)


def repetition(
    trace: Trace,
    *,
    window: int | None = None,
    attempt: int | None = None,
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> list[Any]:
    """The count of repeats so far, and the running compression ratio against its gate."""
    focus, style = _part(trace, window, attempt, steps, seconds)
    return panels.repetition(ax or _figure().subplots(), focus, style)


def overlay(
    a: Trace,
    b: Trace,
    signal: str = "entropy",
    *,
    window: int | None = None,
    attempts: tuple[int | None, int | None] = (None, None),
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> list[Any]:
    """One signal of two runs, aligned on their text, with loops shaded and the parting marked.

    `window` and `steps` are of `a`. It is held against the window of `b` that heard the same audio.
    """
    if signal not in AXIS_LABELS:
        raise unknown("signal", signal, AXIS_LABELS)
    plot = _pair(a, b, window, attempts, steps, seconds)
    return two_runs.overlay(ax or _figure().subplots(), plot, signal)


def timeline(
    trace: Trace, *, seconds: tuple[float, float] | None = None, ax: Axes | None = None
) -> list[Any]:
    """The whole recording: its windows, their attempts, segments and findings, under the sound.

    The sound is the waveform or, where the audio is not at hand, the energy of the recorded mel.
    """
    findings = inspected(trace)
    line = Timeline.of(trace, findings)
    span = recording.within(line, None if seconds is None else _range("seconds", seconds))
    ax = ax or _figure().subplots()
    retried, count = sum(len(window.attempts) > 1 for window in trace.windows), len(trace.windows)
    message = f"{trace.title} {findings.state}"
    if count:
        message += f": {counted(count, 'window')}, {retried} retried"
    panels.heading(ax, textwrap.fill(message, _HEADING_LETTERS), str(trace.evidence))
    return recording.timeline(ax, trace, line, span)


def text_against_sound(
    run: Trace | Inspection, *, seconds: tuple[float, float] | None = None, ax: Axes | None = None
) -> list[Any]:
    """The written words over those heard on a second listening and the sound, with each fault.

    `run` is what `inspect` returned for a text with its audio, or a trace that was listened to.
    Where there are too many words to read, it shows those around three of its findings.
    """
    findings = run if isinstance(run, Inspection) else inspected(run)
    if findings.run is None or findings.run.hearing is None:
        raise InputError("This text was not held against its audio. Use inspect(…, audio=…).")
    span = None if seconds is None else _range("seconds", seconds)
    return recording.text_against_sound(findings, findings.run, ax, span)


def overview(
    trace: Trace | Comparison,
    other: Trace | None = None,
    *,
    window: int | None = None,
    attempt: int | tuple[int | None, int | None] | None = None,
    steps: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """All five plots of one attempt, stacked; or two runs side by side, token by token.

    Given two runs or their comparison, it aligns them on their text, and shows where they part,
    what lost there, and how a loop feeds itself. It then opens on the window with the gravest
    finding. `window` and `steps` are of the first run, and `attempt` can name one for each.
    """
    if isinstance(trace, Comparison):
        other, trace = trace.b, trace.a
    if other is None:
        if isinstance(attempt, tuple):
            raise InputError("One run has one attempt to show. Give a second run, or one number.")
        focus, style = _part(trace, window, attempt, steps, seconds)
        return figures.draw_overview(figure or _figure(), focus, style)
    if window is None and seconds is None and (aligned := PairView(compare(trace, other)).aligned):
        window = aligned.sides[0].window_index
    attempts = attempt if isinstance(attempt, tuple) else (attempt, None)
    plot = _pair(trace, other, window, attempts, steps, seconds)
    return two_runs.draw_pair(figure or _figure(), plot)
