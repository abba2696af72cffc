"""What each difference between two texts is: words missing, added or changed, or something less."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.analysis.positions import segment_starts
from workbench.text.language import language_name, language_of
from workbench.text.quoting import quoted
from workbench.text.scoring import error_counts
from workbench.text.scripts import script_of
from workbench.text.words import Gap, Word, counted, gaps, grouped, letters, size, words_of
from workbench.traces import Trace

_SENTENCE_END = re.compile(r"[.?!](?!\S)|[。？！]")
_A_LANGUAGE = 4  # words, below which a text's language is a guess
_BRIDGE = 1.0  # words that agree by chance within one difference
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
        message += f" At character {spans[0][0]} of A, and {spans[1][0]} of B."
        gravity = kind == "language", abs(size(words[0]) - size(words[1])), size(words[1])
        graded.append((gravity, TextDifference(kind, message, *spans)))
    pairs = list(_agreed(found, ours, theirs))
    cosmetic += sum(a.text[x.start : x.end] != b.text[y.start : y.end] for x, y in pairs)
    graded.sort(key=lambda pair: pair[0], reverse=True)
    differences = [difference for _, difference in graded] + list(_times(a, b, pairs))
    if cosmetic or (not graded and a.text != b.text):
        places = f"In {cosmetic} place{'s' * (cosmetic > 1)}, only" if cosmetic else "Only"
        differences.append(
            TextDifference("cosmetic", f"{places} case, punctuation, spelling or script differs.")
        )
    return differences


def is_respelled(one: str, other: str) -> bool:
    """Whether two stretches are the same words, as "seven" and "7" are."""
    short = 0 < len(one) < 200 and 0 < len(other) < 200
    return short and (
        letters(one) == letters(other) or not error_counts(one, other, fold_chinese=True).total
    )


def _span(words: Sequence[Word], part: range) -> tuple[int, int]:
    if part:
        return words[part.start].start, words[part[-1]].end
    return (words[part.start - 1].end if part.start else 0,) * 2


def _described(a: str, b: str, ours: Sequence[Word], theirs: Sequence[Word]) -> tuple[str, str]:
    def amount(text: str, words: Sequence[Word]) -> str:
        sentences = len(_SENTENCE_END.findall(text))
        return counted(words) + f" in {sentences} sentences" * (sentences > 1)

    if not ours:
        return "missing", f"A lacks {amount(b, theirs)}: {quoted(b, 90)}."
    if not theirs:
        return "added", f"A has {amount(a, ours)} that B lacks: {quoted(a, 90)}."
    both = f"A has {quoted(a, 60)} where B has {quoted(b, 60)}."
    if min(size(ours), size(theirs)) >= _A_LANGUAGE and not (
        a.isascii() and b.isascii() and _share_words(ours, theirs)
    ):
        languages, scripts = (language_of(a), language_of(b)), (script_of(a), script_of(b))
        if scripts[0] != scripts[1] or (
            None not in languages and languages[0] != languages[1] and scripts[0] == "Latin"
        ):
            names = [
                language_name(code) if code else f"{script} script"
                for code, script in zip(languages, scripts, strict=True)
            ]
            return "language", f"A is in {names[0]} where B is in {names[1]}. {both}"
    if size(theirs) >= 2 * size(ours) + 3:
        return "missing", f"A has {counted(ours)} for B's {amount(b, theirs)}. {both}"
    if size(ours) >= 2 * size(theirs) + 3:
        return "added", f"A has {amount(a, ours)} for B's {counted(theirs)}. {both}"
    return "changed", both + " A character of it is broken." * ("\ufffd" in a + b)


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
        message = f"The same words are timed up to {abs(worst):.3g} s {side} in A, "
        yield TextDifference(
            "times",
            f"{message}in {len(apart)} of {len(timed)} segments, first at {apart[0][1]:g} s of B.",
        )
