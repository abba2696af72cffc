"""Any recording, as 16 kHz mono float32 samples."""

from __future__ import annotations

import hashlib
import io
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import InputError, unknown, warn_about
from workbench.files import PathLike, file_sha256, opening_of, readable

RATE = 16_000
LONGEST_HOURS = 12
_STRIDE = 8  # one frame in so many tells whether channels cancel
_LOUDEST = 16
_FAINTEST = 2**-15 * 1.01  # where full scale lands when it is divided by 32768 once too often
_CANCELLED = 0.1  # of the power that unrelated channels would add up to
_UNKNOWN_SIZE = 0x7FF00000  # and above: what a WAV that was written to a pipe declares

_PACKAGE = Path(__file__).parent
# A wheel carries data/ inside the package; a checkout has it beside the package.
BUNDLED_FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


@dataclass(frozen=True, eq=False)
class Audio:
    """A recording in memory."""

    samples: np.ndarray  # 16 kHz mono float32
    name: str = "array"
    path: str | None = None
    file_sha256: str | None = None
    notes: tuple[str, ...] = ()  # why it may not be what was meant
    one_channel: Audio | None = None  # the first one alone, where the channels cancel in `samples`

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


def bundled_names() -> list[str]:
    return sorted(file.stem for file in BUNDLED_FOLDER.glob("*.flac"))


def bundled(name: str) -> Path:
    """The path of a bundled clip.

    >>> bundled("two-talkers").name
    'two-talkers.flac'
    """
    if name not in bundled_names():
        raise unknown("bundled clip", name, bundled_names())
    return BUNDLED_FOLDER / f"{name}.flac"


def default_track(container: Any) -> Any:
    """The audio track that a player would take."""
    tracks = container.streams.audio
    return next(filter(_is_default, tracks), tracks[0])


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
    channels, peak = _Channels(), float(max(samples.max(), -samples.min()))
    first = None
    if samples.ndim == 2:
        samples = samples.T if samples.shape[1] < samples.shape[0] else samples
        channels.add(samples[:, :: 1 + samples.shape[1] // 10**6])
        first = _from_array(samples[0], rate) if channels.cancel else None
        samples = samples.mean(axis=0)
    notes = (channels.doubt(), _doubt_of_scale(peak, "used as they are"))
    samples = samples.astype(np.float32)
    if rate != RATE:
        import soxr

        samples = soxr.resample(samples, rate, RATE)
    return Audio(samples, notes=tuple(filter(None, notes)), one_channel=first)


def _from_integers(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.itemsize > 4:
        raise InputError(
            f"The full scale of {samples.dtype} samples is unknown. "
            "Pass int16, int32, uint8, or floats from -1 to 1."
        )
    half = 2 ** (8 * samples.dtype.itemsize - 1)
    centre = half if samples.dtype.kind == "u" else 0
    return (samples.astype(np.float32) - centre) / half


def _from_file(file: Path, mixed: bool = True) -> Audio:
    """The mix of its channels, or else the first one."""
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
            for pcm in _pcm(container, track, file, seen, mixed):
                floats += (np.frombuffer(pcm, np.int16) / np.float32(32768)).data
                if len(floats) > 4 * RATE * 3600 * LONGEST_HOURS:  # a header can understate it
                    raise InputError(f"{file} lasts over {LONGEST_HOURS} hours, the most accepted.")
            notes = (
                _doubt_of_tracks(container, track),
                _doubt_of_length(file, container, track, len(floats) / 4 / RATE, seen),
                f"Skipped {seen.damaged} damaged packets." if seen.damaged else None,
                seen.channels.doubt(),
                _doubt_of_scale(seen.peak, "clipped, as the engines' own readers clip them"),
            )
    except (av.FFmpegError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{file} is not audio that FFmpeg can read: {reason}.") from None
    if not floats:
        raise InputError(f"{file} has no audio samples.")
    samples, path = np.frombuffer(floats, np.float32), str(file.resolve())
    if not mixed:
        return Audio(samples, file.name)
    first = _from_file(file, mixed=False) if seen.channels.cancel else None
    return Audio(samples, file.name, path, file_sha256(file), tuple(filter(None, notes)), first)


@dataclass
class _Channels:
    """The power of the channels' sum, against the sum of their powers."""

    mixed: float = 0.0
    apart: float = 0.0

    def add(self, samples: np.ndarray) -> None:
        """`samples` is [channels, time]."""
        centred = samples - samples.mean(axis=1, keepdims=True, dtype=np.float64)
        self.mixed += float(np.square(centred.sum(axis=0)).sum())
        self.apart += float(np.square(centred).sum())

    @property
    def cancel(self) -> bool:
        return self.mixed < _CANCELLED * self.apart

    def doubt(self) -> str | None:
        if not self.cancel:
            return None
        return (
            "The channels cancel when they are mixed to mono, so the model hears little or "
            "nothing. Use one channel alone."
        )


@dataclass
class _Seen:
    """What only the packets and frames show, before they are mixed and cut to 16 bits."""

    size: int = 0
    begins: float | None = None  # seconds into the file; a video's sound can start late
    damaged: int = 0
    frames: int = 0
    peak: float = 0.0  # of a format that stores samples wider than 16 bits
    channels: _Channels = field(default_factory=_Channels)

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


def _pcm(container: Any, track: Any, file: Path, seen: _Seen, mixed: bool) -> Iterator[bytes]:
    """16-bit mono, which is what the engines' own FFmpeg front ends give the model."""
    import av

    resampler, shape = None, None
    wide = track.codec_context.name.startswith(("pcm_f", "pcm_s24", "pcm_s32", "wavpack"))
    for packet in container.demux(track):
        seen.size += packet.size
        if seen.begins is None and packet.pts is not None:
            seen.begins = float(packet.pts * track.time_base)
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
                resampler = av.AudioResampler("s16", "mono" if mixed else None, RATE)
            frame.pts = None
            yield from _resampled(resampler, frame)
    yield from _resampled(resampler, None)


def _resampled(resampler: Any, frame: Any) -> Iterator[bytes]:
    if resampler is not None:
        for piece in resampler.resample(frame):  # its channels take turns, if it has several
            yield piece.to_ndarray()[0, :: len(piece.layout.channels)].tobytes()


def _refuse_too_long(seconds: float, name: str) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise InputError(
            f"{name} lasts {seconds / 3600:.1f} hours; the longest accepted is {LONGEST_HOURS}."
        )


# Signs that the samples are not the recording that the user has in mind. Each is a sentence.


def _doubt_of_scale(peak: float, fate: str) -> str | None:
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


def _doubt_of_tracks(container: Any, taken: Any) -> str | None:
    tracks = list(container.streams.audio)
    if len(tracks) < 2:
        return None
    why = "the default" if _is_default(taken) else "since none is marked as the default"
    return (
        f"There are {len(tracks)} audio tracks. Track {tracks.index(taken) + 1} was taken, {why}. "
        "For another, extract it first."
    )


def _is_default(track: Any) -> bool:
    return bool(int(getattr(track.disposition, "value", track.disposition)) & 1)


def _doubt_of_length(
    file: Path, container: Any, track: Any, seconds: float, seen: _Seen
) -> str | None:
    """`seconds` were decoded."""
    if container.format.name == "wav":
        declared, held = _wav_seconds(file) or (seconds, seconds)
    else:
        declared, held = _declared(container, track, seen.size) or seconds, seconds
    # Some formats declare how long the sound lasts, and others when it ends.
    lengths = (declared, declared - (seen.begins or 0))
    if any(abs(length - held) <= max(0.25, length / 20) for length in lengths):
        return None
    if container.format.name == "avi" and _is_whole_riff(file):  # it does not say when sound starts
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
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
    return container.duration / 1e6 if container.duration and len(container.streams) == 1 else None


def _is_whole_riff(file: Path) -> bool:
    return 8 + int.from_bytes(opening_of(file)[4:8], "little") <= file.stat().st_size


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
