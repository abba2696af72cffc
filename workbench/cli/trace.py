"""Record one run of a backend on a recording."""

import argparse

import workbench as wb
from workbench.cli import shell


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", help="a file in any common container")
    shell.run_arguments(parser)
    shell.recording_arguments(parser)
    parser.add_argument(
        "--no-listen", action="store_true", help="do not screen the text against the audio"
    )


def run(given: argparse.Namespace) -> shell.Output:
    files = shell.recording_files(given, (given.audio,))
    extent = {"audio_dependence": given.audio_dependence, "replay": not given.no_replay}
    with shell.keeping_partial(files.get("out"), given.audio):
        trace = wb.trace(
            given.audio, listen=not given.no_listen, **extent | shell.run_options(given)
        )
    output = shell.described(trace, wb.inspect(trace))
    output.lines.extend(shell.saved(trace, files))
    return output
