"""A report on a corpus: one HTML file that needs no kernel and no network."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from workbench.files import PathLike, replacing
from workbench.plugins.corpus.bisect.result import Bisection
from workbench.plugins.corpus.gate import SweepChange
from workbench.plugins.corpus.results import Sweep
from workbench.plugins.corpus.saved import as_sweep
from workbench.plugins.corpus.views import bisect_page, sweep_plots, sweep_tables
from workbench.views.fonts import embedded_font
from workbench.views.pages import render
from workbench.views.plots import figures


def write(result: Sweep | Bisection | SweepChange | PathLike, path: PathLike) -> Path:
    if isinstance(result, SweepChange):
        body, title = render("sweepchange-body.html", change=result), "two sweeps"
    elif isinstance(result, Bisection):
        body, title = bisect_page.body(result), f"a bisection of {len(result.sweep.clips)} clips"
    else:
        sweep = as_sweep(result)
        body, title = _body(sweep), f"a sweep of {len(sweep.clips)} clips"
    page = render("report.html", body=body, title=title, font=embedded_font(body))
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))
    return Path(path).expanduser()


def _body(sweep: Sweep) -> str:
    tradeoff = Figure((9, 4.2), layout="constrained")
    heat_map = Figure(sweep_plots.heat_map_size(sweep), layout="constrained")
    sweep_plots.tradeoff(sweep, ax=tradeoff.subplots())
    sweep_plots.heat_map(sweep, ax=heat_map.subplots())
    pictures = {"tradeoff": figures.png(tradeoff), "heat_map": figures.png(heat_map)}
    return render("sweep-body.html", sweep=sweep, tables=sweep_tables, **pictures)
