"""Tables. One of times and text is a transcript; any other must not pass for speech."""

from __future__ import annotations

import re
from pathlib import Path

from workbench.errors import InputError
from workbench.text.tables import (
    CLOCK,
    TIMES,
    Table,
    cells_of,
    column_named,
    header_words,
    places,
    seconds_in,
)
from workbench.traces.transcripts.lines import until_the_next
from workbench.traces.transcripts.results import are_whole, from_milliseconds, with_numbers
from workbench.traces.values import Segment, Trace

_TIME = rf'"?(?:{CLOCK}|\d+(?:\.\d+)?)"?'
# No header, as in the labels that WhisperX writes for Audacity.
_BARE_ROW = re.compile(rf"{_TIME}([\t,;]){_TIME}\1(?!\d+(?:\1|$))")
_QUOTING = re.compile(r'(?m)\t".*""|^"|^[^\t\n]*"$')  # a spreadsheet has saved it again
_DATA = re.compile(r"-?\d[\d.:]*|\S+\.[A-Za-z]\w{1,3}")  # a number, or a file's name
_CLIP_ID = re.compile(r"(?=\S*\d{3})(?=\S*[A-Za-z_]|\d+-\d+-\d{4})[A-Za-z\d][\w-]{5,}", re.ASCII)
_SUFFIXES = (".csv", ".tsv")
_SAMPLE = 200  # lines


def timed(text: str, file: Path) -> Trace | None:
    """None if the text is no table with times. One of several clips is refused."""
    table = Table.of(text, file)
    where = places(table.header)
    if len(where) < 2:
        bare = [_BARE_ROW.match(line) for line in _lines(text)]
        if not bare or not bare[0] or not all(bare):
            return None
        table = Table(file, bare[0][1], ("start", "end", "text"), 0, text)
        where = places(table.header)
    elif "offset" not in where or not where.keys() & {"text", "prediction"}:
        return None
    table.refuse_twins(list(where.values()))
    # openai-whisper and WhisperX quote nothing, so there a quote is text.
    own = table.delimiter == "\t" and table.header == ("start", "end", "text")
    rows = list(table.rows(quoted=not own or bool(_QUOTING.search(text))))
    paths = {cells[where["path"]] for _, cells in rows} if "path" in where else set()
    if len(paths) > 1 or {"text", "prediction"} <= where.keys():
        raise _not_speech(file, table.header)
    return _transcript(table, rows, where)


def _transcript(table: Table, rows: list[tuple[int, list[str]]], where: dict[str, int]) -> Trace:
    names = {role: table.header[where[role]] for role in TIMES if role in where}
    segments, notes = [], []
    for number, cells in rows:
        try:
            times = {role: seconds_in(cells[where[role]], name) for role, name in names.items()}
        except InputError as error:
            raise InputError(f"{table.file}, line {number}: {error}") from None
        start, end, length = map(times.get, TIMES)
        if end is None and start is not None and length is not None:
            end = start + length
        segment = Segment(start, end, cells[where.get("text", where.get("prediction", 0))])
        segments.append(with_numbers(segment, dict(zip(table.header, cells, strict=False))))
    if len(names) == 1:
        segments = until_the_next(segments)
    stated = any(column and column.scale for column in map(column_named, names.values()))
    spelled = "".join(cells[where[role]] for _, cells in rows for role in names)
    if not stated and ":" not in spelled and are_whole(segments):
        converted = from_milliseconds(segments)
        notes.append(f"The times were read as {'milliseconds' if converted else 'seconds'}.")
        segments = converted or segments
    return Trace(tuple(segments), notes=tuple(notes))


def untimed(text: str, file: Path) -> Trace | None:
    """A column of text is a transcript. Other tables are refused, and None is no table."""
    table, lines = Table.of(text, file), _lines(text)
    where, named = places(table.header), file.suffix.lower() in _SUFFIXES
    others = [name for name in table.header if name and header_words(name) != ["speaker"]]
    if len(others) == 1 and where.keys() & {"text", "prediction"}:
        if named or len(table.header) > 1:
            column = table.header.index(others[0])
            return Trace(tuple(Segment(None, None, cells[column]) for _, cells in table.rows()))
    elif named or _is_header(table, lines):
        raise _not_speech(file, table.header)
    if _is_regular(lines) or _is_spaced(lines):
        raise _not_speech(file, table.header)
    return None


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n", _SAMPLE)[:_SAMPLE] if line.strip()]


def _is_header(table: Table, lines: list[str]) -> bool:
    """Speech can list "audio, text", but ends a sentence, or the next line is not as wide."""
    if table.delimiter == "," and table.header and table.header[-1].endswith((".", "?", "!")):
        return False
    below = _lines(table.body)[:1]
    wide = not below or len(cells_of(below[0], table.delimiter)) == len(table.header)
    return len(places(table.header)) > 1 and wide and (bool(below) or ", " not in lines[0])


def _is_regular(lines: list[str]) -> bool:
    """As many cells on every line: split by tabs, or with a column of numbers or files."""
    for delimiter in "\t,;|" if len(lines) > 1 else "":
        rows = [cells_of(line.strip(), delimiter) for line in lines]
        if len({len(row) for row in rows}) == 1 and len(rows[0]) > 1:
            columns = [all(map(_DATA.fullmatch, cells)) for cells in zip(*rows[1:], strict=True)]
            prose = delimiter == "," and re.search(r", |\d,\d{3}\b", lines[0])
            if delimiter == "\t" or (any(columns) and not prose):
                return True
    return False


def _is_spaced(lines: list[str]) -> bool:
    """Columns between spaces: a printed DataFrame, or clips' ids and texts, as in Kaldi."""
    if len(lines) < 2:
        return False
    firsts = {line.split()[0] for line in lines}
    listed = len(firsts) == len(lines) and all(map(_CLIP_ID.fullmatch, firsts))
    return listed or len(places(tuple(re.split(" {2,}", lines[0])))) > 1


def _not_speech(file: Path, header: tuple[str, ...]) -> InputError:
    listed = ", ".join(f"{name!r:.30}" for name in header[:6])
    return InputError(
        f"{file} is a table, not one transcript: it opens with {listed}. A transcript's table has "
        "start, end and text. Give a table of clips to triage or sweep."
    )
