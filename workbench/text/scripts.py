"""What a text is written in, and what in it is speech."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any

from workbench.languages import NAMES

# For a regular expression's [ ]. In kana and Chinese, a character weighs about as much as a word.
SYLLABIC = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED = f"\u0e00-\u109f\u1780-\u17ff{SYLLABIC}"  # and Thai, Lao, Tibetan, Burmese and Khmer
UNSPACED_LANGUAGES = frozenset({"zh", "yue", "ja", "th", "lo", "my", "km", "bo"})
_CLEARLY = 6  # nats by which a text's likeliest language leads the next
SPECIAL_TOKEN = re.compile(r"<\|[a-z_]+\|>")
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
    "Latin": "en de es fr pt tr pl ca nl sv it id fi vi ms cs ro da hu no hr lt cy sk lv sl et sw",
}
SCRIPT_OF = {code: script for script, codes in _SCRIPTS.items() for code in codes.split()}
# Common in English, and not words of the other large languages in Latin script.
_ENGLISH = "the and that with this you it they have from which were are not he she his what would"
_ENGLISH_WORDS = frozenset(_ENGLISH.split())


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
    return mark * (4 if dense or name == "Hangul" else 1)  # one is worth several letters


_MARKS = CharacterTable(_script_mark)


def script_of(text: str) -> str | None:
    """The script of most of `text`, if it has letters."""
    marks = text.translate(_MARKS)
    return _NAMES[max(sorted(set(marks)), key=marks.count)] if marks else None


def language_name(code: str | None) -> str:
    return NAMES.get(code or "", "another language").replace("_", " ").title()


def language_of(text: str) -> str | None:
    """The language that a text is written in, if that is clear."""
    if script_of(text) is None:
        return None
    import py3langid

    (code, best), (_, second), *_ = (
        pair for pair in py3langid.rank(text.lower()) if pair[0] in NAMES
    )
    return str(code) if best - second > _CLEARLY else None


def english_share(words: list[str]) -> float:
    """About a quarter in English prose, and near zero in other languages."""
    return sum(map(_ENGLISH_WORDS.__contains__, words)) / len(words) if words else 0.0


def simplified(text: str) -> str:
    """Traditional Chinese characters in their simplified forms."""
    return str(_converter("t2s").convert(text))


def traditional(text: str) -> str:
    return text if text.isascii() else str(_converter("s2t").convert(text))


@cache
def _converter(direction: str) -> Any:
    import opencc

    return opencc.OpenCC(direction)


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def quoted(text: str, longest: int = 40) -> str:
    text = " ".join(text.split())
    return f"“{text if len(text) <= longest else text[: longest - 1] + '…'}”"


def is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


_WIDE_MARKS = "\u3000-\u303f\uff00-\uffef"


def spaced(text: str) -> str:
    """Whisper's own convention: a segment begins with a space, except in unspaced scripts."""
    text = text.strip()
    return text if re.match(f"[{UNSPACED}{_WIDE_MARKS}]|$", text) else f" {text}"
