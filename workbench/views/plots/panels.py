"""Draws one panel onto given axes. `plots` is the public face of these."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from workbench.audio import RATE
from workbench.backends import BACKENDS
from workbench.mel import FRAMES_PER_SECOND, HOP
from workbench.text.quoting import columns
from workbench.traces import Trace
from workbench.views.focus import AXIS_LABELS, Fault, Focus
from workbench.views.fonts import drawable, literal
from workbench.views.names import colours

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SIDES = {"A": "#D55E00", "B": "#0072B2", "C": "#009E73", "D": "#6f6f6f"}
GREY, INK, GREEN, PINK = "#9a9a9a", "#222222", "#009E73", "#CC79A7"
AMBER = "#E69F00"
_SIZE = 10  # points
_PHRASE = 110  # points across, where each token cannot have a label of its own
_MOST_LINES = 6
_LONGEST = 14  # characters of one token


@dataclass(frozen=True)
class PanelStyle:
    colour: str = SIDES["A"]
    difference: int | None = None  # the step at which the other side first differs
    faults: Sequence[Fault] = ()


def heading(ax: Axes, message: str, evidence: str) -> None:
    ax.set_title(drawable(message), loc="left", fontsize=10, fontweight="normal", **literal())
    ax.set_title(evidence, loc="right", fontsize=8, color="#555555", fontstyle="italic")


def _frame(ax: Axes, focus: Focus, look: PanelStyle, label: str) -> None:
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


def legend(ax: Axes, place: str = "best", columns: int = 4) -> None:
    drawn = ax.legend(loc=place, fontsize=8, ncols=columns, framealpha=0.8, edgecolor="none")  # type: ignore[call-overload]
    for text in drawn.get_texts():
        text.set(text=drawable(text.get_text()), **literal())


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _line(ax: Axes, values: np.ndarray, **style: Any) -> list[Any]:
    """A line with gaps where a value is masked. A value between two gaps gets a dot."""
    known = np.pad(np.isfinite(values), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots: dict[str, Any] = {"marker": "o", "ms": 3.5, "markevery": lone} if lone.any() else {}
    return ax.plot(_finite(values), **dots, **style)


def spectrogram(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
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
        legend(path, "lower right")
        evidence += "" if focus.trace.emulated else f", attention {focus.evidence('attention')}"
    heading(ax, message, evidence)
    return artists


def logits(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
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
    legend(ax, "upper right")
    closest = int(np.argmin(after.margin))
    message = f"Top {after.ids.shape[1]} logits: the closest call is step {closest}"
    heading(ax, f"{message}, by {after.margin[closest]:.2f}", evidence)
    return artists


def entropy(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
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


def end_of_text(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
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
    legend(ax, "upper left")
    behind = after.logprobs[:, 0] - after.eot_logprob
    message = f"End-of-text is chosen at step {len(behind) - 1}"
    if focus.attempt.stop != "eot":
        capped = focus.attempt.stop in ("cap", "audio end")
        message = f"End-of-text is {'never chosen' if capped else 'not among the recorded tokens'}"
        if np.isfinite(behind.min()):
            message += f": it comes closest at step {behind.argmin()}, {behind.min():.2f} behind"
    heading(ax, message, focus.evidence("eot_logprob"))
    return artists


def repetition(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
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
        _frame(ax, focus, PanelStyle(SIDES[colour], difference), AXIS_LABELS[signal])
        if signal in focus.signals:
            look = {"ls": style, "color": SIDES[colour], "lw": 1.2}
            label = f"{name}: {focus.evidence(signal)}"
            artists += _line(ax, focus.signals[signal], label=label, **look)
    ax.set_xlim(-1, max(len(focus.chosen) for focus in sides))
    if signal == "eot_rank":
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(ScalarFormatter())
    if artists:
        legend(ax)
    return artists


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
        if len(text) > 1 and not down and _width(text) > pitch:
            label.set_rotation(90)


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
            if behind >= (length if opens else 1.5 * length):
                starts.append(step)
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
