"""`compare`: two runs of one recording, or two sweeps of one corpus."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, TypeGuard, overload

from workbench.errors import InputError
from workbench.experiments import inspect
from workbench.files import PathLike, expanded
from workbench.traces import Trace

if TYPE_CHECKING:
    from workbench.analysis.comparison import Comparison
    from workbench.plugins.corpus.gate import SweepChange
    from workbench.plugins.corpus.results import Sweep


def is_swept(given: object) -> TypeGuard[Any]:
    """Whether this is a folder, or a result about a corpus. It loads no pandas to tell."""
    if isinstance(given, str | os.PathLike):
        return os.path.isdir(expanded(given))  # noqa: PTH112  Path's own can raise
    return type(given).__name__ in ("Sweep", "Bisection", "SweepChange")


@overload
def compare(
    a: Trace, b: Trace | PathLike, *, reference: inspect.ReferenceText | None = None
) -> Comparison: ...
@overload
def compare(
    a: Trace | Sweep | PathLike,
    b: Trace | Sweep | PathLike,
    *,
    reference: inspect.ReferenceText | None = None,
    tolerance: float | None = None,
) -> Comparison | SweepChange: ...
def compare(
    a: Trace | Sweep | PathLike,
    b: Trace | Sweep | PathLike,
    *,
    reference: inspect.ReferenceText | None = None,
    tolerance: float | None = None,
) -> Comparison | SweepChange:
    """Align two traces, saved traces or transcripts, and say what each difference is.

    With a `reference`, as text or as a file, each side is also held against that.

    Given two sweeps or their folders, the old one first, it gives the paired change in error rate
    and the clips that got worse. A rise of up to `tolerance` points is not `worse`.
    """
    sides: tuple[Any, Any] = a, b
    if not any(map(is_swept, sides)):
        if tolerance is not None:
            raise InputError(f"A tolerance is for two sweep folders, and {a} is no folder.")
        return inspect.compare(*sides, reference=reference)
    from workbench.plugins.corpus.gate import compare_sweeps
    from workbench.plugins.corpus.saved import as_sweep

    if reference is not None:
        raise InputError("Sweeps are scored against their manifests, and take no reference.")
    return compare_sweeps(as_sweep(sides[0]), as_sweep(sides[1]), tolerance or 0)
