"""Write an HTML report from saved traces or transcripts. Two are compared."""

import argparse

import workbench as wb
from workbench.cli import shell


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--out", required=True, metavar="FILE")


def run(given: argparse.Namespace) -> shell.Outcome:
    path = wb.report(given.files, given.out)
    found = sum(len(wb.inspect(file)) for file in given.files) if given.strict else 0
    return shell.Outcome({"report": str(path)}, [f"Report: {path}"], found)
