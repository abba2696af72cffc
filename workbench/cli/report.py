"""Write an HTML report from saved traces or transcripts. Two are compared."""

import argparse

import workbench as wb
from workbench.cli import shell
from workbench.files import replacing, writable


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="the HTML file; or, if it ends in .md, a short Markdown summary",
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
    path = writable(given.out, keep=tuple(given.files))
    if path.suffix.lower() != ".md":
        wb.report(given.files, path, audio=given.audio, redact=given.redact)
    elif given.audio:
        raise wb.InputError("A Markdown summary holds no audio. Write an HTML report.")
    else:
        text = wb.summary(given.files, redact=given.redact)
        with replacing(path) as stream:
            stream.write(text.encode(errors="replace"))
    found = sum(len(wb.inspect(file)) for file in given.files) if given.strict else 0
    return shell.Output({"report": str(path)}, [f"Report: {path}"], found)
