"""Signs that the samples are not the recording that the user has in mind. Each is a sentence."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_LOUDEST = 16
_FAINTEST = 2**-15 * 1.01  # where full scale lands when it is divided by 32768 once too often
_CANCELLED = 0.1  # of the power that unrelated channels would add up to
_UNKNOWN_SIZE = 0x7FF00000  # and above: what a WAV that was written to a pipe declares


@dataclass
class Channels:
    """The power of the channels' sum, against the sum of their powers."""

    mixed: float = 0.0
    apart: float = 0.0

    def add(self, samples: np.ndarray) -> None:
        """`samples` is [channels, time]."""
        centred = samples - samples.mean(axis=1, keepdims=True, dtype=np.float64)
        self.mixed += float(np.square(centred.sum(axis=0)).sum())
        self.apart += float(np.square(centred).sum())

    def doubt(self) -> str | None:
        if self.mixed >= _CANCELLED * self.apart:
            return None
        return (
            "The channels cancel when they are mixed to mono, so the model hears little or "
            "nothing. Use one channel alone."
        )


def of_scale(peak: float, fate: str) -> str | None:
    if peak > _LOUDEST:
        return (
            f"The samples reach {peak:.0f}, and Whisper expects -1 to 1. They are {fate}; "
            "if they are 16-bit values, divide by 32768."
        )
    if 0 < peak <= _FAINTEST:
        return (
            f"The samples reach only {peak:.1g}, and Whisper expects -1 to 1. Unless this is "
            "silence, the scale is wrong: they may have been divided by 32768 twice."
        )
    return None


def of_tracks(container: Any, taken: Any) -> str | None:
    tracks = list(container.streams.audio)
    if len(tracks) < 2:
        return None
    why = "the default" if is_default(taken) else "since none is marked as the default"
    return (
        f"There are {len(tracks)} audio tracks. Track {tracks.index(taken) + 1} was taken, {why}. "
        "For another, extract it first."
    )


def is_default(track: Any) -> bool:
    return bool(int(getattr(track.disposition, "value", track.disposition)) & 1)


def of_length(file: Path, container: Any, track: Any, seconds: float, size: int) -> str | None:
    """`seconds` were decoded, from `size` bytes."""
    if container.format.name == "wav":
        declared, held = _wav_seconds(file) or (seconds, seconds)
    else:
        declared, held = _declared(container, track, size) or seconds, seconds
    if abs(declared - held) <= max(0.25, declared / 20):
        return None
    words = f"The header declares {declared:.1f} s, and the file holds {held:.1f} s"
    if held < declared:
        return f"{words}, {held / declared:.0%} of that. It may be cut short."
    return f"{words}. " + (
        "All of it was read." if held < seconds * 1.05 else f"{seconds:.1f} s were read."
    )


def _declared(container: Any, track: Any, size: int) -> float | None:
    if track.duration:
        seconds = float(track.duration * track.time_base)
        # With no length in a header, FFmpeg estimates one from the size and the first bit rates.
        implied = seconds * (track.codec_context.bit_rate or 0) / 8
        headless = container.format.name in ("mp3", "aac", "ac3", "eac3", "amr")
        return None if headless and abs(implied - size) < size / 20 else seconds
    if tag := re.fullmatch(r"(\d+):(\d+):([\d.]+)", track.metadata.get("DURATION", "")):  # Matroska
        end = int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
        return end - float((track.start_time or 0) * track.time_base)
    return container.duration / 1e6 if container.duration and len(container.streams) == 1 else None


def _wav_seconds(file: Path) -> tuple[float, float] | None:
    """Declared, and held. FFmpeg cuts the first to the second, and never looks past it."""
    total, byte_rate = file.stat().st_size, 0
    with file.open("rb") as stream:
        if stream.read(12)[:4] != b"RIFF":
            return None
        while len(head := stream.read(8)) == 8:
            (name, size), start = struct.unpack("<4sI", head), stream.tell()
            if name == b"fmt ":
                byte_rate = int.from_bytes(stream.read(12)[8:], "little")
            stream.seek(start + size + size % 2)
            if name == b"data":
                if not byte_rate or not 0 < size < _UNKNOWN_SIZE:
                    return None
                after = stream.read(8)
                fits = int.from_bytes(after[4:], "little") <= total - start - size
                tagged = re.match(rb"ID3|TAG", after) or (
                    re.match(rb"(?!RIFF)[\w ]{4}", after) and fits
                )
                return size / byte_rate, (size if tagged else total - start) / byte_rate
    return None
