"""The study's clips: clean speech as it is, seeded two-talker mixes of it, and non-speech."""

import wave
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.audio import RATE, read_audio
from workbench.plugins.corpus.manifest import read_clips

MIXES = 10  # for each language
PIECE_SECONDS = 10


def write(file: Path, samples: np.ndarray) -> str:
    samples = samples / max(1.0, float(np.abs(samples).max()))
    with wave.open(str(file), "wb") as stream:
        stream.setparams((1, 2, RATE, 0, "NONE", ""))
        stream.writeframes((samples * 32767).astype("<i2").tobytes())
    return str(file)


def at_level(samples: np.ndarray, decibels: float) -> np.ndarray:
    return samples / np.sqrt(np.mean(samples**2)) * 0.05 * 10 ** (decibels / 20)


def mix(clips: list, random: np.random.Generator) -> tuple[np.ndarray, str]:
    """A talker for 10 s or more, a second 0 to 6 dB below, and white noise 10 to 30 dB below."""
    order = iter(random.permutation(len(clips)))

    def talk(seconds: float) -> tuple[np.ndarray, str]:
        parts, texts = [], []
        while sum(map(len, parts)) < seconds * RATE:
            clip = clips[next(order)]
            parts.append(at_level(read_audio(clip.file).samples, 0))
            texts.append(clip.text)
        return np.concatenate(parts), " ".join(texts)

    first, text = talk(10)
    second = at_level(talk(len(first) / RATE)[0][: len(first)], -random.uniform(0, 6))
    noise = at_level(random.standard_normal(len(first)), -random.uniform(10, 30))
    return first + second + noise, text


def corpus(manifest: Path, folder: Path) -> pd.DataFrame:
    """Columns: path, text, language and group. No clip was chosen for how it decodes."""
    folder.mkdir(parents=True, exist_ok=True)
    listed, random, rows = read_clips(manifest), np.random.default_rng(0), []
    for language, name in (("zh", "Mandarin"), ("en", "English")):
        clean = [clip for clip in listed if clip.name.startswith(f"{language}/") and clip.text]
        rows += [(str(clip.file), clip.text, language, name) for clip in clean]
        for number in range(MIXES):
            samples, text = mix(clean, random)
            path = write(folder / f"{language}-mix-{number}.wav", samples)
            rows.append((path, text, language, f"{name}, two talkers"))
    size = PIECE_SECONDS * RATE
    sounds = {"silence": np.zeros(size), "noise": at_level(random.standard_normal(size), -10)}
    for clip in (clip for clip in listed if clip.name.startswith("nonspeech/")):
        samples = read_audio(clip.file).samples
        for start in (0, 30):
            sounds[f"{clip.file.stem}-{start}"] = samples[start * RATE :][:size]
    for name, samples in sounds.items():
        if len(samples):
            rows.append((write(folder / f"{name}.wav", samples), "", None, "non-speech"))
    return pd.DataFrame(rows, columns=["path", "text", "language", "group"])
