"""Record one run of a backend on a recording."""

import argparse
import itertools
from pathlib import Path

import workbench as wb
from workbench.cli import shell
from workbench.errors import EngineError, InputError
from workbench.files import spare_recording, writable


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", help="a file in any common container")
    shell.run_arguments(parser)
    parser.add_argument(
        "--audio-dependence", action="store_true", help="also score each token against silence"
    )
    parser.add_argument(
        "--no-replay", action="store_true", help="keep only what a real engine itself gives"
    )
    parser.add_argument(
        "--no-listen", action="store_true", help="do not screen the text against the audio"
    )
    parser.add_argument("--out", metavar="FILE", help="save the trace")
    parser.add_argument("--srt", metavar="FILE", help="write the segments as SRT subtitles")
    parser.add_argument("--vtt", metavar="FILE", help="write the segments as WebVTT subtitles")


def run(given: argparse.Namespace) -> shell.Output:
    files: dict[str, Path] = {}
    for form in ("out", "srt", "vtt"):
        if name := getattr(given, form):
            file = writable(name, keep=(given.audio,))
            spare_recording(file)
            if file.resolve() in (other.resolve() for other in files.values()):
                raise InputError(f"Cannot write {file} twice: give each output a file of its own.")
            files[form] = file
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
    for form, file in files.items():
        if form == "out":
            output.lines.append(f"Trace: {trace.save(file)}")
        else:
            wb.subtitles(trace, file, format=form)
            output.lines.append(f"Subtitles: {file}")
    return output


def _unused(out: Path | None, audio: str) -> Path:
    """Where an unfinished trace goes. It never replaces a file, which may be a finished one."""
    base = out or Path(Path(audio).name)
    numbers = itertools.chain([""], map(str, itertools.count(2)))
    others = (base.with_name(f"{base.stem}.partial{number}.trace") for number in numbers)
    return next(file for file in itertools.chain([out] if out else [], others) if not file.exists())
