"""The trace file: a zip of one JSON header and numpy arrays. See docs/trace-format.md."""

from __future__ import annotations

import dataclasses
import io
import json
import math
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.files import PathLike, replacing
from workbench.settings import DECLARATIONS, Settings
from workbench.standalone.capture import (
    FORMAT,
    FREE_BYTES,
    HEADER,
    MOST_EXPANSION,
    VERSION,
    Record,
    write,
)
from workbench.traces.validity import require_consistent
from workbench.traces.values import (
    Attempt,
    AudioInfo,
    Evidence,
    ModelInfo,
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


def save(trace: Trace, path: PathLike) -> Path:
    record = {
        **{name: getattr(trace, name) for name in _PLAIN},
        "notes": trace.notes,
        "settings": trace.settings and trace.settings.to_dict(),
        "model": trace.model and dataclasses.asdict(trace.model),
        "audio": trace.audio and dataclasses.asdict(trace.audio),
        "segments": [dataclasses.asdict(segment) for segment in trace.segments],
        "windows": [_window_entry(window) for window in trace.windows],
        "vocabulary": trace.spelling and _spelling_entry(trace, trace.spelling),
    }
    with replacing(path) as stream:
        write(record, stream)
    return Path(path).expanduser()


def _window_entry(window: Window) -> dict[str, Any]:
    attempts = [vars(a) | {"steps": a.steps and _steps_entry(a.steps)} for a in window.attempts]
    return vars(window) | {"attempts": attempts}


def _steps_entry(steps: Steps) -> dict[str, Any]:
    return vars(steps) | {"after": vars(steps.after), "before": steps.before and vars(steps.before)}


def _spelling_entry(trace: Trace, spelling: Spelling) -> dict[str, Any]:
    used = sorted(token for token in trace.token_ids() if token < spelling.layout.eot)
    pieces = {token: spelling.pieces[token].hex() for token in used}
    return dataclasses.asdict(spelling.layout) | {"pieces": pieces}


def read(file: Path) -> Trace:
    try:
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            if unpacked > FREE_BYTES + MOST_EXPANSION * file.stat().st_size:
                raise InputError(f"{file} would unpack to {unpacked >> 20} MB; no trace does.")
            header = _header(archive, file)
            arrays = [name for name in archive.namelist() if name.endswith(".npy")]
            columns = _Columns({name[:-4]: _array(_entry(archive, name)) for name in arrays})
        trace = from_record(header, columns)
        require_consistent(trace)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise InputError(f"The trace {file} is damaged or cut short: {error}.") from None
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


def _entry(archive: zipfile.ZipFile, name: str) -> bytes:
    """An entry's bytes, never unpacking more than it declares."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is not deflated")
    with archive.open(info) as stream:
        return stream.read(info.file_size)


def _header(archive: zipfile.ZipFile, file: Path) -> dict[str, Any]:
    header = json.loads(_entry(archive, HEADER)) if HEADER in archive.namelist() else {}
    if header.get("format") != FORMAT:
        raise InputError(f"{file} is a zip file, but not a trace.")
    newer = (header["settings"] or {}).keys() - DECLARATIONS.keys()
    if header["version"] > VERSION or newer:
        detail = f"settings {sorted(newer)}" if newer else f"format {header['version']}"
        raise InputError(f"{file} is from a newer release ({detail}). Upgrade whisper-workbench.")
    return dict(header)


def _array(data: bytes) -> np.ndarray:
    """A view of `data`: unlike `np.load`, this allocates nothing on the header's word."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    _, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "fiu":
        raise ValueError(f"an array holds {dtype}, not numbers")
    return np.frombuffer(data, dtype, offset=stream.tell())


def from_record(header: Record, columns: _Columns | None = None) -> Trace:
    """What a record leaves out has its default."""
    spelling, columns = None, columns or _Columns()
    if vocabulary := header["vocabulary"]:
        pieces = {int(token): bytes.fromhex(h) for token, h in vocabulary["pieces"].items()}
        spelling = Spelling(Layout(vocabulary["eot"], vocabulary["languages"]), pieces)
    try:
        settings = header["settings"] and Settings(**header["settings"])
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return Trace(
        segments=tuple(
            Segment(**entry | {"words": tuple(map(tuple, entry.get("words", ())))})
            for entry in header["segments"]
        ),
        windows=tuple(_window(entry, columns) for entry in header["windows"]),
        spelling=spelling,
        settings=settings,
        model=header["model"] and ModelInfo(**header["model"]),
        audio=header["audio"] and AudioInfo(**header["audio"]),
        notes=tuple(header["notes"]),
        **{name: header[name] for name in _PLAIN},
    )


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
