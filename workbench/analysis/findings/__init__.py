"""Findings. Each kind is one module with a `find` function, and one entry here."""

from collections.abc import Callable, Iterable

from workbench.analysis.findings import fallback, loop, no_speech, prompt_echo, truncated
from workbench.analysis.findings.finding import Finding
from workbench.files import PathLike
from workbench.traces import Trace, as_trace

__all__ = ["FINDERS", "Finding", "inspect"]

# Gravest first.
FINDERS: dict[str, Callable[[Trace], Iterable[Finding]]] = {
    "loop": loop.find,
    "no-speech": no_speech.find,
    "prompt-echo": prompt_echo.find,
    "truncated": truncated.find,
    "fallback": fallback.find,
}


def inspect(run: Trace | PathLike) -> list[Finding]:
    """What is wrong in a trace, a saved trace or a transcript file, gravest kind first."""
    trace = as_trace(run)
    return [finding for find in FINDERS.values() for finding in find(trace)]
