"""Traces and their files."""

from workbench.errors import InputError
from workbench.files import (
    ZIP_START,
    PathLike,
    content_of,
    expanded,
    is_recording,
    opening_of,
    readable,
)
from workbench.text.encodings import TO_EXPORT
from workbench.traces import loading, transcripts
from workbench.traces.values import (
    CANDIDATES,
    Attempt,
    AudioInfo,
    Evidence,
    ModelInfo,
    Scores,
    Segment,
    Steps,
    Trace,
    Window,
)

__all__ = [
    "CANDIDATES",
    "Attempt",
    "AudioInfo",
    "Evidence",
    "ModelInfo",
    "Scores",
    "Segment",
    "Steps",
    "Trace",
    "Window",
    "as_trace",
    "load",
]


def load(path: PathLike, *, encoding: str | None = None) -> Trace:
    """Open a saved trace, or another tool's transcript as a text-only trace.

    `encoding` is a transcript's, such as "big5", for when the one that is detected is wrong.
    """
    file = expanded(path)
    zipped = opening_of(file).startswith(ZIP_START) and file.suffix.lower() not in TO_EXPORT
    if zipped or file.suffix == ".trace":
        return loading.read(readable(file, "file"))
    if is_recording(file):
        raise InputError(f"{file} is not text but a recording. Give it to trace.")
    return transcripts.read(content_of(file, "file", transcripts.LARGEST_MB), file, encoding)


def as_trace(source: Trace | PathLike) -> Trace:
    return source if isinstance(source, Trace) else load(source)
