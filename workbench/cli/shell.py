"""What the subcommands share: common flags, and results as lines of text."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import workbench as wb
from workbench.errors import EngineError, InputError
from workbench.files import PathLike, spare_recording, writable

if TYPE_CHECKING:
    from workbench.analysis.comparison import Comparison
    from workbench.analysis.inspection import Inspection
    from workbench.analysis.symptoms import Finding
    from workbench.traces import Trace

_BACKENDS = "faster-whisper, trtllm, vllm, transformers, whisper.cpp or openai-whisper"


@dataclass(frozen=True)
class Output:
    data: dict[str, Any]  # for --json
    lines: list[str]  # for people
    findings: int = 0


def harmless(text: str) -> str:
    """`text` with its control characters spelled out, so that none can steer a terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], text)


def run_arguments(parser: argparse.ArgumentParser, unnamed: str = "") -> None:
    """The flags that say how to run a backend. `unnamed` says what happens without one."""
    add = parser.add_argument
    default = f" (default: {unnamed})" if unnamed else ""
    add("--backend", required=not unnamed, help=_BACKENDS + default)
    add("--model", required=True, help="tiny, large-v2, …, a hub repository or a folder")
    add("--profile", help="one of the backend's ways of running, such as example-dataset")
    add("--language", help="a code such as en or zh")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")
    add("--emulate", action="store_true", help="run the reference under the backend's rules")
    add("--engine-dir", metavar="DIR", help="trtllm: run this engine, in place of emulating")
    add("--server", metavar="URL", help="vllm: ask this server, in place of emulating")
    add("--device", default="auto", help="auto, cpu or cuda")


def recording_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that say what to keep of a run, and where."""
    add = parser.add_argument
    add("--audio-dependence", action="store_true", help="also score each token against silence")
    add("--no-replay", action="store_true", help="keep only what a real engine itself gives")
    add("--out", metavar="FILE", help="save the trace")
    add("--srt", metavar="FILE", help="write the segments as SRT subtitles")
    add("--vtt", metavar="FILE", help="write the segments as WebVTT subtitles")


def recording_files(
    given: argparse.Namespace, sources: tuple[PathLike, ...], taken: Iterable[Path] = ()
) -> dict[str, Path]:
    """Those files, checked before any work."""
    files: dict[str, Path] = {}
    for form in ("out", "srt", "vtt"):
        if name := getattr(given, form):
            file = writable(name, keep=sources)
            spare_recording(file)
            if file.resolve() in (other.resolve() for other in (*taken, *files.values())):
                raise InputError(f"Cannot write {file} twice: give each output a file of its own.")
            files[form] = file
    return files


@contextlib.contextmanager
def keeping_partial(out: Path | None, audio: str) -> Iterator[None]:
    """Saves what a served run had done when it failed, and never over a file that exists."""
    try:
        yield
    except (EngineError, KeyboardInterrupt) as error:
        if (partial := getattr(error, "partial", None)) is None:
            raise
        base = out or Path(Path(audio).name)
        numbers = itertools.chain([""], map(str, itertools.count(2)))
        others = (base.with_name(f"{base.stem}.partial{number}.trace") for number in numbers)
        unused = (
            file for file in itertools.chain([out] if out else [], others) if not file.exists()
        )
        file = partial.save(next(unused))
        raise type(error)(f"{error} Saved in {file}" if file.exists() else str(error)) from None


def saved(trace: Trace, files: dict[str, Path]) -> Iterator[str]:
    for form, file in files.items():
        if form == "out":
            yield f"Trace: {trace.save(file)}"
        else:
            wb.subtitles(trace, file, format=form)
            yield f"Subtitles: {file}"


def reference_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reference", type=Path, metavar="FILE", help="a file with what was really said"
    )


def run_options(given: argparse.Namespace) -> dict[str, Any]:
    """Those flags, as `trace` takes them."""
    chosen = {
        name: getattr(given, name) for name in ("backend", "model", "profile", "emulate", "device")
    }
    engine = {name: value for name in ("engine_dir", "server") if (value := getattr(given, name))}
    return chosen | engine | options(given.backend or "faster-whisper", given.set, given.language)


def options(backend: str, pairs: Iterable[str], language: str | None = None) -> dict[str, Any]:
    """`--set` pairs, each read by its setting's type."""
    from workbench.backends import backend_named

    engine = backend_named(backend)
    parsed: dict[str, Any] = {"language": language} if language else {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"A setting is written KEY=VALUE, not {pair!r}.")
        parsed[name.strip()] = engine.kind(name.strip()).parse(text)
    return parsed


def described(trace: Trace, findings: Inspection) -> Output:
    data = {
        "text": trace.text,
        "tokens": trace.tokens if trace.backend else None,
        "segments": [{"start": s.start, "end": s.end, "text": s.text} for s in trace.segments],
        "evidence": trace.evidence,
        "findings": [finding.to_dict() for finding in findings],
        "checked": list(findings.checked),
        "language": trace.language,
        "settings": trace.settings and trace.settings.to_dict(),
        "notes": list(trace.notes),
    }
    lines = [
        trace.text or "(no text)",
        "",
        f"{trace.title}: {trace.evidence} ({trace.evidence.meaning})",
    ]
    lines += [f"  {note}" for note in trace.notes]
    lines += [*(finding_lines(findings) or ["No findings."]), findings.scope]
    return Output(data, lines, len(findings))


def finding_lines(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(f"{finding.kind}: {finding.message}")
        lines += [f"  {stretch['message']}" for stretch in finding.details.get("stretches", ())]
    return lines


def sides(comparison: Comparison) -> list[str]:
    lines = [*comparison.verdict, *comparison.caveats]
    for name, trace, findings in zip(
        "AB", (comparison.a, comparison.b), comparison.inspections, strict=True
    ):
        text = trace.text if len(trace.text) <= 600 else f"{trace.text[:300]} … {trace.text[-300:]}"
        lines += ["", f"{name}: {trace.title} [{trace.evidence}]", f"  {text}"]
        lines += [f"  {note}" for note in trace.notes if not trace.backend]
        lines += [f"  {line}" for line in [*finding_lines(findings), findings.scope]]
    return lines
