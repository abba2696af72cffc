"""How a recording is cut into windows.

A chunker is a generator. It yields a `Cut`, and is sent how many of its frames were used up.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from workbench.audio import RATE
from workbench.decoding.recent import Recent
from workbench.decoding.speech import Span, Track
from workbench.mel import FRAMES_PER_SECOND, HOP, WINDOW_SAMPLES, log_mel, pad_mel
from workbench.settings import Settings


@dataclass(frozen=True, eq=False)
class Cut:
    start: float  # seconds into the track
    frames: int
    mel: np.ndarray  # padded as the settings say


Cuts = Generator[Cut, int, None]
_mels: Recent[np.ndarray] = Recent(16 << 20)  # the variants of an experiment share their features


def _mel(samples: np.ndarray, bins: int, tail: str) -> np.ndarray:
    if len(samples) > WINDOW_SAMPLES:
        return log_mel(samples, bins, tail=tail)
    key = (hashlib.sha256(samples.tobytes()).digest(), bins, tail)
    return _mels.get(key, lambda: log_mel(samples, bins, tail=tail))


class Features:
    """The windows of one stretch of audio. Unless the waveform is padded, they share one mel."""

    def __init__(self, samples: np.ndarray, settings: Settings, bins: int, offset: int = 0) -> None:
        self.samples, self.padding, self.bins, self.offset = samples, settings.padding, bins, offset
        self.frames = len(samples) // HOP
        self.longest = settings.chunk_length * FRAMES_PER_SECOND
        if self.padding != "waveform":
            self.mel = _mel(samples, bins, settings.mel_tail)

    def cut(self, start: int, end: int) -> Cut:
        end = min(end, self.frames, start + self.longest)
        if self.padding == "waveform":
            part = self.samples[start * HOP : None if end == self.frames else end * HOP]
            part = part[:WINDOW_SAMPLES]
            mel = _mel(np.pad(part, (0, WINDOW_SAMPLES - len(part))), self.bins, "reflect")
        else:
            mel = (
                pad_mel(self.mel[:, start:end]) if self.padding == "mel" else self.mel[:, start:end]
            )
        return Cut(self.offset / RATE + start / FRAMES_PER_SECOND, end - start, mel)


def _clips(settings: Settings, per_second: int, total: int) -> list[Span]:
    points = [min(round(time * per_second), total) for time in settings.clip_timestamps] or [0]
    return list(zip(points[::2], [*points[1::2], total], strict=False))


def sequential(track: Track, settings: Settings, bins: int) -> Cuts:
    """Each window starts where the last one's timestamps ended."""
    features = Features(track.samples, settings, bins)
    for seek, end in _clips(settings, FRAMES_PER_SECOND, features.frames):
        while seek < end:
            seek += yield features.cut(seek, end)


def first_only(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whatever does not fit in one window is never heard."""
    if first := next(sequential(track, settings, bins), None):
        yield first


def speech(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whole spans of speech, packed into chunks that know nothing of each other."""
    longest = settings.chunk_length * RATE
    chunks: list[Span] = []
    if settings.clip_timestamps:
        chunks = _clips(settings, RATE, len(track.samples))
    else:
        for start, end in zip([0, *track.ends], track.ends, strict=False):
            if chunks and end - chunks[-1][0] <= longest:
                start = chunks.pop()[0]
            chunks += [(at, min(at + longest, end)) for at in range(start, end, longest)]
    for start, end in chunks:
        features = Features(track.samples[start:end], settings, bins, start)
        if features.frames:
            yield features.cut(0, features.frames)


CHUNKERS: dict[str, Callable[[Track, Settings, int], Cuts]] = {
    "sequential": sequential,
    "speech": speech,
    "none": first_only,
}
