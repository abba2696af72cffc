"""From a record to a `Trace`, and what must hold in one that was read from a file."""

from __future__ import annotations

import dataclasses
import math
import re
import types
import typing
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.languages import CODES
from workbench.settings import DECLARATIONS, Settings
from workbench.traces import archive
from workbench.traces.archive import Record
from workbench.traces.hearing import Hearing, Passage, Support
from workbench.traces.values import (
    Attempt,
    AudioInfo,
    Evidence,
    ModelInfo,
    Override,
    Scores,
    Segment,
    Steps,
    Trace,
    Window,
)
from workbench.vocabulary import Layout, Spelling

_STEP_ARRAYS = ("moved_by", "overruled_by", "attention", "audio_dependence")


_PLAIN = ("backend", "profile", "emulated", "options", "versions", "name")


class _Columns:
    """The arrays of a file, from which each attempt takes its part."""

    def __init__(self, joined: dict[str, np.ndarray] | None = None) -> None:
        self.joined, self.taken = joined or {}, Counter[str]()

    def get(self, name: str, place: list[int] | np.ndarray | None) -> Any:
        """`place` is an offset, then a shape. A record in memory has the array itself."""
        if place is None or isinstance(place, np.ndarray):
            return place
        offset, *shape = place
        self.taken[name] += math.prod(shape)
        # Else a short header could name one large array any number of times.
        if min(place) < 0 or self.taken[name] > self.joined[name].size:
            raise ValueError(f"it refers to more of {name} than it holds")
        return self.joined[name][offset : offset + math.prod(shape)].reshape(shape)


def read(file: Path) -> Trace:
    try:
        header, arrays = archive.read(file)
        if newer := sorted((header["settings"] or {}).keys() - DECLARATIONS.keys()):
            raise archive.too_new(file, f"settings {newer}")
        trace = from_record(header, _Columns(arrays))
        require_consistent(trace)
    except InputError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
        OverflowError,
    ) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"The trace {file} is damaged: {reason}.") from None
    return trace


def from_record(header: Record, columns: _Columns | None = None) -> Trace:
    """What a record leaves out has its default."""
    spelling, columns = None, columns or _Columns()
    if vocabulary := header["vocabulary"]:
        pieces = {int(token): bytes.fromhex(h) for token, h in vocabulary["pieces"].items()}
        spelling = Spelling(Layout(vocabulary["eot"], vocabulary["languages"]), pieces)
    try:
        settings = None if header["settings"] is None else Settings(**header["settings"])
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None
    numbers, cues = header.get("segment_numbers") or repeat({}), header.get("cues") or repeat(None)
    return Trace(
        segments=tuple(map(_segment, header["segments"], numbers, cues)),
        hearing=_hearing(header["hearing"]) if header.get("hearing") else None,
        stated_language=header.get("stated_language"),
        windows=tuple(_window(entry, columns) for entry in header["windows"]),
        spelling=spelling,
        settings=settings,
        model=header["model"] and ModelInfo(**header["model"], sketch=header.get("model_sketch")),
        audio=header["audio"] and AudioInfo(**header["audio"]),
        notes=tuple(header["notes"]),
        overrides=tuple(_overrides(header)),
        **{name: header[name] for name in _PLAIN},
    )


def _overrides(header: Record) -> Iterator[Override]:
    if "overrides" in header:
        for entry in header["overrides"]:
            yield Override(**entry | {"tokens": tuple(entry["tokens"])})
        return
    # Before 0.3.0 a branch told them in its notes, and a ban's ids in the name of its rule.
    attempts = [attempt for window in header["windows"] for attempt in window["attempts"]]
    rules = [rule for attempt in attempts for rule in (attempt.get("steps") or {}).get("rules", ())]
    ban_rules = (re.fullmatch(r"ban \w+ step \d+: ([\d ]+)", rule) for rule in rules)
    bans = (tuple(map(int, rule[1].split())) for rule in ban_rules if rule)
    for note in header["notes"]:
        if told := re.match(
            r"A branch of .*?\): (.*) (forced|banned) (at|from) step (\d+)\. ", note
        ):
            labels, done, when, step = told.groups()
            tokens = next(bans, ()) if done == "banned" else ()
            yield Override(int(step), tokens, labels, done == "banned", when == "from")


def _segment(entry: Record, numbers: Record, cue: int | None) -> Segment:
    fields: Record = entry | numbers | {"words": tuple(map(tuple, entry.get("words", ())))}
    fields |= {k: tuple(v) for k, v in numbers.items() if isinstance(v, list)}
    fields["cue"] = cue
    return Segment(**fields)


def _hearing(entry: Record) -> Hearing:
    """Traces of 067981b lack the later fields, which keep their defaults."""
    return Hearing(
        **_frozen(entry)
        | {
            "passages": tuple(Passage(**_frozen(each)) for each in entry["passages"]),
            "support": tuple(Support(**_frozen(each)) for each in entry["support"]),
        }
    )


def _frozen(value: Any) -> Any:
    """With tuples where JSON has lists."""
    if isinstance(value, dict):
        return {key: _frozen(each) for key, each in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _window(entry: dict[str, Any], columns: _Columns) -> Window:
    attempts = tuple(
        Attempt(
            **attempt
            | {"tokens": tuple(attempt["tokens"])}
            | {"rejected_by": tuple(attempt.get("rejected_by", ()))}
            | {"steps": read_steps(attempt["steps"], columns)}
            | {"beams": columns.get("beams", attempt.get("beams"))}
        )
        for attempt in entry["attempts"]
    )
    mel = columns.get("mel", entry["mel"])
    entry = entry | {"prompt": tuple(entry["prompt"]), "attempts": attempts, "mel": mel}
    return Window(**entry)


def read_steps(entry: Record | None, columns: _Columns | None = None) -> Steps | None:
    stored = columns or _Columns()

    def scores(side: dict[str, Any]) -> Scores:
        arrays = {name: stored.get(name, at) for name, at in side.items() if name != "evidence"}
        return Scores(Evidence(side["evidence"]), **arrays)

    if entry is None:
        return None
    return Steps(
        after=scores(entry["after"]),
        before=entry["before"] and scores(entry["before"]),
        rules=tuple(entry.get("rules", ())),
        **{name: stored.get(name, entry.get(name)) for name in _STEP_ARRAYS},
    )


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
