"""A sweep's folder: rows.csv, ranking.csv, and in sweep.json what those tables do not say."""

from __future__ import annotations

import csv
import json
import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.backends import BACKENDS, backend_named
from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.files import PathLike, expanded, failed_to_save, replacing, writable
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import Variant, scoring_language
from workbench.plugins.corpus.rows import (
    COUNTS,
    clip_name,
    released_kinds,
    scored_again,
    scores,
    typed,
)
from workbench.plugins.corpus.spreadsheets import read_csv, write_csv
from workbench.plugins.corpus.work import STORE
from workbench.settings import Settings, differences, plain

TABLES = ("rows.csv", "ranking.csv")
SETUPS = "sweep.json"
UNFINISHED = "unfinished.txt"  # lies in the folder from a run's start until its tables are written
BAD, GOOD = "bad", "good"  # a bisection's labels for its sides; no sweep can have them
_FORMAT = 1
_NUMBERS = (
    "item",
    *COUNTS,
    "tokens",
    "attempts",
    "cost",
    "error_rate",
    "seconds",
    "decode_seconds",
)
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
    for name in (*TABLES, STORE, SETUPS, UNFINISHED) if folder else ():
        writable(Path(folder or "", name), keep=keep)


def spare_tables(path: PathLike) -> None:
    """Only a sweep or a bisection may replace its own tables, which can be a gate's baseline."""
    file = Path(os.path.realpath(expanded(path)))
    if file.name in TABLES and all(file.with_name(name).is_file() for name in TABLES):
        raise InputError(f"Cannot write {path}: it is a table of a sweep, and would be lost.")


def of_bisection(out: Path) -> Path:
    """Where a bisection's tables go. It may use a sweep's results, but leaves its tables alone."""
    try:
        taken = BAD not in {line["setting"] for line in read_csv(out / TABLES[1])}
    except (OSError, LookupError, ValueError, csv.Error):
        taken = any((out / name).exists() for name in TABLES)
    if (mark := out / UNFINISHED).is_file():
        taken |= mark.read_bytes().startswith(b"sweep")
    return out / "bisect" if taken else out


def begin(folder: Path, command: str) -> None:
    """Until `write`, the tables in the folder are not those of its last run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / UNFINISHED).write_text(f"{command} was started here, and has not finished.\n")
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None


def write(sweep: Stored, ranking: pd.DataFrame, folder: Path) -> list[Path]:
    """Gives the paths of the two tables."""
    _warn_of_lost_rows(sweep.rows, folder / TABLES[0])
    if sweep.variants:
        _write_setups(sweep, writable(folder / SETUPS).parent)
    tables = zip((sweep.rows, ranking.reset_index()), TABLES, strict=True)
    files = [write_csv(table, folder / name) for table, name in tables]
    if not any(map(failed_to_save, [*files, folder / SETUPS])):
        (folder / UNFINISHED).unlink(missing_ok=True)
    return files


def _warn_of_lost_rows(rows: pd.DataFrame, file: Path) -> None:
    """A resumed sweep only adds rows. Any other takes the place of what may be a baseline."""
    if not file.is_file():
        return
    try:
        stored = [line for line in read_csv(file) if not line["error"]]
        before = Counter((line["clip"], line["setting"], line["text"].strip()) for line in stored)
    except (LookupError, ValueError, csv.Error):
        warnings.warn(f"{file} was no whole table of a sweep, and is replaced.", stacklevel=4)
        return
    decoded = rows[rows["error"].isna()].itertuples()
    kept = Counter((row.clip, row.setting, row.text.strip()) for row in decoded)
    if lost := (before - kept).total():
        warnings.warn(
            f"{file} held another run, and {lost} of its {len(stored)} rows are replaced. To get "
            "them back, run the earlier command again: what it decoded is still in the folder.",
            stacklevel=4,
        )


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


def _read_setups(folder: Path, cells: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Fields of `Stored`. None if there is no sweep.json, or if release d9bfec7 wrote past it."""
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
    named, listed = (
        list({row["item"]: row["clip"] for row in cells}.values()),
        map(clip_name, clips),
    )
    if {row["setting"] for row in cells} - {None} != {variant.label for variant in variants}:
        return None
    if any(ours != theirs for ours, theirs in zip(named, listed, strict=False)):
        return None
    if len(named) < len(clips):
        raise ValueError(f"{TABLES[0]} has {len(named)} of the {len(clips)} clips")
    if len(named) > len(clips):
        return None
    facts = {"notes": tuple(saved["notes"]), "fold_chinese": saved["fold_chinese"]}
    return facts | {"clips": clips, "variants": variants}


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
    if (home / UNFINISHED).exists():
        raise InputError(
            f"The last run into {home} has not finished, so any tables there are of an earlier "
            f"one. Run it again, and it resumes. To use the earlier tables, delete {UNFINISHED}."
        )
    if missing := [name for name in TABLES if not (home / name).is_file()]:
        raise InputError(
            f"{home} is not the folder of a finished sweep: it has no {missing[0]}. "
            "If a sweep was cut short there, run it again."
        )
    try:
        return _opened(home)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, csv.Error) as error:
        raise InputError(
            f"The tables in {home} are not as a sweep wrote them ({error}). Run the same sweep "
            "again to rewrite them; what was decoded is kept."
        ) from None


def _opened(home: Path) -> Stored:
    table, ranking = (read_csv(home / name) for name in TABLES)
    if not table:
        raise ValueError(f"{TABLES[0]} has no rows")
    if lacking := _NEEDED - table[0].keys():
        raise ValueError(f"no column {min(lacking)}")
    cells = list(map(_row, table))
    _require_all_rows(cells, ranking)
    baseline = next((line["setting"] for line in ranking if line["baseline"] == "True"), None)
    if baseline is None:
        raise ValueError("no baseline")
    if facts := _read_setups(home, cells):
        language = scoring_language(facts["variants"])
    else:
        language, fold_chinese = _as_it_was_scored(cells)
        firsts = {int(row["item"]): row for row in cells}.items()
        clips = [Clip(n + 1, row["clip"], row["reference"], row["language"]) for n, row in firsts]
        facts = {"notes": (), "fold_chinese": fold_chinese, "clips": clips, "variants": ()}
    changes = {variant.label: variant.changes for variant in facts["variants"]}
    for name in {name for each in changes.values() for name in each} - {"language"}:
        for row in cells:  # in their own types, where the table has only text
            row[name] = changes.get(row["setting"], {}).get(name)
    cells = [scored_again(row, language, facts["fold_chinese"]) for row in cells]
    return Stored(typed(pd.DataFrame(cells, dtype=object)), baseline, **facts)


def _require_all_rows(cells: list[dict[str, Any]], ranking: list[dict[str, str]]) -> None:
    """A file that is cut between two lines looks whole. The ranking has counted what it held."""
    ranked = [line for line in ranking if line["clips"]]
    decoded = Counter(row["item"] for row in cells if not row["error"])
    common = sum(count == len(ranked) for count in decoded.values())
    failed = Counter(row["setting"] for row in cells if row["error"])
    if any(float(line["clips"]) != common for line in ranked) or any(
        float(line["failed"]) != failed[line["setting"]] for line in ranking
    ):
        raise ValueError(f"{TABLES[0]} lacks rows that {TABLES[1]} counts")


def _row(cells: dict[str, str]) -> dict[str, Any]:
    """In a CSV file, what is empty looks like what is missing."""
    row: dict[str, Any] = {name: cell or None for name, cell in cells.items()}
    for name in ("checked", "kinds_checked", "decode_seconds", "hardware"):
        row.setdefault(name, None)  # in the order in which releases added them
    for name in _NUMBERS:
        row[name] = row[name] and float(row[name])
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


def _as_it_was_scored(cells: list[dict[str, Any]]) -> tuple[str | None, bool]:
    """The language and the folding of Chinese that give the most of the rows' own counts."""
    scored = [row for row in cells if row["length"]]
    languages = {row["decoded_as"] for row in scored if not row["language"]}

    def fitting(how: tuple[str | None, bool]) -> int:
        language, fold = how
        again = (scores(r["reference"], r["text"], r["language"] or language, fold) for r in scored)
        return sum(all(a[n] == r[n] for n in COUNTS) for a, r in zip(again, scored, strict=True))

    given = [None, *languages] if len(languages) == 1 else [None]
    return max(((language, fold) for language in given for fold in (False, True)), key=fitting)
