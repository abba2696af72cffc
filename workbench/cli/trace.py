"""Record one run of a backend on a recording."""

import argparse

import workbench as wb
from workbench.cli import shell
from workbench.files import writable


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", help="a file in any common container")
    shell.run_arguments(parser)
    parser.add_argument(
        "--audio-dependence", action="store_true", help="also score each token against silence"
    )
    parser.add_argument("--out", metavar="FILE", help="save the trace")


def run(given: argparse.Namespace) -> shell.Outcome:
    out = given.out and writable(given.out, keep=(given.audio,))
    trace = wb.trace(
        given.audio, audio_dependence=given.audio_dependence, **shell.run_options(given)
    )
    outcome = shell.described(trace, wb.inspect(trace))
    if out:
        outcome.lines.append(f"Trace: {trace.save(out)}")
    return outcome
