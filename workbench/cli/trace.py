"""Record one run of a backend on a recording."""

import argparse
import itertools
from pathlib import Path

import workbench as wb
from workbench.cli import shell
from workbench.errors import EngineError


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", help="a file in any common container")
    shell.run_arguments(parser)
    shell.recording_arguments(parser)
    parser.add_argument(
        "--no-listen", action="store_true", help="do not screen the text against the audio"
    )


def run(given: argparse.Namespace) -> shell.Output:
    files = shell.recording_files(given, (given.audio,))
    try:
        extent = {"audio_dependence": given.audio_dependence, "replay": not given.no_replay}
        trace = wb.trace(
            given.audio, listen=not given.no_listen, **extent | shell.run_options(given)
        )
    except EngineError as error:
        if error.partial is None:
            raise
        saved = error.partial.save(_unused(files.get("out"), given.audio))
        raise EngineError(f"{error} Saved in {saved}" if saved.exists() else str(error)) from None
    output = shell.described(trace, wb.inspect(trace))
    output.lines.extend(shell.saved(trace, files))
    return output


def _unused(out: Path | None, audio: str) -> Path:
    """Where an unfinished trace goes. It never replaces a file, which may be a finished one."""
    base = out or Path(Path(audio).name)
    numbers = itertools.chain([""], map(str, itertools.count(2)))
    others = (base.with_name(f"{base.stem}.partial{number}.trace") for number in numbers)
    return next(file for file in itertools.chain([out] if out else [], others) if not file.exists())
