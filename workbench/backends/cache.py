"""A checkpoint in an engine's own format, converted once and kept in the user's cache."""

import atexit
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from workbench.checkpoints import Checkpoint

Convert = Callable[[Checkpoint, Path], None]  # fills an empty folder


def cache_folder() -> Path:
    return Path(
        os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir("whisper-workbench")
    )


@cache
def _scratch_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="whisper-workbench-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def converted(checkpoint: Checkpoint, kind: str, convert: Convert) -> Path:
    """The folder that `convert` fills for this checkpoint."""
    name = hashlib.sha256(repr((checkpoint.folder, checkpoint.stamp)).encode()).hexdigest()[:16]
    target = cache_folder() / kind / name
    try:
        return _convert_once(checkpoint, target, convert)
    except OSError as error:
        warnings.warn(
            f"Cannot write to {target.parent} ({error.strerror}), so the converted model is kept "
            "for this process only. Set WORKBENCH_CACHE to a writable folder.",
            stacklevel=3,
        )
        return _convert_once(checkpoint, _scratch_folder() / kind / name, convert)


def _convert_once(checkpoint: Checkpoint, target: Path, convert: Convert) -> Path:
    """`target` appears whole or not at all, however many processes want it."""
    if target.is_dir():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.is_dir():
            draft = target.with_suffix(".part")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            convert(checkpoint, draft)
            draft.rename(target)
    return target
