"""Plots of a whole recording, by seconds: the timeline, and the text against the sound."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator

from workbench.analysis.agreement import Agreement, agreement
from workbench.analysis.findings import characters_of, clock
from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.symptoms import SYMPTOMS, Mark, mark_of
from workbench.errors import InputError
from workbench.traces import Trace
from workbench.views.fonts import drawable, literal
from workbench.views.plots.panels import AMBER, GREEN, GREY, INK, PINK, SIDES, heading, legend
from workbench.views.timeline import Timeline

_MARK_COLOURS = {Mark.MISSING: SIDES["B"], Mark.UNSPOKEN: SIDES["A"], Mark.LANGUAGE: PINK}
_MOST_EDGES = 150
_FINDING_COLOURS = (AMBER, PINK, GREEN, "#56B4E9", INK, "#F0E442")
_WRITTEN, _HEARD, _SOUND = 2.1, 1.0, 0.0  # the height of each row's foot
_ROOMY = 70  # words that fit across with room between them
_MOST_WORDS = 110  # more cannot be read, so only the marks are drawn


def text_against_sound(run: Trace | Inspection, *, ax: Axes | None = None) -> list[Any]:
    """The written words over those heard on a second listening and the sound, with each fault.

    `run` is what `inspect` returned for a text with its audio, or a trace that was listened to.
    """
    from matplotlib import pyplot

    findings = run if isinstance(run, Inspection) else inspected(run)
    trace = findings.run
    if trace is None or trace.hearing is None:
        raise InputError("This text was not held against its audio. Use inspect(…, audio=…).")
    ax = ax or pyplot.figure(figsize=(11, 4), layout="constrained").subplots()
    found, line = agreement(trace.text, trace.hearing), Timeline.of(trace, ())
    levels, times = np.sqrt(line.levels) * 0.4, np.linspace(0, line.seconds, len(line.levels))
    artists: list[Any] = [ax.fill_between(times, 0.45 - levels, 0.45 + levels, color=GREY, lw=0)]
    written, heard = [INK] * len(found.written), [INK] * len(found.heard)
    labelled: dict[str, Any] = {}
    for finding in findings:
        mark = mark_of(finding)
        if mark is None or mark not in _MARK_COLOURS or finding.seconds is None:
            continue
        label, colour = mark.value, _MARK_COLOURS[mark]
        start, end = finding.seconds, max(finding.until or 0, finding.seconds + 0.15)
        labelled[label] = ax.axvspan(start, end, color=colour, alpha=0.18, lw=0)
        artists.append(labelled[label])
        first, last = characters_of(finding) or (0, 0)
        for index, word in enumerate(found.written):
            written[index] = colour if first <= word.start < last else written[index]
        for index, moment in enumerate(found.moments if mark is not Mark.UNSPOKEN else ()):
            heard[index] = colour if start <= moment <= end else heard[index]
    rows = (
        (_WRITTEN, found.text, found.written, _moments(found, line.seconds), written),
        (_HEARD, found.heard_text, found.heard, np.array(found.moments), heard),
    )
    if legible := max(len(written), len(heard)) <= _MOST_WORDS:
        for foot, text, words, moments, colours in rows:
            apart = _spread(moments, line.seconds / max(_ROOMY, len(words)), line.seconds)
            for word, moment, colour in zip(words, apart, colours, strict=True):
                shown = drawable(text[word.start : word.end][:14])
                upright = len(shown) == 1 and not shown.isascii()
                style = {"rotation": 0 if upright else 90, "fontsize": 8, **literal()}
                artists.append(ax.text(moment, foot, shown, color=colour, ha="center", **style))
    names = ["sound", "heard", "written"] if legible else ["sound"]
    ax.set_yticks([0.45, _HEARD + 0.3, _WRITTEN + 0.3][: len(names)], names)
    ax.set(xlim=(-0.2, line.seconds + 0.2), ylim=(_SOUND, 3.3 if legible else 1), xlabel="seconds")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(labelsize=9, left=False)
    if labelled:
        ax.legend(
            labelled.values(), labelled, loc="upper right", fontsize=8, ncols=3, edgecolor="none"
        )
    how = "screened" if trace.hearing.screened else "heard again"
    states = {
        SYMPTOMS[f.kind].state: None
        for f in findings
        if mark_of(f) in _MARK_COLOURS and f.harms_text
    }
    heading(
        ax, f"The text {', and '.join(states) or findings.state}", f"{how} by the reference decoder"
    )
    return artists


def _moments(found: Agreement, seconds: float) -> np.ndarray:
    """A written word stands where it was heard, or else between its neighbours that were."""
    places = [-1, *found.agreed, len(found.written)]
    moments = [0.0, *(found.moments[j] for j in found.agreed.values()), seconds]
    return np.interp(np.arange(len(found.written)), places, moments)


def _spread(moments: np.ndarray, least: float, seconds: float) -> np.ndarray:
    """As near to `moments` as leaves `least` between any two."""
    steps = least * np.arange(len(moments))
    later = np.maximum.accumulate(moments - steps)
    earlier = np.minimum.accumulate((moments - steps)[::-1])[::-1]
    return np.clip((later + earlier) / 2, 0, seconds - least * len(moments)) + steps


def _window_edges(ax: Axes, line: Timeline) -> None:
    """A line where each window starts, and as many of their numbers as there is room for."""
    if len(line.windows) <= _MOST_EDGES:
        ax.vlines([w.start for w in line.windows], 0.8, 4.05, color=INK, lw=0.8)
    box = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.15"}
    for window in line.numbered:
        middle = (window.start + window.end) / 2
        ax.text(middle, 2, str(window.window), ha="center", va="center", fontsize=9, bbox=box)


def timeline(ax: Axes, line: Timeline, colour: str = SIDES["A"]) -> list[Any]:
    """Four lanes, from the top: sound, windows with a stripe an attempt, segments, findings."""
    times = np.linspace(0, line.seconds, len(line.levels) + 1)
    half = 0.7 * np.append(line.levels, np.nan)
    artists: list[Any] = [
        ax.fill_between(times, 3.3 - half, 3.3 + half, step="post", color="#555555", lw=0)
    ]

    def bars(spans: list[tuple[float, float, float, float]], **style: Any) -> None:
        thinnest = line.seconds / 250
        boxes = [
            [(a, low), (z, low), (z, high), (a, high)]
            for a, end, low, high in spans
            for z in [max(end, a + thinnest)]
        ]
        style |= {"edgecolor": "white", "lw": 0.5 if len(boxes) < 200 else 0}
        artists.append(ax.add_collection(PolyCollection(boxes, **style)))

    for fate, alpha in (("kept", 0.85), ("discarded", 0.25)):
        stripes = [
            (w.start, w.end, 2.4 - 0.8 * (i + 1) / len(w.fates), 2.4 - 0.8 * i / len(w.fates))
            for w in line.windows
            for i, own in enumerate(w.fates)
            if own == fate
        ]
        bars(stripes, facecolor=colour, alpha=alpha, label=f"{fate} attempt" if stripes else None)
    bars([(s.start, s.end, 0.9, 1.4) for s in line.segments], facecolor=GREY)
    kinds = list(dict.fromkeys(f.label.partition(":")[0] for f in line.findings))
    for lane, (kind, shade) in enumerate(zip(kinds, itertools.cycle(_FINDING_COLOURS))):
        low, high = 0.7 - 0.8 * (lane + 1) / len(kinds), 0.7 - 0.8 * lane / len(kinds)
        own = [f for f in line.findings if f.label.startswith(f"{kind}:")]
        bars([(f.start, f.end, low, high) for f in own], facecolor=shade, label=kind)
    _window_edges(ax, line)
    ax.set(xlim=(0, line.seconds), ylim=(-0.2, 4.8), xlabel="seconds into the recording")
    if line.seconds >= 120:
        ax.xaxis.set_major_locator(MaxNLocator(steps=[1, 1.2, 3, 6, 10]))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
        ax.set_xlabel("time into the recording")
    ax.set_yticks([3.3, 2, 1.15, 0.3], [line.source, "windows", "segments", "findings"])
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    if line.windows or kinds:
        legend(ax, "upper right", columns=8)
    return artists
