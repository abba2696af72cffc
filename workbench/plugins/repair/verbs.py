"""The core's `report`, for a repair."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.files import PathLike

if TYPE_CHECKING:
    from workbench.plugins.repair.result import Repair


def takes(given: object) -> bool:
    """The core asks about everything, so this loads nothing: with no module, there is no repair."""
    result = sys.modules.get(f"{__package__}.result")
    return result is not None and isinstance(given, result.Repair)


def report(subject: Repair, path: PathLike, *, audio: object = False, redact: bool = False) -> Path:
    """Given a repair: one HTML page that lists its edits, each with its audio."""
    from workbench.plugins.repair import views

    if redact:
        raise InputError("A repair's report is its text and its audio, so it cannot be redacted.")
    return views.write(subject, path)


def compare(*given: object, **options: object) -> None:
    raise InputError("A repair is no run. Save it, and give the file.")


stepper = compare
