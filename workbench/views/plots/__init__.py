"""Plots of a trace. Each draws on `ax`, or on a new figure, and returns its artists.

`window` and `attempt` pick what is shown; by default, the kept attempt of the first window.

>>> import workbench as wb
>>> run = wb.trace(wb.bundled("two-talkers"), backend="trtllm", model="tiny")
>>> (line,) = wb.plots.entropy(run)
>>> len(line.get_ydata())
96
"""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench import plugins
from workbench.analysis.inspection import inspected
from workbench.errors import InputError, unknown
from workbench.traces import Trace
from workbench.views.focus import Focus, counterpart, faults_in, first_difference
from workbench.views.plots import figures, panels, recording
from workbench.views.plots.recording import text_against_sound as text_against_sound
from workbench.views.timeline import Timeline, counted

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


def _figure() -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(11, 3), layout="constrained")


def _look(focus: Focus) -> panels.PanelStyle:
    return panels.PanelStyle(faults=faults_in(focus, inspected(focus.trace)))


def _draw(panel: Any, trace: Trace, window: int, attempt: int | None, ax: Axes | None) -> list[Any]:
    focus = Focus.on(trace, window, attempt)
    return list(panel(ax or _figure().subplots(), focus, _look(focus)))


def spectrogram(
    trace: Trace, *, window: int = 0, attempt: int | None = None, ax: Axes | None = None
) -> list[Any]:
    """The mel that the encoder was given, with its padding and the path of cross-attention."""
    return _draw(panels.spectrogram, trace, window, attempt, ax)


def logits(
    trace: Trace, *, window: int = 0, attempt: int | None = None, ax: Axes | None = None
) -> list[Any]:
    """The top candidates of each step after the rules, and the winners that a rule overruled."""
    return _draw(panels.logits, trace, window, attempt, ax)


def entropy(
    trace: Trace, *, window: int = 0, attempt: int | None = None, ax: Axes | None = None
) -> list[Any]:
    """The entropy of each step, over the whole vocabulary."""
    return _draw(panels.entropy, trace, window, attempt, ax)


def end_of_text(
    trace: Trace, *, window: int = 0, attempt: int | None = None, ax: Axes | None = None
) -> list[Any]:
    """The log-probability of end-of-text against the winner's."""
    return _draw(panels.end_of_text, trace, window, attempt, ax)


def repetition(
    trace: Trace, *, window: int = 0, attempt: int | None = None, ax: Axes | None = None
) -> list[Any]:
    """The count of repeats so far, and the running compression ratio against its gate."""
    return _draw(panels.repetition, trace, window, attempt, ax)


def overlay(
    a: Trace,
    b: Trace,
    signal: str = "entropy",
    *,
    window: int = 0,
    attempts: tuple[int | None, int | None] = (None, None),
    ax: Axes | None = None,
) -> list[Any]:
    """One signal of two runs, with their loops shaded and their first difference marked.

    `window` is one of `a`. It is held against the window of `b` that heard the same audio.
    """
    if signal not in panels.AXIS_LABELS:
        raise unknown("signal", signal, panels.AXIS_LABELS)
    ours = Focus.on(a, window, attempts[0])
    theirs = counterpart(ours.window, b) if b.windows else 0
    if theirs is None:
        span = f"{ours.window.start:.1f} to {ours.window.end:.1f} s"
        raise InputError(f"B decoded no window like A's window {window}, from {span}.")
    sides = ours, Focus.on(b, theirs, attempts[1])
    ax = ax or _figure().subplots()
    difference = first_difference(*sides)
    panels.heading(ax, figures.overlay_message(sides, difference), "")
    return panels.overlay(ax, sides, signal, difference)


def timeline(trace: Trace, *, ax: Axes | None = None) -> list[Any]:
    """The whole recording: its windows, their attempts, segments and findings, under the sound.

    The sound is the waveform or, where the audio is not at hand, the energy of the recorded mel.
    """
    findings = inspected(trace)
    line = Timeline.of(trace, findings)
    ax = ax or _figure().subplots()
    retried, count = sum(len(window.attempts) > 1 for window in trace.windows), len(trace.windows)
    message = f"{trace.title} {findings.state}: {counted(count, 'window')}"
    panels.heading(ax, f"{message}, {retried} retried", str(trace.evidence))
    return recording.timeline(ax, line)


def overview(
    trace: Trace, *, window: int = 0, attempt: int | None = None, figure: Figure | None = None
) -> Figure:
    """All five plots of one attempt, stacked."""
    focus = Focus.on(trace, window, attempt)
    return figures.draw_overview(figure or _figure(), focus, _look(focus))
