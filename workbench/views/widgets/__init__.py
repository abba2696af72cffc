"""The notebook's widgets. The kernel sends plain data, and the scripts in static/ draw it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import plugins
from workbench.audio import AudioSource
from workbench.errors import InputError
from workbench.files import PathLike
from workbench.traces import Trace, as_trace
from workbench.traces.values import attempt_index

if TYPE_CHECKING:
    from workbench.views.widgets.bench_panel import Bench


def _require_widgets() -> None:
    if find_spec("anywidget") is None:
        raise InputError("The widgets need anywidget: pip install anywidget jupyterlab.")


def stepper(
    trace: Trace | PathLike,
    other: Trace | PathLike | None = None,
    *,
    window: int | None = None,
    attempt: int | None = None,
    step: int | None = None,
    audio: AudioSource | None = None,
) -> Any:
    """A debugger for one run, or for two side by side.

    Unless told where, it opens at the gravest finding. `audio` is the recording, for listening,
    if the trace was made elsewhere.
    """
    _require_widgets()
    from workbench.views.widgets.stepper_panel import Stepper

    if verbs := plugins.taking(trace):
        return verbs.stepper(trace)
    if not isinstance(trace, Trace | str | os.PathLike):
        raise InputError(f"Give a trace or its file, not {type(trace).__name__}.")
    runs = {"A": as_trace(trace)} | ({} if other is None else {"B": as_trace(other)})
    if runs["A"].hearing is None:  # a transcript that was heard has its findings to show
        attempt_index(runs["A"], window or 0, attempt)
    widget = Stepper()
    widget.load(runs, audio)
    if (window, attempt, step) != (None, None, None):
        widget.go(window=window or 0, attempt=attempt, step=step or 0)
    return widget


def bench(
    audio: AudioSource | None = None,
    a: Mapping[str, Any] | Trace | PathLike | None = None,
    b: Mapping[str, Any] | Trace | PathLike | None = None,
    *,
    model: str | Path = "tiny",
    language: str | None = None,
) -> Bench:
    """A live A/B, which opens on what is wrong, why, and the fix. It needs no argument.

    A side is a trace, a saved one, or keywords of `trace`, such as `{"beam_size": 4}`. A starts
    as trtllm and B as faster-whisper. `model` and `language` hold for both.
    """
    _require_widgets()
    from workbench.views.widgets.bench_panel import Bench
    from workbench.views.widgets.controls import BenchSide

    setups = {}
    for side, backend, given in (("A", "trtllm", a), ("B", "faster-whisper", b)):
        shared = {"backend": backend, "model": model} | ({"language": language} if language else {})
        if given is None or isinstance(given, Mapping):
            setups[side] = BenchSide.given({**shared, **(given or {})})
        else:
            setups[side] = BenchSide.given(shared).showing(as_trace(given))
    return Bench(setups, audio)
