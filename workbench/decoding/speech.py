"""Voice activity: which parts of a recording are decoded, and where they lay in it."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Mapping

import numpy as np

from workbench.audio import RATE, Audio
from workbench.decoding.fast.memory import ArrayCache, digest
from workbench.settings import Settings

Span = tuple[int, int]  # in samples
_voices = ArrayCache(1 << 20)  # the variants of an experiment ask alike


def speech_spans(samples: np.ndarray, parameters: Mapping[str, float]) -> list[Span]:
    """Where Silero hears speech. Its weights and their driver ship inside faster-whisper."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    found = get_speech_timestamps(samples, VadOptions(**parameters)) if len(samples) else []
    return [(span["start"], span["end"]) for span in found]


def voiced_seconds(samples: np.ndarray, start: float = 0, end: float = math.inf) -> float:
    """How long a voice is heard between two moments of one window."""

    def detect() -> np.ndarray:
        spans = speech_spans(samples, {"speech_pad_ms": 0, "min_silence_duration_ms": 100})
        return np.array([(0, 0), *spans]) / RATE

    return float(np.diff(_voices.computed(digest(samples), detect).clip(start, end)).sum())


class Track:
    """A recording after the voice-activity filter: its kept spans, joined end to end."""

    def __init__(self, audio: Audio, settings: Settings) -> None:
        self.samples, self.spans = audio.samples, [(0, len(audio.samples))]
        if settings.vad_filter and not settings.clip_timestamps:
            self.spans = speech_spans(audio.samples, dict(settings.vad_parameters))
            parts = [audio.samples[start:end] for start, end in self.spans]
            self.samples = np.concatenate(parts) if parts else audio.samples[:0]
        self.ends = list(itertools.accumulate(end - start for start, end in self.spans))

    def sample_at(self, seconds: float) -> int:
        """Where a time in the recording lies on the track."""
        sample = round(seconds * RATE)
        return sum(min(max(sample, start), end) - start for start, end in self.spans)

    def in_recording(self, seconds: float, *, is_end: bool = False) -> float:
        """A time on the track as a time in the recording. At a join, an end stays before it."""
        locate = bisect.bisect_left if is_end else bisect.bisect_right
        span = min(locate(self.ends, int(seconds * RATE)), len(self.ends) - 1)
        return round(seconds + (self.spans[span][1] - self.ends[span]) / RATE, 2)
