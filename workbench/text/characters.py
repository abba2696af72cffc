"""Tokens as the characters that they write.

A token is bytes, and a Chinese character often takes two or three tokens. A reader is shown the
character and which part of it a token writes. The bytes are for a tooltip.
"""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from workbench.text.quoting import columns, ending  # noqa: F401
from workbench.vocabulary import Spelling

_BROKEN = "\ufffd"
_LONGEST = 4  # bytes of one character


@dataclass(frozen=True)
class Label:
    """One token, always visible."""

    text: str
    part: str = ""  # of a character that takes several steps: "start", "middle", "end" or both ends
    tip: str = ""  # its id, and its bytes if they are not whole characters

    def __str__(self) -> str:
        return f"{self.text} ({self.part})" if self.part else self.text


def _decoded(data: bytes) -> tuple[str, bytes]:
    """The text, and the bytes of a last character that is not whole yet."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return decoder.decode(data), decoder.getstate()[0]


def _bytes(spelling: Spelling, tokens: Sequence[int]) -> bytes:
    return b"".join(map(spelling.piece, tokens))


@cache
def _possible(opening: bytes) -> str:
    """The characters that open with these bytes, as a range: [貀–貿]."""
    size = 2 if opening[0] < 0xE0 else 3 if opening[0] < 0xF0 else 4
    bits = opening[0] & (0x7F >> size)
    for byte in opening[1:]:
        bits = bits << 6 | byte & 0x3F
    free = 6 * (size - len(opening))
    lowest = {2: 0x80, 3: 0x800, 4: 0x10000}[size]
    codes = range(max(lowest, bits << free), min(0x110000, bits + 1 << free))
    first, last = (
        next((c for c in map(chr, order) if c.isprintable()), "") for order in (codes, codes[::-1])
    )
    return f"[{first}–{last}]" if first else _BROKEN


def _finished(opening: bytes, following: bytes) -> str:
    """What a begun character comes to or, if the bytes that follow do not say, may come to."""
    text, rest = _decoded(opening + following[:_LONGEST])
    return text[:1] or (_possible(rest) if rest else "")


def _visible(text: str) -> str:
    escaped = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return "".join(escaped).replace(" ", "␣")


def label(
    spelling: Spelling, token: int, before: Sequence[int] = (), after: Sequence[int] = ()
) -> Label:
    """`token` as it reads behind the tokens `before` it and, if they are known, those `after`."""
    piece = spelling.piece(token)
    if not piece or _BROKEN not in piece.decode(errors="replace"):
        return Label(spelling.label(token), tip=f"id {token}")
    begun = _decoded(_bytes(spelling, before[-2 * _LONGEST :]))[1]
    if _decoded(begun + piece)[0].startswith(_BROKEN) or piece[0] & 0xC0 != 0x80:
        begun = b""  # it does not go on with that character
    text, opening = _decoded(begun + piece)
    parts = []
    if begun:
        parts.append("end" if text else "middle")
    if opening:
        if text or not begun:
            parts.append("start")
        text += _finished(opening, _bytes(spelling, after[: 2 * _LONGEST]))
    return Label(_visible(text), ", ".join(parts), f"id {token}, bytes {piece.hex(' ')}")


def labels(spelling: Spelling, tokens: Sequence[int]) -> list[Label]:
    return [label(spelling, token, tokens[:i], tokens[i + 1 :]) for i, token in enumerate(tokens)]


def running(spelling: Spelling, tokens: Sequence[int], after: Sequence[int] = ()) -> str:
    """Tokens as one text, with each character once and the special tokens spelled out."""
    text, opening = "", b""
    for token in tokens:
        if piece := spelling.piece(token):
            whole, opening = _decoded(opening + piece)
            text += whole
        else:
            text += spelling.label(token)
    return text + _finished(opening, _bytes(spelling, after[:_LONGEST]) if opening else b"")
