"""A bisection's page: the answer, the waterfall, and the clips under each step."""

from __future__ import annotations

import warnings
from functools import cache

from workbench.errors import WorkbenchError
from workbench.experiments.inspect import compare
from workbench.plugins.corpus.bisect.result import Bisection
from workbench.plugins.corpus.views.bisect_plot import png
from workbench.views.pages import cell, render

_STEPPED = 2  # clips of each setting that are decoded again, to show their steps


def body(found: Bisection) -> str:
    return render("bisect-body.html", found=found, picture=png(found), compared=_compared(found))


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
            compared[rows] = cell(compare(a, b))
    return compared
