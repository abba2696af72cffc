"""Checks on text that are quick enough for a whole corpus: loops, and the language written."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable

import numpy as np

from workbench.analysis.repeats import Repeat, find_repeats

_LONGEST_PERIOD = 200
_FEWEST_MARKS = 10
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


class _Table(dict[int, str | None]):
    """For `str.translate`: each character is looked up once."""

    def __init__(self, rule: Callable[[str], str | None]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str | None:
        return self.setdefault(code, self._rule(chr(code)))


_SPOKEN = _Table(lambda c: c.lower()[0] if unicodedata.category(c)[0] in "LMN" else None)


def loops_in(texts: Iterable[str]) -> dict[str, Repeat]:
    """The first loop of each text that has one. The same as `find_repeats` on each, but sooner."""
    spoken = {text: text.translate(_SPOKEN) for text in set(texts)}
    suspects = _thrice(spoken)
    suspects |= {t for t, s in spoken.items() if len(t) - t.count(" ") - len(s) >= _FEWEST_MARKS}
    return {text: runs[0] for text in suspects if (runs := find_repeats(text))}


def _thrice(spoken: dict[str, str]) -> set[str]:
    """Every text in which something comes three times in a row, and a few others."""
    texts = sorted(spoken, key=lambda text: -len(spoken[text]))
    lengths = np.array([len(spoken[text]) for text in texts], int)
    ends = np.cumsum(lengths)
    codes = np.frombuffer("".join(map(spoken.__getitem__, texts)).encode("utf-32-le"), np.uint32)
    found: set[int] = set()
    for period in range(1, _LONGEST_PERIOD + 1):
        if not (long_enough := int((lengths >= 3 * period).sum())):
            break
        part = codes[: ends[long_enough - 1]]
        same, span, needed = part[period:] == part[:-period], 1, max(2 * period, 4)
        while span < needed and same.any():
            step = min(span, needed - span)
            same, span = same[step:] & same[:-step], span + step
        found.update(np.unique(np.searchsorted(ends, np.flatnonzero(same), "right")).tolist())
    return {texts[index] for index in found}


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


_MARKS = _Table(_script_mark)


def script_of(text: str) -> str | None:
    """The script of most of `text`, if it has letters."""
    marks = text.translate(_MARKS)
    return _NAMES[max(sorted(set(marks)), key=marks.count)] if marks else None


def english_share(words: list[str]) -> float:
    """About a quarter in English prose, and near zero in other languages."""
    return sum(map(_ENGLISH_WORDS.__contains__, words)) / len(words) if words else 0.0
