"""Runs of one thing said again and again, in text of any script."""

from __future__ import annotations

import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.text.scripts import SYLLABIC, UNSPACED, CharacterTable, is_spoken
from workbench.text.words import size, words_of

_WORD = re.compile(f"[{SYLLABIC}]|[^\\s{SYLLABIC}]*[^\\W{SYLLABIC}][^\\s{SYLLABIC}]*")
_THRICE = re.compile(r"(.{1,200}?)\1{2,}", re.DOTALL)
_EXCESS_WORDS = 7  # so one word must come 8 times, two words 5, three 4, and more 3
_EXCESS_AT_CAP = 4
_PHRASE, _LOOSE_EXCESS = 4, 20  # words
_UNIT = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
_MARKS = 20  # "Nooooooo", "1000000" and a row of dots are ordinary text well beyond 8


@dataclass(frozen=True)
class Repeat:
    """`text[start:end]` is `unit` said `count` whole times, give or take case and punctuation."""

    start: int
    end: int
    unit: str
    count: int
    slips: bool = False  # some rounds differ by a word


def find_repeats(text: str, cut_at: tuple[int, ...] = ()) -> list[Repeat]:
    """The runs that are longer than people say. `cut_at` lists where a token cap ended the text.

    People do say "no, no, no" and 對對對. A run that only the cap stopped needs fewer repeats.
    """
    found = list(_runs(text, [i for i, c in enumerate(text) if is_spoken(c)], cut_at))
    for run in _runs(text, [i for i, c in enumerate(text) if not c.isspace()], cut_at):
        if not any(map(is_spoken, run.unit)):
            found.append(run)
    for loose in _loose_runs(text):
        inside = [run for run in found if run.start < loose.end and loose.start < run.end]
        if sum(run.end - run.start for run in inside) < (loose.end - loose.start) / 2:
            found = [run for run in found if run not in inside] + [loose]
    return sorted(found, key=lambda run: run.start)


def _loose_runs(text: str) -> Iterator[Repeat]:
    """Stretches made only of phrases that were just said. They can slip, and have any period."""
    if not _has_little_variety(text):
        return
    words = words_of(text)
    keys = [word.key for word in words]
    latest: dict[tuple[str, ...], int] = {}
    runs: list[list[tuple[int, int]]] = []  # each repeated phrase's place, and how far back it was
    for index, phrase in enumerate(zip(*(keys[n:] for n in range(_PHRASE)), strict=False)):
        if phrase in latest:
            if not runs or index - runs[-1][-1][0] > _PHRASE + 1:
                runs.append([])
            runs[-1].append((index, index - latest[phrase]))
        latest[phrase] = index
    for run in runs:
        period = statistics.median_low(lag for _, lag in run)
        first, end = run[0][0] - run[0][1], run[-1][0] + _PHRASE
        count, steps = (end - first) // period, [b[0] - a[0] for a, b in itertools.pairwise(run)]
        # A form that is filled in, or a count, has a new word in every round.
        new, slips = sum(step > _PHRASE for step in steps), any(step > 1 for step in steps)
        enough = size(words[first + period : end]) >= _LOOSE_EXCESS and count >= 3 + slips
        if enough and new <= count / 3 and run[0][1] <= 2 * period and period > 1:
            unit = text[words[first].start : words[first + period - 1].end]
            yield Repeat(words[first].start, words[end - 1].end, unit, count, slips)


def _has_little_variety(text: str) -> bool:
    units = text.split() if text.isascii() else [*filter(str.strip, _UNIT.findall(text))]
    return len(units) - len(set(units)) >= 0.7 * _LOOSE_EXCESS


def _runs(text: str, places: list[int], cut_at: tuple[int, ...]) -> Iterator[Repeat]:
    """Periodic stretches among the characters at `places`."""
    folded = "".join(text[i].lower()[0] for i in places)
    position = floor = 0
    while match := _THRICE.search(folded, position):
        (start, end), period = match.span(), len(match[1])
        while start > floor and folded[start - 1] == folded[start - 1 + period]:
            start -= 1
        while end < len(folded) and folded[end] == folded[end - period]:
            end += 1
        # "…past, the last day, the last day" already repeats from the middle of a word.
        aligned = (
            i for i in range(start, start + period) if _starts_word(text, places, i + period)
        )
        start = next((i for i in aligned if _starts_word(text, places, i)), start)
        unit = text[places[start] : places[start + period]].strip()
        run = Repeat(places[start], places[end - 1] + 1, unit, (end - start) // period)
        following = places[end] if end < len(places) else len(text)
        apart = text[places[start + period] - 1].isspace() and period > 1
        if _too_long(run, period, apart, any(run.end <= cut <= following for cut in cut_at)):
            yield run
            position = floor = end
        else:
            position = match.start() + 1


def _starts_word(text: str, places: list[int], index: int) -> bool:
    at = places[index]
    return at == 0 or not is_spoken(text[at - 1]) or bool(re.match(f"[{UNSPACED}]", text[at]))


def _too_long(run: Repeat, period: int, apart: bool, at_cap: bool) -> bool:
    lone_letter = len(run.unit) == 1 and not re.match(f"[{SYLLABIC}\uac00-\ud7af]", run.unit)
    if lone_letter or (run.unit.isdigit() and not apart) or not any(map(is_spoken, run.unit)):
        return run.count >= (_MARKS // 2 if at_cap else _MARKS)
    words = max(len(_WORD.findall(run.unit)), period // 6)  # Thai has no spaces to count
    return run.count >= 3 and (run.count - 1) * words >= (
        _EXCESS_AT_CAP if at_cap else _EXCESS_WORDS
    )


_LONGEST_PERIOD = 200


_FEWEST_MARKS = 10


_SPOKEN = CharacterTable(lambda c: c.lower()[0] if unicodedata.category(c)[0] in "LMN" else None)


def may_repeat(texts: Iterable[str]) -> set[str]:
    """Every text in which `find_repeats` finds something, and a few others; but much sooner."""
    spoken = {text: text.translate(_SPOKEN) for text in set(texts)}
    marked = {t for t, s in spoken.items() if len(t) - t.count(" ") - len(s) >= _FEWEST_MARKS}
    return _thrice(spoken) | marked | set(filter(_has_little_variety, spoken))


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
