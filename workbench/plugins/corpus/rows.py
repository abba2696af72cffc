"""Results as a table, scored against the references as they are now."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS, Expected
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.errors import InputError
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.worker import Result, as_run
from workbench.text.scoring import error_counts

COUNTS = ("substitutions", "deletions", "insertions", "length")
SCORES = ("error_rate", "unit", *COUNTS)
_WORK = ("tokens", "attempts", "cost")
WORD_ERRORS = WordErrors.kind
_MOST_NOTES = 20

# What the releases looked for in a row, before rows recorded it.
_KINDS_OF_D9BFEC7 = (
    *("loop", "vocabulary-mismatch", "loop-carried", "no-speech", "prompt-echo", "speech-skipped"),
    *("truncated", "timestamps-missing", "timestamps-backwards", "timestamps-past-end"),
    *("timestamps-drift", "words-doubled", "words-lost", "fallback"),
)
_KINDS_OF_067981B = (
    *_KINDS_OF_D9BFEC7,
    *("counting", "language-mismatch", "punctuation-lost", "stock-phrase", "special-tokens"),
    *("garbled", "timestamps-collapsed"),
)


def released_kinds(checked: Sequence[str] | None) -> list[str]:
    """The kinds that a released row was checked for. Those of d9bfec7 have no `checked`."""
    if checked is None:
        return list(_KINDS_OF_D9BFEC7)
    kinds = list(_KINDS_OF_067981B)
    if "audio" in checked:
        kinds.append("invented")
    if "reference" in checked:
        kinds.append(WORD_ERRORS)
    return kinds


def scores(
    reference: str | None, text: str, language: str | None, fold_chinese: bool
) -> dict[str, Any]:
    if reference is None:
        return {}
    errors = error_counts(reference, text, language, fold_chinese=fold_chinese)
    return {**vars(errors), "error_rate": errors.rate}


def _judged(
    result: Result, reference: str | None, language: str | None, fold_chinese: bool
) -> dict[str, Any]:
    """What the reference adds to a stored result. Wrong words do not make a row `harmed`."""
    expected = Expected(reference, language, fold_chinese=fold_chinese)
    wrong = list(SYMPTOMS[WORD_ERRORS].find(as_run(result["text"]), expected))
    checked = result.get("checked", ["text"])
    kinds = result.get("kinds_checked") or released_kinds(result.get("checked"))
    if reference is not None:
        checked, kinds = [*checked, "reference"], [*kinds, WORD_ERRORS]
    return scores(reference, result["text"], language, fold_chinese) | {
        "findings": " ".join([*result["findings"], *(finding.kind for finding in wrong)]),
        "message": result["message"] or next((finding.message for finding in wrong), None),
        "checked": " ".join(checked),
        "kinds_checked": " ".join(kinds),
    }


def scored_again(row: dict[str, Any], language: str | None, fold_chinese: bool) -> dict[str, Any]:
    """A row of a stored table by today's scoring, which a release may have corrected."""
    if row["error"] or row["reference"] is None:
        return row
    found = faults(row["findings"])
    result = {
        "text": row["text"],
        "findings": found,
        "message": row["message"] if found else None,
        "checked": [way for way in row["checked"].split() if way != "reference"],
        "kinds_checked": faults(row["kinds_checked"]),
    }
    return row | _judged(result, row["reference"], row["language"] or language, fold_chinese)


def faults(findings: str) -> list[str]:
    """The kinds in a row's `findings`, less the word errors that nearly every row has."""
    return [kind for kind in findings.split() if kind != WORD_ERRORS]


def flagged(rows: pd.DataFrame, kind: str) -> np.ndarray:
    """Whether each row has a finding of this kind."""
    return np.array([kind in str(found).split() for found in rows["findings"]], bool)


def looked_for(rows: pd.DataFrame, kind: str) -> np.ndarray:
    """Whether each row was checked for this kind."""
    return np.array([kind in str(kinds).split() for kinds in rows["kinds_checked"]], bool)


def _printable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def clip_name(clip: Clip) -> str:
    name = _printable(clip.name) or f"line {clip.line}"
    return name if clip.offset is None else f"{name}@{clip.offset:.10g}"


def table(
    clips: Sequence[Clip],
    results: Iterable[list[Result] | InputError],
    variants: Sequence[Variant],
    language: str | None,
    fold_chinese: bool,
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A row for each clip and variant, or one for a clip that cannot be read; and the notes.

    `language` picks the normaliser for a clip that names none.
    """
    varied = list(dict.fromkeys(name for v in variants for name in v.changes))
    varied = [name for name in varied if name != "language"]
    columns = ["index", "clip", "setting", *varied, "language", "seconds", "evidence", *SCORES]
    columns += ["findings", "harmed", "message", *_WORK, "decoded_as", "text", "reference", "error"]
    columns += ["checked", "kinds_checked", "decode_seconds", "hardware"]
    rows, notes = [], dict[str, None]()
    for index, (clip, found) in enumerate(zip(clips, results, strict=True)):
        facts = {"index": index, "clip": clip_name(clip), "language": clip.language}
        facts["reference"] = clip.text
        if isinstance(found, InputError):
            rows.append(tuple(map({**facts, "error": _printable(str(found))}.get, columns)))
            continue
        for variant, result in zip(variants, found, strict=True):
            row = {**variant.changes, **facts, **result, "setting": variant.label}
            if "error" not in result:
                row |= _judged(result, clip.text, clip.language or language, fold_chinese)
                notes |= dict.fromkeys(result["notes"] if len(notes) < _MOST_NOTES else ())
            rows.append(tuple(map(row.get, columns)))
    frame = pd.DataFrame(rows, columns=columns, dtype=object).rename(columns={"index": "item"})
    return typed(frame), tuple(notes)


def typed(rows: pd.DataFrame) -> pd.DataFrame:
    types = dict.fromkeys(("item", *COUNTS, *_WORK), "Int64") | {"harmed": "boolean"}
    return rows.astype(types | dict.fromkeys(("error_rate", "seconds", "decode_seconds"), float))
