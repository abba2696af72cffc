"""A widget that takes commands from its page, and does long work away from the kernel's thread."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import anywidget
import traitlets

from workbench.errors import WorkbenchError
from workbench.progress import listening

_STATIC = Path(__file__).parent / "static"
_UPDATE_SECONDS = 0.15
# The keys of a status. Those of the work last as long as it does; the news, until the user acts.
_OF_THE_WORK = ("busy", "fraction", "found")
_NEWS = ("error", "note")
# One thread for all widgets: they share the loaded models, and torch uses every core anyway.
_THREAD = ThreadPoolExecutor(1, "workbench")
_waiting: set[object] = set()  # the tickets of jobs that someone is waiting for
Result = TypeVar("Result")


def script(*names: str) -> str:
    """The scripts as one module, since a widget's page can fetch no other file."""
    return "\n".join((_STATIC / f"{name}.js").read_text("utf-8") for name in names)


class _Superseded(BaseException):
    """Unwinds work that nobody wants any more, past every handler of errors."""


class _Deferred(BaseException):
    """Unwinds patient work, which starts again behind the work that is waiting."""


class BackgroundWidget(anywidget.AnyWidget):
    """The page's message {"do": "x", …} calls `_on_x(…)`. Errors go to `status`, in words."""

    _css = "\n".join(
        file.read_text("utf-8")
        for file in (_STATIC.parents[1] / "templates/style.css", _STATIC / "widgets.css")
    )
    status = traitlets.Dict().tag(sync=True)
    _unprompted: tuple[str, ...] = ()  # the commands that the page sends with no act of the user's

    def __init__(self) -> None:
        super().__init__()
        self._guard = threading.RLock()
        self._ticket: object | None = None  # of the one job whose result is still wanted
        self._latest: Future[None] | None = None
        self.on_msg(self._receive)

    def _receive(self, _: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        arguments: dict[str, Any] = message | ({"data": bytes(buffers[0])} if buffers else {})
        with self._guard:
            try:
                command = arguments.pop("do")
                if command not in self._unprompted:
                    self._tell()  # the user has acted, and so has seen the last error or note
                getattr(self, f"_on_{command}")(**arguments)
            except Exception as error:
                self._tell(error=_in_words(error))

    @property
    def _news(self) -> dict[str, Any]:
        return {k: v for k, v in self.status.items() if k in _NEWS}

    def _tell(self, **news: str) -> None:
        """Show an error or a note, beside the progress of any work that goes on."""
        self.status = {k: v for k, v in self.status.items() if k in _OF_THE_WORK} | news

    def _start(
        self,
        what: str,
        work: Callable[[], Result],
        done: Callable[[Result], None],
        patient: bool = False,
    ) -> None:
        """Run `work` in place of any earlier job. `done` gets the result, if it is still wanted.

        `patient` work lets any other widget's go first.
        """
        ticket = self._ticket = object()
        if not patient:
            _waiting.add(ticket)
        self.status = self._news | {"busy": what}
        told = time.monotonic()

        def listen(doing: str, fraction: float | None) -> None:
            nonlocal told
            with self._guard:
                if self._ticket is not ticket:
                    raise _Superseded
                if patient and _waiting:
                    raise _Deferred
                if time.monotonic() - told > _UPDATE_SECONDS:
                    told = time.monotonic()
                    self.status = self.status | {"busy": f"{what}: {doing}", "fraction": fraction}

        def job() -> None:
            _waiting.discard(ticket)
            try:
                listen("starting", None)
                with listening(listen):
                    result = work()
                with self._guard:
                    if self._ticket is ticket:
                        done(result)
                    if self._ticket is ticket:  # `done` may have started the next job
                        self._finish()
            except _Superseded:
                pass
            except _Deferred:
                with self._guard:
                    if self._ticket is ticket:
                        self._latest = _THREAD.submit(job)
            except Exception as error:
                with self._guard:
                    if self._ticket is ticket:
                        self._finish(error=_in_words(error))

        self._latest = _THREAD.submit(job)

    def _finish(self, **news: str) -> None:
        self._ticket = None
        self.status = self._news | news

    def _drop(self) -> None:
        """Forget the work in hand, and all that was said."""
        self._ticket, self.status = None, {}

    def _on_cancel(self) -> None:
        if self._ticket is not None:
            self._finish(note="Cancelled.")

    def wait(self) -> None:
        """Block until the work in hand has ended, so that a later cell can use its result."""
        while (latest := self._latest) is not None:
            wait([latest])
            if latest is self._latest:
                return

    def close(self) -> None:
        self._ticket = None
        super().close()


def _in_words(error: Exception) -> str:
    if isinstance(error, WorkbenchError):
        return str(error)
    logging.getLogger(__name__).debug("A widget's command failed", exc_info=error)
    return f"That failed with {type(error).__name__}: {error}"
