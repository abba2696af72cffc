"""The notebook's widgets. The kernel sends plain data, and the scripts in static/ draw it."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from workbench.audio import AudioSource
from workbench.errors import InputError
from workbench.files import PathLike
from workbench.traces import Trace, as_trace
from workbench.traces.choosing import attempt_index

if TYPE_CHECKING:
    from workbench.views.widgets.stepping import Stepper


def _require_widgets() -> None:
    if find_spec("anywidget") is None:
        raise InputError("The widgets need anywidget: pip install 'whisper-workbench[lab]'.")


def stepper(
    trace: Trace | PathLike,
    other: Trace | PathLike | None = None,
    *,
    window: int | None = None,
    attempt: int | None = None,
    step: int | None = None,
    audio: AudioSource | None = None,
) -> Stepper:
    """A debugger for one run, or for two side by side.

    Unless told where, it opens at the gravest finding. `audio` is the recording, for listening,
    if the trace was made elsewhere.
    """
    _require_widgets()
    from workbench.views.widgets.stepping import Stepper

    runs = {"A": as_trace(trace)} | ({} if other is None else {"B": as_trace(other)})
    attempt_index(runs["A"], window or 0, attempt)
    widget = Stepper()
    widget.load(runs, audio)
    if (window, attempt, step) != (None, None, None):
        widget.go(window=window or 0, attempt=attempt, step=step or 0)
    return widget
