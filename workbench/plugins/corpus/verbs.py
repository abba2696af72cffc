"""The core's `compare`, `report` and `stepper`, for a sweep, its folder or a bisection.

The core asks `takes` about everything that it is given, so this module loads nothing heavy.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.files import PathLike, expanded, writable

if TYPE_CHECKING:
    from workbench.plugins.corpus.bisect.result import Bisection
    from workbench.plugins.corpus.gate import SweepChange
    from workbench.plugins.corpus.sweep import Sweep


class CorpusResult:
    """A result about many clips. Jupyter shows it by views/templates/cells/NAME.html."""

    def _repr_html_(self) -> str:
        from workbench.plugins.corpus.views.pages import render

        return render(f"cells/{type(self).__name__.lower()}.html", result=self)


def takes(given: object) -> bool:
    if isinstance(given, str | os.PathLike):
        return os.path.isdir(expanded(given))  # noqa: PTH112  Path's own can raise
    return isinstance(given, CorpusResult)


def compare(
    a: Sweep | PathLike,
    b: Sweep | PathLike,
    *,
    reference: object = None,
    tolerance: float | None = None,
    max_error_rate: float | None = None,
) -> SweepChange:
    """Given two sweeps or their folders, the old one first: did these clips get worse?

    A rise in the error rate of up to `tolerance` points is not `worse`. A new error rate above
    `max_error_rate`, in percent, is `worse` whatever the old one was.
    """
    from workbench.plugins.corpus.gate import compare_sweeps
    from workbench.plugins.corpus.sweep import as_sweep

    if reference is not None:
        raise InputError("Sweeps are scored against their manifests, and take no reference.")
    return compare_sweeps(as_sweep(a), as_sweep(b), tolerance or 0, max_error_rate)


def report(
    subject: Sweep | Bisection | SweepChange | PathLike,
    path: PathLike,
    *,
    audio: object = False,
    redact: bool = False,
) -> Path:
    """Given a sweep, its folder, a bisection or a comparison of sweeps: one HTML page."""
    from workbench.plugins.corpus.views import pages

    if redact or (audio is not False and audio is not None):
        raise InputError("A sweep's report takes no audio or redact. Report on one of its rows.")
    return pages.write(subject, writable(path, suffixes=(".html", ".htm")))


def stepper(trace: Sweep | Bisection | PathLike) -> Any:
    """Given a sweep or its folder: a list of the worst rows, any of which opens in the stepper.

    Given a bisection, it lists the clips that each step changes.
    """
    from workbench.plugins.corpus.views.browser import browser
    from workbench.views import widgets

    return browser(trace, widgets.stepper)
