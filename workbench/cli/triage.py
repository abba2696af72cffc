"""Rank the suspect rows among an engine's predictions, with no decoding."""

import argparse

import workbench as wb
from workbench.cli import shell
from workbench.errors import InputError
from workbench.files import writable


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("manifest", help="CSV, TSV or JSON Lines with a pred_text or prediction column; or recogs")
    add("--language", help="for rows that name none")
    add("--model", help="use this model's tokenizer to find a token cap exactly")
    add("--fold-chinese", action="store_true", help="score traditional characters as simplified")
    add("--top", type=int, default=20, metavar="N", help="suspect rows to print (20)")
    add("--out", metavar="FILE", help="write every row as CSV, most suspect first")


def run(given: argparse.Namespace) -> shell.Output:
    from workbench.plugins.corpus.rows import TABLE_SUFFIXES, as_json
    from workbench.plugins.corpus.views import sweep_tables

    if given.top < 0:
        raise InputError(f"--top is a number of rows, not {given.top}.")
    out = given.out and writable(given.out, keep=(given.manifest,), suffixes=TABLE_SUFFIXES)
    result = wb.triage(
        given.manifest, language=given.language, model=given.model, fold_chinese=given.fold_chinese
    )
    lines = [*sweep_tables.overview(result), *shell.finding_lines(result.patterns)]
    if (shown := sweep_tables.suspects(result, given.top)).rows:
        lines += ["", *shown.lines()]
    lines += ["", *result.notes]
    if out:
        lines.append(f"Rows: {result.save(out)}")
    rows = as_json(result.suspects) if given.json else []
    data = {
        "rows": [row | {"findings": row["findings"].split()} for row in rows],
        "patterns": [pattern.to_dict() for pattern in result.patterns],
        "scores": result.scores,
        "total": len(result.rows),
        "evidence": "text-only",
        "notes": result.notes,
    }
    return shell.Output(data, lines, len(result.suspects) + len(result.patterns))
