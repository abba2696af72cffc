"""`report`: one HTML file that needs no kernel and no network."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from workbench.analysis.comparison import Comparison, compare
from workbench.errors import InputError
from workbench.experiments.explaining.explanation import Explanation
from workbench.files import PathLike, replacing, writable
from workbench.traces import Trace, as_trace
from workbench.views.fonts import embedded_font
from workbench.views.pages import Shown, render

Subject = Explanation | Comparison | Trace | PathLike | Sequence[Trace | PathLike]


def report(subject: Subject, path: PathLike) -> Path:
    """Write a report on an explanation, a comparison, or traces. Two traces are compared."""
    explanation = subject if isinstance(subject, Explanation) else None
    sources: Sequence[Trace | PathLike]
    if isinstance(subject, Explanation):
        sources = [subject.bad, subject.good] if subject.good else [subject.bad]
    elif isinstance(subject, Comparison):
        sources = [subject.a, subject.b]
    else:
        sources = [subject] if isinstance(subject, Trace | str | os.PathLike) else subject
    file = writable(path, keep=tuple(s for s in sources if not isinstance(s, Trace)))
    traces = [as_trace(source) for source in sources]
    comparison = compare(*traces) if len(traces) == 2 else None
    runs = Shown.pair(comparison) if comparison else [Shown.alone(trace) for trace in traces]
    if not runs:
        raise InputError("There is nothing to report on.")
    body = render("report-body.html", explanation=explanation, comparison=comparison, runs=runs)
    page = render("report.html", body=body, runs=runs, font=embedded_font(body))
    with replacing(file) as stream:
        stream.write(page.encode(errors="replace"))
    return file
