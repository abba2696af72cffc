"""Recordings with known texts, joined from public clips, for the benchmarks of accuracy."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from workbench.audio import RATE, Audio, read_audio


@dataclass(eq=False)
class Clip:
    file: Path
    language: str
    text: str

    @cached_property
    def audio(self) -> Audio:
        return read_audio(self.file)

    @property
    def units(self) -> list[str]:
        return list(self.text.replace(" ", "")) if self.language == "zh" else self.text.split()


def clips(shared: Path, part: str) -> dict[str, list[Clip]]:
    """By language. Every other clip is for "tuning", and the rest are "held-out"."""
    found: dict[str, list[Clip]] = {}
    for folder in ("audio", "speech"):
        with (shared / folder / "MANIFEST.tsv").open(encoding="utf-8") as stream:
            for row in csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE):
                read = row["path"].startswith(("en/", "zh/", "languages/")) and row["text"]
                if read and row["language"] != "ja":
                    clip = Clip(shared / folder / row["path"], row["language"], row["text"])
                    found.setdefault(clip.language, []).append(clip)
    return {language: own[part == "held-out" :: 2] for language, own in found.items()}


def joined(
    parts: list[Clip], random: np.random.Generator, quietest: float = 24
) -> tuple[Audio, list[float]]:
    """The clips in a row, each up to `quietest` dB down, and the second at which each starts."""
    samples, starts = [], []
    for clip in parts:
        own = clip.audio.samples
        level = 0.08 * 10 ** (-random.uniform(0, quietest) / 20) / np.sqrt(np.mean(own**2))
        starts.append(sum(map(len, samples)) / RATE)
        samples += [own * level, np.zeros(round(random.uniform(0.1, 0.6) * RATE))]
    return Audio(np.concatenate(samples).astype(np.float32)), starts


def some(pool: list[Clip], random: np.random.Generator, seconds: float = 28) -> list[Clip]:
    """Different clips, as many as fit."""
    chosen: list[Clip] = []
    for index in random.permutation(len(pool)):
        if not chosen or sum(c.audio.seconds + 0.6 for c in (*chosen, pool[index])) <= seconds:
            chosen.append(pool[index])
    return chosen[:4]


def spelled(units: list[str], language: str) -> str:
    return ("" if language == "zh" else " ").join(units)
