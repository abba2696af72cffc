"""Forms that are not read. Each is refused, so that its times or markup never pass for speech."""

import itertools
import re
from pathlib import Path

from workbench.errors import InputError
from workbench.text.quoting import quoted
from workbench.text.tables import CLOCK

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
    r"\{QTtext\}": "QuickTime text",
    r"@UTF8\s|@Begin\s": "a CHAT transcript",
    r'File type = "ooTextFile': "a Praat TextGrid",
}
_SUBSTATION_EVENT = re.compile(rf"(?m)^Dialogue: *(?:Marked=)?\d+,{CLOCK},")
_FRAMES = r"\d\d[:;]\d\d[:;]\d\d[:;]\d\d"
_DECIMAL, _NUMBER = r"\d+\.\d+", r"\d+(?:\.\d+)?"
_TWO_TIMES = rf"(?:{_DECIMAL}\s+{_NUMBER}|{_NUMBER}\s+{_DECIMAL})"
# Nobody says such a line, so one is enough.
_BY_ONE_LINE = {
    r"\{\d+\}\{\d*\}": "MicroDVD subtitles",
    r"\[\d+\]\[\d*\]\D": "MPL2 subtitles",
    rf"\[{CLOCK}\]\[{CLOCK}\]": "LRC with several times to a line",
    rf"{CLOCK},{CLOCK}\s*$": "SBV or SubViewer subtitles",
    rf"\[?(?:\d+\s+)?{_FRAMES}(?:\W+{_FRAMES}|\]|\s)": "timed in frames, as Premiere exports it",
    rf"SPEAKER\s+\S+\s+\S+\s+{_TWO_TIMES}\s+<NA>": "an RTTM list of speakers' turns",
}
_BY_MANY_LINES = {
    rf"\S+\s+[\dAB]\s+{_TWO_TIMES}\s+[^\d\s]\S*(?:\s+[\d.]+.*|\s*)$": "a CTM list of words",
    rf"\S+\s+[\dAB]\s+\S+\s+{_TWO_TIMES}\s+\D": "an STM reference",
}
_FEWEST_TIMED = 0.1  # of the lines; a stamp can head a speaker's name and a paragraph
_TIME = rf"(?<![\d.:])(?:{CLOCK}|{_DECIMAL})"
# Speech seldom has these: two times with no word between, 0:01:02, [0m3s], [0 - 2300], "2.3s:"
# and "start=2.3".
_STAMP = re.compile(
    rf"{_TIME}[^\w\n]+{_TIME}|^\s*\d+\s+\d{{3,}}\s+\D|\d+:\d\d:\d\d"
    rf"|^\s*[\[(](?:{_NUMBER}\s*[-–>,hms]+\s*)+(?:{_NUMBER})?[\])]|^\s*{_DECIMAL}s\W"
    rf"|\b(?i:start|begin)[\w ]{{0,6}}[:=] *(?:{CLOCK}|{_NUMBER})"
)
# "2:03" at an end of a line, which a timetable has too.
_SHORT_STAMP = re.compile(rf"^\W*{CLOCK}|(?<![\d.:]){CLOCK}[\s\]):]*$|[(\[]{CLOCK}[)\]]")
_LONGEST_HEADING = 5  # words: a speaker's name and a time


def refuse_by_opening(text: str, file: Path) -> None:
    for opening, form in _BY_OPENING.items():
        if re.match(rf"\s*(?:{opening})", text, re.IGNORECASE):
            raise _not_read(file, form)
    if _SUBSTATION_EVENT.search(text):
        raise _not_read(file, "SubStation subtitles")


def refuse_by_lines(text: str, file: Path) -> None:
    """For a text that is neither subtitles nor a table with a header."""
    lines = [f"{line.lstrip()} " for line in _lines(text)]
    for forms, fewest in ((_BY_ONE_LINE, 0), (_BY_MANY_LINES, _FEWEST_TIMED * len(lines))):
        for pattern, form in forms.items():
            if sum(bool(re.match(pattern, line)) for line in lines) > fewest:
                raise _not_read(file, form)


def refuse_if_timed(text: str, file: Path) -> None:
    """For a text that would be read as plain speech: it may be a form that has no name here."""
    lines = _lines(text)
    if sum(bool(re.search(r"[^\W\d]", line)) for line in lines) < len(lines) / 3:
        return  # a model that counts writes rising numbers and nothing else
    stamps = _rising(_STAMP, lines)
    if not stamps and (short := _rising(_SHORT_STAMP, lines)):
        from_the_start = _numbers(short[0])[0] == 0
        brief = all(len(stamp.string.split()) <= _LONGEST_HEADING for stamp in short)
        if from_the_start or (brief and len(short) <= len(lines) / 2):
            stamps = short
    if stamps:
        raise InputError(
            f"{file} has times in a form that is not read, as in {quoted(stamps[0].string, 60)}. "
            "Convert it to SRT, or take the times out."
        )


def _rising(pattern: re.Pattern[str], lines: list[str]) -> list[re.Match[str]]:
    """The matches, if they run through the lines in rising order."""
    found = [match for line in lines if (match := pattern.search(line))]
    rises = sum(a < b for a, b in itertools.pairwise(map(_numbers, found)))
    often = len(found) >= max(2, _FEWEST_TIMED * len(lines))
    return found if often and rises >= len(found) / 2 else []


def _numbers(stamp: re.Match[str]) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER, stamp[0])]


def _lines(text: str) -> list[str]:
    """The first of them. A very long one is cut, since stamps stand at its start."""
    return [line[:300] for line in text.split("\n", _SAMPLE)[:_SAMPLE] if line.strip()]


def _not_read(file: Path, form: str) -> InputError:
    return InputError(f"{file} is {form}, which is not read. Give SRT, JSON or plain text.")
