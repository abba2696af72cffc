"""Whisper's log-mel features."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

FFT = 400
HOP = 160
FRAMES_PER_SECOND = 100
WINDOW_FRAMES = 3000
WINDOW_SAMPLES = WINDOW_FRAMES * HOP


@cache
def filter_bank(bins: int, fft: int = FFT) -> np.ndarray:
    """Slaney's filters from 0 to 8 kHz.

    Equal to `librosa.filters.mel`, whose import would add seconds to every trace.
    """
    per_log = 27 / np.log(6.4)  # the scale is linear up to 1 kHz, which is 15 mels
    mels = np.linspace(0, 15 + per_log * np.log(8), bins + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) / per_log))
    hertz = np.linspace(0, 8000, fft // 2 + 1)
    triangles = [np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(bins)]
    return (np.array(triangles) * (2 / (edges[2:] - edges[:-2]))[:, None]).astype(np.float32)


def _log_power(
    samples: np.ndarray, bins: int, start: int, end: int, tail: str, fft: int
) -> np.ndarray:
    """Some frames, from the samples that they see and no others."""
    reach = math.ceil(fft / 2 / HOP)  # hops that a frame sees to each side
    lead = min(start, reach)
    part = samples[(start - lead) * HOP : (end + reach) * HOP]
    if tail == "zeros":
        part = np.pad(part, (0, HOP))
    padded = np.pad(part, (fft // 2, fft - fft // 2), mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, fft)[::HOP]
    hann = np.hanning(fft + 1)[:-1].astype(np.float32)
    spectrum = np.fft.rfft(windows[lead : lead + end - start] * hann)
    power = spectrum.real**2 + spectrum.imag**2
    # einsum, because BLAS would wake a pool of threads that then spin against torch's.
    mel = np.einsum("bf,tf->bt", filter_bank(bins, fft), power).astype(np.float32, copy=False)
    return np.log10(np.maximum(mel, 1e-10, out=mel), out=mel)


def _blocks(samples: np.ndarray, bins: int, tail: str, fft: int) -> Iterator[np.ndarray]:
    count = len(samples) // HOP + (tail == "zeros")  # the extra frame counts toward the peak
    for start in range(0, count, WINDOW_FRAMES):
        yield _log_power(samples, bins, start, min(count, start + WINDOW_FRAMES), tail, fft)


def _scaled(mel: np.ndarray, peak: np.floating) -> np.ndarray:
    np.maximum(mel, peak - 8, out=mel)
    mel += 4
    mel /= 4
    return mel


def log_mel(samples: np.ndarray, bins: int, *, tail: str = "reflect", fft: int = FFT) -> np.ndarray:
    """Features of shape [bins, samples // 160].

    `tail` is what the last frame sees past the end: a mirror image, or "zeros".
    """
    frames = len(samples) // HOP
    if frames == 0:
        return np.zeros((bins, 0), np.float32)
    mel = np.concatenate(list(_blocks(samples, bins, tail, fft)), axis=1)
    return _scaled(mel, mel.max())[:, :frames]


def peak_power(samples: np.ndarray, bins: int, tail: str, fft: int) -> np.floating:
    """The loudest cell, which sets the floor of every frame."""
    return max(block.max() for block in _blocks(samples, bins, tail, fft))


def log_mel_part(
    samples: np.ndarray,
    bins: int,
    start: int,
    end: int,
    tail: str,
    peak: np.floating,
    fft: int = FFT,
) -> np.ndarray:
    """`log_mel(samples)[:, start:end]`, in memory that does not grow with the recording."""
    return _scaled(_log_power(samples, bins, start, end, tail, fft), peak)


def pad_mel(mel: np.ndarray) -> np.ndarray:
    """Fill a window with the value 0.0, which is not what silence looks like."""
    mel = mel[:, :WINDOW_FRAMES]
    return np.pad(mel, ((0, 0), (0, WINDOW_FRAMES - mel.shape[1])))
