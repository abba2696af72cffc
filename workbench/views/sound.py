"""A trace's audio, for listening."""

from __future__ import annotations

import contextlib
import io

import numpy as np

from workbench.audio import RATE, Audio, AudioSource, read_audio
from workbench.decoding.speech import Track
from workbench.errors import InputError
from workbench.traces import AudioInfo, Trace, Window

_AROUND = (0.3, 0.5)  # seconds before and after the peak of attention, which lies early in a word


def recording_of(trace: Trace, given: AudioSource | None = None) -> Audio | None:
    """The audio that made `trace`: given, still in memory, or unchanged where it was."""
    if given is not None:
        audio = read_audio(given)
        if trace.audio and trace.audio.same_as(AudioInfo.of(audio)) is False:
            raise InputError(f"{audio.name} is not the audio that was traced ({trace.audio.name}).")
        return audio
    if trace.recording is None and trace.audio and trace.audio.path:
        with contextlib.suppress(InputError):
            audio = read_audio(trace.audio.path)
            return audio if trace.audio.same_as(AudioInfo.of(audio)) else None
    return trace.recording


def excerpt(track: Track, window: Window, seconds: float | None) -> np.ndarray:
    """What the encoder heard around a moment of a window, or in all of it."""
    begin = round(window.start * RATE)
    # The window's start, on the track from which silence may have been cut.
    offset = sum(min(max(begin - start, 0), end - start) for start, end in track.spans)
    heard = track.samples[offset : offset + round(window.seconds * RATE)]
    if seconds is None:
        return heard
    return heard[
        max(0, round((seconds - _AROUND[0]) * RATE)) : round((seconds + _AROUND[1]) * RATE)
    ]


def flac(samples: np.ndarray) -> bytes:
    """Lossless for audio that came from a file, so that the clip fails as the original did."""
    import av

    pcm = np.clip(np.round(samples * 32768), -32768, 32767).astype(np.int16)
    stream = io.BytesIO()
    with av.open(stream, "w", format="flac") as container:
        audio = container.add_stream("flac", rate=RATE, layout="mono")
        if len(pcm):
            frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
            frame.sample_rate = RATE
            container.mux(audio.encode(frame))
        container.mux(audio.encode(None))
    return stream.getvalue()
