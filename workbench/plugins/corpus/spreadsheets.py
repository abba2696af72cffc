"""Tables as files that a spreadsheet opens safely, and as JSON."""

from __future__ import annotations

import csv
import io
import json
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.files import PathLike, replacing, writable
from workbench.text.tables import guarded, unguarded

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def write_csv(table: pd.DataFrame, path: PathLike) -> Path:
    """With tabs, if the name ends in .tsv. The byte-order mark makes Excel read UTF-8."""
    file = writable(path, suffixes=TABLE_SUFFIXES)
    cells = table.astype(object).map(guarded, na_action="ignore")
    # All text is quoted, so that a spreadsheet that splits at ";" finds no formula inside a cell.
    text = cells.to_csv(
        sep="\t" if file.suffix.lower() == ".tsv" else ",",
        index=False,
        quoting=csv.QUOTE_NONNUMERIC,
        lineterminator="\r\n",
    )
    with replacing(file) as stream:
        stream.write(text.encode("utf-8-sig", errors="replace"))
    return file


def read_csv(file: Path) -> list[dict[str, str]]:
    """The cells of a file that `write_csv` wrote. A damaged one raises ValueError or csv.Error."""
    csv.field_size_limit(max(csv.field_size_limit(), min(file.stat().st_size, 2**31 - 1)))
    text = file.read_bytes().decode("utf-8-sig")
    if not text.endswith("\n"):
        raise ValueError(f"{file.name} is cut off within a line")
    header, *lines = filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))
    if any(len(line) != len(header) for line in lines):
        raise ValueError(f"a line of {file.name} has lost cells, or gained some")
    return [dict(zip(header, map(unguarded, line), strict=True)) for line in lines]


def as_json(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With null for what is missing."""
    return list(json.loads(table.to_json(orient="records", double_precision=12)))
