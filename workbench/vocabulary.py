"""Token ids: where the special ones lie, and how the others turn into text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.errors import InputError
from workbench.languages import CODES

TIMESTAMPS = 1501
SPECIAL_TOKEN = re.compile(r"<\|[a-z_]+\|>")  # as it stands in a text
SECONDS_PER_TIMESTAMP = 0.02
TASK_NAMES = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")

# A byte-level tokenizer stores a visible byte as itself, and the others from U+0100 on.
_VISIBLE = [b for b in range(256) if chr(b).isprintable() and b != 32]
_BYTES = {chr(b): b for b in _VISIBLE}
_BYTES |= {chr(256 + i): b for i, b in enumerate(sorted(set(range(256)) - set(_VISIBLE)))}


@dataclass(frozen=True)
class Layout:
    """The special ids, which follow the text ids in a fixed order."""

    eot: int
    languages: int

    @property
    def multilingual(self) -> bool:
        return self.eot > 50256

    @property
    def sot(self) -> int:
        return self.eot + 1

    @property
    def translate(self) -> int:
        return self.sot + 1 + self.languages

    @property
    def transcribe(self) -> int:
        return self.translate + 1

    @property
    def start_of_previous(self) -> int:
        return self.translate + 3

    @property
    def no_speech(self) -> int:
        return self.translate + 4

    @property
    def no_timestamps(self) -> int:
        return self.translate + 5

    @property
    def first_timestamp(self) -> int:
        return self.translate + 6

    @property
    def size(self) -> int:
        return self.first_timestamp + TIMESTAMPS

    @property
    def control_tokens(self) -> tuple[int, ...]:
        """The prompt's own tokens, which every suppression list includes."""
        return (self.sot, *range(self.translate, self.no_timestamps))

    def language(self, code: str) -> int:
        if code not in CODES[: self.languages]:
            raise InputError(f"This model has no token for the language {code!r}; large-v3 has.")
        return self.sot + 1 + CODES.index(code)

    def language_of(self, prompt: Iterable[int]) -> str | None:
        found = (CODES[t - self.sot - 1] for t in prompt if self.sot < t < self.translate)
        return next(found, None)

    def seconds(self, token: int) -> float:
        return (token - self.first_timestamp) * SECONDS_PER_TIMESTAMP

    def name(self, token: int) -> str:
        """How a special token is spelled."""
        if token >= self.first_timestamp:
            return f"<|{self.seconds(token):.2f}|>"
        names = ("endoftext", "startoftranscript", *CODES[: self.languages], *TASK_NAMES)
        return f"<|{names[token - self.eot]}|>"

    @cached_property
    def specials(self) -> dict[str, int]:
        """The id of each special token, by its spelling."""
        ids = range(self.eot, self.size)
        return {self.name(token): token for token in ids} | {"<|nocaptions|>": self.no_speech}


ENGLISH = Layout(50256, 99)
MULTILINGUAL = Layout(50257, 99)
V3 = Layout(50257, 100)
LAYOUTS = {layout.size: layout for layout in (ENGLISH, MULTILINGUAL, V3)}

OFFICIAL = {
    **dict.fromkeys(("tiny", "base", "small", "medium", "large-v1", "large-v2"), MULTILINGUAL),
    **dict.fromkeys(("tiny.en", "base.en", "small.en", "medium.en"), ENGLISH),
    **dict.fromkeys(("large-v3", "large-v3-turbo", "large", "turbo"), V3),
    **dict.fromkeys(("distil-small.en", "distil-medium.en"), ENGLISH),
    "distil-large-v2": MULTILINGUAL,
    **dict.fromkeys(("distil-large-v3", "distil-large-v3.5"), V3),
}


@dataclass(frozen=True, eq=False, repr=False)
class Spelling:
    """Turns ids into text, given the bytes of each text token. Needs no tokenizer."""

    layout: Layout
    pieces: Mapping[int, bytes]

    def piece(self, token: int) -> bytes:
        """The bytes that a token adds to the text: none for a special one."""
        return self.pieces[token] if token < self.layout.eot else b""

    def decode(self, tokens: Iterable[int]) -> str:
        return b"".join(map(self.piece, tokens)).decode(errors="replace")

    def label(self, token: int) -> str:
        """One token, always visible: spaces as ␣, and stray bytes of a character as ‹e6 ac›."""
        if token >= self.layout.eot:
            return self.layout.name(token)
        text = self.pieces[token].decode(errors="surrogateescape").replace(" ", "␣")
        text = re.sub(
            "[\udc80-\udcff]+",
            lambda run: f"‹{run[0].encode(errors='surrogateescape').hex(' ')}›",
            text,
        )
        shown = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
        return "".join(shown) or "‹empty›"

    def labels(self, tokens: Sequence[int]) -> list[str]:
        """`label` for each token. One that is part of a character shows which, as in 彈‹e5 bd›."""
        data = b"".join(map(self.piece, tokens))
        whole = data.decode(errors="surrogateescape")
        owners = [c for c in whole for _ in c.encode(errors="surrogateescape")]  # by byte
        labels, offset = [], 0
        for token in tokens:
            label, piece = self.label(token), self.piece(token)
            own = piece.decode(errors="surrogateescape")
            if stray := re.search("[\udc80-\udcff]", own):
                owner = owners[offset + len(own[: stray.start()].encode())]
                label = label.replace("‹", f"{owner}‹", 1) if owner.isprintable() else label
            labels.append(label)
            offset += len(piece)
        return labels


class _Pieces(dict[int, bytes]):
    """The bytes of each token, read from a byte-level BPE tokenizer as they are asked for."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, token: int) -> bytes:
        stored = self._tokenizer.id_to_token(token) or ""
        self[token] = b"".join(bytes([_BYTES[c]]) if c in _BYTES else c.encode() for c in stored)
        return self[token]


class Vocabulary(Spelling):
    """A `Spelling` that can also encode, through a `tokenizers.Tokenizer`."""

    def __init__(self, layout: Layout, tokenizer: Any) -> None:
        super().__init__(layout, _Pieces(tokenizer))
        self.tokenizer = tokenizer

    def encode(self, text: str) -> list[int]:
        """Ids for `text`. Special tokens may be spelled out in it, as in `<|zh|>`."""
        ids: list[int] = []
        for part in re.split(r"(<\|[^|<>]+\|>)", text):
            if part in self.layout.specials:
                ids.append(self.layout.specials[part])
            elif part:
                ids += self.tokenizer.encode(part, add_special_tokens=False).ids
        return ids

    def suppressed(self, listed: Sequence[int]) -> list[int]:
        """The ids that a value of `suppress_tokens` forbids."""
        return sorted({*listed, *(self.non_speech if -1 in listed else ())} - {-1})

    @cached_property
    def non_speech(self) -> tuple[int, ...]:
        """What `suppress_tokens=[-1]` stands for: annotation marks and the control tokens.

        The marks are those of openai-whisper 20250625, tokenizer.py.
        """
        marks = [*'"#()*+/:;<=>@[\\]^_`{|}~「」『』', "-(", "-[", "('", '("', "♪♪", "♪♪♪"]
        marks += [c * 2 for c in "<>-()[]{}"] + [c * 3 for c in "<>-()"]
        spelled = [self.encode(space + mark) for mark in marks for space in ("", " ")]
        whole = {ids[0] for ids in spelled if len(ids) == 1}
        notes = [space + note for note in "♩♪♫♬♭♮♯" for space in ("", " ")]
        openers = {self.encode(text)[0] for text in (*notes, " -", " '")}
        return tuple(sorted(whole | openers | set(self.layout.control_tokens)))
