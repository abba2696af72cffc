"""The text of a transcript's or a manifest's bytes."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from workbench.errors import InputError
from workbench.text.scripts import quoted

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Each further code page would win some short files from these.
_CANDIDATES = (*_UNICODE, "gb18030", "big5", "cp932", "euc-jp", "cp949", "cp1252")
# JSON is UTF-8, even where whisper.cpp splits a character. Python writes it in GB18030 on Windows.
_JSON_CANDIDATES = (*_UNICODE, "gb18030")
_TITLES = {"big5hkscs": "Big5", "cp932": "Shift-JIS", "cp949": "EUC-KR", "cp1252": "Windows-1252"}
_TITLES |= {"euc_jis_2004": "EUC-JP"}
_LEAST_CONFIDENCE = 0.01  # in Windows-1252, as which nearly any bytes decode
_SAMPLE = 1 << 16
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_ADVICE = "Name its encoding with --encoding or encoding=."

_assumed: ContextVar[Sequence[tuple[str, str]]] = ContextVar("assumed", default=())


class Text(NamedTuple):
    content: str  # with \n for every kind of line end
    guess: str | None  # a sentence, if an encoding other than Unicode was detected
    damage: str | None  # a sentence, if some bytes made no character


@contextlib.contextmanager
def assuming(choices: Sequence[str]) -> Iterator[None]:
    """`--encoding`, for every file that is read meanwhile.

    "NAME" is for the files that are not Unicode, since a command may read several. "FILE=NAME" is
    for that file, whatever it looks like.
    """
    pairs = (choice.rpartition("=") for choice in choices)
    token = _assumed.set([(file, _codec(name)) for file, _, name in pairs])
    try:
        yield
    finally:
        _assumed.reset(token)


def decoded(data: bytes, file: Path, encoding: str | None = None) -> Text:
    if file.suffix.lower() in WORKBOOKS and data.startswith((b"PK", b"\xd0\xcf")):
        raise InputError(f"{file} is a workbook. Export the sheet as CSV, and give that.")
    assumed = {name and Path(name).expanduser().resolve(): codec for name, codec in _assumed.get()}
    codec = _codec(encoding) if encoding else assumed.get(file.resolve())
    guess = None
    if codec is None:
        codec, confidence = _detected(data, file)
        if confidence and codec.startswith("utf"):
            if not assumed.get("", "utf").startswith("utf"):
                guess = "It is Unicode, and was read so. To insist, use --encoding FILE=NAME."
        elif "" in assumed:
            codec = assumed[""]
        elif codec == "cp1252" and confidence < _LEAST_CONFIDENCE:
            raise InputError(f"{file} is not text in an encoding that can be told. {_ADVICE}")
        elif codec != "ascii" and not codec.startswith("utf"):
            shown = re.search(r"[A-Za-z]{0,9}[^\0-\x7f].{0,30}", data.decode(codec, "replace"))
            guess = f"Read as {_title(codec)}: {quoted(shown[0] if shown else '', 20)}. "
            guess += "If that is wrong, name its encoding with --encoding or encoding=."
    text, damage = _checked(data, codec, file)
    text = re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "")
    if fenced := re.fullmatch(r"\s*```\w*(\n.*)```\s*", text, re.DOTALL):  # pasted from Markdown
        text = fenced[1]
    return Text(text, guess, damage)


def _detected(data: bytes, file: Path) -> tuple[str, float]:
    """With no confidence, UTF-8 stands for "nothing fits"."""
    import chardet

    is_json = file.suffix.lower() in JSON_SUFFIXES or re.match(rb'[\s\[]*\{\s*"', data)
    found = chardet.detect(
        _sample(data),
        include_encodings=_JSON_CANDIDATES if is_json else _CANDIDATES,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    codec = found["encoding"] or "utf-8"
    unfit = found["encoding"] is None or (codec == "utf-8" and found["confidence"] <= 0.1)
    return codec, 0 if unfit else found["confidence"]


def _sample(data: bytes) -> bytes:
    """Our files loop, and thirty of one rare character outvote the text: keep one round of each."""
    first = re.search(rb"[\x80-\xff]", data)
    start = max(0, first.start() - 256) // 4 * 4 if first else 0
    sample = data[start : start + _SAMPLE]
    return sample if sample.isascii() else re.sub(rb"(?s)(.{2,32}?)\1{3,}", rb"\1", sample)


def _checked(data: bytes, codec: str, file: Path) -> tuple[str, str | None]:
    try:
        text = data.decode(codec, "replace")
    except UnicodeError:  # a codec such as idna, which takes no handler
        raise InputError(f"{file} is not text in {_title(codec)}. {_ADVICE}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{file} is not text: line {line} holds a NUL. If it is UTF-16, name that encoding."
        )
    if "\ufffd" not in text or not (lost := len(text) - len(data.decode(codec, "ignore"))):
        return text, None
    if lost > max(3, len(text) / 20):
        raise InputError(f"{file} is not text in {_title(codec)}. {_ADVICE}")
    line = text.count("\n", 0, text.index("\ufffd")) + 1
    places = f"{lost} places, from line {line} on," if lost > 1 else f"line {line},"
    return text, f"In {places} the bytes are no whole character of {_title(codec)}, and show as �."


def _codec(name: str) -> str:
    try:
        b"a".decode(name, "ignore")  # unlike a look-up, this refuses hex and the like
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {name!r}. Use a name such as utf-8, gb18030, big5 or cp1251."
        ) from None
    return codecs.lookup(name).name


def _title(codec: str) -> str:
    return _TITLES.get(codec, codec.upper())
