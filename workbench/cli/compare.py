"""Align two saved traces or transcripts, or tell whether a new sweep is worse than an old one."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import workbench as wb
from workbench.cli import shell
from workbench.files import writable

if TYPE_CHECKING:
    from workbench.analysis.comparison import Side
    from workbench.plugins.corpus.gate import SweepChange


_MOST = 20


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a trace, a transcript, or the old sweep's folder")
    parser.add_argument("b", metavar="B", help="another, or the new sweep's folder")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="POINTS",
        help="for sweeps: the rise in error rate that --strict lets pass (default: 0)",
    )
    shell.reference_argument(parser)
    parser.add_argument("--report", metavar="FILE", help="also write an HTML report")


def run(given: argparse.Namespace) -> shell.Output:
    from workbench.analysis.comparison import Comparison
    from workbench.plugins.corpus.compare import compare
    from workbench.settings import spell

    out = given.report and writable(
        given.report, keep=tuple(filter(None, (given.a, given.b, given.reference)))
    )
    comparison = compare(given.a, given.b, reference=given.reference, tolerance=given.tolerance)
    if not isinstance(comparison, Comparison):
        return _of_sweeps(comparison, out)
    lines = shell.sides(comparison)
    if listed := [f"  {d.kind}: {d.message}" for d in comparison.differences]:
        hidden = [f"  … and {len(listed) - _MOST} more; --json has them all."] * (
            len(listed) > _MOST
        )
        lines += ["", "Differences, gravest first:", *listed[:-1][: _MOST - 1], *hidden, listed[-1]]
    if parting := comparison.deciding or next(
        (p for p in comparison.partings if p.a.candidates and p.b.candidates), None
    ):
        where = (
            "The step that leads into the loop:"
            if comparison.deciding
            else "The step at which they first part:"
        )
        lines += ["", where, f"  A {_side(parting.a)}", f"  B {_side(parting.b)}"]
    if active := [d for d in comparison.settings if not d.inert]:
        lines += ["", "Settings that differ (A | B):"]
        lines += [f"  {d.name}: {spell(d.a)} | {spell(d.b)}" for d in active]
    if out:
        lines += ["", f"Report: {wb.report(comparison, out)}"]
    found = len(comparison.findings_a + comparison.findings_b)
    return shell.Output(comparison.to_dict(), lines, found)


def _of_sweeps(change: SweepChange, out: Path | None) -> shell.Output:
    from workbench.plugins.corpus.views import sweep_tables

    lines = [change.verdict]
    if count := len(change.worsened):
        shown = sweep_tables.worsened(change, _MOST).lines()
        lines += ["", f"Clips that got worse ({count}):", *(f"  {line}" for line in shown)]
    if change.failed:
        lines += ["", "No longer decoded:", *(f"  {line}" for line in change.failed[:_MOST])]
    lines += ["", *change.notes]
    if out:
        from workbench.plugins.corpus.views import sweep_page

        lines += ["", f"Report: {sweep_page.write(change, out)}"]
    return shell.Output(change.to_dict(), lines, int(change.worse))


def _side(side: Side) -> str:
    from workbench.text.scripts import quoted

    shown = [c for rank, c in enumerate(side.candidates) if rank < 3 or c.chosen]
    odds = "  ".join(f"{c.label} {c.probability:.2f}" for c in shown)
    return f"at character {side.start}: {quoted(side.text)}" + (f"  [{odds}]" if odds else "")
