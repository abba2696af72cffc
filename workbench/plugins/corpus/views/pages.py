"""The results of a corpus as HTML: a notebook's cell, or a report that needs no network."""

from __future__ import annotations

import warnings
from functools import cache
from pathlib import Path

from jinja2 import Environment
from matplotlib.figure import Figure

from workbench.errors import WorkbenchError
from workbench.experiments.compare import compare
from workbench.files import PathLike, replacing
from workbench.plugins.corpus.bisect.result import Bisection
from workbench.plugins.corpus.gate import SweepChange
from workbench.plugins.corpus.sweep import Sweep, as_sweep
from workbench.plugins.corpus.verdict import counted
from workbench.plugins.corpus.views import plots, tables
from workbench.views import pages
from workbench.views.fonts import embedded_font
from workbench.views.plots import figures

_STEPPED = 2  # clips of each setting that are decoded again, to show their steps


@cache
def _environment() -> Environment:
    ours = pages.environment_with(str(__package__))
    # A new mapping, since the one that it starts with is the core's own.
    ours.globals = {**ours.globals, "tables": tables, "counted": counted}
    return ours


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def write(result: Sweep | Bisection | SweepChange | PathLike, path: PathLike) -> Path:
    if isinstance(result, SweepChange):
        body, title = render("sweepchange-body.html", change=result), "two sweeps"
    elif isinstance(result, Bisection):
        body, title = _bisection_body(result), "a bisection"
    else:
        sweep = as_sweep(result)
        body, title = _sweep_body(sweep), "a sweep"
    page = render("report.html", body=body, title=title, font=embedded_font(body))
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))
    return Path(path).expanduser()


def _sweep_body(sweep: Sweep) -> str:
    tradeoff = Figure((9, 4.2), layout="constrained")
    heat_map = Figure(plots.heat_map_size(sweep), layout="constrained")
    plots.tradeoff(sweep, ax=tradeoff.subplots())
    plots.heat_map(sweep, ax=heat_map.subplots())
    pictures = {"tradeoff": figures.png(tradeoff), "heat_map": figures.png(heat_map)}
    return render("sweep-body.html", sweep=sweep, **pictures)


def _bisection_body(found: Bisection) -> str:
    figure = Figure(plots.waterfall_size(found), layout="constrained")
    plots.waterfall(found, ax=figure.subplots())
    picture = figures.png(figure)
    return render("bisect-body.html", found=found, picture=picture, compared=_compared(found))


def _compared(found: Bisection) -> dict[tuple[int, int], str]:
    """By the two rows of the sweep. The rest of the report does not depend on it."""
    steps = (share.clips.head(_STEPPED) for share in found.shares if share.kind == "setting")
    traced, compared = cache(found.sweep.trace), {}
    for rows in ((c.row_before, c.row_after) for clips in steps for c in clips.itertuples()):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the bad side's faults are what the page is about
                a, b = map(traced, rows)
        except WorkbenchError as error:
            warnings.warn(f"The report shows no steps for row {rows[0]}. {error}", stacklevel=2)
            continue
        if [a.text, b.text] == list(found.sweep.rows.loc[list(rows), "text"]):
            compared[rows] = pages.cell(compare(a, b))
    return compared
