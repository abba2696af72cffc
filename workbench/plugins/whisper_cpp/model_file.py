"""The ggml file of a checkpoint: the user's own, or one written once into the cache."""

import sys
from pathlib import Path

from workbench.backends.cache import converted
from workbench.checkpoints import Checkpoint, ggml_format

_NAME = "ggml-model.bin"


def model_file(checkpoint: Checkpoint) -> tuple[Path, str]:
    """The file, and the number format of its matrices."""
    if ggml_format.is_ggml(checkpoint.folder):
        return checkpoint.folder, ggml_format.GgmlWeights(checkpoint.folder).number_format
    return converted(checkpoint, "ggml", _convert) / _NAME, "f16"


def compute_type(number_format: str) -> str:
    """The nearest that a trace has a name for."""
    if number_format.startswith("f"):
        return f"float{number_format[1:]}"
    return "int8_float16" if number_format == "q8_0" else "int4_float16"


def _convert(checkpoint: Checkpoint, folder: Path) -> None:
    print("Converting the model for whisper.cpp; this happens once.", file=sys.stderr)
    ggml_format.write(checkpoint, folder / _NAME)
