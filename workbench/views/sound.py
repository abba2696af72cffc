"""A trace's audio, for listening."""

from __future__ import annotations

import io

import numpy as np

from workbench.audio import RATE, as_pcm
from workbench.decoding.speech import Track
from workbench.traces import Window

_AROUND = (0.3, 0.5)  # seconds before and after the peak of attention, which lies early in a word


def excerpt(track: Track, window: Window, seconds: float | None) -> np.ndarray:
    """What the encoder heard around a moment of a window, or in all of it."""
    offset = track.sample_at(window.start)
    heard = track.samples[offset : offset + round(window.seconds * RATE)]
    if seconds is None:
        return heard
    return heard[
        max(0, round((seconds - _AROUND[0]) * RATE)) : round((seconds + _AROUND[1]) * RATE)
    ]


def flac(samples: np.ndarray) -> bytes:
    """Lossless for audio that came from a file, so that the clip fails as the original did."""
    import av

    pcm = as_pcm(samples)
    stream = io.BytesIO()
    with av.open(stream, "w", format="flac") as container:
        audio = container.add_stream("flac", rate=RATE, layout="mono")
        if len(pcm):
            frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
            frame.sample_rate = RATE
            container.mux(audio.encode(frame))
        container.mux(audio.encode(None))
    return stream.getvalue()
