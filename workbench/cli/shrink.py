"""Cut a failing run's audio down to a short clip that still fails."""

import argparse

import workbench as wb
from workbench.cli import shell


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trace", help="a saved trace that has a finding")
    add("--out", required=True, metavar="FILE", help="the clip, as WAV")
    add("--symptom", metavar="KIND", help="the finding to keep; by default the gravest")
    add("--audio", metavar="FILE", help="the recording, if it has moved")
    add("--model", help="the model, if it has moved")
    add("--server", metavar="URL", help="the server, if the trace was made on one")
    add("--engine-dir", metavar="DIR", help="the engine, if the trace was made on one")
    add("--tries", type=int, default=30, help="the most clips to run")
    add("--device", default="auto", help="auto, cpu or cuda")


def run(given: argparse.Namespace) -> shell.Output:
    names = ("symptom", "audio", "model", "server", "engine_dir", "tries", "device")
    short = wb.shrink(given.trace, given.out, **{name: getattr(given, name) for name in names})
    output = shell.described(short, wb.inspect(short))
    assert short.audio is not None
    output.data.update(clip=given.out, seconds=short.audio.seconds)
    output.lines.append(f"Clip: {given.out} ({short.audio.seconds:g} s)")
    return output
