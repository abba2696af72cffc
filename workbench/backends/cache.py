"""A checkpoint in an engine's own format, converted once and kept in the user's cache."""

import atexit
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from workbench.checkpoints import Checkpoint
from workbench.errors import EngineError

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


def converted(checkpoint: Checkpoint, kind: str, convert: Convert, files: Sequence[str]) -> Path:
    """The folder in which `convert` writes `files` for this checkpoint."""
    name = hashlib.sha256(repr((checkpoint.folder, checkpoint.stamp)).encode()).hexdigest()[:16]
    target = cache_folder() / kind / name
    try:
        return _convert_once(checkpoint, target, convert, files)
    except OSError as error:
        warnings.warn(
            f"Cannot write to {target.parent} ({error.strerror}), so the converted model is kept "
            "for this process only. Set WORKBENCH_CACHE to a writable folder.",
            stacklevel=3,
        )
    try:
        return _convert_once(checkpoint, _scratch_folder() / kind / name, convert, files)
    except OSError as error:
        raise EngineError(
            f"The converted model can be written neither to {target.parent} nor to "
            f"{tempfile.gettempdir()} ({error.strerror}). Free some space, or set WORKBENCH_CACHE "
            "to another folder."
        ) from None


def _is_whole(folder: Path, files: Sequence[str]) -> bool:
    return all((folder / name).is_file() and (folder / name).stat().st_size for name in files)


def _convert_once(
    checkpoint: Checkpoint, target: Path, convert: Convert, files: Sequence[str]
) -> Path:
    """`target` appears whole or not at all, however many processes want it."""
    if _is_whole(target, files):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if _is_whole(target, files):
            return target
        draft = target.with_suffix(".part")
        for leftover in (target, draft):  # of a cleaned cache, and of a process that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            draft.mkdir()
            convert(checkpoint, draft)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return target
