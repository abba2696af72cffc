"""How a setting is declared, and the conditions that several of them share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.settings.kinds import Kind

if TYPE_CHECKING:
    from workbench.settings.values import Settings

GROUPS = ("features", "prompt", "rules", "search", "fallback", "windows", "precision", "maths")
Condition = Callable[["Settings"], object]


@dataclass(frozen=True)
class Declaration:
    """One setting's group, type and help. Where `applies` is false it has no effect."""

    group: str
    kind: Kind
    help: str
    applies: Condition


def setting(
    default: Any, group: str, kind: Kind, help: str, applies: Condition = lambda _: True
) -> Any:
    declared = Declaration(group, kind, help, applies)
    return dataclasses.field(default=default, metadata={"declaration": declared})


def samples(s: Settings) -> bool:
    return max(s.temperature) > 0 and s.top_k != 1


def beams(s: Settings) -> bool:
    return s.beam_size > 1 and min(s.temperature) == 0


def retries(s: Settings) -> bool:
    return len(s.temperature) > 1


def counts_history(s: Settings) -> bool:
    additive = s.presence_penalty or s.frequency_penalty
    return bool(s.repetition_penalty != 1 or additive or s.no_repeat_ngram_size)


def builds_prompt(s: Settings) -> bool:
    return s.decoder_prompt is None


def detects(s: Settings) -> bool:
    return s.language is None and builds_prompt(s)


def timed(s: Settings) -> bool:
    """Whether the prompt is built, and asks for timestamps."""
    return builds_prompt(s) and not s.without_timestamps


def stitched(s: Settings) -> bool:
    return s.chunking in ("silence", "overlap")


def sequential(s: Settings) -> bool:
    return s.chunking == "sequential"
