"""List the findings in a saved trace or a transcript (txt, json, srt, vtt)."""

import argparse

import workbench as wb
from workbench.cli import shell


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file")


def run(given: argparse.Namespace) -> shell.Output:
    trace = wb.load(given.file)
    return shell.described(trace, wb.inspect(trace))
