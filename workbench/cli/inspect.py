"""List what is wrong in a trace or a transcript: by its shape, its audio, or a reference."""

import argparse

import workbench as wb
from workbench.cli import shell
from workbench.files import spare_recording, writable


def arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file")
    add("--audio", metavar="FILE", help="hold the text against this recording")
    add("--model", help="the model that listens: base or larger; a trace names its own")
    add("--language", help="the one that should be spoken")
    shell.reference_argument(parser)
    add("--device", default="auto", help="auto, cpu or cuda")
    add("--out", metavar="FILE", help="save it as a trace, with what was heard")


def run(given: argparse.Namespace) -> shell.Output:
    sources = tuple(filter(None, (given.audio, given.reference, given.file)))
    out = given.out and writable(given.out, keep=sources)
    if out:
        spare_recording(out)
    how = {
        name: getattr(given, name) for name in ("audio", "model", "language", "reference", "device")
    }
    found = wb.inspect(given.file, **how)
    assert found.run is not None
    output = shell.described(found.run, found)
    if out:
        output.lines.append(f"Trace: {found.run.save(out)}")
    return output
