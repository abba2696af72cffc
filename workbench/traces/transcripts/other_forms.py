"""Forms that are not read. Each is refused, so that its times or markup never pass for speech."""

import itertools
import re
from pathlib import Path

from workbench.errors import InputError
from workbench.text.quoting import quoted
from workbench.text.tables import CLOCK, clock_seconds

_SAMPLE = 200  # lines
_BY_OPENING = {
    r"#!/bin/bash": "a script, such as whisper.cpp's for karaoke",
    r"(?:[;!].*\n\s*)*\[(?:Script Info|V4\+? Styles|Events)\]": "SubStation subtitles",
    r"<SAMI>": "SAMI subtitles",
    r"Scenarist_SCC": "Scenarist captions",
    r"<\?xml|<tt[ >:]|<!doctype html|<html|<!--|<transcript>|<timedtext": "XML or HTML",
    r"\{\\rtf": "an RTF document",
    r"%PDF-": "a PDF document",
    r"Traceback \(most recent call last\)": "a Python traceback",
    r"(?:tensor\(|array\()?\[+ ?50\d{3}[, ]+\d+[, \]]": "a list of token ids",
    r'File type = "ooTextFile': "a Praat TextGrid",
}
_SUBSTATION_EVENT = re.compile(rf"(?m)^Dialogue: *(?:Marked=)?\d+,{CLOCK},")
_FRAMES = r"\d\d[:;]\d\d[:;]\d\d[:;]\d\d"
_SECONDS = r"\d+\.\d+"
_BY_LINE = {
    r"\{\d+\}\{\d*\}": "MicroDVD subtitles",
    r"\[\d+\]\[\d*\]\D": "MPL2 subtitles",
    rf"{CLOCK},{CLOCK}\s*$": "SBV or SubViewer subtitles",
    rf"\[?(?:\d+\s+)?{_FRAMES}(?:\W+{_FRAMES}|\]|\s*$)": "timed in frames, as Premiere exports it",
    rf"SPEAKER\s+\S+\s+\S+\s+{_SECONDS}\s+{_SECONDS}\s+<NA>": "an RTTM list of speakers' turns",
    rf"\S+\s+[\dAB]\s+{_SECONDS}\s+{_SECONDS}\s+\S+(?:\s+[\d.]+.*|\s*)$": "a CTM list of words",
    rf"\S+\s+[\dAB]\s+\S+\s+{_SECONDS}\s+{_SECONDS}\s": "an STM reference",
}
_TIME = rf"(?<![\d.:])({CLOCK}|{_SECONDS})"
_SPAN = re.compile(rf"{_TIME}[^\w\n]+{_TIME}|^\s*(\d+)\s+\d{{3,}}\s+\D")
_STAMP = re.compile(rf"^\W*({CLOCK})|(?<![\d.:])({CLOCK})[\s\]):]*$|[(\[]({CLOCK})[)\]]")
_LATEST_FIRST_STAMP = 60  # seconds
_FEWEST_TIMED = 0.1  # of the lines; a stamp can head a speaker's name and a paragraph


def refuse_by_opening(text: str, file: Path) -> None:
    for opening, form in _BY_OPENING.items():
        if re.match(rf"\s*(?:{opening})", text, re.IGNORECASE):
            raise _not_read(file, form)
    if _SUBSTATION_EVENT.search(text):
        raise _not_read(file, "SubStation subtitles")


def refuse_by_lines(text: str, file: Path) -> None:
    """For a text that is neither subtitles nor a table with a header."""
    lines = [line.lstrip() for line in _lines(text)]
    for pattern, form in _BY_LINE.items():
        if sum(bool(re.match(pattern, line)) for line in lines) > _FEWEST_TIMED * len(lines):
            raise _not_read(file, form)


def refuse_if_timed(text: str, file: Path) -> None:
    """For a text that would be read as plain speech: it may be a form that has no name here.

    Speech names times too, but not line after line in rising order. And a single stamp counts
    only if the first is near the start of a recording, unlike a timetable's.
    """
    lines = _lines(text)
    if sum(bool(re.search(r"[^\W\d]", line)) for line in lines) < len(lines) / 3:
        return  # a model that counts writes rising numbers and nothing else
    for pattern in (_SPAN, _STAMP):
        found = [match for line in lines if (match := pattern.search(line))]
        starts = [clock_seconds(next(filter(None, match.groups()))) for match in found]
        rising = sum(a < b for a, b in itertools.pairwise(starts))
        often = len(found) >= max(2, _FEWEST_TIMED * len(lines)) and rising >= len(found) / 2
        if often and (pattern is _SPAN or starts[0] < _LATEST_FIRST_STAMP):
            raise InputError(
                f"{file} has times in a form that is not read, as in "
                f"{quoted(found[0].string, 60)}. Convert it to SRT, or take the times out."
            )


def _lines(text: str) -> list[str]:
    """The first of them. A very long one is cut, since stamps stand at its start."""
    return [line[:300] for line in text.split("\n", _SAMPLE)[:_SAMPLE] if line.strip()]


def _not_read(file: Path, form: str) -> InputError:
    return InputError(f"{file} is {form}, which is not read. Give SRT, JSON or plain text.")
