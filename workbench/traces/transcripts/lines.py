"""Text in lines, as a tool prints it: with or without stamps, and among the tool's log."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from workbench.text.quoting import quoted
from workbench.text.tables import CLOCK, clock_seconds
from workbench.traces.transcripts.spoken_text import LABEL
from workbench.traces.values import Segment, Trace

_LOGS = (
    # openai-whisper, and faster-whisper's example
    r"Detecting language using up to the first 30 seconds.*",
    r"Detected language(?:: [A-Z][a-z]+(?: [A-Z][a-z]+)?|:? '?[a-z]{2,3}'? (?:with prob|\(\d).*)",
    # whisper.cpp
    r"(?:whisper|ggml|output|read_audio)_\w+: .*|system_info: .*|main: (?:processing|WARNING).*",
    # WhisperX, transformers, Python's logging and warnings, and tqdm
    r"Progress: [\d.]+%\.\.\.|>>Performing \w+\.\.\.|Device set to use \S+",
    r"Model was trained with (?:pyannote|torch).*|Lightning automatically upgraded your .*",
    r"No language specified, language will .*|\[transformers\] .*",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\S* - \S+ - [A-Z]+ - .*|(?:DEBUG|INFO|WARNING):[\w.]+:.*",
    r"(?:[A-Z]:\\.+|/.+|\S+)\.py:\d+: \w*Warning: .*| +warnings\.warn\(.*| *\d+%\|.*\| .*\]",
)
_LOG = re.compile(rf"(?m)^(?:{'|'.join(_LOGS)})$")
_LOADING = re.compile(r"Loading(?: (?:the )?model\b.*|\W*)")  # only above the first stamp
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_DECIMAL, _NUMBER = r"\d{1,6}[.,]\d+", r"\d{1,6}(?:[.,]\d+)?"
_ARROW, _DASH = r"(?:--?>|[–—=]>|→)", r"(?:[-–—~]|to)"


def _span(time: str, between: str) -> str:
    return rf"(?P<start>{time}) ?s? *{between} *(?P<end>{time}|None)(?: ?s\b)?"


def _bracketed(stamp: str) -> str:
    return rf"[\[(] *{stamp} *[\])]"


def _style(stamp: str) -> re.Pattern[str]:
    """WhisperX prints "Transcript:" first, and some tools the speaker."""
    lead = rf"(?:Transcript: |(?:{LABEL}|(?i:speaker) \d+) *)?"
    return re.compile(rf"\s*{lead}{stamp}(?::(?!\d)| [-–—|](?= ))?(?P<text>.*)")


# Nobody says these, so one is enough.
_SURE = [
    _style(_bracketed(_span(f"{CLOCK}|{_NUMBER}", _ARROW))),
    _style(_bracketed(_span(f"{CLOCK}|{_DECIMAL}", f"(?:{_DASH}|,)"))),
    _style(rf"\[(?P<start>{CLOCK})\] *(?:{_ARROW}|{_DASH}) *\[(?P<end>{CLOCK})\]"),
    _style(_span(f"{CLOCK}|{_DECIMAL}", _ARROW)),
    _style(rf"\[(?P<start>{CLOCK}|{_DECIMAL}(?=s))s?\]"),
]
# These can be speech, as in "10:30 suits me". They are stamps if they run through the file.
_DOUBTFUL = [
    _style(_span(f"{CLOCK}|{_DECIMAL}", _DASH) + r"(?![\d.,])"),
    _style(_bracketed(f"(?P<start>{CLOCK}|{_DECIMAL})")),
    _style(rf"(?P<start>{CLOCK})(?=\s*$)"),
    _style(rf"(?P<start>{CLOCK})(?=:?\s)"),
]
_LRC_TAG = re.compile(r"\[(?:by|ti|ar|al|au|re|ve|la|length|offset|tool):[^\]]*\]\s*")
_LRC_WORD = re.compile(rf"<{CLOCK}>")
# pywhispercpp prints its segments so, in hundredths of a second, one a line or in a list.
_CPP_SEGMENT = re.compile(r"\[?t0=(\d{1,9}), t1=(\d{1,9}), text=")
_CPP_ENDING = re.compile(r"(?m)(?:, probability=[\w.+-]+\]?)?(?:, (?=t0=\d+, t1=)|$)")
_CPP_ROW = re.compile(r'(?m)^(\d{1,9}), (\d{1,9}), "(.*)"$')  # its CSV, which escapes nothing


def without_logs(text: str) -> tuple[str, list[str]]:
    """Lines keep their numbers. The note says what was left out."""
    text = _COLOUR.sub("", text)
    logs = _LOG.findall(text)
    return (_LOG.sub("", text), _left_out(logs)) if logs else (text, [])


def _left_out(logs: list[str]) -> list[str]:
    return _note("Left out as a line of the tool's log", logs)


def kept_as_speech(strays: Sequence[str]) -> list[str]:
    """Such a line may be a log that we do not know, or a shell's prompt."""
    return _note("Read as speech, though the line is unlike the tool's others", strays)


def _note(fate: str, lines: Sequence[str]) -> list[str]:
    more = f", and {len(lines) - 1} more" if len(lines) > 1 else ""
    return [f"{fate}: {quoted(lines[0])}{more}."] if lines else []


def plain(text: str) -> Trace:
    """Each tool writes a segment a line."""
    lines = (line for line in text.split("\n") if line.strip() and not _LRC_TAG.fullmatch(line))
    return Trace(tuple(Segment(None, None, line) for line in lines))


def stamped(text: str) -> Trace | None:
    """None if the lines have no stamps."""
    lines = [segment.text for segment in plain(_restamped(text)).segments]
    stamps = _stamps(lines)
    if stamps is None:
        return None
    segments: list[Segment] = []
    logs, begun = [], False
    for line, stamp in zip(lines, stamps, strict=True):
        if stamp:
            end = stamp.groupdict().get("end") or "None"
            times = clock_seconds(stamp["start"]), None if end == "None" else clock_seconds(end)
            segments.append(Segment(*times, _LRC_WORD.sub("", stamp["text"])))
            begun = True
        elif begun and not segments[-1].text.strip():  # the stamp has a line of its own
            segments[-1] = replace(segments[-1], text=line)
        elif not begun and _LOADING.fullmatch(line):
            logs.append(line)
        else:
            segments.append(Segment(None, None, line))
    if not any(stamp and "end" in stamp.groupdict() for stamp in stamps):
        segments = until_the_next(segments)
    # Under a stamp that has a line of its own, text often runs to several lines.
    inline = any(stamp and stamp["text"].strip() for stamp in stamps)
    strays = [segment.text for segment in segments if inline and segment.start is None]
    return Trace(tuple(segments), notes=(*_left_out(logs), *kept_as_speech(strays)))


def _restamped(text: str) -> str:
    """pywhispercpp's two forms, with the stamps that the other tools print."""
    if _CPP_SEGMENT.search(text):
        text = _CPP_ENDING.sub("\n", text)
        return _CPP_SEGMENT.sub(lambda s: f"[{int(s[1]) / 100} -> {int(s[2]) / 100}] ", text)
    return _CPP_ROW.sub(lambda s: f"[{int(s[1]) / 1000} -> {int(s[2]) / 1000}] {s[3]}", text)


def _stamps(lines: list[str]) -> list[re.Match[str] | None] | None:
    timed = [line if re.search(r"\d", line[:60]) else "" for line in lines]
    sure = [
        next(filter(None, (s.match(line) for s in _SURE)), None) if line else None for line in timed
    ]
    if any(sure):
        return sure
    for style in _DOUBTFUL:
        found = [style.match(line) for line in timed]
        starts = [clock_seconds(stamp["start"]) for stamp in found if stamp]
        rising = sum(a < b for a, b in itertools.pairwise(starts))
        worded = any(re.search(r"[^\W\d]", line) for line in lines)
        alone = all(not stamp["text"].strip() for stamp in found if stamp)
        often = len(starts) >= len(lines) / (20 if alone else 2) and any(found[:5])
        if worded and often and rising >= max(1, len(starts) / 2):
            return found
    return None


def until_the_next(segments: list[Segment]) -> list[Segment]:
    """Where only starts are given, as in LRC, a line lasts until the next."""
    ended = []
    following: float | None = None
    for segment in reversed(segments):
        if segment.start is not None:
            end = None if following is None else max(following, segment.start)
            segment, following = replace(segment, end=end), segment.start
        ended.append(segment)
    return ended[::-1]
