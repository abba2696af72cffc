"""The mended cues as a file. In the original's own form, what was not mended keeps its bytes."""

from __future__ import annotations

import bisect
import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.errors import warn_about
from workbench.plugins.repair import markup
from workbench.plugins.repair.draft import Draft, DraftCue
from workbench.text.encodings import decoded
from workbench.text.tables import CLOCK, clock_seconds
from workbench.text.words import letters
from workbench.traces import Trace, transcripts
from workbench.traces.transcripts.cues import cues_in
from workbench.views.subtitles import cue_clock, cue_text

FORMS = (".srt", ".vtt", ".txt")
_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
_LINE_END = re.compile(r"\r*\n|\r")
# With these, a byte order mark stays a character of the text, and is written back as it was.
_MARKED_CODECS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class FileCue:
    """A cue as its file has it, or a line of plain text. Each part keeps its line ends."""

    name: str  # the cue's number or identifier
    timing: str
    body: str
    after: str  # up to the next block: blank lines, and WebVTT's notes
    start: float = 0.0
    is_new: bool = False


@dataclass(frozen=True)
class Original:
    """A file in a form that can be written back. With no blocks, it is the frame for a new one."""

    form: str
    codec: str = "utf-8"
    newline: str = "\n"
    opening: str = ""
    blocks: Sequence[Sequence[FileCue]] = ()  # for each of the run's segments

    @classmethod
    def empty(cls, form: str) -> Original:
        return cls(form, opening="WEBVTT\n\n" if form == ".vtt" else "")

    @classmethod
    def of(cls, data: bytes, file: Path, run: Trace) -> Original | None:
        """None for a form that we only read, such as JSON."""
        codec = decoded(data, file).codec
        codec = next((c for mark, c in _MARKED_CODECS.items() if data.startswith(mark)), codec)
        codec = "utf-8" if codec == "ascii" else codec
        text = data.decode(codec, "surrogateescape" if codec == "utf-8" else "replace")
        mark = "\ufeff" if text.startswith("\ufeff") else ""
        lines = _LINE.findall(text.removeprefix(mark))
        newline = found[0] if (found := _LINE_END.search(text)) else "\n"
        if run.segments and all(segment.start is None for segment in run.segments):
            form, (opening, blocks) = ".txt", _plain_blocks(lines)
            if len(blocks) != len(run.segments) or file.suffix.lower() in (".json", ".csv", ".tsv"):
                return None
        else:
            form = ".vtt" if "".join(lines).lstrip().startswith("WEBVTT") else ".srt"
            opening, blocks = _cue_blocks(lines, form, file)
        if not blocks:
            return None
        return cls(form, codec, newline, mark + opening, _by_segment(blocks, run))

    def rows(self, segment: int) -> list[str]:
        """How a segment is laid out on the screen."""
        blocks = self.blocks[segment]
        return markup.shown(blocks[0].body).splitlines() if blocks else []


def _plain_blocks(lines: Sequence[str]) -> tuple[str, list[FileCue]]:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    blocks = [
        FileCue("", "", lines[index], "".join(lines[index + 1 : following]))
        for index, following in zip(filled, [*filled[1:], len(lines)], strict=True)
    ]
    return "".join(lines[: filled[0]]), blocks


def _cue_blocks(lines: Sequence[str], form: str, file: Path) -> tuple[str, list[FileCue]]:
    bare = [line.rstrip("\r\n") for line in lines]
    cues = cues_in(bare, form == ".vtt", file)
    timings = [cue.timing_line for cue in cues if cue.timing_line is not None]
    if len(timings) < len(cues):  # text above the first cue, or no subtitles at all
        return "", []
    firsts = [t if c.name_line is None else c.name_line for c, t in zip(cues, timings, strict=True)]
    followings = [*firsts[1:], len(lines)]
    blocks = []
    for cue, first, timing, following in zip(cues, firsts, timings, followings, strict=False):
        stop = max([timing, *cue.text_lines]) + 1
        parts = (lines[first:timing], [lines[timing]], lines[timing + 1 : stop])
        name, times, body = map("".join, parts)
        blocks.append(FileCue(name, times, body, "".join(lines[stop:following]), cue.start or 0.0))
    return "".join(lines[: firsts[0]]) if cues else "", blocks


def _by_segment(blocks: Sequence[FileCue], run: Trace) -> list[list[FileCue]]:
    """Where words are highlighted in turn, or lines roll up, one segment has several cues."""
    if len(blocks) == len(run.segments):
        return [[block] for block in blocks]
    starts = [segment.start or 0.0 for segment in run.segments]
    owned: list[list[FileCue]] = [[] for _ in starts]
    for block in blocks if starts else ():
        owned[max(0, bisect.bisect_right(starts, block.start) - 1)].append(block)
    return owned


def content(draft: Draft, cues: Sequence[DraftCue], original: Original | None, file: Path) -> bytes:
    """The bytes of `file`, whose suffix names its form."""
    form = file.suffix.lower() or (original.form if original else FORMS[0])
    if original and original.form == form:
        data = _encoded(_Writer(draft, original).text(cues), original.codec, file)
        if list(cues) == draft.original or _reads_as(data, original, cues):
            return data
        warn_about(file, "The cues of the original share their lines, so all were written anew.")
    if form != ".txt" and not draft.is_timed:
        cues = draft.timed_by_audio(cues)
    return _encoded(_Writer(draft, Original.empty(form)).text(cues), "utf-8", file)


def _reads_as(data: bytes, original: Original, cues: Sequence[DraftCue]) -> bool:
    if all(len(blocks) == 1 for blocks in original.blocks):
        return True
    read = transcripts.read(data, Path(f"mended{original.form}"), None)
    return letters(read.text) == letters("".join(cue.text for cue in cues))


def _encoded(text: str, codec: str, file: Path) -> bytes:
    try:
        return text.encode(codec, "surrogateescape")
    except UnicodeEncodeError as error:
        lacking = error.object[error.start]
        warn_about(file, f"The original's encoding, {codec}, has no “{lacking}”, so this is UTF-8.")
        return text.encode("utf-8-sig", "replace")


class _Writer:
    def __init__(self, draft: Draft, original: Original) -> None:
        self.draft, self.original, self.form = draft, original, original.form
        self.first = next((block for blocks in original.blocks for block in blocks), None)
        self.is_numbered = self.first.name.strip().isdigit() if self.first else self.form == ".srt"

    def text(self, cues: Sequence[DraftCue]) -> str:
        if not self.original.blocks:
            cues = [cue for cue in cues if cue.pieces]
        newline = self.original.newline
        parting = newline if self.form == ".txt" else 2 * newline
        parts, number = [self.original.opening], self._first_number()
        is_shifted = False  # once a cue has come or gone, those after it are numbered again
        for block in self._blocks(cues):
            if isinstance(block, str):  # what followed a cue that is gone
                parts.append(block.lstrip("\r\n"))
                is_shifted = True
                continue
            name, is_new = block.name, block.is_new
            is_shifted = is_shifted or is_new
            if is_shifted and self.is_numbered and (is_new or name.strip().isdigit()):
                name = re.sub(r"\d+", str(number), name or f"0{newline}")
            if is_shifted and len(parts) > 1:
                parts.append(_lacking("".join(parts[-3:]), parting, newline))
            after = parting.removeprefix(newline) if is_new else block.after
            parts.append(name + block.timing + block.body + after)
            number = int(name) + 1 if name.strip().isdigit() else number + 1
        return "".join(parts)

    def _first_number(self) -> int:
        return int(self.first.name) if self.first and self.is_numbered else 1

    def _blocks(self, cues: Sequence[DraftCue]) -> Iterator[FileCue | str]:
        passed = 0  # segments of the original that are written or gone
        for cue in cues:
            if (
                cue.segment is None
                or not self.original.blocks
                or not self.original.blocks[cue.segment]
            ):
                yield self._new(cue)
                continue
            yield from self._gone(passed, cue.segment)
            if cue.segment < passed:  # the second part of a cue that was parted
                yield from (replace(b, name="", is_new=True) for b in self._changed(cue))
            else:
                yield from self._changed(cue)
            passed = cue.segment + 1
        yield from self._gone(passed, len(self.original.blocks))

    def _gone(self, first: int, stop: int) -> Iterator[str]:
        return (block.after for blocks in self.original.blocks[first:stop] for block in blocks)

    def _changed(self, cue: DraftCue) -> Iterator[FileCue]:
        assert cue.segment is not None
        old, blocks = self.draft.original[cue.segment], self.original.blocks[cue.segment]
        if cue.text.split() != old.text.split():
            words = [[piece.text for piece in each.pieces] for each in (old, cue)]
            blocks = [self._reworded(blocks[0], *words) if len(blocks) == 1 else self._new(cue)]
            if blocks[0].is_new:
                yield blocks[0]
                return
        for block in blocks:
            yield block if (cue.start, cue.end) == (old.start, old.end) else _moved(block, old, cue)

    def _reworded(self, block: FileCue, old: Sequence[str], new: Sequence[str]) -> FileCue:
        body = block.body.rstrip("\r\n")
        marked = markup.reworded(
            _LINE_END.sub("\n", body), old, new, self.draft.style, self._escaped
        )
        text = marked.replace("\n", self.original.newline) + block.body[len(body) :]
        return replace(block, body=text)

    def _new(self, cue: DraftCue) -> FileCue:
        newline = self.original.newline
        if self.form == ".txt":
            return FileCue("", "", " ".join(cue.text.split()) + newline, "", is_new=True)
        rows = self.draft.style.wrapped([re.sub(r"\s", " ", piece.text) for piece in cue.pieces])
        model = (
            self.first.timing if self.first else "00:00:00" + ("." if self.form == ".vtt" else ",")
        )
        timing = f"{_clock_like(model, cue.start)} --> {_clock_like(model, cue.end)}{newline}"
        return FileCue(
            "", timing, "".join(self._escaped(row) + newline for row in rows), "", is_new=True
        )

    def _escaped(self, text: str) -> str:
        return text if self.form == ".txt" else cue_text(text, vtt=self.form == ".vtt")


def _lacking(written: str, parting: str, newline: str) -> str:
    """The line ends that are still needed before another block can begin."""
    ends = len(_LINE_END.findall(written[len(written.rstrip()) :]))
    return newline * max(0, parting.count(newline) - ends) if written.strip("\ufeff \r\n") else ""


def _moved(block: FileCue, old: DraftCue, new: DraftCue) -> FileCue:
    """Every time in a block moves with its cue: the two of its timing, and those of its words."""
    scale = (new.end - new.start) / (old.end - old.start) if old.end > old.start else 1.0

    def moved(clock: re.Match[str]) -> str:
        seconds = clock_seconds(clock[0])
        to = (
            new.end if old.start < seconds == old.end else new.start + scale * (seconds - old.start)
        )
        return _clock_like(clock[0], to)

    timing = re.sub(CLOCK, moved, block.timing, count=2)
    body = re.sub(rf"(?<=<)(?:{CLOCK})(?=>)", moved, block.body)
    return replace(block, timing=timing, body=body)


def _clock_like(model: str, seconds: float) -> str:
    """A time, with the decimal mark of the first one in `model`, and hours if that has them."""
    like = re.match(r"\s*([\d:]*)(.?)", model)
    assert like
    clock = cue_clock(round(max(0.0, seconds) * 1000))
    if like[1].count(":") < 2:
        clock = clock.removeprefix("00:")
    return clock.replace(".", ",") if like[2] == "," else clock
