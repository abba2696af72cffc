"""Align two saved traces or transcripts, and list the settings that differ."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import workbench as wb
from workbench.cli import shell
from workbench.files import writable

if TYPE_CHECKING:
    from workbench.analysis.comparison import Side


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    parser.add_argument("--report", metavar="FILE", help="also write an HTML report")


def run(given: argparse.Namespace) -> shell.Output:
    from workbench.settings import spell

    out = given.report and writable(given.report, keep=(given.a, given.b))
    comparison = wb.compare(given.a, given.b)
    lines = shell.sides(comparison)
    if comparison.partings:
        lines += ["", "Where they part:"]
    for parting in comparison.partings:
        lines += [f"  {parting.role}", f"    A {_side(parting.a)}", f"    B {_side(parting.b)}"]
    if active := [d for d in comparison.settings if not d.inert]:
        lines += ["", "Settings that differ (A | B):"]
        lines += [f"  {d.name}: {spell(d.a)} | {spell(d.b)}" for d in active]
    if out:
        lines += ["", f"Report: {wb.report(comparison, out)}"]
    found = len(comparison.findings_a + comparison.findings_b)
    return shell.Output(comparison.to_dict(), lines, found)


def _side(side: Side) -> str:
    from workbench.text.scripts import quoted

    shown = [c for rank, c in enumerate(side.candidates) if rank < 3 or c.chosen]
    odds = "  ".join(f"{c.label} {c.probability:.2f}" for c in shown)
    return f"at character {side.start}: {quoted(side.text)}" + (f"  [{odds}]" if odds else "")
