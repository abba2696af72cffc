"""`level_audio` is a step before any engine. This is that step, as code to paste."""

# `decoding.voice.levelled`, to paste. A test holds the two equal.
SOURCE = '''\
import numpy as np


def level(samples):
    """16 kHz samples, with every voice at one loudness."""
    frames = samples[: len(samples) // 800 * 800].reshape(-1, 800)
    rms = np.sqrt(np.einsum("ij,ij->i", frames, frames) / 800) if len(frames) else np.ones(1)
    peaks = np.lib.stride_tricks.sliding_window_view(np.pad(rms, 10, "edge"), 21).max(axis=1)
    gain = 0.15 / np.maximum(peaks, max(peaks.max() * 10**-2.5, 1e-5))
    gain = np.interp((np.arange(len(samples)) - 400) / 800, np.arange(len(gain)), gain)
    return (samples * gain).astype(np.float32)

'''
# For a snippet that expects the path of a file.
TO_FILE = """\
import librosa
import soundfile

samples = level(librosa.load(audio_path, sr=16000)[0])
audio_path = "levelled.wav"
soundfile.write(audio_path, samples / max(1, abs(samples).max()), 16000, "PCM_16")"""
