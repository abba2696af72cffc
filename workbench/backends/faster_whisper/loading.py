"""A checkpoint as a `WhisperModel`: converted for CTranslate2, and loaded where that can run."""

from __future__ import annotations

import copy
import ctypes
import errno
import json
import sys
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import ctranslate2
from faster_whisper import WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor
from packaging.version import Version

from workbench.backends.cache import converted
from workbench.checkpoints import Checkpoint
from workbench.errors import EngineError, InputError

_FILES = (
    "model.bin",
    "config.json",
    "vocabulary.json",
    "tokenizer.json",
    "preprocessor_config.json",
)


def converted_folder(checkpoint: Checkpoint) -> Path:
    if checkpoint.converted:
        return checkpoint.folder
    if checkpoint.folder.is_file():
        raise InputError(
            f"faster-whisper cannot load {checkpoint.folder}, a ggml file. Emulate it."
        )
    return converted(checkpoint, "ctranslate2", _convert, _FILES)


def _convert(checkpoint: Checkpoint, folder: Path) -> None:
    print("Converting the model for CTranslate2; this happens once.", file=sys.stderr)
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            """It may pass `dtype`, which transformers before 4.56 knows by another name."""
            dtype = options.pop("dtype", None) or options.pop("torch_dtype", None)
            return model_class.from_pretrained(name, **options).to(dtype)

    try:
        Converter(str(checkpoint.folder)).convert(str(folder), force=True)
    except Exception as error:  # transformers raises whatever the checkpoint provokes
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # the cache has another place to try
        raise EngineError(f"CTranslate2 could not convert {checkpoint.folder}: {error}") from error
    # Without these two, faster-whisper assumes tiny's tokenizer and 80 mel bins.
    (folder / "tokenizer.json").write_text(checkpoint.vocabulary.tokenizer.to_str(), "utf-8")
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"feature_size": checkpoint.mel_bins})
    )


def device_for(device: str) -> str:
    """CTranslate2's own "auto" asks only whether a driver sees a GPU."""
    if device != "auto":
        return device
    if not ctranslate2.get_cuda_device_count():
        return "cpu"
    for library in _libraries():
        try:
            ctypes.CDLL(library, winmode=0)  # 0 searches PATH on Windows, as CTranslate2 does
        except OSError:
            warnings.warn(
                f"This machine has a GPU, but not {library}, which CTranslate2 needs to use it. "
                "faster-whisper runs on the CPU.",
                stacklevel=2,
            )
            return "cpu"
    return "cuda"


def _libraries() -> list[str]:
    """It loads these only in its first computation, and a missing cuDNN ends the process."""
    windows = sys.platform == "win32"
    names = ["cublas64_12.dll" if windows else "libcublas.so.12"]
    if Version(ctranslate2.__version__) < Version("4.6.3"):
        names.append("cudnn_ops64_9.dll" if windows else "libcudnn_ops.so.9")
    return names


def nearest_precision(compute_type: str, device: str) -> str:
    """The closest that this machine has: a CPU keeps int8 weights, but no 16-bit floats."""
    on_gpu = device_for(device) != "cpu" and ctranslate2.get_cuda_device_count() > 0
    supported = ctranslate2.get_supported_compute_types("cuda" if on_gpu else "cpu")
    choices = [compute_type, "int8_float32"] if compute_type.startswith("int8") else [compute_type]
    return next((choice for choice in choices if choice in supported), "float32")


@lru_cache(maxsize=2)
def _loaded(
    folder: Path, checkpoint: Checkpoint, device: str, compute_type: str, threads: int
) -> Any:
    kind, _, index = device.partition(":")
    # Files handed over in memory are the only way to supply a tokenizer that the folder lacks.
    files = None
    if not (folder / "tokenizer.json").is_file():
        files = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
        files["tokenizer.json"] = checkpoint.vocabulary.tokenizer.to_str().encode()
    try:
        return WhisperModel(str(folder), kind, int(index or 0), compute_type, threads, files=files)
    except ValueError as error:
        if "compute type" not in str(error):
            raise InputError(f"CTranslate2 cannot load {folder} on {device}: {error}") from None
        supported = ", ".join(sorted(ctranslate2.get_supported_compute_types(kind)))
        raise InputError(
            f"CTranslate2 cannot compute in {compute_type} on this {kind}. "
            f"Choose from: {supported}."
        ) from None
    except RuntimeError as error:
        raise EngineError(f"CTranslate2 failed to load {folder}: {error}") from error


def whisper_model(
    checkpoint: Checkpoint, device: str = "auto", compute_type: str = "default", threads: int = 0
) -> Any:
    """A `WhisperModel` of one's own, over weights that stay loaded."""
    model = copy.copy(
        _loaded(converted_folder(checkpoint), checkpoint, device_for(device), compute_type, threads)
    )
    # A fresh one, because `chunk_length` changes the extractor for good.
    model.feature_extractor = FeatureExtractor(feature_size=checkpoint.mel_bins)
    return model


def unload() -> None:
    _loaded.cache_clear()
