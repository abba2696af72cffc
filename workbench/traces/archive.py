"""The trace file: a zip of one JSON header and numpy arrays. See docs/trace-format.md."""

from __future__ import annotations

import dataclasses
import io
import json
import math
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.files import PathLike, replacing
from workbench.settings import DECLARATIONS, Settings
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

FORMAT = "whisper-workbench-trace"
VERSION = 1
_HEADER = "trace.json"
_FREE_BYTES = 64 << 20  # a file may always unpack to this much,
_MOST_EXPANSION = 100  # and beyond it to this many times its own size


class _Columns:
    """Arrays of one name, joined end to end, so that an attempt costs no zip entry of its own."""

    def __init__(self, joined: dict[str, np.ndarray] | None = None) -> None:
        self.joined = joined or {}
        self.parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self.sizes: dict[str, int] = defaultdict(int)

    def put(self, name: str, array: np.ndarray | None) -> list[int] | None:
        """Store an array, and return its place: offset, then shape."""
        if array is None:
            return None
        self.parts[name].append(array.ravel())
        self.sizes[name] += array.size
        return [self.sizes[name] - array.size, *array.shape]

    def get(self, name: str, place: list[int] | None) -> Any:
        if place is None:
            return None
        offset, *shape = place
        return self.joined[name][offset : offset + math.prod(shape)].reshape(shape)


_STEP_ARRAYS = ("moved_by", "overruled_by", "attention", "audio_dependence")
_ATTEMPT_NUMBERS = ("temperature", "avg_logprob", "compression_ratio", "no_speech_prob")
_PLAIN = ("backend", "profile", "emulated", "options", "versions", "name")


def save(trace: Trace, path: PathLike) -> Path:
    columns = _Columns()
    header = {
        "format": FORMAT,
        "version": VERSION,
        **{name: getattr(trace, name) for name in _PLAIN},
        "notes": trace.notes,
        "settings": trace.settings and trace.settings.to_dict(),
        "model": trace.model and dataclasses.asdict(trace.model),
        "audio": trace.audio and dataclasses.asdict(trace.audio),
        "segments": [dataclasses.asdict(segment) for segment in trace.segments],
        "windows": [_window_entry(window, columns) for window in trace.windows],
        "vocabulary": trace.spelling and _spelling_entry(trace, trace.spelling),
    }
    with replacing(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_HEADER, json.dumps(header, allow_nan=False, separators=(",", ":")))
        for name, parts in columns.parts.items():
            buffer = io.BytesIO()
            np.save(buffer, np.concatenate(parts), allow_pickle=False)
            data = buffer.getvalue()
            # Hours of digital silence would compress past what `read` is willing to unpack.
            sparse = len(data) > _FREE_BYTES // 4 and len(data) > 50 * len(zlib.compress(data, 1))
            archive.writestr(f"{name}.npy", data, zipfile.ZIP_STORED if sparse else None)
    return Path(path).expanduser()


def _window_entry(window: Window, columns: _Columns) -> dict[str, Any]:
    attempts = [
        vars(attempt)
        | {name: _finite(getattr(attempt, name)) for name in _ATTEMPT_NUMBERS}
        | {"steps": _steps_entry(attempt.steps, columns)}
        | {"beams": columns.put("beams", attempt.beams)}
        for attempt in window.attempts
    ]
    return vars(window) | {"attempts": attempts, "mel": columns.put("mel", window.mel)}


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _steps_entry(steps: Steps | None, columns: _Columns) -> dict[str, Any] | None:
    if steps is None:
        return None
    entry: dict[str, Any] = {"rules": steps.rules}
    for side, scores in (("after", steps.after), ("before", steps.before)):
        entry[side] = scores and {
            "evidence": scores.evidence,
            **{name: columns.put(name, array) for name, array in scores.arrays().items()},
        }
    return entry | {name: columns.put(name, getattr(steps, name)) for name in _STEP_ARRAYS}


def _spelling_entry(trace: Trace, spelling: Spelling) -> dict[str, Any]:
    used = sorted(token for token in trace.token_ids() if token < spelling.layout.eot)
    pieces = {token: spelling.pieces[token].hex() for token in used}
    return dataclasses.asdict(spelling.layout) | {"pieces": pieces}


def read(file: Path) -> Trace:
    try:
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            if unpacked > _FREE_BYTES + _MOST_EXPANSION * file.stat().st_size:
                raise InputError(f"{file} would unpack to {unpacked >> 20} MB; no trace does.")
            header = _header(archive, file)
            arrays = [name for name in archive.namelist() if name.endswith(".npy")]
            columns = _Columns({name[:-4]: _array(_entry(archive, name)) for name in arrays})
        trace = _trace(header, columns)
        require_consistent(trace)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise InputError(f"The trace {file} is damaged or cut short: {error}.") from None
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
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
    header = json.loads(_entry(archive, _HEADER)) if _HEADER in archive.namelist() else {}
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


def _trace(header: dict[str, Any], columns: _Columns) -> Trace:
    spelling = None
    if vocabulary := header["vocabulary"]:
        pieces = {int(token): bytes.fromhex(h) for token, h in vocabulary["pieces"].items()}
        spelling = Spelling(Layout(vocabulary["eot"], vocabulary["languages"]), pieces)
    try:
        settings = header["settings"] and Settings(**header["settings"])
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return Trace(
        segments=tuple(
            Segment(**entry | {"words": tuple(map(tuple, entry["words"]))})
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
            | {"tokens": tuple(attempt["tokens"]), "rejected_by": tuple(attempt["rejected_by"])}
            | {"steps": _steps(attempt["steps"], columns)}
            | {"beams": columns.get("beams", attempt["beams"])}
        )
        for attempt in entry["attempts"]
    )
    mel = columns.get("mel", entry["mel"])
    entry = entry | {"prompt": tuple(entry["prompt"]), "attempts": attempts, "mel": mel}
    return Window(**entry)


def _steps(entry: dict[str, Any] | None, columns: _Columns) -> Steps | None:
    def scores(side: dict[str, Any]) -> Scores:
        arrays = {name: columns.get(name, at) for name, at in side.items() if name != "evidence"}
        return Scores(Evidence(side["evidence"]), **arrays)

    if entry is None:
        return None
    return Steps(
        after=scores(entry["after"]),
        before=entry["before"] and scores(entry["before"]),
        rules=tuple(entry["rules"]),
        **{name: columns.get(name, entry[name]) for name in _STEP_ARRAYS},
    )
