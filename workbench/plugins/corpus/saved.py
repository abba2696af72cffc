"""Opens a sweep's folder. That needs neither the audio nor the model."""

from __future__ import annotations

import csv
import os
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.errors import InputError
from workbench.files import PathLike, expanded
from workbench.plugins.corpus import layout
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.results import TABLES, Sweep
from workbench.plugins.corpus.rows import COUNTS, scores, typed
from workbench.text.tables import unguarded

_NEEDED = {"item", "clip", "setting", "text", "reference", "error", "findings", "language", *COUNTS}


def load_sweep(folder: PathLike) -> Sweep:
    """The result that `sweep` or `bisect` left in `folder`, with nothing decoded.

    A folder of the first release does not record its set-up. Its tables open, but no row of it
    can be traced until the same sweep has been resumed there.
    """
    home = expanded(folder)
    if not home.is_dir():
        raise InputError(f"{home} is not a sweep's folder: there is no folder of that name.")
    if missing := [name for name in TABLES if not (home / name).is_file()]:
        raise InputError(
            f"{home} is not the folder of a finished sweep: it has no {missing[0]}. "
            "If a sweep was cut short there, run it again."
        )
    try:
        return _opened(home)
    except (AttributeError, LookupError, TypeError, ValueError, csv.Error) as error:
        raise InputError(
            f"The tables in {home} are not as a sweep wrote them ({error}). Run the same sweep "
            "again to rewrite them; what was decoded is kept."
        ) from None


def as_sweep(given: Sweep | PathLike) -> Sweep:
    if isinstance(given, Sweep):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Give a sweep or its folder, not {type(given).__name__}.")
    return load_sweep(given)


def _opened(home: Path) -> Sweep:
    cells, ranking = (_cells(home / name) for name in TABLES)
    if lacking := _NEEDED - cells[0].keys():
        raise ValueError(f"no column {min(lacking)}")
    rows = typed(pd.DataFrame(list(map(_row, cells)), dtype=object))
    baseline = next((line["setting"] for line in ranking if line["baseline"] == "True"), None)
    if baseline is None:
        raise ValueError("no baseline")
    if saved := layout.read(home, rows):
        for name in dict.fromkeys(n for v in saved.variants for n in v.changes if n != "language"):
            values = {variant.label: variant.changes.get(name) for variant in saved.variants}
            rows[name] = pd.Series([values.get(label) for label in rows["setting"]], dtype=object)
        return Sweep(
            rows, baseline, saved.notes, 0, saved.fold_chinese, saved.clips, saved.variants
        )
    firsts = rows.drop_duplicates("item").itertuples()
    clips = [Clip(row.item + 1, row.clip, row.reference, row.language) for row in firsts]
    return Sweep(rows, baseline, (), 0, _was_folded(rows), clips, ())


def _cells(file: Path) -> list[dict[str, str]]:
    csv.field_size_limit(max(csv.field_size_limit(), min(file.stat().st_size, 2**31 - 1)))
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return [{k: unguarded(v) for k, v in row.items()} for row in csv.DictReader(stream)]


def _row(cells: dict[str, str]) -> dict[str, Any]:
    """In a CSV file, what is empty looks like what is missing."""
    row: dict[str, Any] = {name: cell or None for name, cell in cells.items()}
    for name in ("item", *COUNTS, "tokens", "attempts", "cost", "error_rate", "seconds"):
        row[name] = row[name] and float(row[name])
    row.setdefault("checked", None)
    if not row["error"]:
        scored = row["length"] is not None
        row |= {"text": cells["text"], "findings": cells["findings"]}
        row |= {"harmed": cells["harmed"].lower() == "true"}
        row |= {"reference": cells["reference"] if scored else None}
        row["checked"] = row["checked"] or "text" + " reference" * scored
    return row


def _was_folded(rows: pd.DataFrame) -> bool:
    """Whether folding Chinese scripts gives more of the counts that the rows have."""
    written = rows[rows["unit"] == "character"].to_dict("records")

    def fitting(fold: bool) -> int:
        again = (scores(r["reference"], r["text"], r["language"], fold) for r in written)
        return sum(all(a[n] == r[n] for n in COUNTS) for a, r in zip(again, written, strict=True))

    return fitting(True) > fitting(False)
