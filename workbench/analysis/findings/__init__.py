"""Findings. Each module here registers its kinds with `@finder`."""

import pkgutil
from importlib import import_module

from workbench.analysis.findings.finding import FINDERS, Finding
from workbench.files import PathLike
from workbench.traces import Trace, as_trace

__all__ = ["FINDERS", "Finding", "inspect"]


def inspect(run: Trace | PathLike) -> list[Finding]:
    """What is wrong in a trace, a saved trace or a transcript file, gravest kind first."""
    trace = as_trace(run)
    finders = sorted(FINDERS.values(), key=lambda finder: finder.rank)
    return [finding for finder in finders for finding in finder.find(trace)]


for _found in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_found.name}")
