"""What `diagnose`, `explain` and `demo` share: an explanation's flags, files and lines."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import workbench as wb
from workbench.cli import shell
from workbench.files import REPORT_SUFFIXES, PathLike, replacing, writable
from workbench.progress import aside

if TYPE_CHECKING:
    from workbench.experiments.explain.result import Explanation, Fix


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shell.reference_argument(parser)
    add("--other", action="append", default=[], metavar="FILE", help="price fixes on this clip")
    add("--report", metavar="FILE", help="also write a report: .html, or a summary as .md")
    add("--redact", action="store_true", help="leave text, audio and paths out of the report")
    add("--script", metavar="FILE", help="write a script that confirms it on your engine")


def files(given: argparse.Namespace, sources: tuple[PathLike, ...]) -> dict[str, Path]:
    """The outputs, checked before any work."""
    if given.redact and not given.report:
        raise wb.InputError("--redact applies to a report. Add --report FILE.")
    found = {"script": writable(given.script, keep=sources)} if given.script else {}
    if given.report:
        found["report"] = writable(given.report, keep=sources, suffixes=REPORT_SUFFIXES)
    return found


def tell(headline: str) -> None:
    aside(f"{shell.harmless(headline)} Trying fixes…")


def output(why: Explanation, paths: Mapping[str, Path], given: argparse.Namespace) -> shell.Output:
    lines = [*_failure(why), "", *conclusion(why), *_proof(why)]
    if why.script and "script" in paths:
        with replacing(paths["script"]) as stream:
            stream.write(why.script.encode())
        lines.append(f"Script: {paths['script']}")
    elif why.script:
        lines.append("Add --script FILE for a script that confirms this on your engine.")
    elif "script" in paths:
        lines.append("There is no script for this verdict and engine.")
    if "report" in paths:
        lines.append(f"Report: {wb.report(why, paths['report'], redact=given.redact)}")
    return shell.Output(why.to_dict(), lines, int(why.verdict != "no-failure"))


def _failure(why: Explanation) -> Iterator[str]:
    before, fault, after = why.account().words
    mark = f"⟦{fault}⟧" if fault or after or (why.finding and why.finding.character) else ""
    yield f"A is {why.bad.title} [{why.bad.evidence}]" + (
        f", and B is {why.good.title} [{why.good.evidence}]." if why.good else "."
    )
    yield f"  {before}{mark}{after}" if why.text else "  (no text)"
    others = [finding for finding in why.findings if finding is not why.finding]
    yield from shell.finding_lines([*filter(None, [why.finding]), *others])


def conclusion(why: Explanation) -> Iterator[str]:
    """The cause, and a change to paste."""
    account = why.account()
    yield f"{why.verdict}: {account.headline}"
    ours, theirs = account.sides
    for each in account.cause:
        yield f"  {each.name}: {each.value} {ours}, {each.other} {theirs}. {each.meaning}"
    yield from (f"  {reason}" for reason in (*account.reasons, *account.caveats))
    if account.no_fix:
        yield from ("", account.no_fix)
    for fix in account.fixes[:1]:
        yield from ("", f"Change: {_title(fix)}", *_about(fix))
        how = fix.snippet.split("\n") if fix.snippet else fix.how
        yield from ("", *(f"    {line}".rstrip() for line in how))


def _title(fix: Fix) -> str:
    return f"{fix.name} ({fix.route}; {fix.rebuild or 'no rebuild'}) [{fix.evidence}]"


def _about(fix: Fix) -> list[str]:
    text = fix.text if len(fix.text) <= 300 else f"{fix.text[:300]}…"
    remains = [f"     {fix.judgement}"] if fix.remains else []
    return [f"     {text or '(no text)'}", *remains, f"     {fix.gain}; {fix.price}"]


def _proof(why: Explanation) -> Iterator[str]:
    if why.fixes[1:]:
        yield from ("", "Other fixes, best first:")
    for rank, fix in enumerate(why.fixes[1:], 2):
        yield from (f"  {rank}. {_title(fix)}", *_about(fix))
    if why.grades:
        yield from ("", "Proof:", *(f"  {grade.message}" for grade in why.grades))
    yield from (f"  {e.description}: {e.result} [{e.evidence}]" for e in why.experiments)
    if why.mechanism:
        yield f"  {why.mechanism.message} [{why.mechanism.evidence}]"
    if why.rejected:
        yield from (
            "",
            "Tried, and no cure:",
            *(f"  {f.name}: {f.judgement}" for f in why.rejected),
        )
    if why.findings.scope not in why.summary:
        yield from ("", why.findings.scope)
