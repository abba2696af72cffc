"""The rows of a manifest in CSV, TSV or JSON, under our names for its columns."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.traces.transcripts import text_of

# In order of preference. NeMo's and the Open ASR Leaderboard's keys are among them.
COLUMNS = {
    "path": "audio_filepath path audio_path audio_file audio file_path filepath file_name filename "
    "file wav_filename wav clip",
    "text": "text reference sentence normalized_text transcript transcription ref ground_truth",
    "prediction": "pred_text prediction hypothesis predicted_text pred hyp",
    "language": "language lang source_lang locale",
    "duration": "duration seconds",
    "offset": "offset",
}
_OURS = {
    name.replace("_", ""): (column, preference)
    for column, names in COLUMNS.items()
    for preference, name in enumerate(names.split())
}
_DELIMITERS = "\t,;|"
_MOST_TITLE_LINES = 30
_FURNITURE = re.compile(r"(grand )?totals?:?|合计|总计|```|", re.I)
NumberedRow = tuple[int, dict[str, Any]]  # a line's number, and its values


def read_records(file: Path, needed: str) -> Iterator[NumberedRow]:
    """Every row that is not blank. The manifest must have the column `needed`."""
    text = text_of(file)
    if file.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r"\s*\{\s*\"", text):
        return from_mappings(_json_entries(text, file), needed, str(file))
    return _from_table(text, file, needed)


def from_mappings(
    entries: Iterable[NumberedRow], needed: str, source: str
) -> Iterator[NumberedRow]:
    for number, entry in entries:
        if not isinstance(entry, dict):
            raise InputError(f"{source}, line {number}: expected an object, not {entry!r:.40}.")
        values, where = list(entry.values()), _places(tuple(map(str, entry)))
        if needed not in where:
            raise _missing(f"{source}, line {number},", needed, entry)
        yield number, {column: values[index] for column, index in where.items()}


def _known(name: str) -> tuple[str, int] | None:
    return _OURS.get(re.sub(r"[\W_]|\(.*\)", "", name.casefold()))


@lru_cache(maxsize=64)
def _places(header: tuple[str, ...]) -> dict[str, int]:
    known = [(*ours, index) for index, name in enumerate(header) if (ours := _known(name))]
    return {column: index for column, _, index in sorted(known, reverse=True)}


def _missing(source: str, needed: str, found: Iterable[Any]) -> InputError:
    names = ", ".join(COLUMNS[needed].split()[:3])
    listed = ", ".join(f"{name!r:.40}" for name in list(found)[:12])
    return InputError(f"{source} has no {needed} column. Name it one of {names}; it has {listed}.")


def _json_entries(text: str, file: Path) -> Iterator[NumberedRow]:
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


def _from_table(text: str, file: Path, needed: str) -> Iterator[NumberedRow]:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    lines = text.split("\n", _MOST_TITLE_LINES)
    top, delimiter, header = _header(lines[:_MOST_TITLE_LINES])
    where = _places(header)
    if needed not in where:
        raise _missing(str(file), needed, header)
    for index in where.values():
        if sum(_known(name) == _known(header[index]) for name in header) > 1:
            raise InputError(f"{file} has two columns named {header[index]!r}. Rename one.")
    for number, cells in _rows("\n".join(lines[top + 1 :]), top + 1, delimiter, file):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{file}, line {number}, has {len(cells)} cells, and the header {len(header)}. "
                f"Put text that holds {delimiter!r} in double quotes."
            )
        if "".join(cells).strip() and tuple(cells) != header:  # joined files repeat the header
            cells += [""] * (len(header) - len(cells))
            values = {column: cells[index] for column, index in where.items()}
            if not _is_furniture(values, cells[0]):
                yield number, values


def _is_furniture(values: dict[str, str], first: str) -> bool:
    """A row of totals or of units, or the end of a Markdown block: it has no clip and no text."""
    filled = (values.get(column, "").strip() for column in ("path", "text", "prediction"))
    return bool(_FURNITURE.fullmatch(first.strip())) and set(filled) <= {"", first.strip()}


def _header(lines: list[str]) -> tuple[int, str, tuple[str, ...]]:
    """The line, and the delimiter, that give the most known columns; any title is above it."""
    readings = [
        (
            top,
            delimiter,
            tuple(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))),
        )
        for top, line in enumerate(lines)
        for delimiter in _DELIMITERS
    ]
    return max(readings, key=lambda r: (len(_places(r[2])), bool(r[2]), -r[0], len(r[2])))


def _rows(body: str, above: int, delimiter: str, file: Path) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, start = [], above + 1
    try:
        for cells in reader:
            rows.append((start, cells))
            start = above + reader.line_num + 1
            if delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in cells):
                raise csv.Error("a quote swallows rows")
    except csv.Error as error:
        if delimiter not in "\t|":
            raise InputError(f"{file}, line {start}: the quotes do not match ({error}).") from None
        # Spreadsheets quote a TSV's cells, but in corpora such as Common Voice a quote is text.
        return [(n, line.split(delimiter)) for n, line in enumerate(body.split("\n"), above + 1)]
    return rows
