"""The subcommands for a corpus: `sweep`, `bisect`, `triage`, and `compare` of two sweeps."""

from __future__ import annotations

import argparse
import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import workbench as wb
from workbench.backends import backend_named
from workbench.cli import printing, runs, shell
from workbench.errors import InputError
from workbench.files import expanded, writable
from workbench.plugins.corpus import verbs
from workbench.settings.kinds import Text

if TYPE_CHECKING:
    from workbench.plugins.corpus.bisect.result import Bisection

_MOST_ERRORS = 5
_MOST_CLIPS = 20
_SIDES = ("bad", "good")


@shell.register
class SweepCommand(shell.Command):
    """Decode many clips under many settings, and rank the settings."""

    name = "sweep"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("manifest", help="a folder of audio, or a manifest in CSV, TSV or JSON Lines")
        shell.run_arguments(parser)
        add(
            "--vary",
            action="append",
            default=[],
            metavar="KEY=A,B",
            help="or a JSON list; repeatable",
        )
        _corpus_arguments(parser)

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        return [writable(_page(given))]

    def run(self, given: argparse.Namespace) -> shell.Output:
        from workbench.plugins.corpus.rows import faults
        from workbench.plugins.corpus.spreadsheets import as_json
        from workbench.plugins.corpus.views import pages, tables

        report = _page(given)
        result = wb.sweep(
            given.manifest,
            vary=varied(given.backend, given.vary),
            out=given.out,
            fold_chinese=given.fold_chinese,
            scheduler=given.scheduler,
            listen=not given.no_listen,
            **shell.run_options(given),
        )
        pages.write(result, report)
        rows = as_json(result.rows)
        for row in rows:
            for name in ("findings", "checked", "kinds_checked"):
                row[name] = None if row["error"] else row[name].split()
        errors = list(dict.fromkeys(f"{r['clip']}: {r['error']}" for r in rows if r["error"]))
        lines = [_filled(result.verdict), "", *tables.ranking(result).lines(), ""]
        lines += [*tables.legend(result), *result.notes]
        found = [
            result.rows.loc[i] for i, kinds in result.worst["findings"].items() if faults(kinds)
        ]
        if found:
            lines += ["", f"Rows with findings ({len(found)}), worst first:"]
            lines += [
                f"  {row['clip']}, {row['setting']}: {faults(row['findings'])[0]}: {row['message']}"
                for row in found[:_MOST_ERRORS]
            ]
        if errors:
            lines += [
                "",
                f"Not decoded ({len(errors)}):",
                *(f"  {e}" for e in errors[:_MOST_ERRORS]),
            ]
        lines += [
            "",
            printing.file_line("Rows", report.with_name("rows.csv"))
            + f" ({len(rows)}; {result.decoded} decoded now)",
        ]
        data = {
            "rows": rows,
            "ranking": as_json(result.ranking.reset_index()),
            "baseline": result.baseline,
            "verdict": result.verdict,
            "checked": list(result.checked),
            "hardware": result.hardware,
            "decoded": result.decoded,
            "notes": result.notes,
            "report": str(report),
        }
        findings = len(found) + len(errors)
        return shell.Output(data, [*lines, printing.file_line("Report", report)], findings)


def _corpus_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that `bisect` has too."""
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for the results; the same command resumes")
    add("--fold-chinese", action="store_true", help="score traditional characters as simplified")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--no-listen", action="store_true", help="do not screen the texts against the audio")


def varied(backend: str, pairs: list[str]) -> dict[str, list[Any]]:
    """`--vary` pairs, each value read by its setting's type."""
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


def _filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_on_hyphens=False, break_long_words=False)


def _bisection_page(given: argparse.Namespace) -> Path:
    from workbench.plugins.corpus.folder import of_bisection

    return of_bisection(expanded(given.out)) / "report.html"


def _page(given: argparse.Namespace) -> Path:
    return expanded(given.out) / "report.html"


@shell.register
class BisectCommand(shell.Command):
    """Find which settings make one set-up worse than another on many clips, and by how much."""

    name = "bisect"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "manifest", help="a folder of audio, or a manifest in CSV, TSV or JSON Lines"
        )
        _corpus_arguments(parser)
        both = parser.add_argument_group("for both sides")
        add = both.add_argument
        add("--model", help="tiny, large-v2, …, a hub repository or a folder")
        add("--backend", help="unless a side names its own")
        add("--profile", help="unless a side names its own")
        add("--language", help="of the clips for which the manifest names none")
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")
        add("--emulate", action="store_true", help="run the reference under each backend's rules")
        shell.location_arguments(both)
        add("--device", default="auto", help="auto, cpu or cuda")
        for side in _SIDES:
            add = parser.add_argument_group(f"the {side} side").add_argument
            add(f"--{side}-backend", metavar="BACKEND")
            add(f"--{side}-profile", metavar="PROFILE")
            add(f"--{side}-model", metavar="MODEL")
            add(f"--{side}-set", action="append", default=[], metavar="KEY=VALUE")
            add(
                f"--{side}-predictions",
                nargs="?",
                const=True,
                metavar="FILE",
                help="its texts are the pred_text of this file, or else of the manifest",
            )

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        return [writable(_bisection_page(given))]

    def run(self, given: argparse.Namespace) -> shell.Output:
        from workbench.plugins.corpus.views import pages

        bad, good = (_side(given, side) for side in _SIDES)
        for name in shell.locations(given):
            if name not in bad | good:
                raise InputError(f"Neither side's backend takes --{name.replace('_', '-')}.")
        report = _bisection_page(given)
        language = shell.options(bad["backend"], given.set, given.language).get("language")
        found = wb.bisect(
            given.manifest,
            bad=bad,
            good=good,
            out=given.out,
            fold_chinese=given.fold_chinese,
            scheduler=given.scheduler,
            listen=not given.no_listen,
            emulate=given.emulate,
            device=given.device,
            **({"language": language} if language else {}),
        )
        pages.write(found, report)
        lines = [*_lines(found), "", printing.file_line("Report", report)]
        return shell.Output(found.to_dict() | {"report": str(report)}, lines, len(found.shares))


def _side(given: argparse.Namespace, side: str) -> dict[str, Any]:
    own = {
        name: getattr(given, f"{side}_{name}") or getattr(given, name)
        for name in ("backend", "profile", "model")
    }
    for name in ("backend", "model"):
        if not own[name]:
            raise InputError(f"The {side} side needs a {name}: give --{side}-{name} or --{name}.")
    takes = backend_named(own["backend"]).locations
    own |= {name: value for name, value in shell.locations(given).items() if name in takes}
    shared = shell.options(own["backend"], given.set)
    if shared.get("language"):
        del shared["language"]  # as --language, it yields to the manifest's
    own |= shared | shell.options(own["backend"], getattr(given, f"{side}_set"))
    return own | {"predictions": getattr(given, f"{side}_predictions")}


def _lines(found: Bisection) -> list[str]:
    from workbench.plugins.corpus.views import tables

    lines = [_filled(found.summary)]
    if found.shares:
        lines += ["", *tables.waterfall(found).lines()]
    for fix in found.fixes:
        lines += ["", f"The smallest change to {found.names[0]}: {fix.name}"]
        lines += [f"  {tables.price(fix)}", *(f"  {how}" for how in fix.how)]
        lines += [f"  You must {fix.rebuild}."] if fix.rebuild else []
        if fix.snippet:
            lines += ["", *(f"    {line}".rstrip() for line in fix.snippet.split("\n"))]
    if found.caveats:
        lines += ["", *found.caveats]
    return lines


@shell.register
class TriageCommand(shell.Command):
    """Rank the suspect rows among an engine's predictions, with no decoding."""

    name = "triage"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "manifest",
            help="CSV, TSV or JSON Lines with a pred_text or prediction column; or recogs",
        )
        add("--language", help="for rows that name none")
        add("--model", help="use this model's tokenizer to find a token cap exactly")
        add(
            "--fold-chinese", action="store_true", help="score traditional characters as simplified"
        )
        add("--top", type=int, default=20, metavar="N", help="suspect rows to print (20)")
        add("--out", metavar="FILE", help="write every row as CSV, most suspect first")

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        from workbench.plugins.corpus.folder import spare_tables
        from workbench.plugins.corpus.spreadsheets import TABLE_SUFFIXES

        if not given.out:
            return []
        spare_tables(given.out)
        return [writable(given.out, suffixes=TABLE_SUFFIXES)]

    def run(self, given: argparse.Namespace) -> shell.Output:
        from workbench.plugins.corpus.spreadsheets import as_json
        from workbench.plugins.corpus.views import tables

        if given.top < 0:
            raise InputError(f"--top is a number of rows, not {given.top}.")
        result = wb.triage(
            given.manifest,
            language=given.language,
            model=given.model,
            fold_chinese=given.fold_chinese,
        )
        lines = [*tables.overview(result), *printing.finding_lines(result.patterns)]
        if (shown := tables.suspects(result, given.top)).rows:
            lines += ["", *shown.lines()]
        lines += ["", *result.notes]
        if given.out:
            lines.append(printing.file_line("Rows", result.save(given.out)))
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


@shell.register
class CompareSweepsCommand(runs.CompareCommand):
    """Align two traces or transcripts, or tell whether a new sweep is worse than an old one."""

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        super().arguments(parser)
        sweeps = parser.add_argument_group("for two sweeps' folders: A is the old one, B the new")
        sweeps.add_argument(
            "--tolerance",
            type=float,
            metavar="POINTS",
            help="the rise in error rate that --strict lets pass (default: 0)",
        )
        sweeps.add_argument(
            "--max-error-rate",
            type=float,
            metavar="PERCENT",
            help="with --strict, also fail if the new error rate is above this",
        )

    def run(self, given: argparse.Namespace) -> shell.Output:
        if not (verbs.takes(given.a) or verbs.takes(given.b)):
            limits = {"--tolerance": given.tolerance, "--max-error-rate": given.max_error_rate}
            for flag, value in limits.items():
                if value is not None:
                    raise InputError(
                        f"{flag} is for two sweep folders, and {given.a} is no folder."
                    )
            return super().run(given)
        from workbench.plugins.corpus.views import pages, tables

        change = verbs.compare(
            given.a,
            given.b,
            reference=given.reference,
            tolerance=given.tolerance,
            max_error_rate=given.max_error_rate,
        )
        lines = [_filled(change.verdict)]
        if count := len(change.worsened):
            shown = tables.worsened(change, _MOST_CLIPS).lines()
            lines += ["", f"Clips that got worse ({count}):", *(f"  {line}" for line in shown)]
        if change.failed:
            lines += [
                "",
                "No longer decoded:",
                *(f"  {line}" for line in change.failed[:_MOST_CLIPS]),
            ]
        lines += ["", *change.notes]
        if given.report:
            lines += ["", printing.file_line("Report", pages.write(change, expanded(given.report)))]
        return shell.Output(change.to_dict(), lines, int(change.worse))
