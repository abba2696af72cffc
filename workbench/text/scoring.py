"""Word and character errors of a text against its reference."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from workbench.errors import InputError
from workbench.text.english import english_words
from workbench.text.scripts import UNSPACED, UNSPACED_LANGUAGES, simplified
from workbench.text.words import MINUS, THOUSANDS_COMMA, as_typed

Unit = Literal["word", "character"]

_UNSPACED = re.compile(f"[{UNSPACED}]")
_SPACED_WORD = re.compile(rf"(?:(?!{_UNSPACED.pattern})[^\W\d])+")
_BEYOND_ASCII = re.compile(r"[^\W\x00-\x7f]")
_MINUS = re.compile(MINUS)
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(\d+),(\d\d?)(?![,.]?\d)")
_CURRENCY_BEHIND = re.compile(r"(?<![\w,.$€£])(\d[\d,.]*)(?<=\d)\s?([$€£])(?!\d)")
_WITHIN_A_NUMBER = re.compile(r"(?<=\d)[.,:/-](?=\d)")
# Whisper's normalisers drop every mark, but pass these characters for private use.
_SIGN, _POINT = "\ue000", "\ue001"


def scheme(language: str | None, text: str) -> str:
    """How to normalise: "english", "spaced" or "unspaced". With no language, `text` decides."""
    if language is not None:
        other = "unspaced" if language in UNSPACED_LANGUAGES else "spaced"
        return "english" if language == "en" else other
    if text.isascii() or not _BEYOND_ASCII.search(as_typed(text)):
        return "english"
    unspaced = len(_UNSPACED.findall(text)) > len(_SPACED_WORD.findall(text))
    return "unspaced" if unspaced else "spaced"


def units(text: str, scheme: str, fold_chinese: bool = False) -> list[str]:
    """The normalised words of `text`, or its characters in a script without spaces.

    They are what Whisper's normalisers give, but where those go by how a text is set: they count
    ’ and an ellipsis as errors, and take -5 for 5, and in Chinese 1.5 for 15.
    """
    text = re.sub(r"\.{2,}", " ", as_typed(text))
    if fold_chinese and not text.isascii():
        text = simplified(text)
    if scheme == "english":
        return _english_units(text)
    text = _MINUS.sub(_SIGN, text)
    if scheme == "spaced":
        return list(_basic()(text).replace(f"{_SIGN} ", _SIGN).replace(_SIGN, "-").split())
    text = _WITHIN_A_NUMBER.sub(_POINT, THOUSANDS_COMMA.sub("", text))
    return list("".join(_basic()(text).split()).replace(_SIGN, "-").replace(_POINT, "."))


def _english_units(text: str) -> list[str]:
    text = re.sub(r"(?<=\d)\s%", "%", _DECIMAL_COMMA.sub(r"\1.\2", text))
    text = _CURRENCY_BEHIND.sub(r"\2\1", text)
    text = re.sub(r"[\d,.]{1000}", r"\g<0> ", text)  # Python makes no int of a longer loop
    words = english_words(_MINUS.sub(" minus ", text))
    return [word for word in words if word.strip(".%$¢€£")]  # the normaliser leaves a last "."


@cache
def _basic() -> Any:
    from whisper_normalizer.basic import BasicTextNormalizer

    # Marks are the vowels of Thai and of Indic scripts: without them most errors would vanish.
    return BasicTextNormalizer(preserve_marks=True)


@dataclass(frozen=True)
class Errors:
    """Counts that add up over a corpus. `length` is the reference's, after normalising."""

    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    length: int = 0
    unit: Unit = "word"

    @property
    def total(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        """WER or CER as a fraction. An empty reference has none."""
        return self.total / self.length if self.length else None

    def __add__(self, other: Errors) -> Errors:
        counted = [errors for errors in (self, other) if errors.length or errors.total]
        if len({errors.unit for errors in counted}) > 1:
            raise InputError("Word errors and character errors cannot be added.")
        return Errors(
            self.substitutions + other.substitutions,
            self.deletions + other.deletions,
            self.insertions + other.insertions,
            self.length + other.length,
            (counted or [other])[0].unit,
        )


def error_counts(
    reference: str, hypothesis: str, language: str | None = None, *, fold_chinese: bool = False
) -> Errors:
    """The fewest edits that turn `reference` into `hypothesis`, after Whisper's normalisers.

    With no `language`, the reference's script picks the unit, and ASCII is taken for English.
    `fold_chinese` makes a traditional character equal to its simplified form.

    >>> error_counts("Mr. Smith has twenty cats.", "mister smith had 20 cats").rate
    0.2
    """
    return score(reference, hypothesis, language, fold_chinese).errors


class Scored(NamedTuple):
    said: list[str]  # the reference's units
    written: list[str]
    errors: Errors


def score(reference: str | None, text: str, language: str | None, fold_chinese: bool) -> Scored:
    chosen = scheme(language, (reference or "").strip() or text)
    written = units(text, chosen, fold_chinese)
    said = written if reference == text else units(reference or "", chosen, fold_chinese)
    unit: Unit = "character" if chosen == "unspaced" else "word"
    edits = [] if said == written else Levenshtein.editops(said, written).as_list()
    count = [edit[0] for edit in edits].count
    errors = Errors(count("replace"), count("delete"), count("insert"), len(said), unit)
    return Scored(said, written, errors)
