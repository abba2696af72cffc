"""SRT and WebVTT."""

from __future__ import annotations

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.errors import InputError
from workbench.text.scripts import UNSPACED, spaced
from workbench.text.tables import CLOCK, clock_seconds
from workbench.text.words import as_typed
from workbench.traces.values import Segment, Trace

_TIMING = re.compile(rf"\s*({CLOCK})\s*(?:--?>|—>|→)\s*({CLOCK})(?:\s+[A-Za-z]\w*:\S+)*\s*")
_MARKUP = re.compile(
    r"</?(?:[bisuvc]|em|strong|span|font|lang|ruby)(?:[ .][^<>]*)?>|<[\d:.]+>"
    r"|<rt>[^<>]*(?:</rt>)?"  # how the characters before it are read
    r"|\{\\[^{}]*\}|\{/?[biu]\}|\{[cfsy]:[^{}]*\}",  # converters leave SubStation's tags in
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"(?i:<br ?/?>)|\\[Nh]")  # SubStation's \h is a space, as a break becomes
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|lrm|rlm|#\d{1,6}|#x[\da-fA-F]{1,5});")
_HIGHLIGHT = re.compile(r"<(u|font)(?: [^<>]*)?>([^<>]*)</\1>")
_VTT_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_STUMP = re.compile(r"\n\n(\d{1,9})(?:\n[\d:,.]+(?: ?-{1,2}>? ?[\d:]{0,4})?)?\s*\Z")
_BRIDGE_SECONDS = 0.01  # for so long YouTube shows a finished line alone, before it rolls up
_NUMBER = re.compile(r"\s*\d{1,18}\s*")


@dataclass
class Cue:
    """One cue as the file has it. Its places are indexes of the file's lines."""

    start: float | None = None  # None for text that stands above the first cue
    end: float | None = None
    lines: list[str] = field(default_factory=list)  # its text, with the markup
    text_lines: list[int] = field(default_factory=list)  # where each of those is
    timing_line: int | None = None
    name_line: int | None = None
    number: int | None = None  # the one that the file gives it, or else its place among the cues


def read(text: str, file: Path) -> Trace | None:
    """None if the text is not subtitles."""
    lines, vtt = text.split("\n"), text.lstrip().startswith("WEBVTT")
    if not vtt and not any(map(_timing, lines)):
        return None
    notes = []
    if (stump := _STUMP.search(text)) and int(stump[1]) == text.count("-->", 0, stump.start()) + 1:
        lines, notes = text[: stump.start()].split("\n"), [f"It is cut short, in cue {stump[1]}."]
    cues = cues_in(lines, vtt, file)
    if is_rolling(cues):
        cues = list(_unrolled(cues))
        notes.append("These are rolling captions, which show each line again. Each was read once.")
    cues = _with_dashes_apart(_with_names_as_labels(cues))
    return Trace(tuple(_unhighlighted(cues, vtt)), notes=tuple(notes))


def none_in(text: str, file: Path) -> InputError:
    """The error for a file that is named as subtitles, and has no cue."""
    cues_in(text.split("\n"), False, file)  # raises if a line was meant as one
    return InputError(f"{file} has no subtitle cues (lines such as 00:00:01,000 --> 00:00:02,000).")


def cues_in(lines: list[str], vtt: bool, file: Path) -> list[Cue]:
    """Every line but a cue's name, and WebVTT's own blocks, is text of the cue before it."""
    cues, numbered, in_block = [Cue()], False, False
    for index, line in enumerate(lines):
        before, last = lines[index - 1].strip() if index else "", cues[-1]
        if timing := _timing(line):
            start, end = map(clock_seconds, timing.groups())
            cue = Cue(start, end, timing_line=index, number=len(cues))
            # The line above the times is the cue's name if it is a number, or opens a WebVTT block.
            opens_block = vtt and last.text_lines[-1:] == [index - 1]
            opens_block = opens_block and (index < 2 or not lines[index - 2].strip())
            is_number = bool(last.lines and _NUMBER.fullmatch(as_typed(last.lines[-1])))
            numbered = is_number and (bool(before) or numbered or len(cues) == 1)
            if numbered or opens_block:
                name, cue.name_line = last.lines.pop(), last.text_lines.pop()
                cue.number = int(as_typed(name)) if numbered else cue.number
            in_block = False
            cues.append(cue)
        elif not line.strip():
            in_block = False
        elif in_block or (vtt and not before and _VTT_BLOCK.match(line.lstrip())):
            in_block = True
        elif "-->" in line and (not before or before.isdigit() or re.match(r"\s*\d+:\d", line)):
            raise InputError(
                f"{file}, line {index + 1}: cannot read the times in {line.strip()!r:.80}."
            )
        else:
            last.lines.append(line)
            last.text_lines.append(index)
    return cues if cues[0].lines else cues[1:]


def _timing(line: str) -> re.Match[str] | None:
    """Editors of right-to-left text put direction marks on every line."""
    return _TIMING.fullmatch(as_typed(line)) if ">" in line or "→" in line else None


def is_rolling(cues: list[Cue]) -> bool:
    """Whether most cues open with the last line of the cue before, as YouTube's automatic ones do.

    A loop repeats lines too, but in cues that are alike.
    """
    bridges = rolled = 0
    for before, cue in itertools.pairwise(cues):
        if _carries_a_line(before, cue):
            if _is_bridge(cue) and not _is_bridge(before):
                bridges += 1
            elif len(set(map(_letters, cue.lines))) > 1:
                rolled += 1
    return bridges + rolled >= sum(bool(cue.lines) for cue in cues) / 2 and (
        bridges > 0 or rolled > 2
    )


def _unrolled(cues: list[Cue]) -> Iterator[Cue]:
    yield cues[0]
    for before, cue in itertools.pairwise(cues):
        # New words stand in the lower row. Alone there, below an empty one, they were said again.
        said_again = len(cue.lines) == 1 and cue.text_lines[0] - 1 != cue.timing_line
        if _carries_a_line(before, cue) and not said_again:
            cue = replace(cue, lines=cue.lines[1:], text_lines=cue.text_lines[1:])
        if cue.lines:
            yield cue


def _carries_a_line(before: Cue, cue: Cue) -> bool:
    return bool(before.lines and cue.lines) and _letters(cue.lines[0]) == _letters(before.lines[-1])


def _is_bridge(cue: Cue) -> bool:
    return round((cue.end or 0) - (cue.start or 0), 3) == _BRIDGE_SECONDS


def _letters(line: str) -> str:
    return "".join(as_typed(_MARKUP.sub("", line)).split())


def _with_names_as_labels(cues: list[Cue]) -> list[Cue]:
    """Teams puts the speaker on a line of its own. `spoken_text` then judges it as any "Ann: …"."""

    def is_headed(cue: Cue) -> bool:
        name, *said = cue.lines or [""]
        return bool(said) and name != said[0] and name.istitle() and name.strip()[-1].isalnum()

    if not all(is_headed(cue) for cue in cues) or len(cues) < 2:
        return cues
    return [replace(cue, lines=[f"{cue.lines[0].strip()}:", *cue.lines[1:]]) for cue in cues]


def _with_dashes_apart(cues: list[Cue]) -> list[Cue]:
    """Where a dash opens each speaker's line, that of "-20 years." is no minus sign."""
    if not any(re.match(r"[-–][^\W\d]", line) for cue in cues for line in cue.lines):
        return cues
    return [
        replace(cue, lines=[re.sub(r"^([-–])(?=\d)", r"\1 ", line) for line in cue.lines])
        for cue in cues
    ]


def _unhighlighted(cues: Iterable[Cue], vtt: bool) -> Iterator[Segment]:
    """With --highlight_words a cue comes once for each word, and once for each pause between.

    The highlight moves on within one cue, and starts again in a cue that really is repeated.
    """
    held: Segment | None = None
    pauses: list[Segment] = []
    key, reached = "", None
    for cue in cues:
        first, *others = _LINE_BREAK.sub("\n", "\n".join(cue.lines)).split("\n")
        marked = "".join([first, *map(spaced, others)])
        segment = Segment(cue.start, cue.end, _text(marked, vtt), cue=cue.number)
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
            held = replace(segment, words=words) if words else segment
        key, reached, pauses = letters, place, []
    yield from _finished(held, pauses)


def _finished(held: Segment | None, rest: list[Segment]) -> Iterator[Segment]:
    if held is not None and not held.words:
        yield held
    elif held is not None:
        text = held.text
        if not re.search(f"[{UNSPACED}]{{2}}", text):
            # WhisperX puts a space after each character of Chinese when it highlights.
            text = re.sub(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])", "", text)
        timed = len(held.words) > 1 or held.words[0][2] == text.strip()
        yield replace(held, text=text, words=held.words if timed else ())
    yield from rest


def _text(marked: str, vtt: bool) -> str:
    text = _MARKUP.sub("", marked)
    # SRT has no escapes, and "R&copy" is text there. But converters from WebVTT leave some in.
    return html.unescape(text) if vtt else _ENTITY.sub(lambda e: html.unescape(e[0]), text)
