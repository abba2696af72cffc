"""A corpus: clips from a folder, a manifest, a table or a list of files."""

from __future__ import annotations

import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import pandas as pd

from workbench.audio import RATE, Audio, read_audio
from workbench.corpus.columns import NumberedRow, from_mappings, read_records
from workbench.errors import InputError
from workbench.files import PathLike, file_sha256, readable
from workbench.languages import NAMES, language_code

Corpus: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame

_AUDIO = re.compile(
    r"\.(wav|flac|mp3|ogg|oga|opus|m4a|m4b|aac|mp4|webm|mkv|mka|mov|wma|aiff?|amr|sph|au|caf)", re.I
)
_LANGUAGES = {name: code for code, name in NAMES.items()}
_LANGUAGES |= {"mandarin": "zh", "cmn": "zh", "zho": "zh", "eng": "en", "nb": "no", "fil": "tl"}
_NO_LANGUAGE = ("", "auto", "none", "null", "na", "n/a", "#n/a", "und", "zxx", "unknown")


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


def read_clips(corpus: Corpus) -> list[Clip]:
    """The clips to decode, each with the file that its path stands for."""
    if isinstance(corpus, str | os.PathLike) and _AUDIO.fullmatch(Path(corpus).suffix):
        corpus = corpus if os.path.isdir(corpus) else [corpus]  # noqa: PTH112
    home = Path()
    if isinstance(corpus, pd.DataFrame):
        clips = read_rows(corpus, "path")
    elif not isinstance(corpus, str | os.PathLike):
        clips = [Clip(line, os.fspath(path)) for line, path in enumerate(corpus, 1)]
    elif (home := Path(corpus).expanduser()).is_dir():
        clips = _in_folder(home)
    else:
        clips, home = read_rows(corpus, "path"), home.parent
    if not clips:
        raise InputError("There are no clips to sweep.")
    _listing.cache_clear()
    return [replace(c, file=_located(c.name, home).absolute() if c.name else None) for c in clips]


def read_rows(
    manifest: PathLike | pd.DataFrame, needed: str, language: str | None = None
) -> list[Clip]:
    """A manifest's rows, with no look at the audio. `language` is for rows that name none."""
    records: Iterable[NumberedRow]
    if isinstance(manifest, pd.DataFrame):
        source, entries = "The table", manifest.astype(object).where(manifest.notna(), None)
        records = from_mappings(enumerate(entries.to_dict("records"), 1), needed, source)
    else:
        source, records = str(manifest), read_records(readable(manifest, "manifest"), needed)
    clips = []
    for line, values in records:
        try:
            clips.append(_clip(line, values, needed, language))
        except InputError as error:
            raise InputError(f"{source}, line {line}: {error}") from None
    if not clips:
        raise InputError(f"{source} has no rows.")
    return clips


def _clip(line: int, values: dict[str, Any], needed: str, language: str | None) -> Clip:
    path = values.get("path")
    path = path.get("path") if isinstance(path, dict) else path  # Hugging Face's Audio column
    offset = _seconds(values.get("offset"), "offset")
    timed = offset is not None or needed != "path"  # else a sweep reads it from the audio
    return Clip(
        line,
        _text(path, "path") or "",
        _text(values.get("text"), "text"),
        _language(_text(values.get("language"), "language") or "") or language,
        _text(values.get("prediction"), "prediction"),
        _seconds(values.get("duration"), "duration") if timed else None,
        offset,
    )


def _text(value: Any, column: str) -> str | None:
    if isinstance(value, list | dict):
        raise InputError(f"The {column} must be text, not {value!r:.40}.")
    return None if value is None else str(value).strip().encode(errors="replace").decode()


@cache
def _language(value: str) -> str | None:
    """Whisper's code for "en", "EN", "en-US", "cmn_hans_cn" or "English"."""
    first = re.split(r"[-_ (]", unicodedata.normalize("NFKC", value).lower())[0]
    return None if first in _NO_LANGUAGE else language_code(_LANGUAGES.get(first, first))


def _seconds(value: Any, column: str) -> float | None:
    spelled = "" if value is None else str(value).strip()
    if spelled.lower() in ("", "-", "nan", "na", "n/a", "#n/a", "null", "none"):
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", spelled):
        raise InputError(f"The {column} {spelled!r} can be read two ways. Use a decimal point.")
    # With both marks, the first groups thousands.
    marks = re.findall("[.,]", spelled)
    digits = re.sub(r"\s", "", spelled.replace(marks[0], "") if len(set(marks)) > 1 else spelled)
    try:
        seconds = float(digits.replace(",", "."))
    except ValueError:
        seconds = -1
    if not 0 <= seconds < 1e9:
        raise InputError(f"The {column} {spelled!r} is not a number of seconds.")
    return seconds


def _in_folder(folder: Path) -> list[Clip]:
    found = (f.relative_to(folder) for f in folder.rglob("*") if _AUDIO.fullmatch(f.suffix))
    shown = (f for f in found if not any(part.startswith(".") for part in f.parts))
    names = sorted(f.as_posix() for f in shown if not (folder / f).is_dir())
    if not names:
        raise InputError(
            f"The folder {folder} has no audio files (wav, flac_bytes, mp3, ogg, m4a, …)."
        )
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
    return file_sha256(readable(file, "audio file"))
