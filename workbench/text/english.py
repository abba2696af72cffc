"""Whisper's English normaliser, run only on the stretches of a text that it could change.

It makes some sixty passes over every text, which is minutes for a large corpus. Most words need
none of them, and the stretches that do ("it's", "twenty one") recur.
"""

from __future__ import annotations

import copy
import re
from functools import cache, lru_cache
from typing import Any

# whisper-normalizer 0.1.15 adds these to openai-whisper's rules, and so turns "the cause" into
# "the because".
_NOT_WHISPERS = (r"\bkinda\b", r"\bsorta\b", r"\bdunno\b", r"\bcause\b")
_PLAIN = re.compile(r'"?([a-z]+)[,.?!;:]?"?')
# Words that a rule reads together with the one before: "'s been", "and a half", "21 st".
_FOLLOWERS = {"been", "gone", "done", "got", "a", "half", "st", "nd", "rd", "th", "s"}
# Brackets, and an apostrophe that has or gets a space before it, act across plain words.
# And "'s been" is one phrase only with exactly one space.
_FAR_REACHING = re.compile(r"[<\[(]|'(?:(?<![a-z]')|(?<=[mu]m')|(?<=uh')|[sd](?:\s\s|[^\S ]))")
_NEIGHBOUR = "x"  # stands for any plain word


def english_words(text: str) -> list[str]:
    text = text.lower()
    if _FAR_REACHING.search(text):
        return list(_normalisers()[0](text).split())
    words: list[str] = []
    stretch = ""
    for token in text.split():
        if (plain := _plain(token)) is None:
            stretch += f" {token}"
            continue
        if stretch:
            words += _stretch(stretch, bool(words), True)
            stretch = ""
        words += plain
    if stretch:
        words += _stretch(stretch, bool(words), False)
    return words


@lru_cache(maxsize=1 << 17)
def _plain(token: str) -> tuple[str, ...] | None:
    """What a word becomes, if that depends on no neighbour and no neighbour depends on it."""
    whole, _, rewritten = _normalisers()
    if not (match := _PLAIN.fullmatch(token)):
        return None
    word = match[1]
    if word in _FOLLOWERS or word in whole.standardize_numbers.words or rewritten.search(word):
        return None
    return tuple(whole.standardize_spellings(word).split())


@lru_cache(maxsize=1 << 16)
def _stretch(text: str, preceded: bool, followed: bool) -> tuple[str, ...]:
    whole, bare, rewritten = _normalisers()
    framed = f"{_NEIGHBOUR}{text}" if preceded else text
    if followed:
        framed += f" {_NEIGHBOUR}"
    words = (whole if rewritten.search(text) else bare)(framed).split()
    return tuple(words[1 if preceded else 0 : -1 if followed else None])


@cache
def _normalisers() -> tuple[Any, Any, re.Pattern[str]]:
    """The normaliser, a copy without its replacements, and what finds a need for those."""
    from whisper_normalizer.english import EnglishTextNormalizer

    whole = EnglishTextNormalizer()
    for pattern in _NOT_WHISPERS:
        whole.replacers.pop(pattern, None)
    bare = copy.copy(whole)
    bare.replacers = {}
    words = "|".join(p.removeprefix(r"\b") for p in whole.replacers if "'" not in p)
    return whole, bare, re.compile(rf"'|{whole.ignore_patterns}|\b(?:{words})")
