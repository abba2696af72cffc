"""The commands that look for a cause: `diagnose`, `explain` and `demo`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import workbench as wb
from workbench.cli import printing, runs, shell
from workbench.errors import InputError
from workbench.files import expanded, replacing, writable
from workbench.progress import aside
from workbench.text.quoting import opening
from workbench.traces import Trace

if TYPE_CHECKING:
    from workbench.experiments.explain.result import Explanation
    from workbench.views.account import AccountView, FixView

# The options of NVIDIA/TensorRT-LLM#3617, but for its int8_float16, which needs a GPU. In float32
# both sides compute the same logits on any machine, so only their rules differ.
REPORTED: dict[str, Any] = {
    "compute_type": "float32",
    "beam_size": 1,
    "without_timestamps": True,
    "condition_on_previous_text": False,
}
_LONGEST_TEXT = 300  # characters shown of what a fix writes


@shell.register
class DiagnoseCommand(shell.Command):
    """Say what is wrong with the text of a clip, why, and what to change. Start here."""

    name = "diagnose"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("audio", help="a file in any common container")
        add("transcript", nargs="?", type=Path, help="a text to diagnose, in place of a new run")
        shell.run_arguments(parser, unnamed="faster-whisper, or for a transcript whichever fits it")
        runs.recording_arguments(parser)
        _shared_arguments(parser)
        add(
            "--audio",
            dest="with_players",
            action="store_true",
            help="put the audio into the report, with a player beside each finding",
        )

    def run(self, given: argparse.Namespace) -> shell.Output:
        _refuse_idle_flags(given)
        if given.with_players:
            _require_page(given)
        with runs.keeping_partial(given):
            why = wb.diagnose(
                given.audio,
                given.transcript,
                reference=given.reference,
                others=given.other,
                audio_dependence=given.audio_dependence,
                replay=not given.no_replay,
                on_verdict=_tell,
                time_limit=given.time_limit,
                **shell.run_options(given),
            )
        output = _output(why, given, given.with_players)
        output.lines.extend(runs.saved(why.bad, given))
        return output


@shell.register
class ExplainCommand(shell.Command):
    """Name the setting behind a failure, prove it, and list fixes."""

    name = "explain"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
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
        add(
            "--copies",
            type=int,
            default=8,
            help="the usual number of perturbed copies (default: 8)",
        )
        add("--device", default="auto", help="auto, cpu or cuda")
        _shared_arguments(parser)
        transcripts = parser.add_argument_group("for transcripts, how each was made")
        transcripts.add_argument("--language", help="of both sides")
        for side in ("bad", "good"):
            transcripts.add_argument(f"--{side}-backend", metavar="BACKEND")
            transcripts.add_argument(f"--{side}-profile", metavar="PROFILE")
            transcripts.add_argument(
                f"--{side}-set", action="append", default=[], metavar="KEY=VALUE"
            )

    def run(self, given: argparse.Namespace) -> shell.Output:
        _refuse_idle_flags(given)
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
            on_verdict=_tell,
            time_limit=given.time_limit,
        )
        return _output(why, given)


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


@shell.register
class DemoCommand(shell.Command):
    """Trace a real loop on two backends, name its cause and a fix, and write a report."""

    name = "demo"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "audio", nargs="?", help="your own recording, in place of the bundled one"
        )
        parser.add_argument("--language", default="en", help="its language (default: en)")
        parser.add_argument("--model", default="tiny", help="default: tiny")
        parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
        parser.add_argument(
            "--out", default="workbench-demo", metavar="DIR", help="default: workbench-demo"
        )

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        names = ("report.html", "trtllm.trace", "faster-whisper.trace")
        return [writable(Path(given.out) / name) for name in names]

    def run(self, given: argparse.Namespace) -> shell.Output:
        page = expanded(given.out) / "report.html"
        audio = given.audio or wb.bundled("two-talkers")
        shared = {"model": given.model, "language": given.language, "device": given.device}
        bad = wb.trace(audio, backend="trtllm", **shared)
        print("Traced TensorRT-LLM's rules. Running faster-whisper…", file=sys.stderr)
        good = wb.trace(audio, backend="faster-whisper", **shared, **REPORTED)
        saved = [str(trace.save(page.with_name(f"{trace.backend}.trace"))) for trace in (bad, good)]
        comparison = wb.compare(bad, good)
        print("Looking for the cause…", file=sys.stderr)
        why = wb.explain(bad, good, device=given.device, on_verdict=_tell)
        wb.report(why, page)
        lines = [
            *printing.sides(comparison),
            "",
            *_conclusion(_account_of(why)),
            "",
            printing.file_line("Traces", *saved),
            printing.file_line("Report", page.resolve()),
        ]
        # `verdict` is the comparison's, so the explanation has a key of its own.
        found = why.to_dict()
        data = comparison.to_dict() | {"cause": found["cause"], "fixes": found["fixes"]}
        data |= {"explanation": found, "report": str(page), "traces": saved}
        count = len(comparison.findings_a + comparison.findings_b)
        return shell.Output(data, lines, count, interrupted=not why.complete)


def _shared_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    shell.reference_argument(parser)
    add(
        "--other",
        action="append",
        default=[],
        metavar="FILE",
        help="a recording that is fine: measure the fixes' harm on it",
    )
    add(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="for running the first fix on all of a long recording (default: none)",
    )
    add("--report", metavar="FILE", help="also write a report: .html, or a summary as .md")
    add("--redact", action="store_true", help="leave text, audio and paths out of the report")
    add("--script", metavar="FILE", help="write a script that confirms it on your engine")


def _refuse_idle_flags(given: argparse.Namespace) -> None:
    if given.redact and not given.report:
        raise InputError("--redact applies to a report. Add --report FILE.")


def _require_page(given: argparse.Namespace) -> None:
    if not given.report or Path(given.report).suffix.lower() in (".md", ".markdown"):
        raise InputError("--audio puts players into an HTML report. Add --report FILE.html.")
    if given.redact:
        raise InputError("A redacted report holds no audio. Give --audio or --redact, not both.")


def _tell(headline: str) -> None:
    aside(f"{printing.harmless(headline)} Trying fixes (Ctrl-C keeps what is known)…")


def _output(why: Explanation, given: argparse.Namespace, audio: bool = False) -> shell.Output:
    account = _account_of(why)
    lines = [*_failure(account), "", *_conclusion(account), *_proof(account)]
    if why.script and given.script:
        with replacing(given.script) as stream:
            stream.write(why.script.encode())
        lines.append(printing.file_line("Script", expanded(given.script)))
    elif why.script:
        lines.append("Add --script FILE for a script that confirms this on your engine.")
    elif given.script:
        lines.append("There is no script for this verdict and engine.")
    if given.report:
        page = wb.report(why, given.report, audio=audio and given.audio, redact=given.redact)
        lines.append(printing.file_line("Report", page))
    count = int(why.verdict != "no-failure")
    return shell.Output(why.to_dict(), lines, count, interrupted=not why.complete)


def _account_of(why: Explanation) -> AccountView:
    from workbench.views.account import AccountView

    return AccountView.of(why)


def _failure(account: AccountView) -> Iterator[str]:
    for run in reversed(account.runs):  # the failing one stands above its text
        title = f"{run.title} [{run.trace.evidence}]"
        yield f"{run.name}: {title}" if run.name else title
    yield f"  {account.marked_text or '(no text)'}"
    explained = [account.finding] if account.finding else []
    others = [finding for finding in account.runs[0].findings if finding != account.finding]
    yield from printing.finding_lines([*explained, *others], account.runs[0].trace)


def _conclusion(account: AccountView) -> Iterator[str]:
    """The cause, and a change to paste."""
    yield f"{account.verdict}: {account.headline}"
    ours, theirs = account.sides
    for each in account.cause:
        yield f"  {each.name} is {each.value} {ours}, and {each.other} {theirs}. {each.meaning}"
    yield from (f"  {reason}" for reason in (*account.reasons, *account.caveats))
    if account.no_fix:
        yield from ("", account.no_fix, *(f"  {line}" for line in account.advice))
    for fix in account.fixes[:1]:
        yield from ("", f"{account.change}: {fix.name} [{fix.evidence}]", *_about(fix, "  "))
        yield from (f"  {line}" for line in account.advice)
        if fix.snippet:
            yield from ("", *(f"    {line}".rstrip() for line in fix.snippet.split("\n")))


def _about(fix: FixView, indent: str) -> list[str]:
    text = opening(fix.text or "(no text)", _LONGEST_TEXT)
    lines = f"It writes: {text}", fix.judgement, fix.gain, fix.price, *fix.how
    return [indent + line for line in lines]


def _proof(account: AccountView) -> Iterator[str]:
    if account.fixes[1:]:
        yield from ("", "Other fixes, best first:")
    for rank, fix in enumerate(account.fixes[1:], 2):
        yield from (f"  {rank}. {fix.name} [{fix.evidence}]", *_about(fix, "     "))
    if account.grades:
        yield from ("", "Proof:", *(f"  {grade.message}" for grade in account.grades))
    yield from (f"  {e.description}: {e.result} [{e.evidence}]" for e in account.experiments)
    if account.mechanism:
        yield f"  {account.mechanism.message} [{account.mechanism.evidence}]"
    if account.rejected:
        yield from ("", "Tried, and no cure:")
    yield from (f"  {fix.name}: {fix.judgement}" for fix in account.rejected)
    yield from ("", account.runs[0].findings.scope)
