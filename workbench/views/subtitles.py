"""`subtitles`: a run's segments as SRT or WebVTT."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.errors import InputError, unknown
from workbench.files import PathLike, replacing, writable
from workbench.traces import Trace, as_trace

FORMATS = ("srt", "vtt")


def subtitles(
    run: Trace | PathLike, out: PathLike | None = None, *, format: str | None = None
) -> str:
    """The segments of a trace, a saved trace or a timed transcript, as subtitles.

    They are also written to `out`, if it is given. `format` is "srt" or "vtt"; left out, it is
    the suffix of `out`, or SRT. A cue ends no later than the next begins, or the audio ends.
    """
    format = subtitle_format(out, format)
    file = None if out is None else writable(out, keep=() if isinstance(run, Trace) else (run,))
    blocks = ["WEBVTT\n"] if format == "vtt" else []
    for number, (start, end, text) in enumerate(_cues(as_trace(run)), 1):
        times = f"{cue_clock(start)} --> {cue_clock(end)}"
        if format == "vtt":
            blocks.append(f"{times}\n{cue_text(text, vtt=True)}\n")
        else:
            blocks.append(f"{number}\n{times.replace('.', ',')}\n{cue_text(text, vtt=False)}\n")
    content = "\n".join(blocks)
    if file:
        with replacing(file) as stream:
            stream.write(content.encode())
    return content


def subtitle_format(out: PathLike | None, format: str | None = None) -> str:
    if format is None:
        format = "srt" if out is None else Path(out).suffix.lower().lstrip(".")
    if format not in FORMATS:
        raise unknown("subtitle format", format, FORMATS)
    return format


def _cues(trace: Trace) -> Iterator[tuple[int, int, str]]:
    """In milliseconds. Players skip a cue of no length, so each lasts at least one."""
    cues = []
    for segment in trace.segments:
        if text := " ".join(re.sub("[\x00-\x1f]", " ", segment.text).split()):
            if (
                segment.start is None
                or segment.end is None
                or not 0 <= segment.start + segment.end < 1e9
            ):
                raise InputError(f"Subtitles need times, and {trace.title} has text without them.")
            cues.append((round(segment.start * 1000), round(segment.end * 1000), text))
    last = round(trace.audio.seconds * 1000) if trace.audio else None
    limits = [*(start for start, _, _ in cues[1:]), last]
    for (start, end, text), limit in zip(cues, limits, strict=False):
        start, end = max(0, start), min(end, limit) if limit and limit > start else end
        yield start, max(end, start + 1), text


def cue_text(text: str, vtt: bool) -> str:
    """SRT has no escapes, and players read {\\…} in VTT too. An unseen joiner keeps it text."""
    text = html.escape(text, quote=False) if vtt else re.sub(r"&(?=#?\w+;)", "&\u2060", text)
    return re.sub(r"(<(?=[/A-Za-z\d])|\{(?=\\)|--(?=>))", "\\1\u2060", text)


def cue_clock(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"
