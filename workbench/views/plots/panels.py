"""Draws one panel onto given axes. `plots` is the public face of these."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator, ScalarFormatter

from workbench.audio import RATE
from workbench.backends import BACKENDS
from workbench.mel import FRAMES_PER_SECOND, HOP
from workbench.traces import Trace
from workbench.views.faults import Fault
from workbench.views.focus import AXIS_LABELS, Focus
from workbench.views.fonts import drawable, literal
from workbench.views.names import colours
from workbench.views.plots.token_labels import write_tokens
from workbench.views.timeline import Timeline, clock

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SIDES = {"A": "#D55E00", "B": "#0072B2", "C": "#009E73", "D": "#6f6f6f"}
GREY, INK, GREEN, PINK = "#9a9a9a", "#222222", "#009E73", "#CC79A7"
AMBER = "#E69F00"
_MOST_EDGES = 150
_FINDING_COLOURS = (AMBER, PINK, GREEN, "#56B4E9", INK, "#F0E442")


@dataclass(frozen=True)
class Look:
    colour: str = SIDES["A"]
    difference: int | None = None  # the step at which the other side first differs
    faults: Sequence[Fault] = ()


def heading(ax: Axes, message: str, evidence: str) -> None:
    ax.set_title(drawable(message), loc="left", fontsize=10, fontweight="normal", **literal())
    ax.set_title(evidence, loc="right", fontsize=8, color="#555555", fontstyle="italic")


def _frame(ax: Axes, focus: Focus, look: Look, label: str) -> None:
    for loop in focus.loops:
        ax.axvspan(loop.onset - 0.5, loop.end - 0.5, color=look.colour, alpha=0.1, lw=0)
    for steps in (fault.steps for fault in look.faults if fault.steps):
        ax.axvspan(steps.start - 0.5, steps.stop - 0.5, color=AMBER, alpha=0.15, lw=0)
    for step, _ in (fault.missing for fault in look.faults if fault.missing):
        ax.axvline(step - 0.5, color=AMBER, lw=2.5, alpha=0.6)
    if look.difference is not None:
        ax.axvline(look.difference, color=INK, lw=0.9, ls=":")
    ax.set(xlim=(-1, len(focus.chosen)), xlabel="step")
    ax.set_ylabel(label, fontsize=9)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)


def _legend(ax: Axes, place: str = "best", columns: int = 4) -> None:
    legend = ax.legend(loc=place, fontsize=8, ncols=columns, framealpha=0.8, edgecolor="none")  # type: ignore[call-overload]
    for text in legend.get_texts():
        text.set(text=drawable(text.get_text()), **literal())


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _line(ax: Axes, values: np.ndarray, **style: Any) -> list[Any]:
    """A line with gaps where a value is masked. A value between two gaps gets a dot."""
    known = np.pad(np.isfinite(values), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots: dict[str, Any] = {"marker": "o", "ms": 3.5, "markevery": lone} if lone.any() else {}
    return ax.plot(_finite(values), **dots, **style)


def spectrogram(ax: Axes, focus: Focus, look: Look) -> list[Any]:
    from librosa.display import specshow

    window, artists = focus.window, []
    if window.mel is None:
        heading(ax, "No spectrogram was recorded", "")
        return []
    scale: dict[str, Any] = {
        "sr": RATE,
        "hop_length": HOP,
        "fmax": RATE / 2,
        "vmin": -1,
        "vmax": 1.5,
    }
    mel = window.mel.astype(np.float32)
    artists.append(
        specshow(mel, x_axis="s", y_axis="mel", cmap="magma", ax=ax, rasterized=True, **scale)
    )
    total = mel.shape[1] / FRAMES_PER_SECOND
    message = f"The encoder hears {window.seconds:.1f} s of audio"
    if total - window.seconds > 0.05:
        filler = "the mel value 0.0" if not mel[:, -1].any() else "silence"
        message += f" and {total - window.seconds:.1f} s of padding with {filler}"
        ax.axvline(window.seconds, color="white", lw=1, ls="--")
        if total - window.seconds > 2:
            middle, across = (window.seconds + total) / 2, ax.get_xaxis_transform()
            ax.text(middle, 0.5, "padding", color="white", ha="center", transform=across)
    for kind, (start, end) in ((f.kind, f.seconds) for f in look.faults if f.seconds):
        ax.axvspan(start, end, facecolor="none", edgecolor=AMBER, lw=2)
        box = {"facecolor": AMBER, "edgecolor": "none", "pad": 1.5}
        ax.text(start, 0.97, kind, va="top", size=9, bbox=box, transform=ax.get_xaxis_transform())
    ax.set_xlabel("seconds into the window")
    ax.tick_params(labelsize=8)
    evidence = _mel_evidence(focus.trace)
    if (attention := focus.signals.get("attention")) is not None:
        path, order = ax.twinx(), np.arange(len(attention))
        artists += path.plot(attention, order, color="white", lw=0.5, alpha=0.5)
        artists += path.plot(
            attention, order, "o", color="white", ms=3, mec=INK, mew=0.4, label="attention"
        )
        for loop in focus.loops[:1]:
            span = slice(loop.onset, loop.end)
            artists += path.plot(
                attention[span],
                order[span],
                "D",
                color="#56B4E9",
                ms=3.5,
                mec=INK,
                mew=0.4,
                label="in the loop",
            )
        if look.difference is not None:
            path.axhline(look.difference, color="white", lw=0.9, ls=":")
        path.set(ylabel="step", ylim=(-1, len(order)), xlim=(0, total))
        path.tick_params(labelsize=8)
        _legend(path, "lower right")
        evidence += "" if focus.trace.emulated else f", attention {focus.evidence('attention')}"
    heading(ax, message, evidence)
    return artists


def logits(ax: Axes, focus: Focus, look: Look) -> list[Any]:
    steps = focus.steps
    after, order = steps.after, np.arange(len(focus.chosen))
    across = np.broadcast_to(order[:, None], after.logits.shape)
    others = np.where(after.ids == np.array(focus.chosen)[:, None], np.nan, _finite(after.logits))
    artists = ax.plot(
        across.ravel(), others.ravel(), ".", color=GREY, ms=3, label="other candidates"
    )
    picked = _finite(after.logprob + after.log_norm)
    artists += ax.plot(order, picked, "o-", color=look.colour, ms=3, lw=0.7, label="chosen")
    evidence = str(after.evidence)
    if steps.before and steps.overruled_by is not None and (steps.overruled_by >= 0).any():
        where = steps.overruled_by >= 0
        label = f"overruled by a rule ({steps.before.evidence})"
        artists += ax.plot(order[where], steps.before.logits[where, 0], "x", color=INK, label=label)
    _frame(ax, focus, look, "logit")
    if any(focus.pieces):
        write_tokens(ax, focus)
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.2 * (high - low))  # room for the legend
    _legend(ax, "upper right")
    closest = int(np.argmin(after.margin))
    message = f"Top {after.ids.shape[1]} logits: the closest call is step {closest}"
    heading(ax, f"{message}, by {after.margin[closest]:.2f}", evidence)
    return artists


def entropy(ax: Axes, focus: Focus, look: Look) -> list[Any]:
    values = focus.steps.after.entropy
    artists = ax.plot(values, color=look.colour, lw=1.2)
    _frame(ax, focus, look, AXIS_LABELS["entropy"])
    ax.set_ylim(bottom=0)
    message = f"Entropy averages {values.mean():.2f} nats and peaks at step {values.argmax()}"
    if focus.loops and (loop := focus.loops[0]).onset:
        before, within = values[: loop.onset].mean(), values[loop.onset : loop.end].mean()
        message = f"Entropy averages {before:.2f} nats before the loop and {within:.2f} within it"
    heading(ax, message, focus.evidence("entropy"))
    return artists


def _mel_evidence(trace: Trace) -> str:
    if trace.emulated:
        return "emulated"
    engine = BACKENDS.get(trace.backend or "")
    ran = trace.versions.keys() - {
        "python",
        "whisper-workbench",
        "torch",
    }  # a replay names no engine
    return "mel measured" if ran and engine and engine.shows_features else "mel replayed"


def end_of_text(ax: Axes, focus: Focus, look: Look) -> list[Any]:
    after = focus.steps.after
    artists = ax.plot(after.logprobs[:, 0], color=look.colour, lw=1.2, label="winner")
    artists += _line(ax, after.eot_logprob, color=INK, lw=1, ls="--", label="end-of-text")
    if len(masked := np.flatnonzero(np.isneginf(after.eot_logprob))):
        floor: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "label": "masked by a rule"}
        artists += ax.plot(masked, np.full(len(masked), 0.04), "x", color=GREY, ms=4, **floor)
    if focus.attempt.stop == "eot":
        last = len(focus.chosen) - 1
        artists += ax.plot(last, after.eot_logprob[last], "*", color=INK, ms=9, label="chosen")
    _frame(ax, focus, look, "log-probability")
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.1 * (high - low), high + 0.35 * (high - low))  # room for the legend
    _legend(ax, "upper left")
    behind = after.logprobs[:, 0] - after.eot_logprob
    message = f"End-of-text is chosen at step {len(behind) - 1}"
    if focus.attempt.stop != "eot":
        capped = focus.attempt.stop in ("cap", "audio end")
        message = f"End-of-text is {'never chosen' if capped else 'not among the recorded tokens'}"
        if np.isfinite(behind.min()):
            message += f": it comes closest at step {behind.argmin()}, {behind.min():.2f} behind"
    heading(ax, message, focus.evidence("eot_logprob"))
    return artists


def repetition(ax: Axes, focus: Focus, look: Look) -> list[Any]:
    counts, ratio = focus.signals["repeat_count"], focus.signals["compression_ratio"]
    artists = ax.step(
        np.arange(len(counts)), counts, where="mid", color=look.colour, label="repeats"
    )
    _frame(ax, focus, look, AXIS_LABELS["repeat_count"])
    ax.set_ylim(0, max(4, counts.max() * 1.1))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    right = ax.twinx()
    artists += right.plot(ratio, color=GREEN, lw=1, label="compression ratio")
    gate = focus.trace.settings and focus.trace.settings.compression_ratio_threshold
    label = f"gate, {gate:g}" if gate else "usual gate, 2.4 (not in use)"
    artists.append(right.axhline(gate or 2.4, color=GREEN, lw=0.8, ls="--", label=label))
    right.set_ylabel(AXIS_LABELS["compression_ratio"], fontsize=9)
    right.set_ylim(0, max(gate or 2.4, ratio.max()) * 1.45)
    right.tick_params(labelsize=8)
    right.spines["top"].set_visible(False)
    right.legend(handles=artists, loc="upper left", fontsize=8, ncols=3, frameon=False)
    message = "Nothing repeats more than people do"
    for loop in focus.loops[:1]:
        unit = loop.unit if len(loop.unit) <= 30 else f"{loop.unit[:29]}…"
        message = (
            f"“{unit}” repeats {loop.count} times from step {loop.onset}, period {loop.period}"
        )
    heading(ax, message, focus.evidence("repeat_count"))
    return artists


def overlay(
    ax: Axes,
    sides: Sequence[Focus],
    signal: str,
    difference: int | None,
    names: Sequence[str] = ("A", "B"),
) -> list[Any]:
    artists = []
    for name, colour, focus, style in zip(names, colours(names), sides, ("-", "--"), strict=True):
        _frame(ax, focus, Look(SIDES[colour], difference), AXIS_LABELS[signal])
        if signal in focus.signals:
            look = {"ls": style, "color": SIDES[colour], "lw": 1.2}
            label = f"{name}: {focus.evidence(signal)}"
            artists += _line(ax, focus.signals[signal], label=label, **look)
    ax.set_xlim(-1, max(len(focus.chosen) for focus in sides))
    if signal == "eot_rank":
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(ScalarFormatter())
    if artists:
        _legend(ax)
    return artists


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
        _legend(ax, "upper right", columns=8)
    return artists
