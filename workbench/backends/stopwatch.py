"""How long a real engine decodes, without its loading and without our recording.

A runner puts its engine's call inside `running()`. That does nothing unless someone is `timing()`.
"""

from __future__ import annotations

import contextlib
import sys
import time
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from workbench.standalone import capture

now = time.perf_counter
_warm: weakref.WeakSet[object] = weakref.WeakSet()  # loaded engines that have decoded something


@dataclass
class Reading:
    seconds: float | None = None  # missing if no real engine ran
    cold: bool = False  # it was the engine's first call since it was loaded


_reading: ContextVar[Reading | None] = ContextVar("reading", default=None)


@contextlib.contextmanager
def timing() -> Iterator[Reading]:
    reading = Reading()
    token = _reading.set(reading)
    try:
        yield reading
    finally:
        _reading.reset(token)


def add(seconds: float) -> None:
    """For a runner that has measured a call itself."""
    if reading := _reading.get():
        reading.seconds = (reading.seconds or 0) + seconds


@contextlib.contextmanager
def running(engine: object | None = None) -> Iterator[None]:
    """The time in here is the engine's, less what the recorder does from inside its call.

    `engine` is the loaded model, if it is kept between calls.
    """
    if reading := _reading.get():
        reading.cold |= engine is not None and engine not in _warm
        pauses, usual = _Pauses(), capture.around_own_work
        capture.around_own_work, start = pauses.paused, now()
        try:
            yield
        finally:
            capture.around_own_work = usual
        add(now() - start - pauses.seconds)
    else:
        yield
    if engine is not None:
        _warm.add(engine)


@dataclass
class _Pauses:
    seconds: float = 0
    depth: int = 0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        # Work that is still queued on a GPU is the engine's, though the recorder would wait for it.
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.depth += 1
        start = now()
        try:
            yield
        finally:
            self.depth -= 1
            if self.depth == 0:
                self.seconds += now() - start
