"""Checks before a read, and writes that never leave half a file or change what a file is."""

import contextlib
import errno
import hashlib
import io
import os
import re
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from workbench.errors import InputError, warn_about

PathLike = str | os.PathLike[str]

RECORDING_SUFFIX = re.compile(
    r"\.(wav|flac|mp3|ogg|oga|opus|m4a|m4b|aac|mp4|webm|mkv|mka|mov|wma|aiff?|amr|sph|au|caf"
    r"|avi|wmv|flv|mpe?g|m4v|ogv|3gp)",
    re.I,
)
REPORT_SUFFIXES = (".html", ".htm", ".md", ".markdown")
ZIP_START = b"PK\x03\x04"
_NO_TRACES = (*REPORT_SUFFIXES, ".pdf", ".txt", ".srt", ".vtt", ".json", ".csv", ".tsv")
_RECORDING_START = re.compile(
    rb"(RIFF|RF64)....WAVE|FORM....AIF|fLaC|OggS\0|ID3[\2-\4]|caff\0|NIST_1A|#!AMR|\x1aE\xdf\xa3"
    rb"|\xff[\xf1-\xfb]|\0...ftyp",
    re.DOTALL,
)
# The files of a model or an engine, as Hugging Face, CTranslate2, whisper.cpp and TensorRT-LLM
# name them. The hub's cache names weights by their hash, so their first bytes count too.
WEIGHTS_SUFFIX = re.compile(r"\.(bin|safetensors|pt|pth|ckpt|ggml|gguf|onnx|engine)", re.I)
_MODEL_FILE = re.compile(
    r"(\w+_)?config\.json|(tokenizer|normalizer|added_tokens|special_tokens_map|.+\.index)\.json"
    r"|vocab(ulary)?\.(json|txt)|merges\.txt|.+\.tiktoken|mel_filters\.npz"
)
_WEIGHTS_START = re.compile(rb'lmgg|GGUF|....\0\0\0\0\{"', re.DOTALL)
_TRACE_START = re.compile(re.escape(ZIP_START) + rb".{26}trace\.json", re.DOTALL)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LONGEST_NAME = 255  # bytes, on the usual file systems

# Within `carrying_on`: each output that passed `writable`, and why it then could not be written.
_outputs: ContextVar[dict[Path, str | None] | None] = ContextVar("outputs", default=None)


def expanded(path: PathLike) -> Path:
    if "\0" in os.fspath(path):
        raise InputError(f"{os.fspath(path)!r} is not a path: it holds a NUL character.")
    # Path.expanduser raises on a name such as "~take2.wav".
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def _reading(file: Path, what: str) -> Iterator[None]:
    try:
        if file.is_dir():
            raise InputError(f"The {what} {file} is a folder, not a file.")
        yield
    except FileNotFoundError:
        raise InputError(f"The {what} {file} does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot read the {what} {file}: {error.strerror}.") from None


def readable(path: PathLike, what: str) -> Path:
    """`path` as a file that has content, and can be read twice. `what` names it in the error."""
    file = expanded(path)
    with _reading(file, what):
        if not stat.S_ISREG(file.stat().st_mode):
            raise InputError(f"The {what} {file} is a pipe or a device. Save it as a file first.")
        with file.open("rb") as stream:
            if not stream.read(1):
                raise InputError(f"The {what} {file} is empty.")
    refuse_lfs_pointer(file)
    return file


def content_of(file: Path, what: str, largest_mb: int) -> bytes:
    """All of a file or a pipe. It may be empty."""
    most = largest_mb * 10**6
    with _reading(file, what), file.open("rb") as stream:
        data = bytearray()
        size = os.fstat(stream.fileno()).st_size
        while max(size, len(data)) <= most and (block := stream.read(1 << 20)):
            data += block
    if max(size, len(data)) > most:
        raise InputError(f"The {what} {file} is over {largest_mb:,} MB, the most that is read.")
    refuse_lfs_pointer(file)
    return bytes(data)


def opening_of(file: Path) -> bytes:
    """The first bytes of a plain file; of anything else, none."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return stream.read(64)
    return b""


def refuse_lfs_pointer(file: Path) -> None:
    if opening_of(file).startswith(_LFS_POINTER):
        raise InputError(
            f"{file} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
        )


def is_recording(file: Path) -> bool:
    """By its first bytes, or by its name if it has content."""
    opening = opening_of(file)
    return bool(
        _RECORDING_START.match(opening) or (opening and RECORDING_SUFFIX.fullmatch(file.suffix))
    )


def file_sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def writable(
    path: PathLike, *, keep: tuple[PathLike, ...] = (), suffixes: Sequence[str] = ()
) -> Path:
    """`path` as a place to write, checked before the work whose result goes there.

    `keep` lists the inputs of that work, which the result must not replace. `suffixes` are those
    of the formats that can be written, if the name decides; a name with none gets the first.
    """
    file, outputs = expanded(path), _outputs.get()
    if suffixes and file.suffix and file.suffix.lower() not in suffixes:
        listed = " or ".join(filter(None, (", ".join(suffixes[:-1]), suffixes[-1])))
        raise InputError(f"Cannot write {file}: its name must end in {listed}.")
    if any(_same(file, expanded(source)) for source in keep):
        raise InputError(f"Cannot write {file}: it is also an input, and would be lost.")
    if _belongs_to_a_model(file):
        raise InputError(f"Cannot write {file}: it is a model's file, and would be lost.")
    if outputs is None or file not in outputs:  # else the work is done, and `replacing` will tell
        with _writing(file):
            _require_place(file)
    if outputs is not None:
        outputs.setdefault(file, None)
    return file


def require_apart(outputs: Sequence[Path], inputs: Sequence[PathLike]) -> None:
    """Refuses an output that is one of the inputs, or that is another of the outputs."""
    present = tuple(name for name in inputs if os.path.isfile(expanded(name)))  # noqa: PTH113
    for index, file in enumerate(outputs):
        writable(file, keep=present)
        if any(_same(file, earlier) for earlier in outputs[:index]):
            raise InputError(f"Cannot write {file} twice: give each output a file of its own.")


def spare_recording(file: Path) -> None:
    """Only audio may take a recording's place, or its kind of name."""
    if is_recording(file):
        raise InputError(f"Cannot write {file}: it is a recording, and would be lost.")
    if RECORDING_SUFFIX.fullmatch(file.suffix):
        raise InputError(f"Cannot write {file}: {file.suffix} is for recordings, and this is none.")


def _belongs_to_a_model(file: Path) -> bool:
    opening = opening_of(file)
    if not opening or _TRACE_START.match(opening):
        return False
    names = (file, Path(os.path.realpath(file)))
    named = any(WEIGHTS_SUFFIX.fullmatch(n.suffix) or _MODEL_FILE.fullmatch(n.name) for n in names)
    return named or bool(_WEIGHTS_START.match(opening))


def _same(a: Path, b: Path) -> bool:
    with contextlib.suppress(OSError):
        return a.samefile(b) and a.is_file()
    return os.path.realpath(a) == os.path.realpath(b)


@contextlib.contextmanager
def _writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror or error}.") from None


def _status(file: Path) -> os.stat_result | None:
    try:
        return file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_stream(status: os.stat_result | None) -> bool:
    return status is not None and (stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode))


def _require_place(file: Path) -> None:
    if status := _status(file):
        if stat.S_ISDIR(status.st_mode):
            raise OSError("it is a folder")
        if not (stat.S_ISREG(status.st_mode) or _is_stream(status)):
            raise OSError("it is a disk or a socket")
        if not os.access(file, os.W_OK):
            raise OSError("it is read-only")
    if not _is_stream(status):
        target = Path(os.path.realpath(file))
        if os.name == "posix" and any(len(os.fsencode(p)) > _LONGEST_NAME for p in target.parts):
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        folder = next(parent for parent in target.parents if _status(parent))
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise OSError(f"{folder} is not a writable folder")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only once it is complete.

    A file keeps its mode, a link its target, and a pipe or a device is written to.
    """
    file, outputs = writable(path), _outputs.get()
    yield (stream := io.BytesIO())
    content = stream.getbuffer()
    try:
        if not _RECORDING_START.match(content[:16]):
            spare_recording(file)
        if content[:4] == ZIP_START and file.suffix.lower() in _NO_TRACES:
            warn_about(file, "A trace is a zip archive, whatever its name. End the name in .trace.")
        with _writing(file):
            _require_place(file)
            if _is_stream(_status(file)):
                file.write_bytes(content)
            else:
                _swap_in(Path(os.path.realpath(file)), content)
    except InputError as error:
        if outputs is None:
            raise
        outputs[file] = str(error)


def _swap_in(file: Path, content: memoryview) -> None:
    old, draft = _status(file), file.with_name(f".{uuid.uuid4().hex}.part")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Private from the start, until it has the old file's owner and mode.
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                with contextlib.suppress(OSError, AttributeError):  # not ours to give, or Windows
                    os.chown(draft, *owner)
            with contextlib.suppress(OSError):  # a file system without modes
                draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(file)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def carrying_on() -> Iterator[dict[Path, str | None]]:
    """Meanwhile a write that fails does not raise, so that a command can still print its result.

    Gives each output, with the reason that it was not written, or None. The first `writable` of a
    path raises as ever, so check each output before the work.
    """
    outputs: dict[Path, str | None] = {}
    token = _outputs.set(outputs)
    try:
        yield outputs
    finally:
        _outputs.reset(token)


def failed_to_save(path: PathLike) -> bool:
    """Within `carrying_on`, whether this output could not be written."""
    outputs = _outputs.get() or {}
    return any(reason and _same(file, expanded(path)) for file, reason in outputs.items())
