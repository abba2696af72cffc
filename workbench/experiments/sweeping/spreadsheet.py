"""Tables as CSV that a spreadsheet opens safely, and as JSON."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.files import PathLike, replacing

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, path: PathLike) -> Path:
    """An apostrophe keeps "=1+1" from running; the byte-order mark makes Excel read UTF-8."""
    cells = table.astype(object).map(_as_text, na_action="ignore")
    # All text is quoted, so that a spreadsheet that splits at ";" finds no formula inside a cell.
    text = cells.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")
    with replacing(path) as stream:
        stream.write(text.encode("utf-8-sig", errors="replace"))
    return Path(path)


def as_json(table: pd.DataFrame) -> list[dict[str, Any]]:
    """With null for what is missing."""
    return list(json.loads(table.to_json(orient="records", double_precision=12)))
