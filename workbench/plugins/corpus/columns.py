"""Which of a manifest's columns is taken for what."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from workbench.errors import InputError
from workbench.text.tables import COLUMNS, TIMES, column_named, places, words_of

Taken = Mapping[str, str]  # for each role, the name of its column

_ROLE_NAMES = {"text": "reference", "offset": "start"}
_SURELY_REFERENCE = re.compile(r"ref|ground")
_LIKE_REFERENCE = re.compile(
    r"refs?|references?|truth|groundtruth|gt|gold|labels?|targets?|expected|transcripts?"
    r"|transcriptions?|sentences?|texts?|captions?|参考.*|.*文本|标注"
)
_LIKE_TIME = re.compile(
    r"(start|end|begin|stop|onset|offset|duration)(s|time)?\d*|from|to|timestamps?|t[01]|[开结起].*"
)
_ABOUT_SOMETHING = {"id", "domain", "lang", "language", "len", "length", "count", "wer", "cer"}
_OF_THE_MODEL = {"pred", "predicted", "prediction", "hyp", "hypothesis"}


@lru_cache(maxsize=64)
def taken_from(header: tuple[str, ...]) -> dict[str, int]:
    """Beside a column named as the reference, a plain `text` is the prediction, as in rows.csv."""
    where = dict(places(header))
    texts = sorted(
        (column.preference, index)
        for index, column in enumerate(map(column_named, header))
        if column and column.role == "text"
    )
    sure = [i for _, i in texts if any(map(_SURELY_REFERENCE.match, words_of(header[i])))]
    if sure:
        where["text"] = sure[0]
        if others := [index for _, index in texts if index not in sure]:
            where.setdefault("prediction", others[0])
    return where


def missing(source: str, needed: str, found: Iterable[str]) -> InputError:
    names = ", ".join(COLUMNS[needed].split()[:3])
    listed = ", ".join(f"{name!r:.40}" for name in list(found)[:12])
    return InputError(f"{source} has no {needed} column. Name it one of {names}; it has {listed}.")


def in_words(taken: Taken) -> str:
    """As in "Columns: path from “wav”, reference from “sentence”."."""
    parts = (
        f"{_ROLE_NAMES.get(role, role)} from “{taken[role].strip()}”"
        for role in COLUMNS
        if role in taken
    )
    return f"Columns: {', '.join(parts)}." + " There is no reference." * ("text" not in taken)


def doubts(header: Iterable[str], used: set[str], taken: Taken, needed: str) -> Iterator[str]:
    """A sentence for each column that was left out, and looks like one that would matter."""
    roles = taken.keys() & TIMES
    if needed == "path":
        timed = "offset" in roles and len(roles) > 1
    else:
        timed = "duration" in roles or "end" in roles
    for name in header:
        words = set(words_of(name))
        if name in used or words & _ABOUT_SOMETHING:
            continue
        if any(map(_LIKE_REFERENCE.fullmatch, words)) and not words & _OF_THE_MODEL:
            other = f"; “{taken['text'].strip()}” was taken" if "text" in taken else ""
            yield (
                f"The column “{name}” looks like a reference, and was left out{other}. "
                "To use it, name it “reference”."
            )
        elif any(map(_LIKE_TIME.fullmatch, words)) and not timed:
            yield (
                f"The column “{name}” looks like a time, and was left out. To use it, name it "
                "“start”, “end” or “duration”, with “(ms)” if it is not in seconds."
            )
