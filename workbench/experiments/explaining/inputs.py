"""What `explain` needs before it may start: two runs that can be compared."""

from __future__ import annotations

from workbench.analysis.comparison import mismatches
from workbench.errors import InputError
from workbench.traces import Trace


def require_comparable(bad: Trace, good: Trace | None) -> list[str]:
    """Refuse runs that are known to differ in audio or model. Returns what cannot be known."""
    for run in filter(None, (bad, good)):
        if run.settings is None or run.backend is None:
            raise InputError(
                f"{run.title} is only a transcript. To explain it, give its audio, model, backend "
                "and settings: to `replay` in Python, or as flags on the command line."
            )
    if good is None:
        return []
    if found := mismatches(bad, good):
        raise InputError(f"{' '.join(found)} No setting can be blamed for a difference then.")
    unknown = []
    if not (bad.audio and good.audio and bad.audio.same_as(good.audio)):
        unknown.append("It cannot be known whether both runs heard the same audio.")
    if not (bad.model and good.model and bad.model.same_as(good.model)):
        unknown.append("It cannot be known whether both runs had the same weights.")
    return unknown
