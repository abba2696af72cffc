"""Reads and writes whisper.cpp's model file, so that the reference runs the very same weights.

Little-endian throughout: a header, the mel filters, the text tokens, then tensors to the end.
"""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from workbench.checkpoints.original import DIMENSIONS, dimensions, original_weights, our_name
from workbench.mel import filter_bank

if TYPE_CHECKING:
    from workbench.checkpoints import Checkpoint

_MAGIC = b"lmgg"
_BLOCK = 32  # weights that share a scale
_SCALE, _OFFSET = ("scale", "<f2"), ("offset", "<f2")
_FIFTH, _NIBBLES = ("fifth", "u1", 4), ("nibbles", "u1", 16)
# By tensor type (ggml 0.13, ggml-common.h): its name, and one weight or one block of them.
_TYPES: dict[int, tuple[str, np.dtype]] = {
    0: ("f32", np.dtype("<f4")),
    1: ("f16", np.dtype("<f2")),
    2: ("q4_0", np.dtype([_SCALE, _NIBBLES])),
    3: ("q4_1", np.dtype([_SCALE, _OFFSET, _NIBBLES])),
    6: ("q5_0", np.dtype([_SCALE, _FIFTH, _NIBBLES])),
    7: ("q5_1", np.dtype([_SCALE, _OFFSET, _FIFTH, _NIBBLES])),
    8: ("q8_0", np.dtype([_SCALE, ("bytes", "i1", _BLOCK)])),
}


def is_ggml(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == _MAGIC


def _read_ints(stream: BinaryIO, count: int) -> tuple[int, ...]:
    data = stream.read(4 * count)
    if len(data) < 4 * count:
        raise ValueError("it is cut short")
    if min(values := struct.unpack(f"<{count}i", data), default=0) < 0:
        raise ValueError("it is damaged")
    return values


def _ints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


class GgmlWeights:
    """The tensors of a file, mapped from disk and offered under Hugging Face's names."""

    def __init__(self, file: Path) -> None:
        self._stored: dict[str, tuple[np.ndarray, tuple[int, ...]]] = {}
        data = np.memmap(file, np.uint8, "r")
        with file.open("rb") as stream:
            stream.seek(len(_MAGIC))
            self._sizes = _read_ints(stream, len(DIMENSIONS) + 1)
            stream.seek(4 * math.prod(_read_ints(stream, 2)), 1)
            for _ in range(*_read_ints(stream, 1)):
                stream.seek(_read_ints(stream, 1)[0], 1)
            while stream.tell() < len(data):
                rank, length, kind = _read_ints(stream, 3)
                shape = _read_ints(stream, min(rank, 4))[::-1]
                name = our_name(stream.read(length).decode())
                if kind not in _TYPES:
                    known = ", ".join(label for label, _ in _TYPES.values())
                    raise ValueError(f"{name} has ggml's type {kind}; only {known} are read")
                dtype = _TYPES[kind][1]
                size = math.prod(shape) // (_BLOCK if dtype.names else 1) * dtype.itemsize
                if (end := stream.seek(size, 1)) > len(data):
                    raise ValueError("it is cut short")
                shape = shape[:1] if name.endswith("bias") else shape
                self._stored[name] = data[end - size : end].view(dtype), shape
        config = self.config()
        wanted = 11 + 15 * config["encoder_layers"] + 24 * config["decoder_layers"]
        if len(self._stored) < wanted:
            raise ValueError(f"it has {len(self._stored)} of the model's {wanted} tensors")

    def names(self) -> list[str]:
        return list(self._stored)

    @property
    def number_format(self) -> str:
        """Of the matrices, such as f16 or q5_1."""
        stored, _ = self._stored["decoder.embed_tokens.weight"]
        return next(label for label, dtype in _TYPES.values() if dtype == stored.dtype)

    def array(self, name: str, rows: int | None = None) -> np.ndarray:
        """One weight, or its first rows, in float32, with any quantisation undone."""
        stored, shape = self._stored[name]
        if rows is not None and rows < shape[0]:
            stored, shape = stored[: len(stored) // shape[0] * rows], (rows, *shape[1:])
        values = _dequantised(np.asarray(stored)) if stored.dtype.names else stored
        return np.array(values, np.float32).reshape(shape)

    def config(self) -> dict[str, Any]:
        """The shape, under the keys of Hugging Face's config.json."""
        return dict(zip(DIMENSIONS.values(), self._sizes, strict=False))


def _dequantised(blocks: np.ndarray) -> np.ndarray:
    parts, scale = blocks.dtype.names or (), blocks["scale"].astype(np.float32)[:, None]
    if "bytes" in parts:
        return blocks["bytes"] * scale
    levels, middle = np.hstack([blocks["nibbles"] & 15, blocks["nibbles"] >> 4]), 8
    if "fifth" in parts:
        levels, middle = levels + 16 * np.unpackbits(blocks["fifth"], 1, bitorder="little"), 16
    if "offset" in parts:
        return levels * scale + blocks["offset"][:, None]
    return (levels.astype(np.float32) - middle) * scale


def write(checkpoint: Checkpoint, file: Path) -> None:
    """Matrices are float16, as in the published files. In float32 the library aborts."""
    vocabulary, filters = checkpoint.vocabulary, filter_bank(checkpoint.mel_bins)
    with file.open("wb") as stream:
        stream.write(_MAGIC + _ints(*dimensions(checkpoint.config).values(), 1))
        stream.write(_ints(*filters.shape) + filters.astype("<f4").tobytes())
        stream.write(_ints(vocabulary.layout.eot))
        for piece in map(vocabulary.piece, range(vocabulary.layout.eot)):
            stream.write(_ints(len(piece)) + piece)
        for name, weight in original_weights(checkpoint):
            values = weight.float().numpy()
            half = values.ndim > 1 and not name.endswith("positional_embedding")
            if ".conv" in name and name.endswith("bias"):
                values = values[:, np.newaxis]
            stream.write(_ints(values.ndim, len(name), half, *values.shape[::-1]) + name.encode())
            stream.write(values.astype("<f2" if half else "<f4").tobytes())
