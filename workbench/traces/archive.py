"""The trace file: a zip of one JSON header and numpy arrays. See docs/trace-format.md.

A record is that header with its arrays in place.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError

Record = dict[str, Any]

FORMAT = "whisper-workbench-trace"
VERSION = 1
HEADER = "trace.json"
FREE_BYTES = 8 << 20  # a file may always unpack to this much,
MOST_EXPANSION = 25  # and beyond it to this many times its own size


def write(record: Record, stream: Any) -> None:
    """Arrays of one name are joined end to end, so that an attempt costs no zip entry."""
    columns: dict[str, list[np.ndarray]] = {}
    sizes: dict[str, int] = {}

    def packed(value: Any, name: str = "") -> Any:
        if isinstance(value, np.ndarray):
            columns.setdefault(name, []).append(value.ravel())
            sizes[name] = sizes.get(name, 0) + value.size
            return [sizes[name] - value.size, *value.shape]
        if isinstance(value, Mapping):
            return {key: packed(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [packed(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    header = {"format": FORMAT, "version": VERSION, **packed(record)}
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:

        def add(name: str, data: bytes) -> None:
            # Hours of digital silence would compress past what a reader is willing to unpack.
            large = len(data) > FREE_BYTES // 16
            sparse = large and 2 * len(data) > MOST_EXPANSION * len(zlib.compress(data))
            archive.writestr(name, data, zipfile.ZIP_STORED if sparse else None)

        add(HEADER, json.dumps(header, separators=(",", ":")).encode())
        for name, parts in columns.items():
            buffer = io.BytesIO()
            np.save(buffer, np.concatenate(parts, dtype=np.float16 if name == "mel" else None))
            add(f"{name}.npy", buffer.getvalue())


def read(file: Path) -> tuple[Record, dict[str, np.ndarray]]:
    """The header, and the joined arrays that it points into."""
    try:
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
            if unpacked > FREE_BYTES + MOST_EXPANSION * file.stat().st_size:
                raise InputError(f"{file} would unpack to {unpacked >> 20} MB; no trace does.")
            names = archive.namelist()
            header = json.loads(_entry(archive, HEADER)) if HEADER in names else {}
            if header.get("format") != FORMAT:
                raise InputError(f"{file} is a zip file, but not a trace.")
            if header["version"] > VERSION:
                raise too_new(file, f"format {header['version']}")
            arrays = {n[:-4]: _array(_entry(archive, n)) for n in names if n.endswith(".npy")}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise InputError(f"The trace {file} is damaged or cut short: {error}.") from None
    return header, arrays


def too_new(file: Path, detail: str) -> InputError:
    return InputError(f"{file} is from a newer release ({detail}). Upgrade whisper-workbench.")


def _entry(archive: zipfile.ZipFile, name: str) -> bytes:
    """An entry's bytes, never unpacking more than it declares."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is not deflated")
    with archive.open(info) as stream:
        return stream.read(info.file_size)


def _array(data: bytes) -> np.ndarray:
    """A view of `data`: unlike `np.load`, this allocates nothing on the header's word."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    _, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "fiu":
        raise ValueError(f"an array holds {dtype}, not numbers")
    return np.frombuffer(data, dtype, offset=stream.tell())
