"""A text's words with their places, and where two lists of words differ.

Two words are the same, wherever texts are aligned or searched, if they have one `word_key`. Only
error rates use another definition: Whisper's own normalisers, in `scoring`. Both start from
`as_typed`, so that how a text is set makes no difference to either.
"""

from __future__ import annotations

import bisect
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from workbench.text.scripts import SYLLABIC, UNSPACED, CharacterTable, is_spoken, simplified

_ON_A_KEYBOARD = {
    **dict.fromkeys("’‘‚‛′´`ʼʻ＇", "'"),
    **dict.fromkeys("“”„‟″＂", '"'),
    **dict.fromkeys("‐‑‒–−－", "-"),
    **dict(zip("．％＄ﬀﬁﬂﬃﬄ", [".", "%", "$", "ff", "fi", "fl", "ffi", "ffl"], strict=True)),
    "…": "...",
}
# Unicode files these under letters and accents: variation selectors, fillers, Arabic's tatweel.
_UNSEEN = re.compile(
    "[\u034f\u0640\u115f\u1160\u180b-\u180d\u3164\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
_HYPHENS = r"\-‐‑‒–−－"  # for a regular expression's [ ]
_CURRENCIES = "$€£¥"
# The sign of "-5" and of "气温-5度", and not the hyphen of "3-5", "COVID-19" or "3月-5月".
MINUS = rf"(?:(?<![\w%°{_HYPHENS}])|(?<=[{UNSPACED}])(?<!\d.))[{_HYPHENS}](?=[{_CURRENCIES}]?\.?\d)"
THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_IN_A_WORD = rf"[^\s{UNSPACED}{_HYPHENS}—/，。、；：？！]"
_WORD = re.compile(
    rf"""
    [{UNSPACED}][\u3099\u309a]?  # macOS stores the mark of が apart
    | (?:{MINUS}|…|\.\.+)?
      (?:(?!…|\.\.){_IN_A_WORD})+
      (?:(?<=\d)\s[%{_CURRENCIES}](?!\d))?  # "5 %" is "5%"
      (?:(?:…|\.\.+)["'”’)?!]*)?           # an ellipsis ends a word
    """,
    re.VERBOSE,
)
_NUMBER_MARK = re.compile(r"(?<=\d)[.,:](?=\d)|(?<![\w.])\.(?=\d)")
_SYLLABLE = re.compile(f"[{SYLLABIC}\uac00-\ud7af]")
_LETTER = re.compile(f"[{UNSPACED}]")
# Such as [INAUDIBLE] and (music), and what Whisper leaves out by design.
_ANNOTATION = re.compile(r"[\[(（【][^\[\]()（）【】]{1,30}[\])）】]|\*[^*]{1,30}\*|<\|[^|]*\|>")
_FILLER = re.compile(
    r"u+[hm]+|[hm]+m|er+m?|[aeoä]h+m?|mm?hm+|huh|yeah|yep|ok(ay)?|kay|[嗯呃啊哦唉]"
)
_NAMES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_NUMBERS = dict(zip(map(str, [*range(20), *range(20, 100, 10)]), _NAMES.split(), strict=True))
_MOST_CELLS = 4000**2  # beyond this, texts are aligned in parts


class Word(NamedTuple):
    """A word, or one character of a script that has no spaces."""

    key: str  # its `word_key`
    start: int
    end: int


def _typed(character: str) -> str | None:
    if unicodedata.category(character) == "Cf" or _UNSEEN.match(character):
        return None
    return _ON_A_KEYBOARD.get(character, character)


_TYPED = CharacterTable(_typed)


def as_typed(text: str) -> str:
    """With a keyboard's marks for typographic ones, and without what cannot be seen.

    >>> as_typed("It’s −5… to\u00adday")
    "It's -5... today"
    """
    return unicodedata.normalize("NFC", text.translate(_TYPED))


def words_of(text: str) -> list[Word]:
    seen: Sequence[int] = range(len(text))  # the places of the characters that can be seen
    if not all(map(as_typed, set(text))):
        seen = [index for index, character in enumerate(text) if as_typed(character)]
        text = "".join(text[index] for index in seen)
    keyed = ((word_key(match[0]), *match.span()) for match in _WORD.finditer(text))
    return [Word(key, seen[start], seen[end - 1] + 1) for key, start, end in keyed if key]


@lru_cache(maxsize=1 << 16)
def word_key(word: str) -> str:
    """Without case, punctuation or the difference between Chinese scripts.

    The marks of a number stay, since 1.5 is not 15.

    >>> [word_key(word) for word in ("Don’t!", "1,500.", "1,5", "−$4.50")]
    ['dont', '1500', '1.5', '-4.50$']
    """
    folded = unicodedata.normalize("NFKC", as_typed(word)).casefold()
    if re.search(r"\d", folded):
        return _number_key(folded)
    key = _spoken(folded)
    return simplified(key) if _LETTER.match(key) else key


def _spoken(text: str) -> str:
    return "".join(c for c in text if is_spoken(c) or c == "\ufffd")


def _number_key(word: str) -> str:
    sign = "-" if re.match(MINUS, word) else ""
    parts = _NUMBER_MARK.split(THOUSANDS_COMMA.sub("", word))
    unit = "".join(c for c in word if c in f"%{_CURRENCIES}")
    return sign + ".".join(_spoken(part) or "0" for part in parts) + unit


def numbers_in(text: str) -> list[str]:
    """As their keys have them. "1 500" is one number, and "1 5" or "1/5" two."""
    keys = " ".join(word.key for word in words_of(re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", text)))
    return re.findall(r"-?\d[\d.]*", keys)


def letters(text: str) -> str:
    """The keys of its words, end to end: for texts that may differ in their spaces."""
    return "".join(word.key for word in words_of(text))


def spoken_words(text: str) -> list[Word]:
    """Without annotations and fillers, whose presence or absence is no fault. 7 is seven."""
    bare = _ANNOTATION.sub(lambda match: " " * len(match[0]), text)
    spoken = (word for word in words_of(bare) if not _FILLER.fullmatch(word.key))
    return [w._replace(key=_NUMBERS[w.key]) if w.key in _NUMBERS else w for w in spoken]


@lru_cache(maxsize=1 << 16)
def weight(key: str) -> float:
    """How much speech a word is, where an average English word is 1."""
    if syllables := len(_SYLLABLE.findall(key)):
        return 0.62 * syllables
    return 0.25 if _LETTER.match(key) else 0.5 + len(key) / 9


def size(words: Sequence[Word]) -> float:
    return sum(weight(word.key) for word in words)


def counted(words: Sequence[Word]) -> str:
    """As in "5 words" or "8 characters"."""
    unspaced = 2 * sum(bool(_LETTER.match(word.key)) for word in words) > len(words)
    unit = "character" if unspaced else "word"
    return f"1 {unit}" if len(words) == 1 else f"{len(words)} {unit}s"


class Gap(NamedTuple):
    """Items `a` of one list stand where the other has items `b`."""

    a: range
    b: range


def gaps(a: Sequence[str], b: Sequence[str]) -> list[Gap]:
    """Where two lists differ, in time that grows in step with their length."""
    found, i, j = [], 0, 0
    for next_i, next_j, length in [*matches(a, b), (len(a), len(b), 0)]:
        if (next_i, next_j) != (i, j):
            found.append(Gap(range(i, next_i), range(j, next_j)))
        i, j = next_i + length, next_j + length
    return found


def grouped(found: Sequence[Gap], words: Sequence[Word], bridge: float) -> list[Gap]:
    """Joins gaps that at most `bridge` of the first list's `words` part: those agree by chance."""
    groups: list[Gap] = []
    for gap in found:
        if groups and size(words[groups[-1].a.stop : gap.a.start]) <= bridge:
            last = groups.pop()
            gap = Gap(range(last.a.start, gap.a.stop), range(last.b.start, gap.b.stop))
        groups.append(gap)
    return groups


def matches(a: Sequence[str], b: Sequence[str]) -> list[tuple[int, int, int]]:
    """The runs that two lists share, in order: where each starts in both, and its length."""
    runs: list[tuple[int, int, int]] = []
    for rows, columns in _parts(a, b):
        part = a[rows.start : rows.stop], b[columns.start : columns.stop]
        for block in Indel.opcodes(*part).as_matching_blocks():
            i, j, length = rows.start + block.a, columns.start + block.b, block.size
            if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (i, j):
                i, j, before = runs.pop()
                length += before
            if length:
                runs.append((i, j, length))
    return runs


def _parts(a: Sequence[str], b: Sequence[str]) -> Iterator[Gap]:
    """Cuts long lists at phrases that each has once, and evenly where there are none."""
    anchors = _anchors(a, b) if len(a) * len(b) > _MOST_CELLS else []
    i = j = 0
    for next_i, next_j in [*anchors, (len(a), len(b))]:
        rows, columns = next_i - i, next_j - j
        count = 1 + int((rows * columns / _MOST_CELLS) ** 0.5)
        for n in range(count):
            yield Gap(
                range(i + rows * n // count, i + rows * (n + 1) // count),
                range(j + columns * n // count, j + columns * (n + 1) // count),
            )
        i, j = next_i, next_j


def _anchors(a: Sequence[str], b: Sequence[str], length: int = 8) -> list[tuple[int, int]]:
    """The longest chain, in order in both lists, of phrases that each has exactly once."""

    def unique(items: Sequence[str]) -> dict[int, int]:
        hashes = list(map(hash, zip(*(items[n:] for n in range(length)), strict=False)))
        counts = Counter(hashes)
        return {value: index for index, value in enumerate(hashes) if counts[value] == 1}

    theirs = unique(b)
    pairs = [(i, theirs[value]) for value, i in unique(a).items() if value in theirs][::length]
    ends: list[int] = []  # for each length of chain, the lowest place in `b` at which one ends
    depths = []
    for _, j in pairs:
        depths.append(depth := bisect.bisect_left(ends, j))
        ends[depth : depth + 1] = [j]
    chain: list[tuple[int, int]] = []
    for pair, depth in zip(reversed(pairs), reversed(depths), strict=True):
        if depth == len(ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]
