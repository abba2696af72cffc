"""Plots of a whole recording, by seconds: the timeline, and the text against the sound."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter, MaxNLocator

from workbench.analysis.evidence import word_table
from workbench.analysis.findings import Finding, characters_of, clock
from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms import SYMPTOMS, Mark, mark_of
from workbench.errors import InputError
from workbench.traces import Trace
from workbench.views.focus import is_of_sound, span_of
from workbench.views.fonts import drawable, literal
from workbench.views.plots.panels import AMBER, FAINT, GREY, INK, PINK, SIDES, heading, legend
from workbench.views.tables import doubts
from workbench.views.timeline import Timeline, sound_levels

_MOST_EDGES = 150
_WRITTEN, _HEARD = 2.1, 1.0  # the height of each row's foot; the sound's is 0
_ROOMY = 70  # words that fit across with room between them
_MOST_WORDS = 110  # more cannot be read
_MOST_CLOSEUPS = 3
_CLOSEUP = 20.0  # seconds, in which fast speech has about `_ROOMY` words
_BOLD = [withStroke(linewidth=0.7, foreground=INK)]  # the Chinese font has no bold face
Span = tuple[float, float]  # seconds


@dataclass(frozen=True)
class _PlacedWord:
    text: str
    moment: float
    faulty: bool  # a harmful finding is about it
    doubt: float = 0.0


def text_against_sound(
    findings: Inspection, trace: Trace, ax: Axes | None, seconds: Span | None
) -> list[Any]:
    from matplotlib import pyplot

    line = Timeline.of(trace, ())
    span = within(line, seconds)
    marked = [f for f in findings if is_of_sound(f) and f.seconds is not None]
    rows = _words(trace, [finding for finding in marked if finding.harms_text])
    crowded = max(len(_between(row, span)) for row in rows) > _MOST_WORDS
    closeups = _closeups(marked, rows, span) if crowded else []
    size = (11, 1.5 + 2.4 * len(closeups) if crowded else 4)
    ax = ax or pyplot.figure(figsize=size, layout="constrained").subplots()
    artists = _strip(ax, trace, span, marked, None if crowded else rows)
    if crowded:
        # The whole span keeps the foot of the axes, and the close-ups stand above it.
        height = 1 / (len(closeups) + 0.4)
        ax.set_ylim(0, 1.15 * (len(closeups) + 0.4) / 0.4)
        for number, closeup in enumerate(closeups, 1):
            inset = ax.inset_axes((0, 1 - (number - 0.16) * height, 1, 0.8 * height))
            artists += _strip(inset, trace, closeup, marked, rows)
            inset.set_xlabel("")
            ax.hlines(0.97, *closeup, color=INK, lw=2.5)
            ax.text(sum(closeup) / 2, 1, str(number), ha="center", va="bottom", fontsize=8)
            inset.text(-0.01, 1, str(number), transform=inset.transAxes, ha="right", va="top")
        ax.set_yticks([0.45], ["all of it"])
        ax.set_xlabel("time into the recording; seconds=(start, end) shows any other part's words")
    assert trace.hearing is not None
    how = "screened" if trace.hearing.screened else "heard again"
    *states, last = {SYMPTOMS[f.kind].state: None for f in marked if f.harms_text} or [
        findings.state
    ]
    said = f"{', '.join(states)} and {last}" if states else last
    heading(ax, textwrap.fill(f"The text {said}", 105), f"{how} by the reference decoder")
    return artists


def within(line: Timeline, seconds: Span | None) -> Span:
    """As much of these seconds as the recording has."""
    start, end = seconds or (0, line.seconds)
    if start >= line.seconds:
        raise InputError(f"The recording ends at {line.seconds:.1f} s, before {start:g} s.")
    return max(0, start), min(end, line.seconds)


def _between(words: Sequence[_PlacedWord], span: Span) -> list[_PlacedWord]:
    return [word for word in words if span[0] <= word.moment <= span[1]]


def _closeups(
    findings: Sequence[Finding], rows: Sequence[Sequence[_PlacedWord]], span: Span
) -> list[Span]:
    """Around the findings with the most words, harmful ones first, or else the first words."""

    def gravity(finding: Finding) -> tuple[bool, int]:
        own = span_of(finding)
        return finding.harms_text, sum(len(_between(row, own)) for row in rows) if own else 0

    starts = [finding.seconds or 0.0 for finding in sorted(findings, key=gravity, reverse=True)]
    starts = [start for start in starts if span[0] <= start <= span[1]]
    found: list[Span] = []
    for start in starts or [min(w.moment for row in rows for w in _between(row, span))]:
        first = max(span[0], min(start - _CLOSEUP / 5, span[1] - _CLOSEUP))
        last = min(first + _CLOSEUP, span[1])
        if len(found) < _MOST_CLOSEUPS and not any(a < last and first < z for a, z in found):
            found.append((first, last))
    return sorted(found)


def _words(trace: Trace, faults: Sequence[Finding]) -> tuple[list[_PlacedWord], list[_PlacedWord]]:
    """Those that were written, and those that were heard."""
    table, doubt = word_table(trace), doubts(trace)
    assert table is not None
    wrong = [characters for finding in faults if (characters := characters_of(finding))]
    lost = [span for f in faults if mark_of(f) is not Mark.UNSPOKEN and (span := span_of(f))]
    written = [
        _PlacedWord(
            row.word,
            row.seconds,
            any(start <= row.characters[0] < end for start, end in wrong),
            0.0 if doubt is None else row.doubt,
        )
        for row in table.rows
        if row.characters
    ]
    heard = [
        _PlacedWord(
            table.quote(range(i, i + 1)), start, any(a < end and start < z for a, z in lost)
        )
        for i, (start, end) in enumerate(table.heard_times)
    ]
    return written, heard


def _strip(
    ax: Axes,
    trace: Trace,
    span: Span,
    findings: Sequence[Finding],
    rows: Sequence[Sequence[_PlacedWord]] | None,
) -> list[Any]:
    """The sound of a span with its findings and, if `rows` are given, the words above it."""
    levels, source = sound_levels(trace, *span)
    levels = np.sqrt(levels) * 0.4
    labelled: list[float] = []  # where a finding is named; a neighbour's name goes below it
    times, top = np.linspace(*span, len(levels)), 3.4 if rows else 0.9
    artists: list[Any] = [ax.fill_between(times, 0.45 - levels, 0.45 + levels, color=GREY, lw=0)]
    for finding in findings:
        start, mark = finding.seconds or 0.0, mark_of(finding)
        end = max(finding.until or 0, start + (span[1] - span[0]) / 200)
        if mark is None or end <= span[0] or start > span[1]:  # an added ending is at the end
            continue
        artists.append(ax.fill_between([start, end], 0, top, **_shading(finding.harms_text, 0.22)))
        if rows:
            late = start > span[0] + 0.85 * (span[1] - span[0])
            at, align = (min(end, span[1]), "right") if late else (max(start, span[0]), "left")
            level = top - 0.22 * sum(
                abs(at - other) < (span[1] - span[0]) / 7 for other in labelled
            )
            labelled.append(at)
            ax.text(at, level - 0.03, f" {mark.value} ", ha=align, va="top", size=8, style="italic")
    for foot, row in zip((_WRITTEN, _HEARD), rows or (), strict=False):
        words = _between(row, span)
        moments, length = np.array([word.moment for word in words]) - span[0], span[1] - span[0]
        apart = span[0] + _spread(moments, length / max(_ROOMY, len(words)), length)
        for word, moment in zip(words, apart, strict=True):
            shown = drawable(word.text[:14])
            style: dict[str, Any] = {
                "rotation": 0 if len(shown) == 1 and not shown.isascii() else 90,
                "path_effects": _BOLD if word.faulty else [],
                "bbox": {"facecolor": PINK, "alpha": 0.65 * word.doubt, "lw": 0, "pad": 0.5},
            }
            artists.append(ax.text(moment, foot, shown, ha="center", size=8, **style, **literal()))
    names = [source, "heard", "written"] if rows else [source]
    ax.set_yticks([0.45, _HEARD + 0.3, _WRITTEN + 0.3][: len(names)], names)
    margin = (span[1] - span[0]) / 100
    ax.set_ylim(0, top)
    _time_axis(ax, (span[0] - margin, span[1] + margin))
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(labelsize=9, left=False)
    return artists


def _shading(harmful: bool, alpha: float = 1.0) -> dict[str, Any]:
    """A harmful finding is filled, and a remark only outlined."""
    if harmful:
        return {"facecolor": AMBER, "alpha": alpha, "lw": 0}
    return {"facecolor": "none", "edgecolor": AMBER, "lw": 1}


def _time_axis(ax: Axes, span: Span) -> None:
    ax.set(xlim=span, xlabel="seconds into the recording")
    if span[1] >= 120:
        tenths = span[1] - span[0] < 10
        ax.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 3, 6, 10]))
        ax.xaxis.set_major_formatter(
            FuncFormatter(lambda seconds, _: clock(max(0, seconds), tenths))
        )
        ax.set_xlabel("time into the recording")


def _spread(moments: np.ndarray, least: float, seconds: float) -> np.ndarray:
    """As near to `moments` as leaves `least` between any two."""
    steps = least * np.arange(len(moments))
    later = np.maximum.accumulate(moments - steps)
    earlier = np.minimum.accumulate((moments - steps)[::-1])[::-1]
    return np.clip((later + earlier) / 2, 0, seconds - least * len(moments)) + steps


def _window_edges(ax: Axes, line: Timeline, span: Span) -> None:
    """A line where each window starts, and as many of their numbers as there is room for."""
    windows = [w for w in line.windows if w.end > span[0] and w.start < span[1]]
    if len(windows) <= _MOST_EDGES:
        ax.vlines([w.start for w in windows], 0.8, 4.05, color=INK, lw=0.8)
    box = {"facecolor": "white", "edgecolor": "none", "boxstyle": "round,pad=0.15"}
    for window in replace(line, windows=windows, seconds=span[1] - span[0]).numbered:
        middle = (max(window.start, span[0]) + min(window.end, span[1])) / 2
        ax.text(middle, 2, str(window.window), ha="center", va="center", fontsize=9, bbox=box)


def timeline(ax: Axes, trace: Trace, line: Timeline, span: Span) -> list[Any]:
    """From the top: sound, windows with a stripe an attempt, segments, and a lane for each kind."""
    levels, source = sound_levels(trace, *span)
    times, half = np.linspace(*span, len(levels) + 1), 0.7 * np.append(levels, np.nan)
    artists: list[Any] = [
        ax.fill_between(times, 3.3 - half, 3.3 + half, step="post", color=FAINT, lw=0)
    ]

    def bars(spans: list[tuple[float, float, float, float]], **style: Any) -> None:
        thinnest = (span[1] - span[0]) / 250
        boxes = [
            [(a, low), (z, low), (z, high), (a, high)]
            for a, end, low, high in spans
            for z in [max(end, a + thinnest)]
        ]
        style = {"edgecolor": "white", "lw": 0.5 if len(boxes) < 200 else 0} | style
        artists.append(ax.add_collection(PolyCollection(boxes, **style)))

    for fate, alpha in (("kept", 0.85), ("discarded", 0.25)):
        stripes = [
            (w.start, w.end, 2.4 - 0.8 * (i + 1) / len(w.fates), 2.4 - 0.8 * i / len(w.fates))
            for w in line.windows
            for i, own in enumerate(w.fates)
            if own == fate
        ]
        label = f"{fate} attempt" if stripes else None
        bars(stripes, facecolor=SIDES["A"], alpha=alpha, label=label)
    bars([(s.start, s.end, 0.9, 1.4) for s in line.segments], facecolor=GREY)
    lanes = {source: 3.3, "windows": 2.0, "segments": 1.15}
    if not line.windows:
        del lanes["windows"]
    for lane, kind in enumerate(dict.fromkeys(bar.kind for bar in line.findings)):
        own, middle = [bar for bar in line.findings if bar.kind == kind], 0.45 - 0.55 * lane
        spans = [(bar.start, bar.end, middle - 0.2, middle + 0.2) for bar in own]
        bars(spans, **_shading(any(bar.grave for bar in own)))
        lanes[kind] = middle
    _window_edges(ax, line, span)
    _time_axis(ax, span)
    ax.set_ylim(min(lanes.values()) - 0.45, 4.8)
    ax.set_yticks(list(lanes.values()), list(lanes))
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    if line.windows:
        legend(ax, "upper right")
    return artists
