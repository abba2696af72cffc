"""The two ways a call can fail, and the wording they share."""

import difflib
import warnings
from collections.abc import Iterable
from typing import Any


class WorkbenchError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 2


class InputError(WorkbenchError, ValueError):
    """A file, name or value that cannot be used."""


class EngineError(WorkbenchError, RuntimeError):
    """An engine, server or download that failed.

    `partial` is the `Trace` of the windows that were done by then, or None if there were none.
    """

    exit_status = 3
    partial: Any = None


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    message = f"Unknown {what} {name!r}."
    if nearest:
        message += f" Did you mean {nearest[0]!r}?"
    if 0 < len(names) <= 16:
        message += f" Choose from: {', '.join(names)}."
    return InputError(message)


def warn_about(source: object, doubt: str) -> None:
    """For an input that was read, but perhaps not as it was meant."""
    warnings.warn(f"{source}: {doubt}", stacklevel=2)
