"""Text as a table: its header, what each column stands for, its rows, and times in its cells."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import InputError

# In order of preference. NeMo's and the Open ASR Leaderboard's keys are among them.
COLUMNS = {
    "path": "audio_filepath path audio_path audio_file audio file_path filepath file_name filename "
    "file wav_filename wav wav_path clip",
    "text": "text reference sentence normalized_text transcript transcription ref ground_truth "
    "reference_text ref_text",
    "prediction": "pred_text prediction hypothesis predicted_text pred hyp",
    "language": "language lang source_lang locale",
    "duration": "duration seconds dur",
    "offset": "offset start start_time begin begin_time",
    "end": "end end_time stop stop_time",
}
TIMES = ("offset", "end", "duration")
_OURS = {
    name.replace("_", ""): (role, preference)
    for role, names in COLUMNS.items()
    for preference, name in enumerate(names.split())
}
_UNITS = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0)
_UNITS |= dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 0.001)
_UNITS |= dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0)
_CLOCK_FORM = re.compile(r"(h{1,2})?m{1,2}s{1,2}[a-z]{0,3}")  # as in "start (hh:mm:ss)"
_DELIMITERS = "\t,;|"
_MOST_TITLE_LINES = 30
_LONGEST_HEADER = 1 << 16
_FURNITURE = re.compile(r"(grand )?totals?:?|合计|总计|", re.I)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_MISSING = ("", "-", "nan", "na", "n/a", "#n/a", "null", "none")
CLOCK = r"\d{1,4}(?::\d\d?){1,2}(?:[.,]\d{1,9})?"


class Column(NamedTuple):
    role: str  # a key of COLUMNS
    preference: int
    scale: float | None = None  # seconds in the unit that a time's name states; NaN if unknown


def header_words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold())


@lru_cache(maxsize=1024)
def column_named(name: str) -> Column | None:
    """Case and marks do not count. A remark in brackets can give a unit, or another role."""
    base, remark, *_ = *re.split(r"[(\[（]", name, maxsplit=1), ""
    words, remarks = header_words(base), [word for word in header_words(remark) if word != "in"]
    if len(words) > 1 and words[-1] in _UNITS and "".join(words) not in _OURS:
        words, remarks = [word for word in words[:-1] if word != "in"], words[-1:]
    if (ours := _OURS.get("".join(words))) is None:
        return None
    said = "".join(remarks)
    if ours[0] in TIMES:
        unit = None if not said or _CLOCK_FORM.fullmatch(said) else float("nan")
        return Column(*ours, _UNITS.get(said, unit))
    if ours[0] == "text" and said in _OURS and _OURS[said][0] in ("text", "prediction"):
        return Column(*_OURS[said])  # "text (prediction)"
    return Column(ours[0], ours[1] + 100 if said else ours[1])


@lru_cache(maxsize=64)
def places(header: tuple[str, ...]) -> dict[str, int]:
    """For each role that the header has, the index of its preferred column."""
    known = [
        (c.role, c.preference, i) for i, name in enumerate(header) if (c := column_named(name))
    ]
    return {role: index for role, _, index in sorted(known, reverse=True)}


def seconds_in(value: Any, name: str) -> float | None:
    """A cell of the column `name`: a clock time, or a number in any locale and in its unit."""
    spelled = "" if value is None else unicodedata.normalize("NFKC", str(value)).strip()
    if spelled.lower() in _MISSING:
        return None
    if re.fullmatch(CLOCK, spelled):
        return clock_seconds(spelled)
    column = column_named(name)
    scale = column.scale if column and column.scale else 1.0
    if math.isnan(scale):
        raise InputError(f"The unit of the column {name!r} is unknown. Use (s), (ms) or (min).")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", spelled):
        raise InputError(f"The {name} {spelled!r} can be read two ways. Use a decimal point.")
    # With both marks, the first groups thousands.
    marks = re.findall("[.,]", spelled)
    digits = re.sub(r"\s", "", spelled.replace(marks[0], "") if len(set(marks)) > 1 else spelled)
    try:
        seconds = float(digits.replace(",", "."))
    except ValueError:
        seconds = -1
    if not 0 <= seconds < 1e9:
        raise InputError(f"The {name} {spelled!r:.40} is not a number of seconds.")
    return seconds if scale == 1 else round(seconds * scale, 6)


def clock_seconds(stamp: str) -> float:
    """Of "1:02:03,5", "02:03.5" or "3.5"."""
    parts = reversed(stamp.replace(",", ".").split(":"))
    return round(sum(float(part) * 60**place for place, part in enumerate(parts)), 6)


@dataclass(frozen=True)
class Table:
    file: Path
    delimiter: str
    header: tuple[str, ...]
    above: int  # lines before the body
    body: str

    @classmethod
    def of(cls, text: str, file: Path) -> Table:
        """The header is the line, and delimiter, with the most known columns. Titles lie above."""
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
        lines = text.split("\n", _MOST_TITLE_LINES)
        readings = [
            (top, delimiter, cells_of(line[:_LONGEST_HEADER], delimiter))
            for top, line in enumerate(lines[:_MOST_TITLE_LINES])
            for delimiter in _DELIMITERS
        ]
        top, delimiter, header = max(
            readings, key=lambda r: (len(places(r[2])), bool(r[2]), -r[0], len(r[2]))
        )
        return cls(file, delimiter, header, top + 1, "\n".join(lines[top + 1 :]))

    def refuse_twins(self, taken: Sequence[int]) -> None:
        columns = [column and column[:2] for column in map(column_named, self.header)]
        for index in taken:
            if len(twins := [i for i, c in enumerate(columns) if c == columns[index]]) > 1:
                first, second = (self.header[twin] for twin in twins[:2])
                raise InputError(
                    f"{self.file} has two columns for one thing, {first!r} and {second!r}. "
                    "Rename one."
                )

    def rows(self, quoted: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each line's number and cells, but for blank rows, totals and repeats of the header."""
        where, width = places(self.header), len(self.header)
        worded = [where[role] for role in ("path", "text", "prediction") if role in where]
        for number, cells in self._cells() if quoted else self._split():
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{self.file}, line {number}, has {len(cells)} cells, and the header {width}. "
                    f"Put text that holds {self.delimiter!r} in double quotes."
                )
            if "".join(cells).strip(" \t\n-:") and tuple(cells) != self.header:
                cells += [""] * (width - len(cells))
                first = cells[0].strip()
                textless = {cells[index].strip() for index in worded} <= {"", first}
                if not (textless and _FURNITURE.fullmatch(first)):
                    yield number, cells

    def _cells(self) -> list[tuple[int, list[str]]]:
        reader = csv.reader(
            io.StringIO(self.body), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        rows, start = [], self.above + 1
        try:
            for cells in reader:
                rows.append((start, cells))
                start = self.above + reader.line_num + 1
                if self.delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in cells):
                    raise csv.Error("a quote swallows rows")
        except csv.Error as error:
            if self.delimiter not in "\t|":
                raise InputError(
                    f"{self.file}, line {start}: the quotes do not match ({error})."
                ) from None
            # Spreadsheets quote a TSV's cells, but in corpora such as Common Voice a quote is text.
            return self._split()
        return rows

    def _split(self) -> list[tuple[int, list[str]]]:
        lines = enumerate(self.body.split("\n"), self.above + 1)
        return [(number, line.split(self.delimiter)) for number, line in lines]


def cells_of(line: str, delimiter: str) -> tuple[str, ...]:
    return tuple(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))


def guarded(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running "=1+1"."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


words_of = header_words  # its name in release 067981b
