"""Changes the words of a cue, and keeps its tags, its speaker's name and its line breaks."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Indel

from workbench.plugins.repair.style import Style
from workbench.text.quoting import columns

_TAG = re.compile(r"</?[A-Za-z\d][^<>\n]*>|\{\\[^{}\n]*\}")
_ENTITY = re.compile(r"&#?\w+;")


def shown(marked: str) -> str:
    """What a player shows of it."""
    return html.unescape(_TAG.sub("", marked))


def reworded(
    marked: str, old: Sequence[str], new: Sequence[str], style: Style, escape: Callable[[str], str]
) -> str:
    """`marked` is a cue as the file has it, and `old` are its spoken words with their spaces."""
    opening, dressed, closing = _parted(marked, old)
    words: list[str] = []
    orphans = ""  # the tags of words that are gone, which wait for the next word that stays
    for change in Indel.opcodes([w.strip() for w in old], [w.strip() for w in new]):
        before = dressed[change.src_start : change.src_end]
        after = new[change.dest_start : change.dest_end]
        if change.tag == "equal":
            if change.src_start == 0 and after[0].startswith(" "):
                before[0] = f" {before[0]}"
            coming = before
        else:
            orphans += "".join(_TAG.findall("".join(before)))
            coming = [escape(word) for word in after]
        if coming:
            words += [orphans + coming[0], *coming[1:]]
            orphans = ""
    words[0] = opening + re.sub(rf"^((?:{_TAG.pattern})*)\s+", r"\1", words[0])
    words[-1] += orphans + closing
    rows = "".join(words).split("\n")
    if _widest(rows) <= max(style.width, _widest(marked.split("\n"))):
        return "\n".join(rows)
    unbroken = [word.replace("\n", " ") for word in words]
    return "\n".join(style.wrapped(unbroken, lambda text: columns(shown(text))))


def _widest(rows: Sequence[str]) -> int:
    return max(columns(shown(row).strip()) for row in rows)


def _parted(marked: str, words: Sequence[str]) -> tuple[str, list[str], str]:
    """What comes before the first word, each word with the markup before it, and the rest."""
    visible = _TAG.sub(lambda tag: "\0" * len(tag[0]), marked)
    visible = _ENTITY.sub(_padded_character, visible)
    # The letters are looked for from the end, because a speaker's name stands at the start.
    cursor, ends = len(marked), []
    for word in reversed(words):
        end = None
        for letter in reversed("".join(word.split())):
            if (found := visible.rfind(letter, 0, cursor)) >= 0:
                entity = _ENTITY.match(marked, found)
                cursor, end = found, end or (entity.end() if entity else found + 1)
        ends.append(end or cursor)
    ends.reverse()
    dressed = [marked[start:end] for start, end in zip([cursor, *ends], ends, strict=False)]
    return marked[:cursor], dressed, marked[ends[-1] :]


def _padded_character(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]).ljust(len(entity[0]), "\0")
