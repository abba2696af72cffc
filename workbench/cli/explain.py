"""Name the setting behind a failure, prove it, and list fixes."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import workbench as wb
from workbench.cli import _explaining, shell
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.traces import Trace


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bad", metavar="BAD", help="the failing run: a saved trace or a transcript")
    add(
        "good",
        metavar="GOOD",
        nargs="?",
        help="a run of the same audio that is fine, or just differs",
    )
    add("--audio", metavar="FILE", help="the recording, if it is not where the traces say")
    add("--model", help="the model, for transcripts or if it has moved")
    add("--symptom", metavar="KIND", help="a kind of finding (default: the gravest in BAD)")
    add("--copies", type=int, default=8, help="the usual number of perturbed copies (default: 8)")
    add("--device", default="auto", help="auto, cpu or cuda")
    _explaining.arguments(parser)
    transcripts = parser.add_argument_group("for transcripts, how each was made")
    transcripts.add_argument("--language", help="of both sides")
    for side in ("bad", "good"):
        transcripts.add_argument(f"--{side}-backend", metavar="BACKEND")
        transcripts.add_argument(f"--{side}-profile", metavar="PROFILE")
        transcripts.add_argument(f"--{side}-set", action="append", default=[], metavar="KEY=VALUE")


def run(given: argparse.Namespace) -> shell.Output:
    sources = tuple(
        filter(None, (given.bad, given.good, given.audio, given.reference, *given.other))
    )
    files = _explaining.files(given, sources)
    why = wb.explain(
        _side(given, "bad"),
        _side(given, "good") if given.good else None,
        symptom=given.symptom,
        audio=given.audio,
        model=given.model,
        others=given.other,
        copies=given.copies,
        device=given.device,
        reference=given.reference,
        on_verdict=_explaining.tell,
    )
    return _explaining.output(why, files, given)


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
