"""Voice activity: which parts of a recording are decoded, and where they lay in it."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import math
import warnings
from collections.abc import Mapping

import numpy as np

from workbench.audio import RATE, Audio
from workbench.decoding.dialects import varies_with
from workbench.decoding.speed import ArrayCache, digest
from workbench.settings import Settings

Span = tuple[int, int]  # in samples
_voices = ArrayCache(1 << 20)  # the variants of an experiment ask alike


def unknown_options(parameters: Mapping[str, float]) -> list[str]:
    """Those that the installed faster-whisper is too old for."""
    from faster_whisper.vad import VadOptions

    return sorted(parameters.keys() - {field.name for field in dataclasses.fields(VadOptions)})


def speech_spans(samples: np.ndarray, parameters: Mapping[str, float]) -> list[Span]:
    """Where Silero hears speech. Its weights and their driver ship inside faster-whisper."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    if newer := unknown_options(parameters):
        warnings.warn(
            f"The installed faster-whisper has no {' and no '.join(newer)}, so speech that lasts "
            "over max_speech_duration_s can be cut elsewhere than a later release cuts it.",
            stacklevel=2,
        )
    options = VadOptions(**{name: parameters[name] for name in parameters if name not in newer})
    found = get_speech_timestamps(samples, options) if len(samples) else []
    return [(span["start"], span["end"]) for span in found]


@varies_with("chunks_keep_pauses")
def kept_spans(samples: np.ndarray, settings: Settings) -> list[Span]:
    """What the voice-activity filter lets through."""
    return speech_spans(samples, dict(settings.vad_parameters))


def voiced_seconds(samples: np.ndarray, start: float = 0, end: float = math.inf) -> float:
    """How long a voice is heard between two moments of one window."""

    def detect() -> np.ndarray:
        spans = speech_spans(samples, {"speech_pad_ms": 0, "min_silence_duration_ms": 100})
        return np.array([(0, 0), *spans]) / RATE

    return float(np.diff(_voices.computed(digest(samples), detect).clip(start, end)).sum())


class Levelled:
    """A recording with every voice in it at one loudness. Slices are computed as they are cut."""

    _FRAME, _REACH = RATE // 20, 10  # the gain follows the loudest frame within half a second
    _TARGET, _WIDEST = 0.15, 10 ** (-50 / 20)  # what is 50 dB below the loudest counts as a pause

    def __init__(self, samples: np.ndarray) -> None:
        self.samples = samples
        frames = samples[: len(samples) // self._FRAME * self._FRAME].reshape(-1, self._FRAME)
        power = np.einsum("ij,ij->i", frames, frames) / self._FRAME if len(frames) else np.ones(1)
        around = np.pad(np.sqrt(power), self._REACH, mode="edge")
        peaks = np.lib.stride_tricks.sliding_window_view(around, 2 * self._REACH + 1).max(axis=1)
        self._gain = self._TARGET / np.maximum(peaks, max(peaks.max() * self._WIDEST, 1e-5))

    def envelope(self) -> np.ndarray:
        """For each sample, the loudness of the syllables around it, before levelling."""
        return self._TARGET / self._gain_at(0, len(self.samples))

    def _gain_at(self, start: int, end: int) -> np.ndarray:
        places = (np.arange(start, end) - self._FRAME / 2) / self._FRAME
        return np.interp(places, np.arange(len(self._gain)), self._gain)

    def loudness(self, span: Span) -> float:
        """Of the syllables of a stretch, before levelling."""
        gains = self._gain[
            min(span[0] // self._FRAME, len(self._gain) - 1) : span[1] // self._FRAME + 1
        ]
        return float(self._TARGET / np.median(gains))

    def __getitem__(self, part: slice) -> np.ndarray:
        start, end, _ = part.indices(len(self.samples))
        return (self.samples[start:end] * self._gain_at(start, end)).astype(np.float32)


def levelled(samples: np.ndarray) -> np.ndarray:
    """All of `Levelled`, a minute at a time, because a slice is computed in float64."""
    source, even = Levelled(samples), np.empty(len(samples), np.float32)
    for start in range(0, len(samples), 60 * RATE):
        even[start : start + 60 * RATE] = source[start : start + 60 * RATE]
    return even


class Track:
    """A recording after levelling and the voice-activity filter: its kept spans, end to end."""

    def __init__(self, audio: Audio, settings: Settings) -> None:
        whole = levelled(audio.samples) if settings.level_audio else audio.samples
        self.samples, self.spans = whole, [(0, len(whole))]
        if settings.vad_filter and not settings.clip_timestamps:
            self.spans = kept_spans(whole, settings)
            parts = [whole[start:end] for start, end in self.spans]
            self.samples = np.concatenate(parts) if parts else whole[:0]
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
