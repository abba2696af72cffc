"""Progress of long work: a bar on stderr or in the notebook, unless someone else is listening."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# Told what is being done and the fraction done, if known. It cancels the work by raising.
Listener = Callable[[str, float | None], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_open: ContextVar[Bar | None] = ContextVar("bar", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress to `listener`, in place of bars."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def pulse() -> None:
    """Called at every step of long work, so that a listener can cancel it promptly."""
    if listener := _listener.get():
        current = _open.get()
        fraction = min(1, current.n / current.total) if current and current.total else None
        listener(current.description if current else "Working", fraction)


def aside(line: str) -> None:
    """Prints to stderr, on a line of its own even while a bar is drawn there."""
    if current := _open.get():
        current._drawn.clear()
    print(line, file=sys.stderr, flush=True)


class Bar:
    def __init__(self, description: str, total: float | None, drawn: Any) -> None:
        self.description, self.total, self.n, self._drawn = description, total, 0.0, drawn

    def update(self, amount: float = 1, description: str | None = None) -> None:
        self.n += amount
        self.description = description or self.description
        self._drawn.set_description_str(self.description, refresh=False)
        self._drawn.update(amount)
        pulse()


class _CellLine:
    """A line of a notebook's output that can be rewritten.

    tqdm's own widget turns red if it ends short of its total, and is saved with the notebook.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        shown = {"text/plain": text.strip()} if text.strip() else {}
        if self._handle is not None:
            self._handle.update(shown, raw=True)
        elif shown:
            self._handle = display(shown, raw=True, display_id=True)

    def flush(self) -> None:
        pass


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def bar(description: str, total: float | None, unit: str) -> Iterator[Bar]:
    """Shows only if the work takes a while and is not part of other work, and clears itself."""
    from tqdm import tqdm

    counts = "{bar} {n:.0f}/{total:.0f}" if total else "{n:.0f}"
    layout = "{desc}: " + counts + " {unit} [{elapsed}]"
    hidden = bool(_listener.get() or _open.get())
    with tqdm(
        desc=description,
        total=total,
        unit=unit,
        delay=2,
        leave=False,
        bar_format=layout,
        disable=hidden,
        file=_CellLine() if _in_notebook() else None,
    ) as drawn:
        current = Bar(description, total, drawn)
        token = _open.set(_open.get() or current)
        try:
            yield current
        finally:
            _open.reset(token)
