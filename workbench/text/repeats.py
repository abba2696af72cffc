"""Runs of one thing said again and again, in text of any script."""

from __future__ import annotations

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Indel

from workbench.text.scripts import SYLLABIC, UNSPACED, CharacterTable, is_spoken
from workbench.text.words import size, weight, words_of

# The counts are set just above what people say in the true transcripts of docs/figures.md.
_EXCESS_WORDS = 7  # after the first round: so one word must come 8 times, two words 5, three 4
_EXCESS_AT_CAP = 4
_MARKS = 20  # "Nooooooo", "1000000" and a row of dots are ordinary text well beyond 8
_MARKS_AT_CAP = 10
_PHRASE = 4  # words; the shortest whose return is seldom chance
_LOOSE_EXCESS = 20  # words after the first round, for a loop whose rounds are not all the same
_VARIED_ROUNDS = 6  # a speaker's refrain comes three or four times
_ALIKE = 0.65  # of two rounds' characters; unrelated English sentences share about 0.4
_MOST_NEW = 0.75  # of a loop's rounds bring a word that none before them had
_LONGEST_PERIOD = 200  # letters; a longer unit is found by its phrases
_LETTERS_A_WORD = 6  # in Thai, which has no spaces to count

_WORD = re.compile(f"[{SYLLABIC}]|[^\\s{SYLLABIC}]*[^\\W{SYLLABIC}][^\\s{SYLLABIC}]*")
_UNIT = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
_THRICE = re.compile(rf"(.{{1,{_LONGEST_PERIOD}}}?)\1{{2,}}", re.DOTALL)
_ROW_OF_MARKS = re.compile(rf"(?:(?:[^\w\s]|_)\s*){{{_MARKS_AT_CAP},}}")
_SENTENCE_END = re.compile(r"[.?!。？！।؟]+")
_CLAUSE_END = re.compile(r"[.?!。？！।؟,;，、；،]+")
_QUESTION = re.compile(r"[?？؟]+")
_SPOKEN = CharacterTable(lambda c: c.lower()[0] if is_spoken(c) else None)
_PLAIN = CharacterTable(lambda c: c.lower()[0] if is_spoken(c) or c in "'’" else " ")
_IS_SPOKEN = CharacterTable(lambda c: "1" if is_spoken(c) else "0")


@dataclass(frozen=True)
class Repeat:
    """`text[start:end]` is `unit` said `count` whole times, give or take case and punctuation."""

    start: int
    end: int
    unit: str
    count: int
    slips: bool = False  # some rounds differ by a word


def find_repeats(text: str, cut_at: tuple[int, ...] = (), cues: Sequence[int] = ()) -> list[Repeat]:
    """The runs that are longer than people say.

    People do say "no, no, no" and 對對對. `cut_at` lists where a token cap ended the text: a run
    that only the cap stopped needs fewer repeats. `cues` lists where its segments begin.
    """
    spoken = np.flatnonzero(_codes(text.translate(_IS_SPOKEN)) == ord("1")).tolist()
    found = list(_runs(text, text.translate(_SPOKEN), spoken, cut_at))
    for row in _ROW_OF_MARKS.finditer(text):
        marks = [at for at in range(*row.span()) if not text[at].isspace()]
        runs = _runs(text, "".join(text[at] for at in marks), marks, cut_at)
        found += [run for run in runs if not any(map(is_spoken, run.unit))]
    if _has_little_variety(text):
        for loose in itertools.chain(_loose_runs(text), _varied_runs(text, cues)):
            inside = [run for run in found if run.start < loose.end and loose.start < run.end]
            if sum(run.end - run.start for run in inside) < (loose.end - loose.start) / 2:
                found = [run for run in found if run not in inside] + [loose]
    return sorted(found, key=lambda run: run.start)


def may_repeat(texts: Iterable[str]) -> set[str]:
    """Every text in which `find_repeats` finds something, and a few others; but much sooner."""
    spoken = {text: text.translate(_SPOKEN) for text in set(texts)}
    longest_first = sorted(spoken, key=lambda text: -len(spoken[text]))
    letters = [spoken[text] for text in longest_first]
    ends = np.cumsum([len(each) for each in letters])
    owners = np.unique(np.searchsorted(ends, _tripled(letters), "right"))
    return (
        {longest_first[index] for index in owners}
        | set(filter(_ROW_OF_MARKS.search, spoken))
        | set(filter(_has_little_variety, spoken))
    )


def _loose_runs(text: str) -> Iterator[Repeat]:
    """Stretches made only of phrases that were just said. They can slip, and have any period."""
    # Cutting a long text with `words_of` would take longer than all the rest of the search.
    plain = text.translate(_PLAIN)
    keys, spans = _UNIT.findall(plain), list[tuple[int, int]]()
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
        periodic = count >= 3 + slips and new <= count / 3 and run[0][1] <= 2 * period
        if (
            periodic
            and period > 1
            and sum(map(weight, keys[first + period : end])) >= _LOOSE_EXCESS
        ):
            spans = spans or [word.span() for word in _UNIT.finditer(plain)]
            unit = text[spans[first][0] : spans[first + period - 1][1]]
            yield Repeat(spans[first][0], spans[end - 1][1], unit, count, slips)


def _varied_runs(text: str, cues: Sequence[int]) -> Iterator[Repeat]:
    """One sentence, clause or cue that comes again and again, a little different each time."""
    marks = ([mark.end() for mark in end.finditer(text)] for end in (_SENTENCE_END, _CLAUSE_END))
    for breaks in (*marks, cues):
        edges = sorted({0, len(text), *(max(0, at) for at in breaks)})
        lines = [text[start:end] for start, end in itertools.pairwise(edges)]
        unlike = [
            index
            for index, pair in enumerate(itertools.pairwise(lines), 1)
            if Indel.normalized_similarity(*pair) < _ALIKE
        ]
        for first, end in itertools.pairwise([0, *unlike, len(lines)]):
            rounds = lines[first:end]
            if len(rounds) >= _VARIED_ROUNDS and (unit := _theme(rounds)):
                words = words_of(text[edges[first] : edges[end]])
                span = edges[first] + words[0].start, edges[first] + words[-1].end
                yield Repeat(*span, unit, len(rounds), slips=True)


def _theme(rounds: Sequence[str]) -> str | None:
    """The commonest of some like lines, unless they are too short to tell, or say something new.

    A list, a count or a drill brings a new word in nearly every round. A loop runs out of them.
    """
    words = [words_of(line) for line in rounds]
    known: set[str] = set()
    new = 0
    for line in words:
        keys = {word.key for word in line}
        new += not keys <= known
        known |= keys
    usual = Counter(line.strip() for line in rounds).most_common(1)[0][0]
    enough = len(words_of(usual)) >= _PHRASE and sum(map(size, words[1:])) >= _LOOSE_EXCESS
    return usual if enough and new <= _MOST_NEW * len(rounds) else None


def _has_little_variety(text: str) -> bool:
    units = text.split() if text.isascii() else _UNIT.findall(text)
    return len(units) - len(set(units)) >= 0.7 * _LOOSE_EXCESS


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _tripled(texts: Sequence[str]) -> np.ndarray:
    """Where something begins to come three times in a row, in texts that are laid end to end.

    The longest text comes first, so that a long period is not looked for in the short ones.
    """
    lengths = np.array([len(text) for text in texts], int)
    ends, codes = np.cumsum(lengths), _codes("".join(texts))
    begins = np.zeros(len(codes), bool)
    for period in range(1, _LONGEST_PERIOD + 1):
        if not (long_enough := int((lengths >= 3 * period).sum())):
            break
        part = codes[: ends[long_enough - 1]]
        # `same[i]` says that `span` letters from i on come again one period later.
        same, span = part[period:] == part[:-period], 1
        needed = max(2 * period, _EXCESS_AT_CAP)
        while span < needed and same.any():
            step = min(span, needed - span)
            same, span = same[step:] & same[:-step], span + step
        begins[: len(same)] |= same
    return np.flatnonzero(begins)


def _runs(text: str, folded: str, places: list[int], cut_at: tuple[int, ...]) -> Iterator[Repeat]:
    """Periodic stretches of `folded`, whose characters stand at `places` in the text."""
    floor = 0
    for position in _tripled([folded]).tolist():
        if position < floor or not (match := _THRICE.match(folded, position)):
            continue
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
        following = places[end] if end < len(places) else _next_spoken(text, run.end)
        apart = text[places[start + period] - 1].isspace() and period > 1
        at_cap = any(run.end <= cut <= following for cut in cut_at)
        rounds = run.count if at_cap else _said_alike(text[run.start : following], run.count)
        if _too_long(unit, rounds, period, apart, at_cap):
            yield run
            floor = end


def _next_spoken(text: str, start: int) -> int:
    return next((at for at in range(start, len(text)) if is_spoken(text[at])), len(text))


def _said_alike(repeats: str, count: int) -> int:
    """People echo a statement as a question, and answer it. Those are not rounds of one loop."""
    questions = len(_QUESTION.findall(repeats))
    return max(questions, count - questions) if questions < count else count


def _starts_word(text: str, places: list[int], index: int) -> bool:
    at = places[index]
    return at == 0 or not is_spoken(text[at - 1]) or bool(re.match(f"[{UNSPACED}]", text[at]))


def _too_long(unit: str, count: int, period: int, apart: bool, at_cap: bool) -> bool:
    lone_letter = len(unit) == 1 and not re.match(f"[{SYLLABIC}\uac00-\ud7af]", unit)
    if lone_letter or (unit.isdigit() and not apart) or not any(map(is_spoken, unit)):
        return count >= (_MARKS_AT_CAP if at_cap else _MARKS)
    words = max(len(_WORD.findall(unit)), period // _LETTERS_A_WORD)
    return count >= 3 and (count - 1) * words >= (_EXCESS_AT_CAP if at_cap else _EXCESS_WORDS)
