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
from workbench.text.quoting import quoted

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
TO_EXPORT = dict.fromkeys(_SHEETS, "a workbook. Export the sheet as CSV")
TO_EXPORT |= dict.fromkeys((".docx", ".doc", ".odt", ".pages"), "a document. Save it as plain text")
TO_EXPORT |= {".parquet": "a Parquet table. Export it as CSV"}
TO_EXPORT |= dict.fromkeys((".gz", ".bz2", ".xz", ".zst"), "compressed. Unpack it")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Each further code page would win some short files from these.
_CANDIDATES = (*_UNICODE, "gb18030", "big5", "cp932", "euc-jp", "cp949", "cp1251", "cp1252")
# JSON is UTF-8, even where whisper.cpp splits a character. Python writes it in GB18030 on Windows.
_JSON_CANDIDATES = (*_UNICODE, "gb18030")
_LOOPS_WITHIN = 1 << 15  # bytes; the detector weighs only the first of them
_TITLES = {"big5hkscs": "Big5", "cp932": "Shift-JIS", "cp949": "EUC-KR", "euc_jis_2004": "EUC-JP"}
_ADVICE = "name its encoding with --encoding or encoding=."

_assumed: ContextVar[Sequence[tuple[str, str]]] = ContextVar("assumed", default=())


class DecodedText(NamedTuple):
    content: str  # with \n for every kind of line end
    guess: str | None  # a sentence, if an encoding other than Unicode was detected
    damage: str | None  # a sentence, if some bytes made no character
    codec: str


Text = DecodedText  # its name in release 067981b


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


def decoded(data: bytes, file: Path, encoding: str | None = None) -> DecodedText:
    # Some programs give a table in plain text the name .xls.
    if (advice := TO_EXPORT.get(file.suffix.lower())) and b"\0" in data:
        raise InputError(f"{file} is {advice}, and give that.")
    assumed = {name and Path(name).expanduser().resolve(): codec for name, codec in _assumed.get()}
    named = _codec(encoding) if encoding else assumed.get(file.resolve())
    found = None if named else _detected(data, file)
    if found not in _UNICODE:
        named = named or assumed.get("")
    codec = named or found or "utf-8"
    text, damage = _checked(data, codec, file)
    guess = None
    if not named and codec not in _UNICODE:
        if shown := re.search(r"[A-Za-z]{0,9}[^\0-\x7f].{0,30}", text):  # ASCII is ASCII in all
            guess = f"Read as {_title(codec)}: {quoted(shown[0], 20)}. If that is wrong, {_ADVICE}"
    elif not named and codec != "ascii" and assumed.get("", codec) not in _UNICODE:
        guess = "It is Unicode, and was read so. To insist, use --encoding FILE=NAME."
    text = re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "")
    if fenced := re.fullmatch(r"\s*```\w*(\n.*)```\s*", text, re.DOTALL):  # pasted from Markdown
        text = fenced[1]
    return DecodedText(text, guess, damage, codec)


def _detected(data: bytes, file: Path) -> str | None:
    import chardet

    is_json = file.suffix.lower() in JSON_SUFFIXES or re.match(rb'[\s\[]*\{\s*"', data)
    # Our files loop, and a hundred rounds of one rare character would outvote the speech.
    speech = re.sub(rb"(?s)(.{2,32}?)\1{3,}", rb"\1", data[:_LOOPS_WITHIN]) + data[_LOOPS_WITHIN:]
    return chardet.detect(
        speech,
        max_bytes=len(data) + 1,
        include_encodings=_JSON_CANDIDATES if is_json else _CANDIDATES,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]


def _checked(data: bytes, codec: str, file: Path) -> tuple[str, str | None]:
    try:
        text = data.decode(codec, "replace")
    except UnicodeError:  # a codec such as idna, which takes no handler
        raise _not_text(file, codec) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{file} is not text: line {line} holds a NUL. If it is UTF-16, name that encoding."
        )
    if "\ufffd" not in text or not (lost := len(text) - len(data.decode(codec, "ignore"))):
        return text, None
    if lost > max(3, len(text) / 20):
        raise _not_text(file, codec)
    line = text.count("\n", 0, text.index("\ufffd")) + 1
    places = f"{lost} places, from line {line} on," if lost > 1 else f"line {line},"
    return text, f"In {places} the bytes are no whole character of {_title(codec)}, and show as �."


def _not_text(file: Path, codec: str) -> InputError:
    return InputError(f"{file} is not text in {_title(codec)}. If it is text, {_ADVICE}")


def _codec(name: str) -> str:
    try:
        b"a".decode(name, "ignore")  # unlike a look-up, this refuses hex and the like
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {name!r}. Use a name such as utf-8, gb18030, big5 or cp1251."
        ) from None
    return codecs.lookup(name).name


def _title(codec: str) -> str:
    return _TITLES.get(codec, codec.upper().replace("CP125", "Windows-125"))
