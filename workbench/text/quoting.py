"""A user's text, cut to fit in a message or a label."""

from __future__ import annotations

import unicodedata


def quoted(text: str, longest: int = 40) -> str:
    text = " ".join(text.split())
    return f"“{text if len(text) <= longest else text[: longest - 1] + '…'}”"


def columns(text: str) -> int:
    """How wide it is, where a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def ending(text: str, width: int) -> str:
    """As much of its end as fits in `width` columns."""
    kept = text[-width:]
    while columns(kept) > width:
        kept = kept[1:]
    return kept if kept == text else f"…{kept}"
