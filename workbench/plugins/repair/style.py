"""How a transcript writes its words and cuts its cues, so that new text can do the same."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.text.quoting import columns
from workbench.text.scripts import UNSPACED, simplified, traditional
from workbench.text.words import words_of

# For a text that shows no layout of its own: the usual limits of broadcast subtitles.
_WIDTH, _ROWS = 42, 2
_NARROWEST = 24  # columns; a few short cues say nothing about how long a line may be
_FEWEST_WORDS = 8  # below which a lack of capitals may be chance
_LONGEST_SENTENCE = 25  # words; a text with capitals that runs longer with no mark uses none
_RARELY = 0.1  # of the cues end in a mark, in subtitles whose rule is to leave those out
_MARKS = '.,;:!?¿¡…"“”«»，。、；：？！،؟।'
_CLOSING_MARKS = ".,。，、"
_FULL_WIDTH = str.maketrans(",?!;:", "，？！；：")


@dataclass(frozen=True)
class Style:
    width: int = _WIDTH  # of a row, in columns
    rows: int = _ROWS  # of a cue
    case: Callable[[str], str] = str
    script: Callable[[str], str] = str  # of Chinese
    has_marks: bool = True
    closes_cues: bool = True  # with a full stop or a comma, where the sentence has one
    wide_marks: bool = False
    apostrophe: str = "'"

    @classmethod
    def of(cls, texts: Sequence[str], layout: Sequence[Sequence[str]]) -> Style:
        """From the `texts` of sound cues. `layout` has their rows, if the file shows them."""
        text = " ".join(texts)
        length = len(words_of(text))
        case = _case_of(text) if length >= _FEWEST_WORDS else str
        has_both_cases = text not in (text.lower(), text.upper())
        may_be_one_sentence = length < (_LONGEST_SENTENCE if has_both_cases else _FEWEST_WORDS)
        closed = sum(each.rstrip()[-1:] in _MARKS for each in texts)
        widths = [columns(row.strip()) for rows in layout for row in rows]
        return cls(
            width=max(_NARROWEST, *widths) if widths else _WIDTH,
            rows=max(map(len, layout)) if widths else _ROWS,
            case=case,
            script=_script_of(text),
            has_marks=may_be_one_sentence or any(mark in text for mark in _MARKS),
            closes_cues=len(texts) * _RARELY < 1 or closed > _RARELY * len(texts),
            wide_marks=text.count("，") > text.count(","),
            apostrophe="’" if text.count("’") > text.count("'") else "'",
        )

    def written(self, word: str) -> str:
        """A word as the model heard it, with its spaces and marks, as this text would have it."""
        word = self.script(self.case(word)).replace("'", self.apostrophe)
        if re.search(f"[{UNSPACED}]", word):
            if not self.has_marks:
                return word.rstrip(_MARKS + " ")
            return word.translate(_FULL_WIDTH) if self.wide_marks else word
        if self.has_marks:
            return word
        # A mark between two digits is part of a number.
        return re.sub(rf"(?<!\d)[{_MARKS}]|[{_MARKS}](?!\d)", "", word)

    def opening(self, word: str) -> str:
        """The first word of a new sentence. One like "iPhone" has its capital already."""
        if not word.islower():
            return word
        return self.case(re.sub(r"\w", lambda letter: letter[0].upper(), word, count=1))

    def closing(self, word: str) -> str:
        """The last word of a new cue."""
        return word if self.closes_cues else word.rstrip(_CLOSING_MARKS)

    def wrapped(self, words: Sequence[str], width_of: Callable[[str], int] = columns) -> list[str]:
        """Rows that are no wider than the file's, and about as wide as each other."""
        rows = _filled(words, self.width, width_of)
        for width in range(sum(map(width_of, words)) // max(1, len(rows)), self.width):
            if len(even := _filled(words, width, width_of)) == len(rows):
                return even
        return rows

    def fits(self, words: Sequence[str]) -> bool:
        """Whether these words can be one cue."""
        return len(_filled(words, self.width, columns)) <= self.rows


def _filled(words: Sequence[str], width: int, width_of: Callable[[str], int]) -> list[str]:
    rows: list[str] = []
    for word in words:
        if rows and width_of((rows[-1] + word).strip()) <= width:
            rows[-1] += word
        else:
            rows.append(word)
    return [row.strip() for row in rows]


def _case_of(text: str) -> Callable[[str], str]:
    if text.isupper():
        return str.upper
    return str.lower if text.islower() else str


def _script_of(text: str) -> Callable[[str], str]:
    def changed_by(convert: Callable[[str], str]) -> int:
        return sum(old != new for old, new in zip(text, convert(text), strict=False))

    # Japanese has forms of its own, which either conversion would spoil.
    if not re.search("[\u3400-\u9fff]", text) or re.search("[\u3040-\u30ff]", text):
        return str
    return min(simplified, traditional, key=changed_by)
