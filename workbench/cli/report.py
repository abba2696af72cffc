"""Write a report from saved traces or transcripts. Two are compared."""

import argparse

import workbench as wb
from workbench.cli import shell


def arguments(parser: argparse.ArgumentParser) -> None:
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


def run(given: argparse.Namespace) -> shell.Output:
    path = wb.report(given.files, given.out, audio=given.audio, redact=given.redact)
    found = sum(len(wb.inspect(file)) for file in given.files) if given.strict else 0
    return shell.Output({"report": str(path)}, [f"Report: {path}"], found)
