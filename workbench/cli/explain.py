"""Name the setting behind a failure, prove it, and list fixes."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import workbench as wb
from workbench.cli import shell
from workbench.errors import InputError
from workbench.files import replacing, writable

if TYPE_CHECKING:
    from workbench.experiments.explain.result import Explanation
    from workbench.traces import Trace


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bad", metavar="BAD", help="the failing run: a saved trace or a transcript")
    add("good", metavar="GOOD", nargs="?", help="a run of the same audio that is fine")
    add("--audio", metavar="FILE", help="the recording, if it is not where the traces say")
    add("--model", help="the model, for transcripts or if it has moved")
    add("--symptom", metavar="KIND", help="a kind of finding (default: the gravest in BAD)")
    add("--other", action="append", default=[], metavar="FILE", help="price fixes on this clip too")
    add("--copies", type=int, default=8, help="perturbed copies, and seeds (default: 8)")
    add("--device", default="auto", help="auto, cpu or cuda")
    add("--report", metavar="FILE", help="also write an HTML report")
    add("--script", metavar="FILE", help="write a script that confirms it on your engine")
    transcripts = parser.add_argument_group("for transcripts, how each was made")
    transcripts.add_argument("--language", help="of both sides")
    for side in ("bad", "good"):
        transcripts.add_argument(f"--{side}-backend", metavar="BACKEND")
        transcripts.add_argument(f"--{side}-profile", metavar="PROFILE")
        transcripts.add_argument(f"--{side}-set", action="append", default=[], metavar="KEY=VALUE")


def run(given: argparse.Namespace) -> shell.Output:
    sources = tuple(filter(None, (given.bad, given.good, given.audio, *given.other)))
    page, script = (path and writable(path, keep=sources) for path in (given.report, given.script))
    why = wb.explain(
        _side(given, "bad"),
        _side(given, "good") if given.good else None,
        symptom=given.symptom,
        audio=given.audio,
        model=given.model,
        others=given.other,
        copies=given.copies,
        device=given.device,
    )
    lines = _lines(why)
    if why.script and script:
        with replacing(script) as stream:
            stream.write(why.script.encode())
        lines.append(f"Script: {script}")
    elif why.script:
        lines.append("Add --script FILE for a script that confirms this on your engine.")
    elif script:
        lines.append("There is no script for this verdict and engine.")
    if page:
        lines.append(f"Report: {wb.report(why, page)}")
    return shell.Output(why.to_dict(), lines, int(why.verdict != "no-failure"))


def _side(given: argparse.Namespace, side: str) -> Trace:
    trace = wb.load(getattr(given, side))
    backend, profile, pairs = (getattr(given, f"{side}_{f}") for f in ("backend", "profile", "set"))
    if trace.backend:
        if backend or profile or pairs:
            raise InputError(f"The --{side}-… flags are for transcripts; a trace has its settings.")
        return trace
    needed = {"--audio": given.audio, "--model": given.model, f"--{side}-backend": backend}
    if missing := [flag for flag, value in needed.items() if not value]:
        raise InputError(f"{trace.title} is a transcript, so it needs {', '.join(missing)}.")
    options = shell.options(backend, pairs, given.language)
    run = {"backend": backend, "model": given.model, "profile": profile, "device": given.device}
    return wb.replay(given.audio, trace, **run, **options)


def _lines(why: Explanation) -> list[str]:
    lines = [f"{why.verdict}: {why.summary[0]}", *why.summary[1:]]
    lines += [f"  A is {why.bad.title}" + (f", and B is {why.good.title}." if why.good else ".")]
    if why.mechanism:
        lines += ["", f"{why.mechanism.message} [{why.mechanism.evidence}]"]
    if why.grades:
        lines += ["", "Proof:", *(f"  {grade.message}" for grade in why.grades)]
    lines += [f"  {e.description}: {e.result} [{e.evidence}]" for e in why.experiments]
    if why.fixes:
        lines += ["", "Fixes, best first:"]
    for rank, fix in enumerate(why.fixes, 1):
        lines += [
            f"  {rank}. {fix.name} ({fix.route}; {fix.rebuild or 'no rebuild'}) [{fix.evidence}]"
        ]
        lines += [f"     {fix.price}"]
    if why.fixes and why.fixes[0].snippet:
        lines += ["", *(f"    {line}" for line in why.fixes[0].snippet.split("\n"))]
    if why.rejected:
        lines += ["", "Tried, and no cure:", *(f"  {f.name}: {f.judgement}" for f in why.rejected)]
    return [*lines, "", *why.caveats]
