"""Any recording, as 16 kHz mono float32 samples."""

from __future__ import annotations

import hashlib
import io
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.files import PathLike, file_sha256, readable

RATE = 16_000
LONGEST_HOURS = 12


@dataclass(frozen=True, eq=False)
class Audio:
    """A recording in memory."""

    samples: np.ndarray  # 16 kHz mono float32
    name: str = "array"
    path: str | None = None
    file_sha256: str | None = None

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.samples).data).hexdigest()


AudioSource = Audio | PathLike | np.ndarray | tuple[np.ndarray, int]


def read_audio(source: AudioSource) -> Audio:
    """Read a file, a `(samples, rate)` pair, or an array that is already at 16 kHz."""
    if isinstance(source, Audio):
        return source
    if isinstance(source, str | os.PathLike):
        return _from_file(readable(source, "audio file"))
    if isinstance(source, tuple) and len(source) == 2:
        return _from_array(*source)
    return _from_array(source, RATE)


def as_pcm(samples: np.ndarray) -> np.ndarray:
    """The nearest 16-bit samples."""
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2")


def wav_bytes(samples: np.ndarray) -> bytes:
    """A WAV file that loses nothing: 16-bit if the samples are, and float32 otherwise."""
    pcm = as_pcm(samples)
    exact = np.array_equal(pcm, samples * 32768)
    return _encoded(pcm if exact else samples, "WAV", "PCM_16" if exact else "FLOAT")


def flac_bytes(samples: np.ndarray) -> bytes:
    """Lossless for audio that came from a file, so that the clip fails as the original did."""
    return _encoded(as_pcm(samples), "FLAC", "PCM_16")


def _encoded(samples: np.ndarray, container: str, subtype: str) -> bytes:
    import soundfile

    stream = io.BytesIO()
    soundfile.write(stream, samples, RATE, subtype, format=container)
    return stream.getvalue()


def _from_array(array: Any, rate: Any) -> Audio:
    if not isinstance(rate, int | float | np.integer) or not 1000 <= rate <= 768_000:
        raise InputError("Give audio as (samples, rate), with a rate of 1,000 to 768,000 Hz.")
    samples = np.asarray(array)
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise InputError(
            "Audio must be a path, or an array of numbers with one or two axes; "
            f"got {type(array).__name__} of type {samples.dtype} and shape {samples.shape}."
        )
    if samples.size == 0:
        raise InputError("The audio array has no samples.")
    _refuse_too_long(max(samples.shape) / float(rate), "The audio array")
    if samples.dtype.kind != "f":
        samples = _from_integers(samples)
    if not np.isfinite([samples.min(), samples.max()]).all():
        bad = int(samples.size - np.isfinite(samples).sum())
        raise InputError(f"The audio has {bad} samples that are NaN or infinite.")
    if samples.ndim == 2:
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    if (peak := float(max(samples.max(), -samples.min()))) > 16:
        warnings.warn(
            f"The samples reach {peak:.0f}, and Whisper expects -1 to 1. They are used as they "
            "are; if they are 16-bit values, divide by 32768.",
            stacklevel=4,
        )
    samples = samples.astype(np.float32)
    if rate != RATE:
        import soxr

        samples = soxr.resample(samples, rate, RATE)
    return Audio(samples)


def _from_integers(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.itemsize > 4:
        raise InputError(
            f"The full scale of {samples.dtype} samples is unknown. "
            "Pass int16, int32, uint8, or floats from -1 to 1."
        )
    half = 2 ** (8 * samples.dtype.itemsize - 1)
    centre = half if samples.dtype.kind == "u" else 0
    return (samples.astype(np.float32) - centre) / half


def _from_file(file: Path) -> Audio:
    import av

    try:
        # An open file and no protocols, so that a playlist cannot send FFmpeg anywhere else.
        with (
            file.open("rb") as stream,
            av.open(stream, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore")
            as container,
        ):  # fmt: skip
            if not container.streams.audio:
                raise InputError(f"{file} has no audio track.")
            if container.streams.audio[0].codec_context is None:
                raise InputError(f"{file} is not audio that FFmpeg can read: its codec is unknown.")
            _refuse_too_long((container.duration or 0) / av.time_base, str(file))
            floats = bytearray()  # grows in place, so the audio is held only once
            for pcm in _pcm(container, file):
                floats += (np.frombuffer(pcm, np.int16) / np.float32(32768)).data
                if len(floats) > 4 * RATE * 3600 * LONGEST_HOURS:  # a header can understate it
                    raise InputError(f"{file} lasts over {LONGEST_HOURS} hours, the most accepted.")
    except (av.FFmpegError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{file} is not audio that FFmpeg can read: {reason}.") from None
    if not floats:
        raise InputError(f"{file} has no audio samples.")
    return Audio(
        np.frombuffer(floats, np.float32), file.name, str(file.resolve()), file_sha256(file)
    )


def _pcm(container: Any, file: Path) -> Iterator[bytes]:
    """16-bit mono, which is what the engines' own FFmpeg front ends give the model."""
    import av

    resampler, shape, damaged = None, None, 0
    stores_floats = container.streams.audio[0].codec_context.name.startswith(("pcm_f", "wavpack"))
    for packet in container.demux(audio=0):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged += 1
            continue
        for frame in frames:
            if stores_floats and not np.isfinite(frame.to_ndarray()).all():
                raise InputError(
                    f"{file} has NaN or infinite samples, from about {frame.time or 0:.1f} s."
                )
            # Joined files can change rate or layout midway, and a resampler takes only one.
            if shape != (shape := (frame.sample_rate, frame.layout.name, frame.format.name)):
                yield from _resampled(resampler, None)
                resampler = av.AudioResampler("s16", "mono", RATE)
            frame.pts = None
            yield from _resampled(resampler, frame)
    yield from _resampled(resampler, None)
    if damaged and resampler is not None:
        warnings.warn(f"Skipped {damaged} damaged packets in {file}.", stacklevel=2)


def _resampled(resampler: Any, frame: Any) -> Iterator[bytes]:
    if resampler is not None:
        yield from (piece.to_ndarray().tobytes() for piece in resampler.resample(frame))


def _refuse_too_long(seconds: float, name: str) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise InputError(
            f"{name} lasts {seconds / 3600:.1f} hours; the longest accepted is {LONGEST_HOURS}."
        )
