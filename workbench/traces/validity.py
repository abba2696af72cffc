"""What must hold in a trace that was read from a file, so that nothing downstream trips."""

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from workbench.languages import CODES
from workbench.traces.values import Attempt, Trace


def require_consistent(trace: Trace) -> None:
    """Raise ValueError, naming the first thing that is wrong."""
    _require_types(trace)
    if trace.windows and (trace.spelling is None or trace.settings is None):
        raise ValueError("it has windows but no vocabulary or settings")
    for segment in trace.segments:
        if segment.window is not None and not 0 <= segment.window < len(trace.windows):
            raise ValueError("a segment belongs to no window")
    for window in trace.windows:
        if not window.attempts or not 0 <= (window.kept or 0) < len(window.attempts):
            raise ValueError("a window keeps an attempt that it does not have")
        if window.mel is not None and window.mel.ndim != 2:
            raise ValueError("a spectrogram does not have two axes")
        for attempt in window.attempts:
            _require_steps(attempt)
    if spelling := trace.spelling:
        if not 0 <= spelling.layout.languages <= len(CODES):
            raise ValueError("its vocabulary has an impossible number of languages")
        for token in trace.token_ids():
            if token < spelling.layout.eot and token not in spelling.pieces:
                raise ValueError(f"token {token} has no spelling")


def _require_steps(attempt: Attempt) -> None:
    if attempt.beams is not None and attempt.beams.shape[2:] != (3,):
        raise ValueError("the beams have the wrong shape")
    if (steps := attempt.steps) is None:
        return
    rows = len(attempt.chosen(0))
    table = (rows, max(2, steps.after.ids.shape[-1]))
    arrays = [*steps.after.arrays().items(), *vars(steps).items()]
    arrays += steps.before.arrays().items() if steps.before else []
    for name, array in arrays:
        shape = table if name in ("ids", "logits", "moved_by") else (rows,)
        if isinstance(array, np.ndarray) and array.shape != shape:
            raise ValueError(f"{name} has the shape {array.shape}, for {rows} steps")
    for array in (steps.moved_by, steps.overruled_by):
        if array is not None and array.size and array.max() >= len(steps.rules):
            raise ValueError("a step names a rule that the attempt does not have")


_hints: Callable[[Any], dict[str, Any]] = cache(typing.get_type_hints)


def _require_types(value: Any) -> None:
    for name, hint in _hints(type(value)).items():
        if not _fits(getattr(value, name), hint):
            raise ValueError(f"{type(value).__name__}.{name} has the wrong type")


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, argument) for argument in arguments)
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(hints) == len(value) and all(map(_fits, value, hints))
    if origin is Mapping:
        return isinstance(value, Mapping)
    if not isinstance(value, (int, float) if hint is float else hint):
        return False
    if dataclasses.is_dataclass(value) and type(value).__name__ != "Settings":
        _require_types(value)
    return True
