"""Writing systems: which one a text is in, which have no spaces, and the two of Chinese."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

# For a regular expression's [ ]. In kana and Chinese, a character weighs about as much as a word.
SYLLABIC = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED = f"\u0e00-\u109f\u1780-\u17ff{SYLLABIC}"  # and Thai, Lao, Tibetan, Burmese and Khmer
UNSPACED_LANGUAGES = frozenset({"zh", "yue", "ja", "th", "lo", "my", "km", "bo"})
_WIDE_MARKS = "\u3000-\u303f\uff00-\uffef"  # the punctuation of Chinese and Japanese
_LETTERS_A_SYLLABLE = 4  # so that one Chinese character outweighs a short Latin word
_SCRIPTS = {
    "Chinese or Japanese": "zh yue ja",
    "Hangul": "ko",
    "Cyrillic": "ru uk bg mk be kk mn tg tt ba",
    "Arabic": "ar fa ur ps sd",
    "Devanagari": "hi mr ne sa",
    "Hebrew": "he yi",
    "Greek": "el",
    "Thai": "th",
    "Tamil": "ta",
    "Bengali": "bn as",
    "Telugu": "te",
    "Kannada": "kn",
    "Malayalam": "ml",
    "Gujarati": "gu",
    "Gurmukhi": "pa",
    "Sinhala": "si",
    "Khmer": "km",
    "Lao": "lo",
    "Myanmar": "my",
    "Tibetan": "bo",
    "Georgian": "ka",
    "Armenian": "hy",
    "Ethiopic": "am",
    # Serbian, Bosnian and Uzbek are written in two scripts, so they are in no row.
    "Latin": "en de es fr pt tr pl ca nl sv it id fi vi ms cs ro da hu no hr lt cy sk lv sl et sw "
    "la mi az br eu is sq gl sn yo so af oc fo ht tk nn mt lb tl mg haw ln ha jw su",
}
SCRIPT_OF = {code: script for script, codes in _SCRIPTS.items() for code in codes.split()}


class CharacterTable(dict[int, str | None]):
    """For `str.translate`: each character is looked up once."""

    def __init__(self, rule: Callable[[str], str | None]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str | None:
        return self.setdefault(code, self._rule(chr(code)))


_NAMES: dict[str, str] = {}  # a script's name, by the one character that stands for it


def _script_mark(character: str) -> str | None:
    if not character.isalpha():
        return None
    name = unicodedata.name(unicodedata.normalize("NFKC", character)[0], "unknown").split()[0]
    dense = name.startswith(("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC"))
    name = "Chinese or Japanese" if dense else name.title()
    mark = next((m for m, known in _NAMES.items() if known == name), character)
    _NAMES[mark] = name
    return mark * _LETTERS_A_SYLLABLE if dense or name == "Hangul" else mark


_MARKS = CharacterTable(_script_mark)


def script_of(text: str) -> str | None:
    """The script of most of `text`, if it has letters."""
    marks = text.translate(_MARKS)
    return _NAMES[max(sorted(set(marks)), key=marks.count)] if marks else None


def simplified(text: str) -> str:
    """Traditional Chinese characters in their simplified forms."""
    return str(_converter("t2s").convert(text))


def traditional(text: str) -> str:
    return text if text.isascii() else str(_converter("s2t").convert(text))


@cache
def _converter(direction: str) -> Any:
    import opencc

    return opencc.OpenCC(direction)


def is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def spaced(text: str) -> str:
    """Whisper's own convention: a segment begins with a space, except in unspaced scripts."""
    text = text.strip()
    return text if re.match(f"[{UNSPACED}{_WIDE_MARKS}]|$", text) else f" {text}"


def __getattr__(name: str) -> Any:
    """Names that have moved, until every module imports them from their own."""
    import importlib

    for home in ("text.quoting", "text.words", "text.language", "vocabulary"):
        if not name.startswith("_") and name in vars(importlib.import_module(f"workbench.{home}")):
            return getattr(importlib.import_module(f"workbench.{home}"), name)
    raise AttributeError(name)
