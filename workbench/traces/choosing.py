"""Picks one attempt of a trace, or says why there is none."""

from workbench.errors import InputError
from workbench.traces.values import Trace


def attempt_index(trace: Trace, window: int, attempt: int | None) -> int:
    """Without `attempt`, the one that was kept, or the last if the window was dropped."""
    if trace.spelling is None or not trace.windows:
        raise InputError(f"{trace.title} has no steps to show: it is a transcript, or empty.")
    if window not in range(len(trace.windows)):
        raise InputError(
            f"There is no window {window!r}; they go from 0 to {len(trace.windows) - 1}."
        )
    last, kept = len(trace.windows[window].attempts) - 1, trace.windows[window].kept
    if attempt is None:
        return last if kept is None else kept
    if attempt not in range(last + 1):
        raise InputError(f"Window {window} has no attempt {attempt!r}; they go from 0 to {last}.")
    return attempt


def nearest_window(trace: Trace, seconds: float) -> int:
    """The window that holds this moment, or else the one that starts closest to it."""

    def distance(index: int) -> tuple[bool, float]:
        window = trace.windows[index]
        return not window.start <= seconds < window.end, abs(window.start - seconds)

    return min(range(len(trace.windows)), key=distance)
