"""Traces and their files."""

from workbench.files import PathLike, readable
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


def load(path: PathLike) -> Trace:
    """Open a saved trace, or a transcript (txt, json, srt, vtt) as a text-only trace."""
    file = readable(path, "file")
    with file.open("rb") as stream:
        zipped = stream.read(4) == b"PK\x03\x04"
    return loading.read(file) if zipped or file.suffix == ".trace" else transcripts.read(file)


def as_trace(source: Trace | PathLike) -> Trace:
    return source if isinstance(source, Trace) else load(source)
