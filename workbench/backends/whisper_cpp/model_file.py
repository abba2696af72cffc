"""The ggml file of a checkpoint: the user's own, or one written once into the cache."""

from __future__ import annotations

import struct
import sys
from pathlib import Path

import numpy as np

from workbench.backends.cache import converted
from workbench.backends.original_weights import dimensions, original_weights
from workbench.checkpoints import Checkpoint
from workbench.mel import filter_bank

_MAGIC, _FLOAT16 = 0x67676D6C, 1
_NAME = "ggml-model.bin"


def model_file(checkpoint: Checkpoint) -> tuple[Path, str]:
    """The file, and its number format."""
    return converted(checkpoint, "ggml", _write) / _NAME, "float16"


def _ints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def _write(checkpoint: Checkpoint, folder: Path) -> None:
    """Matrices are float16, as in the published files. In float32 the library aborts."""
    print("Converting the model for whisper.cpp; this happens once.", file=sys.stderr)
    vocabulary, filters = checkpoint.vocabulary, filter_bank(checkpoint.mel_bins)
    with (folder / _NAME).open("wb") as file:
        file.write(_ints(_MAGIC, *dimensions(checkpoint).values(), _FLOAT16))
        file.write(_ints(*filters.shape) + filters.astype("<f4").tobytes())
        file.write(_ints(vocabulary.layout.eot))
        for piece in map(vocabulary.piece, range(vocabulary.layout.eot)):
            file.write(_ints(len(piece)) + piece)
        for name, weight in original_weights(checkpoint):
            values = weight.float().numpy()
            half = values.ndim > 1 and not name.endswith("positional_embedding")
            if ".conv" in name and name.endswith("bias"):
                values = values[:, np.newaxis]
            file.write(_ints(values.ndim, len(name), half, *values.shape[::-1]) + name.encode())
            file.write(values.astype("<f2" if half else "<f4").tobytes())
