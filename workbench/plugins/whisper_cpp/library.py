"""What the library needs: its model file, and a child process that reports its events."""

from __future__ import annotations

import contextlib
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from workbench.backends.cache import converted
from workbench.checkpoints import Checkpoint, ggml_format
from workbench.errors import EngineError
from workbench.plugins.whisper_cpp.profiles import INSTALL
from workbench.progress import pulse

Event = tuple[Any, ...]


class Events:
    """See `child` for their kinds. A crash shows as an `EngineError` where the next one is due."""

    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._process, self._log = process, log
        self._next: Event | None = None

    def peek(self) -> Event:
        if self._next is None:
            pulse()
            assert self._process.stdout is not None
            try:
                self._next = pickle.load(self._process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise self._failure(self._ending()) from None
        if self._next[0] == "error":
            raise self._failure(self._next[1])
        return self._next

    def take(self) -> Event:
        event, self._next = self.peek(), None
        return event

    def _ending(self) -> str:
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        return f"Its process ended ({cause})"

    def _failure(self, what: str) -> EngineError:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        telling = [
            line for line in lines if any(w in line.lower() for w in ("assert", "error", "fail"))
        ]
        said = f" Its log says: {telling[0].strip()}" if telling else ""
        return EngineError(f"whisper.cpp failed. {what}.{said}")


@contextlib.contextmanager
def running(order: dict[str, Any]) -> Iterator[Events]:
    """A fresh library each time, because a call leaves its random numbers to the next."""
    # The binding links to the library, so the library's functions are found through it.
    if (binding := find_spec("_pywhispercpp")) is None:
        raise EngineError(f"whisper.cpp is not installed. To run it: {INSTALL}")
    command = [sys.executable, "-I", str(Path(__file__).with_name("child.py"))]
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as given:
        pickle.dump(order | {"library": binding.origin}, given)
        given.seek(0)
        with subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=log) as process:
            try:
                yield Events(process, log)
            finally:
                process.kill()


_NAME = "ggml-model.bin"


def model_file(checkpoint: Checkpoint) -> tuple[Path, str]:
    """The file, and the number format of its matrices."""
    if ggml_format.is_ggml(checkpoint.folder):
        return checkpoint.folder, ggml_format.GgmlWeights(checkpoint.folder).number_format
    return converted(checkpoint, "ggml", _convert, [_NAME]) / _NAME, "f16"


def compute_type(number_format: str) -> str:
    """The nearest that a trace has a name for."""
    if number_format.startswith("f"):
        return f"float{number_format[1:]}"
    return "int8_float16" if number_format == "q8_0" else "int4_float16"


def _convert(checkpoint: Checkpoint, folder: Path) -> None:
    print("Converting the model for whisper.cpp; this happens once.", file=sys.stderr)
    ggml_format.write(checkpoint, folder / _NAME)
