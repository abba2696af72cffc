"""Checks before a read, and writes that never leave half a file."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from workbench.errors import InputError

PathLike = str | os.PathLike[str]


def _expanded(path: PathLike) -> Path:
    if "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a path: it holds a NUL character.")
    # Path.expanduser raises on a name such as "~take2.wav".
    return Path(os.path.expanduser(path))  # noqa: PTH111


def readable(path: PathLike, what: str) -> Path:
    """`path` as a file that exists and has content. `what` names it in the error."""
    file = _expanded(path)
    try:
        if file.is_dir():
            raise InputError(f"The {what} {file} is a folder, not a file.")
        with file.open("rb") as stream:
            if not stream.read(1):
                raise InputError(f"The {what} {file} is empty.")
    except FileNotFoundError:
        raise InputError(f"The {what} {file} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read the {what} {file}: {error.strerror}.") from None
    return file


def file_sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def writable(path: PathLike, *, keep: tuple[PathLike, ...] = ()) -> Path:
    """`path` as a place to write, checked before the work whose result goes there.

    `keep` lists the inputs of that work, which the result must not replace.
    """
    file = _expanded(path)
    if file.is_dir():
        raise InputError(f"Cannot write {file}: it is a folder.")
    if any(file.resolve() == _expanded(source).resolve() for source in keep):
        raise InputError(f"Cannot write {file}: it is also an input, and would be lost.")
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {file}: {folder} is not a writable folder.")
    return file


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only once it is complete."""
    file = writable(path)
    draft = file.with_name(f".{uuid.uuid4().hex}.part")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
