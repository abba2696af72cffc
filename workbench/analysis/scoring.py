"""Word and character errors of a text against its reference."""

from __future__ import annotations

from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from workbench.analysis.normalising import Unit, scheme, units
from workbench.errors import InputError


@dataclass(frozen=True)
class Errors:
    """Counts that add up over a corpus. `length` is the reference's, after normalising."""

    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    length: int = 0
    unit: Unit = "word"

    @property
    def total(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        """WER or CER as a fraction. An empty reference has none."""
        return self.total / self.length if self.length else None

    def __add__(self, other: Errors) -> Errors:
        counted = [errors for errors in (self, other) if errors.length or errors.total]
        if len({errors.unit for errors in counted}) > 1:
            raise InputError("Word errors and character errors cannot be added.")
        return Errors(
            self.substitutions + other.substitutions,
            self.deletions + other.deletions,
            self.insertions + other.insertions,
            self.length + other.length,
            (counted or [other])[0].unit,
        )


def error_counts(
    reference: str, hypothesis: str, language: str | None = None, *, fold_chinese: bool = False
) -> Errors:
    """The fewest edits that turn `reference` into `hypothesis`, after Whisper's normalisers.

    With no `language`, the reference's script picks the unit, and ASCII is taken for English.
    `fold_chinese` makes a traditional character equal to its simplified form.

    >>> error_counts("Mr. Smith has twenty cats.", "mister smith had 20 cats").rate
    0.2
    """
    chosen = scheme(language, reference.strip() or hypothesis)
    said, written = units(reference, chosen, fold_chinese), units(hypothesis, chosen, fold_chinese)
    return edits(said, written, chosen)


def edits(said: list[str], written: list[str], scheme: str) -> Errors:
    """The same, for texts that are already normalised and split under `scheme`."""
    unit: Unit = "character" if scheme == "unspaced" else "word"
    if said == written:
        return Errors(length=len(said), unit=unit)
    tags = [edit[0] for edit in Levenshtein.editops(said, written).as_list()]
    return Errors(
        tags.count("replace"), tags.count("delete"), tags.count("insert"), len(said), unit
    )
