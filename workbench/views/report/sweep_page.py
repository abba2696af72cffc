"""A sweep's report: one HTML file that needs no kernel and no network."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from workbench.corpus.results import Sweep
from workbench.files import PathLike, replacing
from workbench.views import sweep_tables
from workbench.views.fonts import embedded_font
from workbench.views.pages import render
from workbench.views.plots import figures, sweep_plots


def write(sweep: Sweep, path: PathLike) -> Path:
    tradeoff = Figure((9, 4.2), layout="constrained")
    heat_map = Figure(sweep_plots.heat_map_size(sweep), layout="constrained")
    sweep_plots.tradeoff(sweep, ax=tradeoff.subplots())
    sweep_plots.heat_map(sweep, ax=heat_map.subplots())
    pictures = {"tradeoff": figures.png(tradeoff), "heat_map": figures.png(heat_map)}
    body = render("sweep-body.html", sweep=sweep, tables=sweep_tables, **pictures)
    return written(body, f"a sweep of {len(sweep.clips)} clips", path)


def written(body: str, title: str, path: PathLike) -> Path:
    page = render("report.html", body=body, title=title, font=embedded_font(body))
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))
    return Path(path).expanduser()
