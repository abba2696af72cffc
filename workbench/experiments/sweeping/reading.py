"""A clip's audio, and the hash by which a later run knows that it is the same."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from workbench.audio import RATE, Audio, read_audio
from workbench.errors import InputError
from workbench.experiments.sweeping.manifest import Clip
from workbench.files import readable


class Reader:
    """Holds the last file, since a manifest with offsets names one file many times in a row."""

    def __init__(self) -> None:
        self._hash, self._audio = lru_cache(1)(_hash), lru_cache(1)(read_audio)

    def digest(self, clip: Clip) -> str:
        return f"{self._hash(_file(clip))} {clip.offset} {clip.duration}"

    def audio(self, clip: Clip) -> Audio:
        whole = self._audio(_file(clip))
        if clip.offset is None:
            return whole
        start = round(clip.offset * RATE)
        end = start + round(clip.duration * RATE) if clip.duration else None
        if not len(samples := whole.samples[start:end]):
            raise InputError(
                f"{clip.file} lasts {whole.seconds:.1f} s, and has nothing at {clip.offset:g} s."
            )
        name = f"{whole.name} from {clip.offset:g} s"
        return replace(whole, samples=samples.copy(), name=name, path=None, file_sha256=None)


def _file(clip: Clip) -> Path:
    if clip.file is None:
        raise InputError(f"Line {clip.line} names no audio file.")
    return clip.file


def _hash(file: Path) -> str:
    with readable(file, "audio file").open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
