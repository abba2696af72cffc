"""`compare`: two runs of one recording, side by side."""

from __future__ import annotations

from typing import Any, cast

from workbench import plugins
from workbench.analysis import comparison
from workbench.analysis.comparison import Comparison
from workbench.errors import InputError
from workbench.experiments.inspect import ReferenceText, inspect, reference_text
from workbench.files import PathLike
from workbench.traces import Trace, as_trace


def compare(
    a: Trace | PathLike,
    b: Trace | PathLike,
    *,
    reference: ReferenceText | None = None,
    **options: Any,
) -> Comparison:
    """Align two traces, saved traces or transcripts, and say what each difference is.

    With a `reference`, as text or as a file, each side is also held against that. `options` are
    for the other things that a plug-in can compare.
    """
    if verbs := plugins.taking(a, b):
        return cast(Comparison, verbs.compare(a, b, reference=reference, **options))
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{a} is no folder, and two single runs are compared with no {given[0]}.")
    a, b, said = as_trace(a), as_trace(b), reference_text(reference)
    return comparison.compare(a, b, (inspect(a, reference=said), inspect(b, reference=said)))
