"""Panels stacked into whole figures."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence

from matplotlib.figure import Figure

from workbench.errors import InputError
from workbench.views.focus import Focus
from workbench.views.fonts import drawable, literal
from workbench.views.plots import panels

_OVERLAID = ("logprob", "entropy", "eot_logprob", "repeat_count")


def _title(figure: Figure, text: str) -> None:
    figure.suptitle(drawable(text), x=0.01, ha="left", fontsize=12, **literal())


def draw_overview(figure: Figure, focus: Focus, look: panels.Look) -> Figure:
    """Every panel of one attempt, on one axis of steps."""
    if not focus.chosen:
        raise InputError(f"{focus.title} has no tokens to plot.")
    scored = [(panels.logits, 2.9), (panels.entropy, 1.5), (panels.end_of_text, 1.7)]
    rows = [
        *([(panels.spectrogram, 2.5)] if focus.window.mel is not None else []),
        *(scored if focus.attempt.steps else []),
        (panels.repetition, 1.9),
    ]
    figure.set_size_inches(11, sum(height for _, height in rows) + 0.4)
    figure.set_layout_engine("constrained")
    ratios = [height for _, height in rows]
    axes = figure.subplots(len(rows), height_ratios=ratios, squeeze=False)[:, 0]
    for ax, (panel, _) in zip(axes, rows, strict=True):
        panel(ax, focus, look)
    for ax in axes[int(focus.window.mel is not None) : -1]:
        ax.set_xlabel("")
    endings = {"eot": "ends by itself", "cap": "runs into the token cap"}
    endings["audio end"] = "stops at the end of the audio"
    ending = endings.get(focus.attempt.stop, "stops for a reason that was not recorded")
    _title(figure, f"{focus.title}: {'loops and ' if focus.loops else ''}{ending}")
    return figure


def overlay_message(sides: Sequence[Focus], step: int | None) -> str:
    message = (
        "A and B choose the same tokens"
        if step is None
        else f"A and B first differ at step {step} (dotted)"
    )
    for name, focus in zip(panels.SIDES, sides, strict=True):
        if focus.loops:
            message += f"; {name} loops from step {focus.loops[0].onset} (shaded)"
    return message


def draw_overlay(figure: Figure, a: Focus, b: Focus, difference: int | None) -> Figure:
    signals = [name for name in _OVERLAID if name in a.signals or name in b.signals]
    figure.set_size_inches(11, 1.5 * len(signals) + 0.9)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for ax, signal in zip(axes, signals, strict=True):
        panels.overlay(ax, (a, b), signal, difference)
        ax.label_outer()
    _title(figure, overlay_message((a, b), difference))
    panels.heading(axes[0], f"A: {a.title}     B: {b.title}", "")
    return figure


def png(figure: Figure) -> str:
    """The figure in base64. A palette of 256 colours makes it a third of the size."""
    from PIL import Image

    drawn, small = io.BytesIO(), io.BytesIO()
    figure.savefig(
        drawn, format="png", dpi=120, facecolor="white", pil_kwargs={"compress_level": 0}
    )
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(small, "png")
    return base64.b64encode(small.getvalue()).decode()
