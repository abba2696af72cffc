"""What was noticed in a run, and where."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from workbench.display import Displayable
from workbench.traces import Trace


@dataclass(frozen=True, repr=False)
class Finding(Displayable):
    """Positions count from 0. `step` is within the attempt, and `character` within the text."""

    kind: str
    message: str
    character: int | None = None
    window: int | None = None
    attempt: int | None = None
    step: int | None = None
    seconds: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    harms_text: bool = True  # false for a remark on how the text came about

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.message}>"


Find = Callable[[Trace], Iterable[Finding]]


@dataclass(frozen=True)
class Finder:
    find: Find
    rank: int  # the gravest kinds have the lowest
    state: str  # what a run with this finding does, as in "A loops"


FINDERS: dict[str, Finder] = {}


def finder(kind: str, *, rank: int, state: str) -> Callable[[Find], Find]:
    """Registers the function that looks for one kind of finding."""

    def register(find: Find) -> Find:
        FINDERS[kind] = Finder(find, rank, state)
        return find

    return register


def quoted(text: str, longest: int = 40) -> str:
    text = " ".join(text.split())
    return f"“{text if len(text) <= longest else text[: longest - 1] + '…'}”"


def in_window(index: int | None, windows: int) -> str:
    """Words that place something, which a single window does not need."""
    return f" in window {index}" if index is not None and windows > 1 else ""
