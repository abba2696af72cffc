"""Which values of settings could give away the user's text or paths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from workbench.sentences import Private, Sentence, joined
from workbench.settings import DECLARATIONS, spell
from workbench.settings.kinds import Choice, Fields, Flag, Number, Optional, Several
from workbench.vocabulary import OFFICIAL


def is_private(name: str, value: Any) -> bool:
    """Whether an option's value could hold text, a path or token ids."""
    if value is None or isinstance(value, bool | int | float):
        return False
    kind = DECLARATIONS[name].kind if name in DECLARATIONS else None
    kind = kind.kind if isinstance(kind, Optional) else kind
    if isinstance(kind, Several):
        return kind.item.whole and spell(value) not in ("[]", "[-1]")
    if name == "vocabulary":
        return value not in OFFICIAL
    return not isinstance(kind, Flag | Number | Choice | Fields)


def spelled(name: str, value: Any) -> Sentence:
    """The value as --set takes it, marked if it is private."""
    text = spell(value)
    return Sentence("{value}", value=Private(text) if is_private(name, value) else text)


def assignments(values: Mapping[str, Any]) -> Sentence:
    """As in "beam_size=4, initial_prompt=Dear all"."""
    pairs = (
        Sentence("{name}={value}", name=name, value=spelled(name, value))
        for name, value in values.items()
    )
    return joined(pairs, ", ")
