"""Which language a text is written in."""

from __future__ import annotations

from workbench.languages import NAMES
from workbench.text.scripts import script_of

_CLEARLY = 6  # nats by which a text's likeliest language leads the next
# Common in English, and not words of the other large languages in Latin script.
_ENGLISH = "the and that with this you it they have from which were are not he she his what would"
_ENGLISH_WORDS = frozenset(_ENGLISH.split())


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
