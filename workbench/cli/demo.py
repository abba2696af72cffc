"""Trace a real loop on two backends, name its cause and a fix, and write a report."""

import argparse
import sys
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.cli import _explaining, shell
from workbench.files import writable

# The options of NVIDIA/TensorRT-LLM#3617, but for its int8_float16, which needs a GPU. In float32
# both sides compute the same logits on any machine, so only their rules differ.
REPORTED: dict[str, Any] = {
    "compute_type": "float32",
    "beam_size": 1,
    "without_timestamps": True,
    "condition_on_previous_text": False,
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="?", help="your own recording, in place of the bundled one")
    parser.add_argument("--language", default="en", help="its language (default: en)")
    parser.add_argument("--model", default="tiny", help="default: tiny")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument(
        "--out", default="workbench-demo", metavar="DIR", help="default: workbench-demo"
    )


def run(given: argparse.Namespace) -> shell.Output:
    page = writable(Path(given.out) / "report.html")
    audio = given.audio or wb.bundled("two-talkers")
    shared = {"model": given.model, "language": given.language, "device": given.device}
    bad = wb.trace(audio, backend="trtllm", **shared)
    print("Traced TensorRT-LLM's rules. Running faster-whisper…", file=sys.stderr)
    good = wb.trace(audio, backend="faster-whisper", **shared, **REPORTED)
    saved = [str(trace.save(page.with_name(f"{trace.backend}.trace"))) for trace in (bad, good)]
    comparison = wb.compare(bad, good)
    print("Looking for the cause…", file=sys.stderr)
    why = wb.explain(bad, good, device=given.device, on_verdict=_explaining.tell)
    wb.report(why, page)
    lines = [
        *shell.sides(comparison),
        "",
        *_explaining.conclusion(why),
        "",
        f"Traces: {', '.join(saved)}",
        f"Report: {page.resolve()}",
    ]
    # `verdict` is the comparison's, so the explanation has a key of its own.
    found = why.to_dict()
    data = comparison.to_dict() | {"cause": found["cause"], "fixes": found["fixes"]}
    data |= {"explanation": found, "report": str(page), "traces": saved}
    return shell.Output(data, lines, len(comparison.findings_a + comparison.findings_b))
