"""Which language a text is written in."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.languages import NAMES
from workbench.text.scripts import script_of
from workbench.text.words import size, words_of

_CLEARLY = 6  # nats by which a text's likeliest language leads the next
# Common in English, and not words of the other large languages in Latin script.
_ENGLISH = "the and that with this you it they have from which were are not he she his what would"
_ENGLISH_WORDS = frozenset(_ENGLISH.split())
# With these, English hardly goes a line without one. Some are words of other languages too.
_MORE_ENGLISH = "of to is we our your for on at but can will there my be how do yes if just about"
_ANY_ENGLISH = re.compile(
    rf"\b(?:{'|'.join(f'{_ENGLISH} {_MORE_ENGLISH}'.split())})\b", re.IGNORECASE
)
_LATIN = re.compile("[A-Za-z]+")
_A_PASSAGE = 12  # words; fewer are a name, a title or a quotation
_CHANCE = 6000  # characters for each word more; three hours of talk need 36
_SAMPLE = 600  # characters that are enough to name a language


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


class LanguageSpan(NamedTuple):
    start: int
    end: int
    language: str


def language_spans(text: str, breaks: Sequence[int]) -> list[LanguageSpan]:
    """The parts of a text that changes its language at some of the `breaks`; else none.

    The identifier takes longer to load than a long text takes to check. So it is asked only where
    the script changes, or English words come or go.
    """
    edges = sorted({0, len(text), *(max(0, at) for at in breaks)})
    parts = _joined([(a, b, _look(text[a:b])) for a, b in itertools.pairwise(edges)])
    # The longer an English text is, the longer a stretch can lack those words by chance.
    least = _A_PASSAGE + min(len(text) / _CHANCE, 2 * _A_PASSAGE)
    # Short lines with no common word break English up, so it is mended before it is measured.
    parts = _joined(
        [part for part in parts if part[2] == "English" or _words_in(text, part) >= least]
    )
    parts = _joined([part for part in parts if _words_in(text, part) >= _A_PASSAGE])
    if len(parts) < 2:
        return []
    named = [(a, b, language_of(text[a : min(b, a + _SAMPLE)])) for a, b, _ in parts]
    spans = [LanguageSpan(*part) for part in _joined(named)]
    return spans if len(spans) > 1 else []


def _look(line: str) -> str | None:
    """Its script, with English told apart from the rest of the Latin one.

    Any other script outweighs Latin, in which names, terms and a second line of subtitles come.
    """
    if not line.isascii() and (script := script_of(_LATIN.sub("", line))) not in (None, "Latin"):
        return script
    return "English" if _ANY_ENGLISH.search(line) else "Latin"


def _joined(parts: Sequence[tuple[int, int, str | None]]) -> list[tuple[int, int, str]]:
    """Neighbours with one label become one part, across any that have none."""
    joined: list[tuple[int, int, str]] = []
    for start, end, label in parts:
        if joined and label == joined[-1][2]:
            start = joined.pop()[0]
        if label:
            joined.append((start, end, label))
    return joined


def _words_in(text: str, part: tuple[int, int, str]) -> float:
    """Counted in its opening only, which is enough to tell a passage."""
    start, end, _ = part
    return size(words_of(text[start : min(end, start + _SAMPLE)]))
