"""What a report or a summary is about, whichever form it was given in."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeGuard

from workbench.analysis.comparison import Comparison, compare
from workbench.errors import InputError
from workbench.experiments.explaining.explanation import Explanation
from workbench.files import PathLike
from workbench.traces import Trace, as_trace
from workbench.views.pages import Shown

if TYPE_CHECKING:
    from workbench.experiments.sweeping.results import Sweep

Subject = Explanation | Comparison | Trace | PathLike | Sequence[Trace | PathLike]


def is_sweep(subject: object) -> TypeGuard[Sweep]:
    """Tested without importing it, since that would load pandas for every report."""
    results = sys.modules.get("workbench.experiments.sweeping.results")
    return results is not None and isinstance(subject, results.Sweep)


def sources_of(subject: object) -> Sequence[Trace | PathLike]:
    if isinstance(subject, Explanation):
        return [subject.bad, subject.good] if subject.good else [subject.bad]
    if isinstance(subject, Comparison):
        return [subject.a, subject.b]
    sources: Sequence[Any] = subject if isinstance(subject, list | tuple) else [subject]
    for source in sources:
        if not isinstance(source, Trace | str | os.PathLike):
            kind = type(source).__name__
            raise InputError(
                f"Give an explanation, a comparison, traces or their files, not {kind}."
            )
    if not sources:
        raise InputError("There is nothing to report on.")
    return sources


@dataclass(frozen=True)
class Matter:
    runs: list[Shown]
    comparison: Comparison | None  # of two runs
    explanation: Explanation | None

    @classmethod
    def of(cls, subject: object) -> Matter:
        traces = [as_trace(source) for source in sources_of(subject)]
        comparison = compare(*traces) if len(traces) == 2 else None
        runs = Shown.pair(comparison) if comparison else [Shown.alone(trace) for trace in traces]
        return cls(runs, comparison, subject if isinstance(subject, Explanation) else None)
