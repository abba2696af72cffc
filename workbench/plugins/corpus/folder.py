"""A sweep's folder: rows.csv, ranking.csv, and in sweep.json what those tables do not say."""

from __future__ import annotations

import csv
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.backends import BACKENDS, backend_named
from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.files import replacing, writable
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import COUNTS, clip_name, released_kinds, scores, typed
from workbench.plugins.corpus.spreadsheets import read_csv, write_csv
from workbench.plugins.corpus.work import STORE
from workbench.settings import Settings, differences, plain

TABLES = ("rows.csv", "ranking.csv")
SETUPS = "sweep.json"
_FORMAT = 1
_NEEDED = {"item", "clip", "setting", "text", "reference", "error", "findings", "language", *COUNTS}


@dataclass(frozen=True, eq=False)
class Stored:
    """What a folder holds of a sweep. One of release d9bfec7 has no variants and no notes."""

    rows: pd.DataFrame
    baseline: str
    notes: tuple[str, ...]
    fold_chinese: bool
    clips: Sequence[Clip]
    variants: Sequence[Variant]


@dataclass(frozen=True, eq=False, kw_only=True)
class _StoredVariant(Variant):
    """Its set-up for each language is kept as it ran, whatever the defaults have become."""

    setups: Mapping[str, Setup]

    def for_clip(self, language: str | None) -> Setup:
        return self.setups.get(language or "", self.setup)


def require_room(folder: Path | None, *inputs: object) -> None:
    """Before any work: the folder's files can be written, and none of them is an input."""
    keep = tuple(each for each in inputs if isinstance(each, str | os.PathLike))
    for name in (*TABLES, STORE, SETUPS) if folder else ():
        writable(Path(folder or "", name), keep=keep)


def write(sweep: Stored, ranking: pd.DataFrame, folder: Path) -> list[Path]:
    """Gives the paths of the two tables."""
    if sweep.variants:
        _write_setups(sweep, writable(folder / SETUPS).parent)
    tables = zip((sweep.rows, ranking.reset_index()), TABLES, strict=True)
    return [write_csv(table, folder / name) for table, name in tables]


def _write_setups(sweep: Stored, folder: Path) -> None:
    languages = sorted({"", *(clip.language or "" for clip in sweep.clips)})
    variants = [
        {
            "label": variant.label,
            "changes": _nowhere(variant.changes),
            "predicted": variant.predicted,
            "setups": _setups(variant, languages),
        }
        for variant in sweep.variants
    ]
    saved = {"format": _FORMAT, "fold_chinese": sweep.fold_chinese, "notes": sweep.notes}
    saved |= {"variants": variants, "clips": list(map(asdict, sweep.clips))}
    text = json.dumps(saved, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    with replacing(folder / SETUPS) as stream:
        stream.write(text.encode())


def _with_setups(folder: Path, rows: pd.DataFrame, baseline: str) -> Stored | None:
    """None if there is no sweep.json, or if it is of another sweep than `rows`."""
    if not (folder / SETUPS).is_file():
        return None
    saved = json.loads((folder / SETUPS).read_bytes())
    if saved["format"] != _FORMAT:
        raise InputError(f"{folder / SETUPS} was written by a newer version of the workbench.")
    clips = [Clip(**c | {"file": c["file"] and Path(c["file"])}) for c in saved["clips"]]
    variants = []
    for each in saved["variants"]:
        setups = {language: _setup(facts) for language, facts in each["setups"].items()}
        variants.append(
            _StoredVariant(
                each["label"], each["changes"], setups[""], each["predicted"], setups=setups
            )
        )
    labels = set(rows["setting"].dropna()) == {variant.label for variant in variants}
    if not labels or list(rows.drop_duplicates("item")["clip"]) != list(map(clip_name, clips)):
        return None
    for name in dict.fromkeys(n for v in variants for n in v.changes if n != "language"):
        values = {variant.label: variant.changes.get(name) for variant in variants}
        rows[name] = pd.Series([values.get(label) for label in rows["setting"]], dtype=object)
    return Stored(rows, baseline, tuple(saved["notes"]), saved["fold_chinese"], clips, variants)


def _nowhere(options: Mapping[str, Any]) -> dict[str, Any]:
    """A folder may go to, or come from, anyone. So it names no server and no engine folder."""
    locations = {name for backend in BACKENDS.values() for name in backend.locations}
    return {name: plain(value) for name, value in options.items() if name not in locations}


def _setups(variant: Variant, languages: Sequence[str]) -> dict[str, Any]:
    found = {}
    for language in languages:
        try:
            setup = variant.for_clip(language or None)
        except InputError:  # its rows say so
            continue
        found[language] = {
            "backend": setup.engine.name,
            **{name: getattr(setup, name) for name in ("profile", "model", "device", "emulate")},
            "options": _nowhere(setup.options),
            "settings": {d.name: plain(d.b) for d in differences(Settings(), setup.settings)},
        }
    return found


def _setup(facts: Mapping[str, Any]) -> Setup:
    engine = backend_named(facts["backend"])
    options = engine.checked(_nowhere(facts["options"]))
    how = facts["model"], facts["device"], facts["emulate"]
    profile = engine.profile_name(facts["profile"])
    return Setup(engine, profile, options, Settings(**facts["settings"]), *how)


def read(home: Path) -> Stored:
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


def _opened(home: Path) -> Stored:
    cells, ranking = (read_csv(home / name) for name in TABLES)
    if lacking := _NEEDED - cells[0].keys():
        raise ValueError(f"no column {min(lacking)}")
    rows = typed(pd.DataFrame(list(map(_row, cells)), dtype=object))
    baseline = next((line["setting"] for line in ranking if line["baseline"] == "True"), None)
    if baseline is None:
        raise ValueError("no baseline")
    if stored := _with_setups(home, rows, baseline):
        return stored
    firsts = rows.drop_duplicates("item").itertuples()
    clips = [Clip(row.item + 1, row.clip, row.reference, row.language) for row in firsts]
    return Stored(rows, baseline, (), _was_folded(rows), clips, ())


def _row(cells: dict[str, str]) -> dict[str, Any]:
    """In a CSV file, what is empty looks like what is missing."""
    row: dict[str, Any] = {name: cell or None for name, cell in cells.items()}
    for name in ("item", *COUNTS, "tokens", "attempts", "cost", "error_rate", "seconds"):
        row[name] = row[name] and float(row[name])
    row.setdefault("checked", None)
    row.setdefault("kinds_checked", None)
    if not row["error"]:
        scored = row["length"] is not None
        row |= {"text": cells["text"], "findings": cells["findings"]}
        row |= {"harmed": cells["harmed"].lower() == "true"}
        row |= {"reference": cells["reference"] if scored else None}
        if not row["kinds_checked"]:
            ways = row["checked"] and row["checked"].split()
            row["kinds_checked"] = " ".join(released_kinds(ways))
        if not row["checked"]:
            row["checked"] = "text reference" if scored else "text"
    return row


def _was_folded(rows: pd.DataFrame) -> bool:
    """Whether folding Chinese scripts gives more of the counts that the rows have."""
    written = rows[rows["unit"] == "character"].to_dict("records")

    def fitting(fold: bool) -> int:
        again = (scores(r["reference"], r["text"], r["language"], fold) for r in written)
        return sum(all(a[n] == r[n] for n in COUNTS) for a, r in zip(again, written, strict=True))

    return fitting(True) > fitting(False)
