"""Whisper's log-mel features."""

from functools import cache

import numpy as np

FFT = 400
HOP = 160
FRAMES_PER_SECOND = 100
WINDOW_FRAMES = 3000
WINDOW_SAMPLES = WINDOW_FRAMES * HOP
_HANN = np.hanning(FFT + 1)[:-1].astype(np.float32)


@cache
def filter_bank(bins: int) -> np.ndarray:
    """Slaney's filters from 0 to 8 kHz.

    Equal to `librosa.filters.mel`, whose import would add seconds to every trace.
    """
    per_log = 27 / np.log(6.4)  # the scale is linear up to 1 kHz, which is 15 mels
    mels = np.linspace(0, 15 + per_log * np.log(8), bins + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) / per_log))
    hertz = np.linspace(0, 8000, FFT // 2 + 1)
    triangles = [np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(bins)]
    return (np.array(triangles) * (2 / (edges[2:] - edges[:-2]))[:, None]).astype(np.float32)


def log_mel(samples: np.ndarray, bins: int, *, tail: str = "reflect") -> np.ndarray:
    """Features of shape [bins, samples // 160].

    `tail` is what the last frame sees past the end: a mirror image, or "zeros".
    """
    frames = len(samples) // HOP
    if frames == 0:
        return np.zeros((bins, 0), np.float32)
    if tail == "zeros":
        samples = np.pad(samples, (0, HOP))
    padded = np.pad(samples, FFT // 2, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, FFT)[::HOP][:-1]
    mel = np.empty((bins, len(windows)), np.float32)
    for start in range(0, len(windows), WINDOW_FRAMES):  # in blocks, to keep memory flat
        spectrum = np.fft.rfft(windows[start : start + WINDOW_FRAMES] * _HANN)
        power = spectrum.real**2 + spectrum.imag**2
        # einsum, because BLAS would wake a pool of threads that then spin against torch's.
        mel[:, start : start + WINDOW_FRAMES] = np.einsum("bf,tf->bt", filter_bank(bins), power)
    np.log10(np.maximum(mel, 1e-10, out=mel), out=mel)
    np.maximum(mel, mel.max() - 8, out=mel)
    mel += 4
    mel /= 4
    return mel[:, :frames]


def pad_mel(mel: np.ndarray) -> np.ndarray:
    """Fill a window with the value 0.0, which is not what silence looks like."""
    mel = mel[:, :WINDOW_FRAMES]
    return np.pad(mel, ((0, 0), (0, WINDOW_FRAMES - mel.shape[1])))
