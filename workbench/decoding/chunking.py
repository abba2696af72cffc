"""How a recording is cut into windows.

A chunker is a generator. It yields a `Cut`, and is sent how many of its frames were used up.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.audio import RATE, Audio
from workbench.decoding import closing
from workbench.decoding.fast.memory import ArrayCache, digest
from workbench.decoding.voice import Span, Track, levelled
from workbench.mel import (
    FFT,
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
_mels = ArrayCache(16 << 20)  # the variants of an experiment share their features
_peaks = ArrayCache(1 << 10)
_REACH = 2  # hops that a frame sees to each side
_QUIET = RATE // 10  # samples over which a cut's loudness is taken


def _mel(samples: np.ndarray, bins: int, tail: str) -> np.ndarray:
    return _mels.computed((digest(samples), bins, tail), lambda: log_mel(samples, bins, tail=tail))


class Features:
    """The windows of one stretch of audio. Unless the waveform is padded, they share one floor."""

    def __init__(self, samples: np.ndarray, settings: Settings, bins: int, offset: int = 0) -> None:
        self.samples, self.padding, self.bins, self.offset = samples, settings.padding, bins, offset
        self.frames, self.tail = len(samples) // HOP, settings.mel_tail
        self.step = (
            WINDOW_SAMPLES if self.padding == "waveform" else settings.pad_waveform_to * RATE
        )
        self.longest = settings.chunk_length * FRAMES_PER_SECOND
        self.heard = 2 * settings.audio_ctx or None
        self.whole = settings.mel_of_whole and settings.applies("mel_of_whole")
        if self.whole:  # whisper.cpp 1.8.5 counts only the frames that see no added silence
            self.frames, self.tail = max(0, (len(samples) - FFT // 2) // HOP + 1), "zeros"

    @cached_property
    def _peak(self) -> np.floating:
        key = (digest(self.samples), self.bins, self.tail)
        return _peaks.computed(key, lambda: peak_power(self.samples, self.bins, self.tail))

    def cut(self, start: int, end: int) -> Cut:
        stop = min(end, self.frames, start + self.longest)
        part = self.samples[start * HOP : None if stop == self.frames else stop * HOP]
        part = part[:WINDOW_SAMPLES]
        if self.whole:
            mel = self._of_whole(start)
        elif self.step:
            length = min(WINDOW_SAMPLES, (len(part) // self.step + 1) * self.step)
            mel = _mel(np.pad(part, (0, length - len(part))), self.bins, "reflect")
        elif len(self.samples) <= WINDOW_SAMPLES:
            mel = _mel(self.samples, self.bins, self.tail)[:, start:stop]
        else:
            mel = log_mel_part(self.samples, self.bins, start, stop, self.tail, self._peak)
        if self.padding == "mel":
            mel = pad_mel(mel)
        seconds = self.offset / RATE + start / FRAMES_PER_SECOND
        end = min(end, self.frames)
        return Cut(seconds, stop - start, mel[:, : self.heard], part, stop >= end, end - start)

    def _of_whole(self, start: int) -> np.ndarray:
        """It hears on past the end of a clip."""
        lead = min(start, _REACH)
        part = self.samples[(start - lead) * HOP : (start + self.longest + _REACH) * HOP]
        part = np.pad(part, (0, (lead + WINDOW_FRAMES + _REACH) * HOP - len(part)))
        frames, peak = (lead, lead + WINDOW_FRAMES), self._peak
        key = (digest(part), self.bins, lead, float(peak))
        return _mels.computed(key, lambda: log_mel_part(part, self.bins, *frames, "zeros", peak))


def opening_cut(audio: Audio, track: Track, settings: Settings, bins: int) -> Cut:
    """The first 30 s, filled with silence. Chunks of speech are cut only after it is heard."""
    samples = track.samples
    if settings.chunking == "speech":
        samples = levelled(audio.samples) if settings.level_audio else audio.samples
    return Features(samples[:WINDOW_SAMPLES], Settings(padding="waveform"), bins).cut(
        0, WINDOW_FRAMES
    )


def cut_at(track: Track, settings: Settings, bins: int, start: int, frames: int) -> Cut:
    """The cut that a chunker made `start` samples into the track."""
    if settings.chunking in ("sequential", "none"):
        first = round(start / HOP)
        cut = Features(track.samples, settings, bins).cut(first, first + frames)
        return replace(cut, left=None)
    end = start + frames * HOP
    is_last = len(track.samples) - end < HOP
    return _chunk(track, settings, bins, start, len(track.samples) if is_last else end, is_last)


def _chunk(track: Track, settings: Settings, bins: int, start: int, end: int, last: bool) -> Cut:
    """A window whose features owe nothing to the rest of the recording."""
    features = Features(track.samples[start:end], settings, bins, start)
    return replace(features.cut(0, features.frames), is_last=last)


def _clips(settings: Settings, per_second: int, total: int) -> list[Span]:
    points = [min(round(time * per_second), total) for time in settings.clip_timestamps] or [0]
    return list(zip(points[::2], [*points[1::2], total], strict=False))


def sequential(track: Track, settings: Settings, bins: int) -> Cuts:
    """Each window starts where the last one's timestamps ended."""
    features, previous = Features(track.samples, settings, bins), None
    slack = closing.SLACK * closing.in_force(settings)
    for seek, end in _clips(settings, FRAMES_PER_SECOND, features.frames):
        while seek + slack < end:
            cut = features.cut(seek, end)
            if previous and not seek and settings.stale_features_at_zero:
                cut = replace(cut, mel=previous.mel)
            seek += yield (previous := cut)


def first_only(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whatever does not fit in one window is never heard."""
    if (first := next(sequential(track, settings, bins), None)) is None:
        return
    cut, seek = first, 0
    while (used := (yield cut)) != cut.frames and (seek := seek + used) < first.mel.shape[1]:
        # Only with seeks_in_one_window is less than the whole cut used up.
        start, mel = first.start + seek / FRAMES_PER_SECOND, pad_mel(first.mel[:, seek:])
        cut = Cut(start, max(1, first.frames - seek), mel, first.samples[seek * HOP :], True)


def speech(track: Track, settings: Settings, bins: int) -> Cuts:
    """Whole spans of speech, packed into chunks that know nothing of each other."""
    longest = settings.chunk_length * RATE
    chunks: list[Span] = []
    if settings.clip_timestamps:
        chunks = _clips(settings, RATE, len(track.samples))
    else:
        for start, end in zip([0, *track.ends], track.ends, strict=False):
            if chunks and end - chunks[-1][0] <= longest and not settings.chunks_keep_pauses:
                start = chunks.pop()[0]
            chunks += [(at, min(at + longest, end)) for at in range(start, end, longest)]
    for start, end in chunks:
        if end - start >= HOP:
            yield _chunk(track, settings, bins, start, end, True)


def silence(track: Track, settings: Settings, bins: int) -> Cuts:
    """Each window ends where the quietest 100 ms of its last seconds begin.

    With a search of 1 s these are the cuts of vLLM 0.35, multimodal/audio.py.
    """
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
