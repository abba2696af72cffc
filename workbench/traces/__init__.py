"""Opening a trace or a transcript, and finding its audio, which its file does not hold."""

import contextlib

from workbench.audio import Audio, AudioSource, read_audio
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
from workbench.traces import loading
from workbench.traces.values import (
    CANDIDATES,
    Attempt,
    AudioInfo,
    Evidence,
    ModelInfo,
    Override,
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
    "Override",
    "Scores",
    "Segment",
    "Steps",
    "Trace",
    "Window",
    "as_trace",
    "load",
    "recording_of",
    "required_recording",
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
    from workbench.traces import transcripts  # many readers, which a trace has no use for

    return transcripts.read(content_of(file, "file", transcripts.LARGEST_MB), file, encoding)


def as_trace(source: Trace | PathLike) -> Trace:
    return source if isinstance(source, Trace) else load(source)


def recording_of(trace: Trace, given: AudioSource | None = None) -> Audio | None:
    """The audio that made `trace`: given, still in memory, or unchanged where it was."""
    if given is not None:
        audio = read_audio(given)
        if trace.audio and trace.audio.same_as(AudioInfo.of(audio)) is False:
            raise InputError(
                f"{audio.name} ({audio.seconds:.2f} s) is not the audio that was traced: "
                f"{trace.audio.name} ({trace.audio.seconds:.2f} s)."
            )
        return audio
    if trace.recording is None and trace.audio and trace.audio.path:
        with contextlib.suppress(InputError):
            audio = read_audio(trace.audio.path)
            return audio if trace.audio.same_as(AudioInfo.of(audio)) else None
    return trace.recording


def required_recording(*traces: Trace, given: AudioSource | None) -> Audio:
    """The audio that all of `traces` share, or an error that says how to give it."""
    audio = next(filter(None, (recording_of(trace, given) for trace in traces)), None)
    if audio is None:
        path = next((t.audio.path for t in traces if t.audio and t.audio.path), None)
        was = f" It was at {path}, and is gone or changed." if path else ""
        raise InputError(f"A trace does not hold its audio.{was} Give it with audio= or --audio.")
    for trace in traces:
        recording_of(trace, audio)
    return audio
