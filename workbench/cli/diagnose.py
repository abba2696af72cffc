"""Say what is wrong with the text of a clip, why, and what to change. Start here."""

import argparse
from pathlib import Path

import workbench as wb
from workbench.cli import _explaining, shell


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", help="a file in any common container")
    add("transcript", nargs="?", type=Path, help="a text to diagnose, in place of a new run")
    shell.run_arguments(parser, unnamed="faster-whisper, or for a transcript whichever fits it")
    shell.recording_arguments(parser)
    _explaining.arguments(parser)


def run(given: argparse.Namespace) -> shell.Output:
    sources = tuple(filter(None, (given.audio, given.transcript, given.reference, *given.other)))
    files = _explaining.files(given, sources)
    records = shell.recording_files(given, sources, files.values())
    with shell.keeping_partial(records.get("out"), given.audio):
        why = wb.diagnose(
            given.audio,
            given.transcript,
            reference=given.reference,
            others=given.other,
            audio_dependence=given.audio_dependence,
            replay=not given.no_replay,
            on_verdict=_explaining.tell,
            **shell.run_options(given),
        )
    output = _explaining.output(why, files, given)
    output.lines.extend(shell.saved(why.bad, records))
    return output
