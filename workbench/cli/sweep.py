"""Decode many clips under many settings, and rank the settings."""

import argparse
import json
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.cli import shell
from workbench.errors import InputError
from workbench.files import writable

_MOST_ERRORS = 5


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("manifest", help="a folder of audio, or a manifest in CSV, TSV or JSON Lines")
    shell.run_arguments(parser)
    add("--vary", action="append", default=[], metavar="KEY=A,B", help="or a JSON list; repeatable")
    corpus_arguments(parser)


def corpus_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that `bisect` has too."""
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for the results; the same command resumes")
    add("--fold-chinese", action="store_true", help="score traditional characters as simplified")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--no-listen", action="store_true", help="do not screen the texts against the audio")


def varied(backend: str, pairs: list[str]) -> dict[str, list[Any]]:
    """`--vary` pairs, each value read by its setting's type."""
    from workbench.backends import backend_named
    from workbench.settings.kinds import Text

    grid: dict[str, list[Any]] = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not text:
            raise InputError(f"--vary is written KEY=A,B or KEY=[A,B], not {pair!r}.")
        plain = name in ("backend", "profile", "model")
        kind = Text() if plain else backend_named(backend).kind(name)
        try:
            listed = json.loads(text) if text.startswith("[") else None
        except ValueError as error:
            raise InputError(f"--vary {name}: {text!r} is not a JSON list ({error}).") from None
        if listed is None:
            listed = [kind.parse(part.strip()) for part in text.split(",")]
        grid.setdefault(name, []).extend(listed)
    return grid


def run(given: argparse.Namespace) -> shell.Output:
    from workbench.plugins.corpus.rows import as_json, faults
    from workbench.plugins.corpus.views import sweep_page, sweep_tables

    report = writable(Path(given.out) / "report.html", keep=(given.manifest,))
    result = wb.sweep(
        given.manifest,
        vary=varied(given.backend, given.vary),
        out=given.out,
        fold_chinese=given.fold_chinese,
        scheduler=given.scheduler,
        listen=not given.no_listen,
        **shell.run_options(given),
    )
    sweep_page.write(result, report)
    rows = as_json(result.rows)
    for row in rows:
        for name in ("findings", "checked"):
            row[name] = None if row["error"] else row[name].split()
    errors = list(dict.fromkeys(f"{r['clip']}: {r['error']}" for r in rows if r["error"]))
    lines = [result.verdict, "", *sweep_tables.ranking(result).lines(), ""]
    lines += [*sweep_tables.legend(result), *result.notes]
    found = [result.rows.loc[i] for i, kinds in result.worst["findings"].items() if faults(kinds)]
    if found:
        lines += ["", f"Rows with findings ({len(found)}), worst first:"]
        lines += [
            f"  {row['clip']}, {row['setting']}: {faults(row['findings'])[0]}: {row['message']}"
            for row in found[:_MOST_ERRORS]
        ]
    if errors:
        lines += ["", f"Not decoded ({len(errors)}):", *(f"  {e}" for e in errors[:_MOST_ERRORS])]
    lines += [
        "",
        f"Rows: {report.with_name('rows.csv')} ({len(rows)}; {result.decoded} decoded now)",
    ]
    data = {
        "rows": rows,
        "ranking": as_json(result.ranking.reset_index()),
        "baseline": result.baseline,
        "verdict": result.verdict,
        "checked": list(result.checked),
        "decoded": result.decoded,
        "notes": result.notes,
        "report": str(report),
    }
    findings = len(found) + len(errors)
    return shell.Output(data, [*lines, f"Report: {report}"], findings)
