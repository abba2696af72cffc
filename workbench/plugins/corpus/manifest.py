"""A corpus: clips from a folder, a manifest, a table or a list of files."""

from __future__ import annotations

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import pandas as pd

from workbench.audio import RATE, Audio, read_audio
from workbench.errors import InputError, warn_about
from workbench.files import RECORDING_SUFFIX, PathLike, expanded, file_sha256, readable
from workbench.languages import language_code, stated_code
from workbench.plugins.corpus import records
from workbench.text.tables import TIMES, seconds_in

Corpus: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame

_NO_LANGUAGE = ("", "auto", "none", "null", "na", "n/a", "#n/a", "und", "zxx", "unknown", "-")
_OVERSHOOT = 1.0  # seconds by which a clip may run past the end of its file


@dataclass(frozen=True, slots=True)
class Clip:
    """One row. `text` is None where the corpus has no references, and "" where one is empty."""

    line: int
    name: str
    text: str | None = None
    language: str | None = None
    prediction: str | None = None
    duration: float | None = None
    offset: float | None = None  # with it, the clip is `duration` seconds of a longer file
    file: Path | None = None
    fault: str | None = None  # why this row cannot be decoded


@dataclass(frozen=True)
class Manifest:
    clips: list[Clip]
    columns: records.Taken = field(default_factory=dict)  # none for a folder or a list

    @property
    def notes(self) -> tuple[str, ...]:
        return (records.in_words(self.columns),) if self.columns else ()


def read_corpus(corpus: Corpus, encoding: str | None = None) -> Manifest:
    """The clips to decode, each with the file that its path stands for."""
    if isinstance(corpus, str | os.PathLike) and RECORDING_SUFFIX.fullmatch(Path(corpus).suffix):
        corpus = corpus if os.path.isdir(corpus) else [corpus]  # noqa: PTH112
    home = Path()
    if isinstance(corpus, pd.DataFrame):
        found = read_manifest(corpus, "path")
    elif not isinstance(corpus, str | os.PathLike):
        found = Manifest([Clip(line, os.fspath(path)) for line, path in enumerate(corpus, 1)])
    elif os.path.isdir(home := expanded(corpus)):  # noqa: PTH112  Path's own can raise
        found = Manifest(_in_folder(home))
    else:
        found, home = read_manifest(corpus, "path", encoding=encoding), home.parent
    if not found.clips:
        raise InputError("There are no clips to sweep.")
    _listing.cache_clear()
    clips = [
        replace(clip, file=_located(clip.name, home).absolute() if clip.name else None)
        for clip in found.clips
    ]
    return replace(found, clips=clips)


def read_clips(corpus: Corpus) -> list[Clip]:
    return read_corpus(corpus).clips


def read_manifest(
    manifest: PathLike | pd.DataFrame,
    needed: str,
    language: str | None = None,
    encoding: str | None = None,
) -> Manifest:
    """A manifest's rows, with no look at the audio. `language` is for rows that name none.

    `needed` is "path" or "prediction".
    """
    rows: Iterable[records.Record]
    if isinstance(manifest, pd.DataFrame):
        source, entries = "The table", manifest.astype(object).where(manifest.notna(), None)
        rows = records.from_mappings(enumerate(entries.to_dict("records"), 1), source)
    else:
        source, rows = str(manifest), records.read_records(expanded(manifest), needed, encoding)
    clips, headers = [], dict[tuple[str, ...], dict[str, int]]()  # lines of JSON can differ
    for line, header, values in rows:
        where = headers.get(header) or headers.setdefault(header, records.taken_from(header))
        cells = {role: (values[index], header[index]) for role, index in where.items()}
        try:
            clips.append(_clip(line, cells, needed, language))
        except InputError as error:
            raise InputError(f"{source}, line {line}: {error}") from None
    if not clips:
        raise InputError(f"{source} has no rows.")
    taken = _taken(headers, needed, source)
    if needed == "path" and all(clip.fault for clip in clips):
        raise InputError(f"{source}, line {clips[0].line}: {clips[0].fault}")
    if needed != "path":
        faults = Counter(clip.fault for clip in clips if clip.fault)
        for fault, count in faults.most_common(5):
            line = next(clip.line for clip in clips if clip.fault == fault)
            more = f" and {count - 1:,} more" if count > 1 else ""
            warn_about(f"{source}, line {line}{more}", f"{fault} Judged without it.")
    return Manifest(clips, taken)


def _taken(
    headers: dict[tuple[str, ...], dict[str, int]], needed: str, source: str
) -> records.Taken:
    """The columns that count for this use. Others that look as if they should draw a warning."""
    names = dict.fromkeys(name for header in headers for name in header)
    pairs = [(role, header[i]) for header, where in headers.items() for role, i in where.items()]
    taken = dict(reversed(pairs))
    if needed not in taken:
        raise records.missing(source, needed, names)
    for doubt in records.doubts(names, {name for _, name in pairs}, taken, needed):
        warn_about(source, doubt)
    if needed == "path":
        taken.pop("prediction", None)
        if not taken.keys() & {"offset", "end"}:
            taken.pop("duration", None)  # a sweep reads it from the audio
    return taken


def _clip(line: int, cells: dict[str, tuple[Any, str]], needed: str, language: str | None) -> Clip:
    """`cells` has each role's value, and the name of its column."""
    path, text, prediction, stated = (
        _text(*cells[role]) if role in cells else None
        for role in ("path", "text", "prediction", "language")
    )
    timed = needed != "path" or "offset" in cells or "end" in cells
    offset, end, duration = (
        seconds_in(*cells[role]) if timed and role in cells else None for role in TIMES
    )
    code, fault = _language(stated or "")
    code = code or (None if fault else language)
    if end is not None:
        offset = offset or 0.0
        if end > offset:
            duration = round(end - offset, 6)
        else:
            duration, fault = None, "The end is not after the start."
    elif offset is None and needed == "path":
        duration = None
    return Clip(line, path or "", text, code, prediction, duration, offset, fault=fault)


def _text(value: Any, column: str) -> str | None:
    if isinstance(value, dict) and "path" in value:  # Hugging Face's Audio column
        value = value["path"]
    if isinstance(value, list | dict):
        raise InputError(f"The {column} must be text, not {value!r:.40}.")
    return None if value is None else str(value).strip().encode(errors="replace").decode()


@cache
def _language(value: str) -> tuple[str | None, str | None]:
    """Whisper's code, or what is wrong with the value."""
    if value.lower() in _NO_LANGUAGE:
        return None, None
    try:
        return stated_code(value) or language_code(value), None
    except InputError as error:
        # A corpus's three-letter code is a language of its own, and no slip.
        return None, f"Unknown language {value!r}." if len(value) == 3 else str(error)


def _in_folder(folder: Path) -> list[Clip]:
    found = (
        f.relative_to(folder) for f in folder.rglob("*") if RECORDING_SUFFIX.fullmatch(f.suffix)
    )
    shown = (f for f in found if not any(part.startswith(".") for part in f.parts))
    names = sorted(f.as_posix() for f in shown if not (folder / f).is_dir())
    if not names:
        raise InputError(f"The folder {folder} has no audio files (wav, flac, mp3, ogg, m4a, …).")
    return [Clip(line, name) for line, name in enumerate(names, 1)]


def _located(name: str, home: Path) -> Path:
    """Relative to the manifest, to Common Voice's clips/, or, as in NeMo, to where we run."""
    literal = home / os.path.expanduser(name)  # noqa: PTH111  Path's own raises on "~odd.wav"
    for file in (literal, home / "clips" / name, Path(name)):
        if os.path.isfile(file):  # noqa: PTH113  Path's own raises on a name that is too long
            return file
    windows = PureWindowsPath(name)
    if not windows.drive:
        return _in_any_case(Path("/") if windows.root else home, windows) or literal
    for start in range(1, len(windows.parts)):
        if found := _in_any_case(home, PureWindowsPath(*windows.parts[start:])):
            warnings.warn(
                f"Paths on {windows.drive} were looked up by their ends in {home.absolute()}.",
                stacklevel=1,
            )
            return found
    return literal


def _in_any_case(folder: Path, path: PureWindowsPath) -> Path | None:
    """The file that Windows or macOS would open: they ignore case, and how accents are stored."""
    for part in path.parts[bool(path.root) :]:
        names = [part] if part == ".." else _listing(folder).get(_folded(part), [])
        if part not in names and len(names) != 1:
            return None
        folder /= part if part in names else names[0]
    return folder


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(maxsize=256)
def _listing(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    try:
        for entry in folder.iterdir():
            names.setdefault(_folded(entry.name), []).append(entry.name)
    except (OSError, ValueError):
        return {}
    return names


class ClipReader:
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
        if clip.duration and clip.offset + clip.duration > whole.seconds + _OVERSHOOT:
            warn_about(
                clip.file,
                f"It lasts {whole.seconds:.1f} s, and a clip runs past its end. If the manifest's "
                "times are milliseconds, put “(ms)” after their columns' names.",
            )
        name = f"{whole.name} from {clip.offset:g} s"
        return replace(whole, samples=samples.copy(), name=name, path=None, file_sha256=None)


def _file(clip: Clip) -> Path:
    if clip.fault:
        raise InputError(f"Line {clip.line}: {clip.fault}")
    if clip.file is None:
        raise InputError(f"Line {clip.line} names no audio file.")
    return clip.file


def _hash(file: Path) -> str:
    return file_sha256(readable(file, "audio file"))
