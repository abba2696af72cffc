"""A manifest's rows as its file has them, and which of its columns is taken for what."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from workbench.errors import InputError, warn_about
from workbench.files import content_of
from workbench.text.encodings import JSON_SUFFIXES, decoded
from workbench.text.scripts import spaced
from workbench.text.tables import (
    COLUMNS,
    TIMES,
    Table,
    column_named,
    header_words,
    places,
    unguarded,
)

Record = tuple[int, tuple[str, ...], Sequence[Any]]  # a line's number, its names and its values

LARGEST_MB = 1000
_RECOGS = re.compile(r"(.*?):[\t ]+(ref|hyp)=(.*)")
_OUR_COLUMNS = {"clip", "findings", "text", "reference", "unit", "length"}
Taken = Mapping[str, str]  # for each role, the name of its column

_ROLE_NAMES = {"text": "reference", "offset": "start"}
_SURELY_REFERENCE = re.compile(r"ref|ground")
_LIKE_REFERENCE = re.compile(
    r"refs?|references?|truth|groundtruth|gt|gold|labels?|targets?|expected|transcripts?"
    r"|transcriptions?|sentences?|texts?|captions?|参考.*|.*文本|标注"
)
_LIKE_TIME = re.compile(
    r"(start|end|begin|stop|onset|offset|duration)(s|time)?\d*|from|to|timestamps?|t[01]|[开结起].*"
)
_ABOUT_SOMETHING = {"id", "domain", "lang", "language", "len", "length", "count", "wer", "cer"}
_OF_THE_MODEL = {"pred", "predicted", "prediction", "hyp", "hypothesis"}


def read_records(file: Path, needed: str, encoding: str | None) -> Iterator[Record]:
    """Every row that is not blank. `needed` is the role that some column must have."""
    text, guess, damage, _ = decoded(content_of(file, "manifest", LARGEST_MB), file, encoding)
    for doubt in filter(None, (guess, damage)):
        warn_about(file, doubt)
    if not text or text.isspace():
        raise InputError(f"The manifest {file} is empty.")
    if file.suffix.lower() in JSON_SUFFIXES or re.match(r"[\s\[]*\{\s*\"", text):
        return from_mappings(_json_entries(text, file), str(file))
    if _RECOGS.match(text[:1000].lstrip()):
        return _recogs(text, file)
    return _from_table(Table.of(text, file), needed)


def from_mappings(entries: Iterable[tuple[int, Any]], source: str) -> Iterator[Record]:
    for number, entry in entries:
        if not isinstance(entry, dict):
            raise InputError(f"{source}, line {number}: expected an object, not {entry!r:.40}.")
        yield number, tuple(map(str, entry)), list(entry.values())


def _json_entries(text: str, file: Path) -> Iterator[tuple[int, Any]]:
    whole = re.match(r"\s*(\[|\{\s*\n)", text)
    for number, line in [(1, text)] if whole else enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            reason = getattr(error, "msg", error)
            raise InputError(f"{file}, line {number}, is not valid JSON: {reason}.") from None
        yield from enumerate(entry, 1) if whole and isinstance(entry, list) else [(number, entry)]


def _from_table(table: Table, needed: str) -> Iterator[Record]:
    where = taken_from(table.header)
    if needed not in where:
        raise missing(str(table.file), needed, table.header)
    table.refuse_twins(list(where.values()))
    if set(table.header) >= _OUR_COLUMNS:
        return _from_our_rows(table, needed)
    return ((number, table.header, cells) for number, cells in table.rows())


def _from_our_rows(table: Table, needed: str) -> Iterator[Record]:
    """What `sweep` and `triage` write. A sweep has a row for each clip and setting."""
    rows = [
        (number, dict(zip(table.header, map(unguarded, cells), strict=False)))
        for number, cells in table.rows()
    ]
    settings: set[str | None] = set()
    if needed == "path":
        rows = sorted({row.get("item", n): (n, row) for n, row in reversed(rows)}.values())
    else:
        if failed := sum(bool(row.get("error")) for _, row in rows):
            warn_about(table.file, f"Rows that were not decoded ({failed}) are left out.")
        rows = [(number, row) for number, row in rows if not row.get("error")]
        if len(settings := {row.get("setting") for _, row in rows}) > 1:
            warn_about(table.file, f"Its {len(settings)} settings are judged and scored together.")
    for number, row in rows:
        # CSV cannot tell no reference from an empty one, but only the second has a length.
        reference = row["reference"] if row["reference"] or row["length"] else None
        values: dict[str, Any] = {"clip": row["clip"], "text": row["text"], "reference": reference}
        values["language"] = row.get("language")
        if needed != "path":
            values["clip"] += f" ({row['setting']})" if len(settings) > 1 else ""
            values["seconds"] = row.get("seconds")
        elif part := re.fullmatch(r"(.+)@([\d.]+)", row["clip"]):
            values |= {"clip": part[1], "offset": part[2], "seconds": row.get("seconds")}
        yield number, tuple(values), list(values.values())


def _recogs(text: str, file: Path) -> Iterator[Record]:
    """TensorRT-LLM's example writes a line of `ref=` and one of `hyp=` for each clip."""
    held: tuple[int, str, str | None] | None = None
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        expected, found = "hyp" if held else "ref", _RECOGS.fullmatch(line.strip())
        if not found or found[2] != expected or (held and held[1] != found[1]):
            raise InputError(f"{file}, line {number}: expected the clip's {expected}= line.")
        try:
            words = ast.literal_eval(found[3]) if found[3].startswith("[") else [found[3]]
            said = "".join(map(spaced, words))
        except (SyntaxError, ValueError, TypeError, AttributeError, MemoryError, RecursionError):
            raise InputError(f"{file}, line {number}: the list of words is damaged.") from None
        if held:
            yield held[0], ("clip", "ref", "hyp"), (held[1], held[2], said)
        # With --input_file the example has no reference, and writes [''].
        held = None if held else (number, found[1], None if words == [""] else said)
    if held:
        raise InputError(f"{file} is cut short: line {held[0]} has no hyp= line after it.")


@lru_cache(maxsize=64)
def taken_from(header: tuple[str, ...]) -> dict[str, int]:
    """Beside a column named as the reference, a plain `text` is the prediction, as in rows.csv."""
    where = dict(places(header))
    texts = sorted(
        (column.preference, index)
        for index, column in enumerate(map(column_named, header))
        if column and column.role == "text"
    )
    sure = [i for _, i in texts if any(map(_SURELY_REFERENCE.match, header_words(header[i])))]
    if sure:
        where["text"] = sure[0]
        if others := [index for _, index in texts if index not in sure]:
            where.setdefault("prediction", others[0])
    return where


def missing(source: str, needed: str, found: Iterable[str]) -> InputError:
    names = ", ".join(COLUMNS[needed].split()[:3])
    listed = ", ".join(f"{name!r:.40}" for name in list(found)[:12])
    return InputError(f"{source} has no {needed} column. Name it one of {names}; it has {listed}.")


def in_words(taken: Taken) -> str:
    """As in "Columns: path from “wav”, reference from “sentence”."."""
    parts = (
        f"{_ROLE_NAMES.get(role, role)} from “{taken[role].strip()}”"
        for role in COLUMNS
        if role in taken
    )
    words = f"Columns: {', '.join(parts)}."
    return words if "text" in taken else f"{words} There is no reference."


def doubts(header: Iterable[str], used: set[str], taken: Taken, needed: str) -> Iterator[str]:
    """A sentence for each column that was left out, and looks like one that would matter."""
    roles = taken.keys() & TIMES
    if needed == "path":
        timed = "offset" in roles and len(roles) > 1
    else:
        timed = "duration" in roles or "end" in roles
    for name in header:
        words = set(header_words(name))
        if name in used or words & _ABOUT_SOMETHING:
            continue
        if any(map(_LIKE_REFERENCE.fullmatch, words)) and not words & _OF_THE_MODEL:
            other = f"; “{taken['text'].strip()}” was taken" if "text" in taken else ""
            yield (
                f"The column “{name}” looks like a reference, and was left out{other}. "
                "To use it, name it “reference”."
            )
        elif any(map(_LIKE_TIME.fullmatch, words)) and not timed:
            yield (
                f"The column “{name}” looks like a time, and was left out. To use it, name it "
                "“start”, “end” or “duration”, with “(ms)” if it is not in seconds."
            )
