"""Transcripts that other tools wrote (txt, json, srt, vtt), as text-only traces."""

import codecs
import html
import json
import re
from dataclasses import replace
from pathlib import Path

from workbench.errors import InputError
from workbench.text.scripts import spaced
from workbench.traces.transcripts.results import from_values
from workbench.traces.values import Segment, Trace

_TIME = r"(?:(\d+):)?(\d+):(\d+)(?:[.,](\d+))?"
_CUE = re.compile(rf"^\s*{_TIME}\s*-->\s*{_TIME}")
# What whisper, whisper.cpp and faster-whisper's example print: "[00:00.000 --> 00:01.500] Hi".
_STAMP = r"((?:\d+:){0,2}\d+[.,]\d+)s?"
_PRINTED = re.compile(rf"^\s*\[{_STAMP} +--?> +{_STAMP}\](.*)", re.MULTILINE)
_MARKUP = re.compile(r"</?(?:[biuvc]|font|lang|ruby|rt)(?:[ .][^>]*)?>|<[\d:.]+>|\{\\an\d\}")


def text_of(file: Path) -> str:
    """A text file's content: UTF-8, UTF-16 or UTF-32 with a byte-order mark, or GB18030."""
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    else:
        encodings = ["utf-8", "gb18030"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        # Western code pages also decode as GB18030, into lone Chinese characters inside words.
        misread = encoding == "gb18030" and not re.search("[\u4e00-\u9fff]{3}", text)
        if "\0" not in text and not misread:
            return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    raise InputError(
        f"{file} is not text in UTF-8, UTF-16 or GB18030. If it is text, save it as UTF-8."
    )


def read(file: Path) -> Trace:
    text, suffix = text_of(file), file.suffix.lower()
    if suffix in (".json", ".jsonl"):
        return _from_json(text, file)
    if suffix in (".srt", ".vtt") or any(map(_CUE.match, text.split("\n", 5)[:5])):
        segments = _from_cues(text, file)
    elif printed := _PRINTED.findall(text):
        segments = [Segment(_clock(start), _clock(end), spaced(t)) for start, end, t in printed]
    else:
        segments = [Segment(None, None, text.strip())]
    return Trace(tuple(segments), name=file.name)


def _from_cues(text: str, file: Path) -> list[Segment]:
    cues: list[tuple[re.Match[str], list[str]]] = []
    open_cue = False
    for number, line in enumerate(text.split("\n"), 1):
        if timing := _CUE.match(line):
            if open_cue and cues[-1][1] and cues[-1][1][-1].isdigit():
                cues[-1][1].pop()  # the next cue's number, with no blank line before it
            cues.append((timing, []))
            open_cue = True
        elif "-->" in line and not open_cue:
            raise InputError(f"{file}, line {number}: cannot read the times in {line.strip()!r}.")
        elif not line.strip():
            open_cue = False
        elif open_cue:
            cues[-1][1].append(line.strip())
    if not cues and not text.lstrip().startswith("WEBVTT"):
        raise InputError(
            f"{file} has no subtitle cues (lines such as 00:00:01,000 --> 00:00:02,000)."
        )
    segments = []
    for timing, lines in cues:
        words = _MARKUP.sub("", " ".join(lines))
        words = html.unescape(words) if text.lstrip().startswith("WEBVTT") else words
        start, end = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
        segments.append(Segment(start, end, spaced(words)))
    return segments


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def _clock(stamp: str) -> float:
    parts = reversed(stamp.replace(",", ".").split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def _from_json(text: str, file: Path) -> Trace:
    try:
        values = [json.loads(text)]
    except (ValueError, RecursionError) as error:
        try:
            values = [json.loads(line) for line in text.split("\n") if line.strip()]
        except (ValueError, RecursionError):
            raise InputError(f"{file} is not valid JSON: {error}.") from None
    found = from_values(values, file)
    segments = tuple(replace(s, text=spaced(s.text)) for s in found.segments)
    return replace(found, segments=segments, name=file.name)
