"""Panels stacked into whole figures."""

from __future__ import annotations

import base64
import io

from matplotlib.figure import Figure

from workbench.errors import InputError
from workbench.views.focus import Focus
from workbench.views.fonts import drawable, literal
from workbench.views.plots import panels


def draw_overview(figure: Figure, focus: Focus, look: panels.PanelStyle) -> Figure:
    """Every panel of one attempt, on one axis of steps."""
    if not focus.chosen:
        raise InputError(f"{focus.title} has no tokens to plot.")
    scored = [(panels.logits, 3.5), (panels.entropy, 1.5), (panels.end_of_text, 1.7)]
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
    title = drawable(f"{focus.title}: {panels.outcome(focus, look.faults)}")
    figure.suptitle(title, x=0.01, ha="left", fontsize=12, **literal())
    return figure


def headings(figure: Figure) -> list[str]:
    """What the figure says in words, for a screen too narrow to read them on it."""
    said = [figure.get_suptitle(), *(ax.get_title("left") for ax in figure.axes)]
    return [" ".join(words.split()).rstrip(".") for words in said if words]


def png(figure: Figure) -> str:
    """The figure in base64. A palette of 256 colours makes it a third of the size."""
    from PIL import Image

    drawn, small = io.BytesIO(), io.BytesIO()
    figure.savefig(
        drawn, format="png", dpi=120, facecolor="white", pil_kwargs={"compress_level": 0}
    )
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(small, "png")
    return base64.b64encode(small.getvalue()).decode()
