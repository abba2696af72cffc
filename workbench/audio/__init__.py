"""Any recording, as 16 kHz mono float32 samples."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from workbench.audio import doubts
from workbench.errors import InputError, warn_about
from workbench.files import PathLike, file_sha256, readable

RATE = 16_000
LONGEST_HOURS = 12
_STRIDE = 8  # one frame in so many tells whether channels cancel


@dataclass(frozen=True, eq=False)
class Audio:
    """A recording in memory."""

    samples: np.ndarray  # 16 kHz mono float32
    name: str = "array"
    path: str | None = None
    file_sha256: str | None = None
    notes: tuple[str, ...] = ()  # why it may not be what was meant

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
        audio = _from_file(readable(source, "audio file"))
    elif isinstance(source, tuple) and len(source) == 2:
        audio = _from_array(*source)
    else:
        audio = _from_array(source, RATE)
    for note in audio.notes:
        warn_about(source if audio.path else "The audio array", note)
    return audio


def default_track(container: Any) -> Any:
    """The audio track that a player would take."""
    tracks = container.streams.audio
    return next(filter(doubts.is_default, tracks), tracks[0])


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
    channels, peak = doubts.Channels(), float(max(samples.max(), -samples.min()))
    if samples.ndim == 2:
        samples = samples.T if samples.shape[1] < samples.shape[0] else samples
        channels.add(samples[:, :: 1 + samples.shape[1] // 10**6])
        samples = samples.mean(axis=0)
    notes = (channels.doubt(), doubts.of_scale(peak, "used as they are"))
    samples = samples.astype(np.float32)
    if rate != RATE:
        import soxr

        samples = soxr.resample(samples, rate, RATE)
    return Audio(samples, notes=tuple(filter(None, notes)))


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
            if (track := default_track(container)).codec_context is None:
                raise InputError(f"{file} is not audio that FFmpeg can read: its codec is unknown.")
            _refuse_too_long((container.duration or 0) / av.time_base, str(file))
            floats = bytearray()  # grows in place, so the audio is held only once
            seen = _Seen()
            for pcm in _pcm(container, track, file, seen):
                floats += (np.frombuffer(pcm, np.int16) / np.float32(32768)).data
                if len(floats) > 4 * RATE * 3600 * LONGEST_HOURS:  # a header can understate it
                    raise InputError(f"{file} lasts over {LONGEST_HOURS} hours, the most accepted.")
            notes = (
                doubts.of_tracks(container, track),
                doubts.of_length(file, container, track, len(floats) / 4 / RATE, seen.size),
                f"Skipped {seen.damaged} damaged packets." if seen.damaged else None,
                seen.channels.doubt(),
                doubts.of_scale(seen.peak, "clipped, as the engines' own readers clip them"),
            )
    except (av.FFmpegError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{file} is not audio that FFmpeg can read: {reason}.") from None
    if not floats:
        raise InputError(f"{file} has no audio samples.")
    samples, path = np.frombuffer(floats, np.float32), str(file.resolve())
    return Audio(samples, file.name, path, file_sha256(file), tuple(filter(None, notes)))


@dataclass
class _Seen:
    """What only the packets and frames show, before they are mixed and cut to 16 bits."""

    size: int = 0
    damaged: int = 0
    frames: int = 0
    peak: float = 0.0  # of a format that stores samples wider than 16 bits
    channels: doubts.Channels = field(default_factory=doubts.Channels)

    def add(self, frame: Any, wide: bool, file: Path) -> None:
        count, self.frames = len(frame.layout.channels), self.frames + 1
        sampled = count > 1 and self.frames % _STRIDE == 1
        # PyAV up to 17 crashes the process when it lists eight planes or more, as in 7.1 AAC.
        if not (wide or sampled) or (count >= 8 and frame.format.is_planar):
            return
        samples = frame.to_ndarray()
        if wide and samples.size:
            peak = max(float(samples.max()), -float(samples.min()))
            if not np.isfinite(peak):
                raise InputError(
                    f"{file} has NaN or infinite samples, from about {frame.time or 0:.1f} s."
                )
            full = 1 if samples.dtype.kind == "f" else 2 ** (8 * samples.dtype.itemsize - 1)
            self.peak = max(self.peak, peak / full)
        if sampled and samples.size:
            self.channels.add(samples if frame.format.is_planar else samples.reshape(-1, count).T)


def _pcm(container: Any, track: Any, file: Path, seen: _Seen) -> Iterator[bytes]:
    """16-bit mono, which is what the engines' own FFmpeg front ends give the model."""
    import av

    resampler, shape = None, None
    wide = track.codec_context.name.startswith(("pcm_f", "pcm_s24", "pcm_s32", "wavpack"))
    for packet in container.demux(track):
        seen.size += packet.size
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            seen.damaged += 1
            continue
        for frame in frames:
            seen.add(frame, wide, file)
            # Joined files can change rate or layout midway, and a resampler takes only one.
            if shape != (shape := (frame.sample_rate, frame.layout.name, frame.format.name)):
                yield from _resampled(resampler, None)
                resampler = av.AudioResampler("s16", "mono", RATE)
            frame.pts = None
            yield from _resampled(resampler, frame)
    yield from _resampled(resampler, None)


def _resampled(resampler: Any, frame: Any) -> Iterator[bytes]:
    if resampler is not None:
        yield from (piece.to_ndarray().tobytes() for piece in resampler.resample(frame))


def _refuse_too_long(seconds: float, name: str) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise InputError(
            f"{name} lasts {seconds / 3600:.1f} hours; the longest accepted is {LONGEST_HOURS}."
        )
