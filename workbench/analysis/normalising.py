"""Whisper's text normalisers, and the unit in which a language's errors are counted."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, Literal

from workbench.analysis.english import english_words
from workbench.languages import simplified

Unit = Literal["word", "character"]

_UNSPACED_LANGUAGES = {"zh", "yue", "ja", "th", "lo", "my", "km", "bo"}
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_SPACED_WORD = re.compile(rf"(?:(?!{_UNSPACED.pattern})[^\W\d])+")
_BEYOND_ASCII = re.compile(r"[^\W\x00-\x7f]")


def scheme(language: str | None, text: str) -> str:
    """How to normalise: "english", "spaced" or "unspaced". With no language, `text` decides."""
    if language is not None:
        other = "unspaced" if language in _UNSPACED_LANGUAGES else "spaced"
        return "english" if language == "en" else other
    if text.isascii() or not _BEYOND_ASCII.search(text):
        return "english"
    unspaced = len(_UNSPACED.findall(text)) > len(_SPACED_WORD.findall(text))
    return "unspaced" if unspaced else "spaced"


def units(text: str, scheme: str, fold_chinese: bool = False) -> list[str]:
    """The normalised words of `text`, or its characters in a script without spaces."""
    if fold_chinese and not text.isascii():
        text = simplified(text)
    if scheme == "english":
        return english_words(text)
    words = _basic()(text).split()
    return list("".join(words)) if scheme == "unspaced" else list(words)


@cache
def _basic() -> Any:
    from whisper_normalizer.basic import BasicTextNormalizer

    # Marks are the vowels of Thai and of Indic scripts: without them most errors would vanish.
    return BasicTextNormalizer(preserve_marks=True)
