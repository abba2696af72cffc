"""`level_audio` is a step before any engine, so no backend sees it: `register` puts it in front."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING

from workbench.audio import Audio
from workbench.decoding.voice import levelled

if TYPE_CHECKING:
    from workbench.backends.base import Backend, Change, EngineOutput, Job

# `decoding.speech.levelled`, to paste. A test holds the two equal.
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


def before_record(
    record: Callable[[Backend, Job], EngineOutput],
) -> Callable[[Backend, Job], EngineOutput]:
    @wraps(record)
    def on_levelled_audio(backend: Backend, job: Job) -> EngineOutput:
        if not job.settings.level_audio:
            return record(backend, job)
        bare = replace(
            job,
            audio=Audio(levelled(job.audio.samples), job.audio.name),
            options={name: value for name, value in job.options.items() if name != "level_audio"},
            settings=job.settings.replace(level_audio=False),
        )
        output = record(backend, bare)
        return replace(output, settings=output.settings.replace(level_audio=True))

    return on_levelled_audio


def before_snippet(
    snippet: Callable[[Backend, Change], str | None],
) -> Callable[[Backend, Change], str | None]:
    @wraps(snippet)
    def on_levelled_audio(backend: Backend, change: Change) -> str | None:
        before, after = (s.replace(level_audio=False) for s in (change.before, change.after))
        call = snippet(backend, replace(change, before=before, after=after))
        if call and change.after.level_audio:
            return "\n".join([SOURCE, backend.levelling(change), "", call])
        if call and change.before.level_audio:
            return f"# The fix: pass the audio as it was recorded, not levelled.\n{call}"
        return call

    return on_levelled_audio
