"""A checkpoint in CTranslate2's format, converted once and kept in the user's cache."""

import atexit
import hashlib
import json
import os
import shutil
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from workbench.checkpoints import Checkpoint
from workbench.errors import EngineError


def cache_folder() -> Path:
    return Path(
        os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir("whisper-workbench")
    )


@cache
def _scratch_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="whisper-workbench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def converted_folder(checkpoint: Checkpoint) -> Path:
    if checkpoint.converted:
        return checkpoint.folder
    name = hashlib.sha256(repr((checkpoint.folder, checkpoint.stamp)).encode()).hexdigest()[:16]
    target = cache_folder() / "ctranslate2" / name
    try:
        return _convert_once(checkpoint, target)
    except OSError as error:
        warnings.warn(
            f"Cannot write to {target.parent} ({error.strerror}), so the converted model is kept "
            "for this process only. Set WORKBENCH_CACHE to a writable folder.",
            stacklevel=2,
        )
        return _convert_once(checkpoint, _scratch_folder() / name)


def _convert_once(checkpoint: Checkpoint, target: Path) -> Path:
    """`target` appears whole or not at all, however many processes want it."""
    if target.is_dir():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.is_dir():
            draft = target.with_suffix(".part")
            _convert(checkpoint, draft)
            draft.rename(target)
    return target


def _convert(checkpoint: Checkpoint, folder: Path) -> None:
    print("Converting the model for CTranslate2; this happens once.", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            """It may pass `dtype`, which transformers before 4.56 knows by another name."""
            dtype = options.pop("dtype", None) or options.pop("torch_dtype", None)
            return model_class.from_pretrained(name, **options).to(dtype)

    try:
        Converter(str(checkpoint.folder)).convert(str(folder), force=True)
    except Exception as error:  # transformers raises whatever the checkpoint provokes
        raise EngineError(f"CTranslate2 could not convert {checkpoint.folder}: {error}") from error
    # Without these two, faster-whisper assumes tiny's tokenizer and 80 mel bins.
    checkpoint.vocabulary.tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"feature_size": checkpoint.mel_bins})
    )
