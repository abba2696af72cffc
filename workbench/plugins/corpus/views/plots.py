"""The plots of a sweep and of a bisection. Each takes `ax=` and returns the axes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.analysis.symptoms.loop import Loop
from workbench.views.fonts import drawable, literal
from workbench.views.plots.panels import SIDES

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from workbench.plugins.corpus.bisect.result import Bisection
    from workbench.plugins.corpus.sweep import Sweep

__all__ = ["heat_map", "tradeoff", "waterfall"]

MOST_CLIPS = 40
_MOST_IN_LEGEND = 16
_BLUE, _BASE, _GUIDE = "#0072b2", "#222222", "#777777"
_FILLS = {"setting": "#009e73", "other": "#9aa0a6", "unexplained": "#555555"}


def short_label(text: str, longest: int = 44) -> str:
    half = longest // 2
    return drawable(text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}")


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    return ax


def _heading(ax: Axes, sweep: Sweep, message: str, pad: float = 6) -> None:
    evidence = " and ".join(sweep.worst["evidence"].unique())
    ax.set_title(drawable(f"{message} ({evidence})"), loc="left", fontsize=11, pad=pad, **literal())


def heat_map_size(sweep: Sweep) -> tuple[float, float]:
    return min(16, 7 + 0.35 * len(sweep.ranking)), 2.8 + 0.2 * min(len(sweep.clips), MOST_CLIPS)


def heat_map(sweep: Sweep, *, ax: Axes | None = None) -> Axes:
    """Clips by settings: colour is the error rate, and marks are findings. Worst clips first."""
    from matplotlib import colormaps
    from matplotlib.ticker import PercentFormatter

    from workbench.plugins.corpus.rows import flagged

    ax = axes_or_new(ax, heat_map_size(sweep))
    rows, settings = sweep.worst, list(sweep.ranking.index)
    clips = rows.drop_duplicates("item")
    shown = clips.head(MOST_CLIPS)
    rows = rows[rows["item"].isin(shown["item"])]
    y = rows["item"].map({item: place for place, item in enumerate(shown["item"])}).to_numpy(int)
    x = rows["setting"].map(settings.index).to_numpy(int)
    rates = np.full((len(shown), len(settings)), np.nan)
    rates[y, x] = rows["error_rate"]
    colours = colormaps["Oranges"].with_extremes(bad="#d9dde2")
    image = ax.imshow(rates, cmap=colours, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if np.isfinite(rates).any():
        label = "WER or CER (grey: no reference)"
        ax.figure.colorbar(image, ax=ax, label=label, extend="max", format=PercentFormatter(1))
    loops, decoded = flagged(rows, Loop.kind), np.zeros(rates.shape, bool)
    decoded[y, x] = True
    others = rows["harmed"].to_numpy(bool) & ~loops
    marks: list[tuple[str, Any, str, str]] = [
        ("loop", (x[loops], y[loops]), "o", "black"),
        ("other finding", (x[others], y[others]), "^", "white"),
        ("not decoded", np.nonzero(~decoded.T), "X", "black"),
    ]
    for name, (across, down), marker, fill in marks:
        if len(across):
            edge = "white" if fill == "black" else "black"
            ax.scatter(across, down, 38, fill, marker=marker, edgecolors=edge, lw=0.7, label=name)
    if ax.collections:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0)
    names = list(map(short_label, settings))
    ax.set_xticks(range(len(settings)), names, rotation=25, ha="right", fontsize=9, **literal())
    ax.set_yticks(range(len(shown)), list(map(short_label, shown["clip"])), fontsize=8, **literal())
    ax.set_xlabel("setting, best first")
    looping = sweep.worst.loc[flagged(sweep.worst, Loop.kind), "item"].nunique()
    ax.set_ylabel(f"the worst {len(shown)} clips" if len(shown) < len(clips) else "clip")
    _heading(ax, sweep, f"Clips that loop under some setting: {looping} of {len(clips)}", pad=24)
    return ax


def tradeoff(sweep: Sweep, *, ax: Axes | None = None) -> Axes:
    """Each setting's errors against its decoding time. Low and to the left is good.

    Where findings decided the ranking, they take the place of errors; for an emulation, decoder
    steps take the place of time. A whisker is the 95% interval of the change from the baseline.
    """
    from matplotlib.ticker import PercentFormatter

    from workbench.plugins.corpus.ranking import best_no_slower
    from workbench.plugins.corpus.verdict import MEASURES, deciding

    ax = axes_or_new(ax, (9, 4.2))
    ranked = sweep.ranking.dropna(subset="clips")
    base = ranked.loc[sweep.baseline]
    if (measure := deciding(ranked) or "") not in MEASURES:
        measure = "error_rate" if ranked["error_rate"].notna().any() else "harmed_rate"
    across, label = _effort(sweep, ranked)
    ends = [f"{measure.removesuffix('_rate')}_change_{end}" for end in ("low", "high")]
    ax.axhline(base[measure], color=_GUIDE, lw=0.8, ls=":")
    ax.axvline(across[sweep.baseline], color=_GUIDE, lw=0.8, ls=":")
    for place, (name, line) in enumerate(ranked.iterrows(), 1):
        x, y = across[name], line[measure]
        colour, marker, note = (_BASE, "s", " (baseline)") if line["baseline"] else (_BLUE, "o", "")
        low, high = (base[measure] + line[end] for end in ends)
        ax.vlines(x, low, high, colors=colour, alpha=0.4)
        if across.name == "rtf" and not line["baseline"]:
            least, most = (base["rtf"] * line[f"relative_time_{end}"] for end in ("low", "high"))
            ax.hlines(y, least, most, colors=colour, alpha=0.4)
        entry = f"{place}  {short_label(str(name))}{note}" if place <= _MOST_IN_LEGEND else None
        ax.plot(x, y, marker, color=colour, label=entry)
    ax.margins(0.1)
    ax.set_xlim(0, 1.15 * ax.get_xlim()[1])
    _number(ax, zip(across, ranked[measure], strict=True))
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set(**literal())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel(f"{MEASURES[measure]}\n(whiskers: 95% interval against the baseline)")
    ax.set_xlabel(drawable(label), **literal())
    ax.spines[["top", "right"]].set_visible(False)
    message = f"{short_label(str(ranked.index[0]))} ranks first"
    if across.name == "rtf" and (quick := best_no_slower(ranked)) != ranked.index[0]:
        message += f"\nThe best that is no slower is {short_label(str(quick))}"
    _heading(ax, sweep, message)
    return ax


def _effort(sweep: Sweep, ranked: pd.DataFrame) -> tuple[pd.Series, str]:
    """What each setting costs, in the best unit that they all have, and the axis's label."""
    from workbench.plugins.corpus.ranking import all_timed

    if all_timed(ranked):
        return ranked["rtf"], f"decoding time over audio time\non {sweep.hardware}"
    if ranked["cost"].notna().all():
        return ranked["cost"], "decoder steps × beams in a clip (this sweep has no times)"
    places = pd.Series(range(1, len(ranked) + 1), ranked.index)
    return places, "place in the ranking (this sweep has no times)"


def _number(ax: Axes, points: Iterable[tuple[float, float]]) -> None:
    """Points so close that their numbers would overprint share one label."""
    wide, high = np.ptp(ax.get_xlim()) / 25, np.ptp(ax.get_ylim()) / 20
    labels: dict[tuple[float, float], list[str]] = {}
    for place, (x, y) in enumerate(points, 1):
        close = (p for p in labels if abs(p[0] - x) <= wide and abs(p[1] - y) <= high)
        labels.setdefault(next(close, (x, y)), []).append(str(place))
    for point, numbers in labels.items():
        ax.annotate(", ".join(numbers), point, xytext=(7, 5), textcoords="offset points")


def waterfall_size(found: Bisection) -> tuple[float, float]:
    return 9.5, 2.2 + 0.5 * len(found.shares)


def waterfall(found: Bisection, *, ax: Axes | None = None) -> Axes:
    """The bad side's error rate, what each step closes, and the good side's.

    A whisker is the 95% interval of what a step closes, laid off from where the step starts.
    """
    from matplotlib.ticker import PercentFormatter

    from workbench.plugins.corpus.bisect.result import fall, shown
    from workbench.plugins.corpus.views.tables import closes, step_name

    ax = axes_or_new(ax, waterfall_size(found))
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
    gap, closed = fall(found.bad, found.good), shown(found.shares, "setting")
    message = f"The gap is {gap} points, and the named settings close {closed:.1f}"
    if found.gap <= 0:
        message = f"{found.names[0]} is no worse than {found.names[1]}"
    elif not found.cause:
        message = f"No setting is named for a gap of {gap} points"
    ax.set_title(drawable(message), loc="left", fontsize=11, **literal())
    return ax
