"""SRT and WebVTT."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.errors import InputError
from workbench.text.scripts import UNSPACED, spaced
from workbench.text.tables import CLOCK, clock_seconds
from workbench.traces.values import Segment, Trace

_TIMING = re.compile(rf"\s*({CLOCK})\s*(?:--?>|[–—]>|→)\s*({CLOCK})(?:\s+[A-Za-z]\w*:\S+)*\s*")
_MARKUP = re.compile(
    r"</?(?:[biuvc]|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\an\d\}", re.IGNORECASE
)
_HIGHLIGHT = re.compile(r"<(u|font)(?: [^<>]*)?>([^<>]*)</\1>")
_VTT_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_STUMP = re.compile(r"\n\n(\d{1,9})(?:\n[\d:,.]+(?: ?-{1,2}>? ?[\d:]{0,4})?)?\s*\Z")
_NUMBER = re.compile(r"\s*\d+\s*")


@dataclass
class _Cue:
    start: float | None = None
    end: float | None = None
    lines: list[str] = field(default_factory=list)


def read(text: str, file: Path) -> Trace | None:
    """None if the text is not subtitles."""
    lines, vtt = text.split("\n"), text.lstrip().startswith("WEBVTT")
    if not vtt and not any(map(_TIMING.fullmatch, lines)):
        return None
    notes = []
    if (stump := _STUMP.search(text)) and int(stump[1]) == text.count("-->", 0, stump.start()) + 1:
        lines, notes = text[: stump.start()].split("\n"), [f"It is cut short, in cue {stump[1]}."]
    return Trace(tuple(_unhighlighted(_cues(lines, vtt, file), vtt)), notes=tuple(notes))


def none_in(text: str, file: Path) -> InputError:
    """The error for a file that is named as subtitles, and has no cue."""
    _cues(text.split("\n"), False, file)  # raises if a line was meant as one
    return InputError(f"{file} has no subtitle cues (lines such as 00:00:01,000 --> 00:00:02,000).")


def _cues(lines: list[str], vtt: bool, file: Path) -> list[_Cue]:
    """Every line but a cue's name, and WebVTT's own blocks, is text of the cue before it."""
    cues, numbered, in_block = [_Cue()], False, False
    for index, line in enumerate(lines):
        before, held = lines[index - 1].strip() if index else "", cues[-1].lines
        if timing := _TIMING.fullmatch(line):
            named = before and (index < 2 or not lines[index - 2].strip()) and not in_block
            number = held and _NUMBER.fullmatch(held[-1]) and (before or numbered or len(cues) == 1)
            if number or (vtt and named):
                held.pop()
            numbered, in_block = bool(number), False
            cues.append(_Cue(clock_seconds(timing[1]), clock_seconds(timing[2])))
        elif not line.strip():
            in_block = False
        elif in_block or (vtt and not before and _VTT_BLOCK.match(line.lstrip())):
            in_block = True
        elif "-->" in line and (not before or before.isdigit() or re.match(r"\s*\d+:\d", line)):
            raise InputError(
                f"{file}, line {index + 1}: cannot read the times in {line.strip()!r:.80}."
            )
        else:
            held.append(line)
    return cues if cues[0].lines else cues[1:]


def _unhighlighted(cues: Iterable[_Cue], vtt: bool) -> Iterator[Segment]:
    """With --highlight_words a cue comes once for each word, and once for each pause between.

    The highlight moves on within one cue, and starts again in a cue that really is repeated.
    """
    held: Segment | None = None
    pauses: list[Segment] = []
    key, reached = "", None
    for cue in cues:
        marked = "".join([*cue.lines[:1], *map(spaced, cue.lines[1:])])
        segment = Segment(cue.start, cue.end, _text(marked, vtt))
        lit = _HIGHLIGHT.search(marked)
        same = (letters := "".join(segment.text.split())) == key and reached is not None
        if same and not lit:
            pauses.append(segment)
            continue
        place = len("".join(_text(marked[: lit.start()], vtt).split())) if lit else None
        words = ((cue.start or 0, cue.end or 0, _text(lit[2], vtt)),) if lit else ()
        if held and same and (place or 0) > (reached or 0):
            held = replace(held, end=cue.end, words=held.words + words)
        else:
            yield from _finished(held, pauses)
            held = replace(segment, words=words)
        key, reached, pauses = letters, place, []
    yield from _finished(held, pauses)


def _finished(held: Segment | None, rest: list[Segment]) -> Iterator[Segment]:
    if held is not None:
        text = held.text
        if held.words and not re.search(f"[{UNSPACED}]{{2}}", text):
            # WhisperX puts a space after each character of Chinese when it highlights.
            text = re.sub(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])", "", text)
        timed = len(held.words) > 1 or (held.words and held.words[0][2] == text.strip())
        yield replace(held, text=text, words=held.words if timed else ())
    yield from rest


def _text(marked: str, vtt: bool) -> str:
    text = _MARKUP.sub("", marked)
    return html.unescape(text) if vtt else text
