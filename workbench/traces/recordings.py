"""Finding the audio of a trace, which its file does not hold."""

from __future__ import annotations

import contextlib

from workbench.audio import Audio, AudioSource, read_audio
from workbench.errors import InputError
from workbench.traces.values import AudioInfo, Trace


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
