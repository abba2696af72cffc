"""A user's text, cut to fit in a message or a label."""

from __future__ import annotations

import unicodedata

_LONGEST_WORD = 25  # letters; a longer run without a space is not one word


def opening(text: str, longest: int) -> str:
    """As many of its first words as fit. A script without spaces is cut between characters.

    >>> opening("The ferry leaves the harbour", 20)
    'The ferry leaves…'
    """
    if len(text) <= longest:
        return text
    words, space, part = text[:longest].rpartition(" ")
    whole = space and words.strip() and columns(part) == len(part) <= _LONGEST_WORD
    return f"{words.rstrip() if whole else text[: longest - 1]}…"


def closing(text: str, longest: int) -> str:
    """As many of its last words as fit."""
    return opening(text[::-1], longest)[::-1]


def elided(text: str, longest: int = 210) -> str:
    """Without the middle of a long text, and with no word cut.

    >>> elided("The ferry leaves the harbour at seven", 30)
    'The ferry … at seven'
    """
    if len(text) <= longest:
        return text
    return f"{opening(text, longest // 2)[:-1]} … {closing(text, longest // 2)[1:]}"


def quoted(text: str, longest: int = 40) -> str:
    return f"“{opening(' '.join(text.split()), longest)}”"


def columns(text: str) -> int:
    """How wide it is, where a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def ending(text: str, width: int) -> str:
    """As much of its end as fits in `width` columns."""
    kept = text[-width:]
    while columns(kept) > width:
        kept = kept[1:]
    return kept if kept == text else f"…{kept}"
