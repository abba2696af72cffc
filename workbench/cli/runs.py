"""The commands that record a run, or look at what is recorded."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import workbench as wb
from workbench.cli import printing, shell
from workbench.errors import EngineError
from workbench.files import REPORT_SUFFIXES, expanded, writable
from workbench.settings import spell
from workbench.text.quoting import quoted
from workbench.traces import Trace

if TYPE_CHECKING:
    from workbench.analysis.comparison import Comparison, Side

_MOST_DIFFERENCES = 20


@shell.register
class TraceCommand(shell.Command):
    """Record one run of a backend on a recording."""

    name = "trace"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("audio", help="a file in any common container")
        shell.run_arguments(parser)
        recording_arguments(parser)
        parser.add_argument(
            "--no-listen", action="store_true", help="do not screen the text against the audio"
        )

    def run(self, given: argparse.Namespace) -> shell.Output:
        extent = {"audio_dependence": given.audio_dependence, "replay": not given.no_replay}
        with keeping_partial(given):
            trace = wb.trace(
                given.audio, listen=not given.no_listen, **extent | shell.run_options(given)
            )
        output = printing.described(trace, wb.inspect(trace))
        output.lines.extend(saved(trace, given))
        return output


def recording_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that say what to keep of a run, and where."""
    add = parser.add_argument
    add("--audio-dependence", action="store_true", help="also score each token against silence")
    add("--no-replay", action="store_true", help="keep only what a real engine itself gives")
    add("--out", metavar="FILE", help="save the trace")
    add("--srt", metavar="FILE", help="write the segments as SRT subtitles")
    add("--vtt", metavar="FILE", help="write the segments as WebVTT subtitles")


@contextlib.contextmanager
def keeping_partial(given: argparse.Namespace) -> Iterator[None]:
    """Saves what a served run had done when it failed, and never over a file that exists."""
    try:
        yield
    except (EngineError, KeyboardInterrupt) as error:
        if (partial := getattr(error, "partial", None)) is None:
            raise
        out = expanded(given.out) if given.out else None
        base = out or Path(Path(given.audio).name)
        numbers = itertools.chain([""], map(str, itertools.count(2)))
        others = (base.with_name(f"{base.stem}.partial{number}.trace") for number in numbers)
        unused = (
            file for file in itertools.chain([out] if out else [], others) if not file.exists()
        )
        file = partial.save(next(unused))
        raise type(error)(f"{error} Saved in {file}" if file.exists() else str(error)) from None


def saved(trace: Trace, given: argparse.Namespace) -> Iterator[str]:
    """Writes the files that `recording_arguments` name, and gives a line for each."""
    if given.out:
        yield printing.file_line("Trace", trace.save(given.out))
    for form in ("srt", "vtt"):
        if name := getattr(given, form):
            wb.subtitles(trace, name, format=form)
            yield printing.file_line("Subtitles", expanded(name))


@shell.register
class InspectCommand(shell.Command):
    """List what is wrong in a trace or a transcript: by its shape, its audio, or a reference."""

    name = "inspect"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("file")
        add("--audio", metavar="FILE", help="hold the text against this recording")
        add("--model", help="the model that listens: base or larger; a trace names its own")
        add("--language", help="the one that should be spoken")
        shell.reference_argument(parser)
        add("--device", default="auto", help="auto, cpu or cuda")
        add("--out", metavar="FILE", help="save it as a trace, with what was heard")

    def run(self, given: argparse.Namespace) -> shell.Output:
        how = {
            name: getattr(given, name)
            for name in ("audio", "model", "language", "reference", "device")
        }
        found = wb.inspect(given.file, **how)
        assert found.run is not None
        output = printing.described(found.run, found)
        if given.out:
            output.lines.append(printing.file_line("Trace", found.run.save(given.out)))
        return output


@shell.register
class CompareCommand(shell.Command):
    """Align two saved traces or transcripts, and say what each difference is."""

    name = "compare"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("a", metavar="A", help="a trace or a transcript")
        parser.add_argument("b", metavar="B", help="another")
        shell.reference_argument(parser)
        parser.add_argument("--report", metavar="FILE", help="also write an HTML report")

    def run(self, given: argparse.Namespace) -> shell.Output:
        comparison = wb.compare(given.a, given.b, reference=given.reference)
        lines = [*printing.sides(comparison), *_differences(comparison)]
        if given.report:
            lines += ["", printing.file_line("Report", wb.report(comparison, given.report))]
        found = len(comparison.findings_a + comparison.findings_b)
        return shell.Output(comparison.to_dict(), lines, found)


def _differences(comparison: Comparison) -> Iterator[str]:
    if listed := [f"  {d.kind}: {d.message}" for d in comparison.differences]:
        if (hidden := len(listed) - _MOST_DIFFERENCES) > 0:
            listed[_MOST_DIFFERENCES - 1 : -1] = [f"  … and {hidden} more; --json has them all."]
        yield from ("", "Differences, gravest first:", *listed)
    parting, heading = comparison.deciding, "The step that leads into the loop:"
    if parting is None:
        scored = (p for p in comparison.partings if p.a.candidates and p.b.candidates)
        parting, heading = next(scored, None), "The step at which they first part:"
    if parting:
        yield from ("", heading, f"  A {_side(parting.a)}", f"  B {_side(parting.b)}")
    if active := [d for d in comparison.settings if not d.inert]:
        yield from ("", "Settings that differ (A | B):")
        yield from (f"  {d.name}: {spell(d.a)} | {spell(d.b)}" for d in active)


def _side(side: Side) -> str:
    shown = [c for rank, c in enumerate(side.candidates) if rank < 3 or c.chosen]
    odds = "  ".join(f"{c.label} {c.probability:.2f}" for c in shown)
    return f"at character {side.start}: {quoted(side.text)}" + (f"  [{odds}]" if odds else "")


@shell.register
class ReportCommand(shell.Command):
    """Write a report from saved traces or transcripts. Two are compared."""

    name = "report"
    out_suffixes = REPORT_SUFFIXES

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE")
        parser.add_argument(
            "--out",
            required=True,
            metavar="FILE",
            help="a name that ends in .html, or in .md for a short Markdown summary",
        )
        parser.add_argument(
            "--audio",
            nargs="?",
            const=True,
            default=False,
            metavar="FILE",
            help="embed the recording; name it if it has moved",
        )
        parser.add_argument(
            "--redact",
            action="store_true",
            help="leave out audio, spectrogram, paths, text and token ids",
        )

    def run(self, given: argparse.Namespace) -> shell.Output:
        path = wb.report(given.files, given.out, audio=given.audio, redact=given.redact)
        found = sum(len(wb.inspect(file)) for file in given.files) if given.strict else 0
        return shell.Output({"report": str(path)}, [printing.file_line("Report", path)], found)


@shell.register
class ShrinkCommand(shell.Command):
    """Cut a failing run's audio down to a short clip that still fails."""

    name = "shrink"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("trace", help="a saved trace that has a finding")
        add("--out", required=True, metavar="FILE", help="the clip, as WAV")
        add("--symptom", metavar="KIND", help="the finding to keep; by default the gravest")
        add("--audio", metavar="FILE", help="the recording, if it has moved")
        add("--model", help="the model, if it has moved")
        shell.location_arguments(parser)
        add("--tries", type=int, default=30, help="the most clips to run")
        add("--device", default="auto", help="auto, cpu or cuda")

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        return [writable(given.out)]  # audio, so it may replace an earlier clip

    def run(self, given: argparse.Namespace) -> shell.Output:
        names = ("symptom", "audio", "model", "tries", "device")
        how = {name: getattr(given, name) for name in names}
        how.update(shell.locations(given))
        short = wb.shrink(given.trace, given.out, **how)
        output = printing.described(short, wb.inspect(short))
        assert short.audio is not None
        output.data.update(clip=given.out, seconds=short.audio.seconds)
        output.lines.append(f"{printing.file_line('Clip', given.out)} ({short.audio.seconds:g} s)")
        return output


@shell.register
class CheckCommand(shell.Command):
    """Find plumbing faults between a model and its inputs, with no weights."""

    name = "check"

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--model", help="an official name, a hub repository or a folder")
        add(
            "--engine-dir", metavar="DIR", help="a TensorRT-LLM engine; its config files are enough"
        )
        add("--vocabulary", help="the model whose tokenizer is in use")
        add("--prompt", help="the decoder's whole prompt, as text or as a JSON list of ids")
        add("--language", help="the language that is spoken")
        add("--backend", help="also check this backend's defaults")
        add("--profile", help="one of that backend's ways of running")
        add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")
        add("--batch-size", type=int, metavar="N", help="the most clips in one call")
        for name in ("end-id", "pad-id", "mel-bins", "sample-rate"):
            add(f"--{name}", type=int, metavar="N", help=f"the {name.replace('-', ' ')} in use")
        audio = parser.add_mutually_exclusive_group().add_argument
        audio("--audio", metavar="FILE", help="a file whose samples the engine gets unconverted")
        audio("--audio-shape", type=_numbers, metavar="N,N", help="the shape of the samples")
        add("--features-shape", type=_numbers, metavar="N,N", help="the shape of the features")

    def run(self, given: argparse.Namespace) -> shell.Output:
        options = shell.options(given.backend or "trtllm", given.set)
        told = options.get("language")  # a setting says what the engine is told
        options |= {"language": given.language or told, "prompt_language": told}
        options |= {"batch_size": given.batch_size} if given.batch_size is not None else {}
        options |= {"vocabulary": given.vocabulary} if given.vocabulary else {}
        same = ("engine_dir", "backend", "profile", "end_id", "pad_id", "mel_bins", "sample_rate")
        findings = wb.check(
            given.model,
            prompt=_prompt(given.prompt),
            audio=given.audio or given.audio_shape,
            features=given.features_shape,
            **{name: getattr(given, name) for name in same} | options,
        )
        lines = [line for finding in findings for line in _finding_with_table(finding)]
        data = {"findings": [finding.to_dict() for finding in findings]}
        return shell.Output(data, lines or ["No findings."], len(findings))


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.strip("[]()").replace("x", ",").split(",") if part.strip()]


def _prompt(text: str | None) -> Any:
    try:
        return json.loads(text) if text and text.startswith("[") else text
    except ValueError:
        return text


def _finding_with_table(finding: wb.Finding) -> Iterator[str]:
    yield from printing.finding_lines([finding])
    if table := finding.details.get("table"):
        yield f"  {'you wrote':<22} {'id sent':>7}  the model reads"
        yield from (f"  {row['wrote']:<22} {row['id']:>7}  {row['reads']}" for row in table)
