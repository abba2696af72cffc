"""Panels stacked into whole figures."""

from __future__ import annotations

import base64
import io
import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from workbench.analysis.symptoms import SYMPTOMS, Mark
from workbench.analysis.symptoms.loop import Loop
from workbench.errors import InputError
from workbench.views.focus import Focus
from workbench.views.fonts import drawable, literal
from workbench.views.names import titles
from workbench.views.plots import panels

_OVERLAID = ("logprob", "entropy", "eot_logprob", "repeat_count")


def _title(figure: Figure, text: str) -> None:
    figure.suptitle(drawable(text), x=0.01, ha="left", fontsize=12, **literal())


def draw_overview(figure: Figure, focus: Focus, look: panels.PanelStyle) -> Figure:
    """Every panel of one attempt, on one axis of steps."""
    if not focus.chosen:
        raise InputError(f"{focus.title} has no tokens to plot.")
    scored = [(panels.logits, 3.1), (panels.entropy, 1.5), (panels.end_of_text, 1.7)]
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
    looping = [Loop.kind] if focus.loops else []
    kinds = dict.fromkeys(looping + [fault.kind for fault in look.faults])
    symptoms = [SYMPTOMS[kind] for kind in kinds if kind in SYMPTOMS]
    states = "".join(f"{each.state} and " for each in symptoms if each.mark is not Mark.CUT_OFF)
    _title(figure, f"{focus.title}: {states}{ending}")
    return figure


def overlay_message(
    sides: Sequence[Focus], step: int | None, names: Sequence[str] = ("A", "B")
) -> str:
    both = " and ".join(names)
    message = (
        f"{both} choose the same tokens"
        if step is None
        else f"{both} first differ at step {step} (dotted)"
    )
    for name, focus in zip(names, sides, strict=True):
        if focus.loops:
            message += f"; {name} loops from step {focus.loops[0].onset} (shaded)"
    return message


def draw_overlay(
    figure: Figure, a: Focus, b: Focus, difference: int | None, names: Sequence[str] = ("A", "B")
) -> Figure:
    signals = [name for name in _OVERLAID if name in a.signals or name in b.signals]
    figure.set_size_inches(11, 1.5 * len(signals) + 0.9)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for ax, signal in zip(axes, signals, strict=True):
        panels.overlay(ax, (a, b), signal, difference, names)
        ax.label_outer()
    _title(figure, overlay_message((a, b), difference, names))
    sides = zip(names, titles([a.trace, b.trace]), (a, b), strict=True)
    said = "; ".join(f"{name}: {title}{focus.place}" for name, title, focus in sides)
    panels.heading(axes[0], textwrap.fill(said, 130), "")
    return figure


def headings(figure: Figure) -> list[str]:
    """What the figure says in words, for a screen too narrow to read them on it."""
    said = [figure.get_suptitle(), *(ax.get_title("left") for ax in figure.axes)]
    return list(filter(None, said))


def png(figure: Figure) -> str:
    """The figure in base64. A palette of 256 colours makes it a third of the size."""
    from PIL import Image

    drawn, small = io.BytesIO(), io.BytesIO()
    figure.savefig(
        drawn, format="png", dpi=120, facecolor="white", pil_kwargs={"compress_level": 0}
    )
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(small, "png")
    return base64.b64encode(small.getvalue()).decode()
