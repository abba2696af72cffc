"""A bisection's plot: from one error rate to the other, a step at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from workbench.plugins.corpus.views.sweep_plots import axes_or_new, short_label
from workbench.views.fonts import drawable, literal
from workbench.views.plots import figures
from workbench.views.plots.panels import SIDES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from workbench.plugins.corpus.bisect.result import Bisection

_FILLS = {"setting": "#009e73", "other": "#9aa0a6", "unexplained": "#cc79a7"}


def _size(found: Bisection) -> tuple[float, float]:
    return 9.5, 2.2 + 0.5 * len(found.shares)


def waterfall(found: Bisection, *, ax: Axes | None = None) -> Axes:
    """The bad side's error rate, what each step closes, and the good side's.

    A whisker is the 95% interval of what a step closes, laid off from where the step starts.
    """
    from matplotlib.ticker import PercentFormatter

    from workbench.plugins.corpus.views.sweep_tables import closes, step_name

    ax = axes_or_new(ax, _size(found))
    bars = [(found.names[0], 0.0, found.bad, SIDES["A"], f"{found.bad:.1f}%")]
    for place, share in enumerate(found.shares, 1):
        change = f"{-float(closes(share)):+.1f}".replace("-", "−") if float(closes(share)) else "0"
        bars.append((step_name(share), share.before, share.after, _FILLS[share.kind], change))
        if share.low is not None and share.high is not None and not share.clips.empty:
            ends = max(0.0, share.before - share.high), share.before - share.low
            ax.plot(ends, [place] * 2, "|-", color="black", lw=0.9, ms=6)
    bars.append((found.names[1], 0.0, found.good, SIDES["B"], f"{found.good:.1f}%"))
    names, starts, stops, fills, values = zip(*bars, strict=True)
    widths = [stop - start for start, stop in zip(starts, stops, strict=True)]
    ax.barh(range(len(bars)), widths, 0.6, starts, color=fills)
    for place, stop in enumerate(stops[:-1]):
        ax.vlines(stop, place - 0.3, place + 1.3, "#777777", lw=0.7, ls=":")
    ax.set_yticks(range(len(bars)), [short_label(name, 56) for name in names], **literal())
    ax.set_ylim(len(bars) - 0.5, -0.5)
    numbers = ax.secondary_yaxis("right")
    numbers.set_yticks(range(len(bars)), values)
    for axis in (ax, numbers):
        axis.tick_params(axis="y", length=0)
        axis.spines["right"].set_visible(False)
    ax.spines["top"].set_visible(False)
    ax.use_sticky_edges = False
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    rows = found.sweep.rows["evidence"].dropna().unique()
    ax.set_xlabel(f"{found.measure} ({', '.join(rows)}); whiskers are 95% intervals of a step")
    closed = sum(share.closes for share in found.shares if share.kind == "setting")
    message = f"The gap is {found.gap:.1f} points, and the named settings close {closed:.1f}"
    if not found.cause:
        message = f"No setting is named for a gap of {found.gap:.1f} points"
    ax.set_title(drawable(message), loc="left", fontsize=11, **literal())
    return ax


def png(found: Bisection) -> str:
    figure = Figure(_size(found), layout="constrained")
    waterfall(found, ax=figure.subplots())
    return figures.png(figure)
