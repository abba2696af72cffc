"""What each difference between two texts is: words missing, added or changed, or something less."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.analysis.findings import clock
from workbench.analysis.positions import seconds_of_characters, segment_starts
from workbench.sentences import Private, Sentence, joined
from workbench.text.language import language_name, language_of
from workbench.text.quoting import quoted
from workbench.text.scoring import error_counts
from workbench.text.scripts import script_of
from workbench.text.words import (
    Gap,
    Word,
    counted,
    gaps,
    grouped,
    letters,
    numbers_in,
    size,
    words_of,
)
from workbench.traces import Trace

_SENTENCE_END = re.compile(r"[.?!](?!\S)|[。？！]")
_A_LANGUAGE = 4  # words, below which a text's language is a guess
_BRIDGE = 1.0  # words that agree by chance within one difference
_RESPELLED = 200  # characters, at most, of a number or a name that is spelled another way
_SHIFT = 0.5  # seconds


@dataclass(frozen=True)
class TextDifference:
    """One difference, told of A against B."""

    # "language", "missing", "added", "changed", "times", or "cosmetic": case, punctuation or script
    kind: str
    message: str
    a: tuple[int, int] | None = None  # its characters in A; None for one that sums up many places
    b: tuple[int, int] | None = None


def text_differences(a: Trace, b: Trace) -> list[TextDifference]:
    """Gravest first. The cosmetic ones are folded into one."""
    ours, theirs = words_of(a.text), words_of(b.text)
    found = gaps([word.key for word in ours], [word.key for word in theirs])
    graded, cosmetic = [], 0
    for gap in grouped(found, ours, _BRIDGE):
        words = ours[gap.a.start : gap.a.stop], theirs[gap.b.start : gap.b.stop]
        spans = _span(ours, gap.a), _span(theirs, gap.b)
        texts = a.text[slice(*spans[0])], b.text[slice(*spans[1])]
        if is_respelled(*texts):
            cosmetic += 1
            continue
        kind, message = _described(*texts, *words)
        message = joined([message, _where(a, b, *spans)])
        gravity = kind == "language", abs(size(words[0]) - size(words[1])), size(words[1])
        graded.append((gravity, TextDifference(kind, message, *spans)))
    pairs = list(_agreed(found, ours, theirs))
    cosmetic += sum(a.text[x.start : x.end] != b.text[y.start : y.end] for x, y in pairs)
    graded.sort(key=lambda pair: pair[0], reverse=True)
    differences = [difference for _, difference in graded] + list(_times(a, b, pairs))
    if cosmetic or (not graded and a.text != b.text):
        only = {0: "Only", 1: "In 1 place, only"}.get(cosmetic, f"In {cosmetic} places, only")
        message = Sentence(f"{only} case, punctuation, spelling or script differs.")
        differences.append(TextDifference("cosmetic", message))
    return differences


def is_respelled(one: str, other: str) -> bool:
    """Whether two stretches are the same words, as "seven" and "7" are."""
    short = 0 < len(one) < _RESPELLED and 0 < len(other) < _RESPELLED
    if not short:
        return False
    respaced = letters(one) == letters(other) and numbers_in(one) == numbers_in(other)
    return respaced or not error_counts(one, other, fold_chinese=True).total


def _span(words: Sequence[Word], part: range) -> tuple[int, int]:
    if part:
        return words[part.start].start, words[part[-1]].end
    return (words[part.start - 1].end if part.start else 0,) * 2


def _where(a: Trace, b: Trace, ours: tuple[int, int], theirs: tuple[int, int]) -> Sentence:
    """The time is taken from the side that has more words there, if it is timed."""
    places = f"character {ours[0]} of {{A}}, and {theirs[0]} of {{B}}"
    sides = sorted([(a, ours), (b, theirs)], key=lambda side: side[1][0] - side[1][1])
    for run, span in sides:
        if len(run.segments) > 1 and (seconds := seconds_of_characters(run, *span)):
            return Sentence(f"At {clock(seconds[0])} ({places}).")
    return Sentence(f"At {places}.")


def _described(
    a: str, b: str, ours: Sequence[Word], theirs: Sequence[Word]
) -> tuple[str, Sentence]:
    """The kind of a difference, and its message."""
    if not ours:
        words = Private(quoted(b, 90))
        return "missing", Sentence("{A} lacks {n}: {words}.", n=_amount(b, theirs), words=words)
    if not theirs:
        template = "{A} has {n} that {B} lacks: {words}."
        return "added", Sentence(template, n=_amount(a, ours), words=Private(quoted(a, 90)))
    both = Sentence(
        "{A} has {a} where {B} has {b}.", a=Private(quoted(a, 60)), b=Private(quoted(b, 60))
    )
    if names := _two_languages(a, b, ours, theirs):
        languages = Sentence("{A} is in {a} where {B} is in {b}.", a=names[0], b=names[1])
        return "language", joined([languages, both])
    sizes = Sentence("{A} has {a} for {B}'s {b}.", a=_amount(a, ours), b=_amount(b, theirs))
    if size(theirs) >= 2 * size(ours) + 3:
        return "missing", joined([sizes, both])
    if size(ours) >= 2 * size(theirs) + 3:
        return "added", joined([sizes, both])
    if "\ufffd" in a + b:
        return "changed", joined([both, "One character there is broken."])
    return "changed", both


def _amount(text: str, words: Sequence[Word]) -> str:
    sentences = len(_SENTENCE_END.findall(text))
    return f"{counted(words)} in {sentences} sentences" if sentences > 1 else counted(words)


def _two_languages(a: str, b: str, ours: Sequence[Word], theirs: Sequence[Word]) -> list[str]:
    """The name of each text's language, if it is clear that they differ."""
    if min(size(ours), size(theirs)) < _A_LANGUAGE:
        return []
    if a.isascii() and b.isascii() and _share_words(ours, theirs):
        return []
    languages, scripts = (language_of(a), language_of(b)), (script_of(a), script_of(b))
    both_named = None not in languages and languages[0] != languages[1]
    if scripts[0] == scripts[1] and not (both_named and scripts[0] == "Latin"):
        return []
    return [
        language_name(code) if code else f"{script} script"
        for code, script in zip(languages, scripts, strict=True)
    ]


def _share_words(ours: Sequence[Word], theirs: Sequence[Word]) -> bool:
    return 4 * len({word.key for word in ours} & {word.key for word in theirs}) >= len(ours)


def _agreed(
    found: Sequence[Gap], ours: Sequence[Word], theirs: Sequence[Word]
) -> Iterator[tuple[Word, Word]]:
    i = j = 0
    for gap in [*found, Gap(range(len(ours), len(ours)), range(len(theirs), len(theirs)))]:
        yield from zip(ours[i : gap.a.start], theirs[j : gap.b.start], strict=True)
        i, j = gap.a.stop, gap.b.stop


def _times(a: Trace, b: Trace, pairs: Sequence[tuple[Word, Word]]) -> Iterator[TextDifference]:
    """Of the segments that open with the same word on both sides."""

    def openings(run: Trace) -> dict[int, float]:
        found: dict[int, float] = {}
        for at, segment in zip(segment_starts(run), run.segments, strict=False):
            if segment.start is not None and len(run.segments) > 1:
                found |= {at + word.start: segment.start for word in words_of(segment.text)[:1]}
        return found

    ours, theirs = openings(a), openings(b)
    timed = [
        (ours[x.start], theirs[y.start]) for x, y in pairs if x.start in ours and y.start in theirs
    ]
    if apart := [(x, y) for x, y in timed if abs(x - y) > _SHIFT]:
        worst = max((x - y for x, y in apart), key=abs)
        side = "later" if worst > 0 else "earlier"
        message = Sentence(
            f"The same words are timed up to {abs(worst):.3g} s {side} in {{A}}, in {len(apart)} "
            f"of {len(timed)} segments, first at {clock(apart[0][1])} of {{B}}."
        )
        yield TextDifference("times", message)
