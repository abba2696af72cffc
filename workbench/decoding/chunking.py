"""How a recording is cut into windows.

A chunker is a generator. It yields a `Cut`, and is sent how many of its frames were used up.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.audio import RATE, Audio
from workbench.decoding.dialects import varies_with
from workbench.decoding.speed import ArrayCache, digest
from workbench.decoding.voice import Span, Track, levelled
from workbench.mel import (
    FRAMES_PER_SECOND,
    HOP,
    WINDOW_FRAMES,
    WINDOW_SAMPLES,
    log_mel,
    log_mel_part,
    pad_mel,
    peak_power,
)
from workbench.settings import Settings


@dataclass(frozen=True, eq=False)
class Cut:
    start: float  # seconds into the track
    frames: int
    mel: np.ndarray  # padded as the settings say
    samples: np.ndarray
    is_last: bool  # of its stretch of audio
    left: int | None = None  # frames from its start to the end of that stretch


Cuts = Generator[Cut, int, None]
mels = ArrayCache(16 << 20)  # the variants of an experiment share their features
_peaks = ArrayCache(1 << 10)
_QUIET = RATE // 10  # samples over which a cut's loudness is taken


class Features:
    """The windows of one stretch of audio. Unless the waveform is padded, they share one floor."""

    def __init__(self, samples: np.ndarray, settings: Settings, bins: int, offset: int = 0) -> None:
        self.samples, self.padding, self.bins, self.offset = samples, settings.padding, bins, offset
        self.frames, self.tail = len(samples) // HOP, settings.mel_tail
        self.step = (
            WINDOW_SAMPLES if self.padding == "waveform" else settings.pad_waveform_to * RATE
        )
        self.longest = settings.chunk_length * FRAMES_PER_SECOND
        self.fft = settings.n_fft
        self.heard = 2 * settings.audio_ctx or None

    @cached_property
    def peak(self) -> np.floating:
        key = (digest(self.samples), self.bins, self.tail, self.fft)
        return _peaks.computed(
            key, lambda: peak_power(self.samples, self.bins, self.tail, self.fft)
        )

    def cut(self, start: int, end: int) -> Cut:
        stop = min(end, self.frames, start + self.longest)
        part = self.samples[start * HOP : None if stop == self.frames else stop * HOP]
        part = part[:WINDOW_SAMPLES]
        mel = self.mel(start, stop, part)
        if self.padding == "mel":
            mel = pad_mel(mel)
        seconds = self.offset / RATE + start / FRAMES_PER_SECOND
        end = min(end, self.frames)
        return Cut(seconds, stop - start, mel[:, : self.heard], part, stop >= end, end - start)

    def mel(self, start: int, stop: int, part: np.ndarray) -> np.ndarray:
        """Of the frames from `start` to `stop`, whose samples are `part`."""
        if self.step:
            length = min(WINDOW_SAMPLES, (len(part) // self.step + 1) * self.step)
            return self._whole(np.pad(part, (0, length - len(part))), "reflect")
        if len(self.samples) <= WINDOW_SAMPLES:
            return self._whole(self.samples, self.tail)[:, start:stop]
        return log_mel_part(self.samples, self.bins, start, stop, self.tail, self.peak, self.fft)

    def _whole(self, samples: np.ndarray, tail: str) -> np.ndarray:
        key = (digest(samples), self.bins, tail, self.fft)
        return mels.computed(key, lambda: log_mel(samples, self.bins, tail=tail, fft=self.fft))


@varies_with("mel_of_whole")
def features_of(samples: np.ndarray, settings: Settings, bins: int, offset: int = 0) -> Features:
    return Features(samples, settings, bins, offset)


def opening_cut(audio: Audio, track: Track, settings: Settings, bins: int) -> Cut:
    """The first 30 s, filled with silence. Chunks of speech are cut only after it is heard."""
    samples = track.samples
    if settings.chunking == "speech":
        samples = levelled(audio.samples) if settings.level_audio else audio.samples
    filled = Settings(padding="waveform", n_fft=settings.n_fft)
    return Features(samples[:WINDOW_SAMPLES], filled, bins).cut(0, WINDOW_FRAMES)


def cut_at(track: Track, settings: Settings, bins: int, start: int, frames: int) -> Cut:
    """The cut that a chunker made `start` samples into the track."""
    if settings.chunking in ("sequential", "none"):
        first = round(start / HOP)
        cut = features_of(track.samples, settings, bins).cut(first, first + frames)
        return replace(cut, left=None)
    end = start + frames * HOP
    is_last = len(track.samples) - end < HOP
    return _chunk(track, settings, bins, start, len(track.samples) if is_last else end, is_last)


def _chunk(track: Track, settings: Settings, bins: int, start: int, end: int, last: bool) -> Cut:
    """A window whose features owe nothing to the rest of the recording."""
    features = features_of(track.samples[start:end], settings, bins, start)
    return replace(features.cut(0, features.frames), is_last=last)


def _clips(settings: Settings, per_second: int, total: int) -> list[Span]:
    points = [min(round(time * per_second), total) for time in settings.clip_timestamps] or [0]
    return list(zip(points[::2], [*points[1::2], total], strict=False))


@varies_with("stale_features_at_zero", "seeks_by_last_timestamp")
def sequential(track: Track, settings: Settings, bins: int) -> Cuts:
    """Each window starts where the last one's timestamps ended."""
    features = features_of(track.samples, settings, bins)
    for seek, end in _clips(settings, FRAMES_PER_SECOND, features.frames):
        while seek < end:
            seek += yield features.cut(seek, end)


@varies_with("seeks_in_one_window")
def first_only(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whatever does not fit in one window is never heard."""
    if first := next(sequential(track, settings, bins), None):
        yield first


def speech(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whole spans of speech, packed into chunks that know nothing of each other."""
    if settings.clip_timestamps:
        chunks = _clips(settings, RATE, len(track.samples))
    else:
        chunks = packed(list(zip([0, *track.ends], track.ends, strict=False)), settings)
    for start, end in chunks:
        if end - start >= HOP:
            yield _chunk(track, settings, bins, start, end, True)


@varies_with("chunks_keep_pauses")
def packed(spans: list[Span], settings: Settings) -> list[Span]:
    """As many spans to a chunk as fit. One that is longer than a window is cut."""
    longest = settings.chunk_length * RATE
    chunks: list[Span] = []
    for start, end in spans:
        if chunks and end - chunks[-1][0] <= longest:
            start = chunks.pop()[0]
        chunks += [(at, min(at + longest, end)) for at in range(start, end, longest)]
    return chunks


def silence(track: Track, settings: Settings, bins: int) -> Cuts:
    """Each window ends where the quietest 100 ms of its last seconds begin."""
    longest = settings.chunk_length * RATE
    search = min(round(settings.silence_search * 10) * _QUIET, longest // 2)
    for start, end in _clips(settings, RATE, len(track.samples)):
        while end - start >= HOP:
            stop = min(end, start + longest)
            if stop < end and search > _QUIET:
                blocks = track.samples[stop - search : stop - _QUIET].reshape(-1, _QUIET)
                stop += int((blocks**2).mean(axis=1).argmin()) * _QUIET - search
            start += HOP * (yield _chunk(track, settings, bins, start, stop, stop == end))


def overlap(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whole windows, each of which hears the end of the last one again."""
    longest = settings.chunk_length * RATE
    shared = round(min(settings.chunk_overlap, settings.chunk_length / 2) * FRAMES_PER_SECOND)
    for start, end in _clips(settings, RATE, len(track.samples)):
        while end - start >= HOP:
            stop = min(end, start + longest)
            cut = _chunk(track, settings, bins, start, stop, stop == end)
            used = yield cut
            # Text that stops before the middle of the overlap leaves too little to merge on.
            resumes = cut.is_last or used < cut.frames - shared // 2
            start += HOP * (used if resumes else cut.frames - shared)


CHUNKERS: dict[str, Callable[[Track, Settings, int], Cuts]] = {
    "sequential": sequential,
    "silence": silence,
    "overlap": overlap,
    "speech": speech,
    "none": first_only,
}


def next_cut(cuts: Cuts, used: int) -> Cut | None:
    """The cut after one of which `used` frames were used up."""
    try:
        return cuts.send(used)
    except StopIteration:
        return None
