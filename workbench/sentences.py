"""A sentence is a template and its values, so that it is renamed and redacted before it is text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

LEFT_OUT = "(left out)"


@dataclass(frozen=True)
class Private:
    """A value that may hold the user's text, a path or a prompt."""

    value: object
    instead: str = LEFT_OUT  # what a redacted report says in its place


class Sentence(str):
    """A `str` that remembers how it was put together.

    In the template, `{A}` and `{B}` are the names of the first run and the second, unless they are
    given as values. A value can be `Private`, or a `Sentence` itself. Any other value is taken to
    be harmless. Text from outside goes in as a value, and never into the template.

    >>> said = Sentence("{A} has {words} where {B} has none.", words=Private("“plan A”"))
    >>> said
    'A has “plan A” where B has none.'
    >>> said.rendered(names=("B", "B before"), redact=True)
    'B has (left out) where B before has none.'
    """

    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, **values: Any) -> Sentence:
        sentence = super().__new__(cls, _filled(template, values, ("A", "B"), redact=False))
        sentence.template, sentence.values = template, values
        return sentence

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        """A copy is made from the template. The text would be read as one, braces and all."""
        return (self.template,), self.values

    def rendered(self, names: Sequence[str] = ("A", "B"), redact: bool = False) -> str:
        return _filled(self.template, self.values, names, redact)


def _filled(template: str, values: dict[str, Any], names: Sequence[str], redact: bool) -> str:
    def shown(value: object) -> object:
        if isinstance(value, Private):
            return value.instead if redact else shown(value.value)
        return value.rendered(names, redact) if isinstance(value, Sentence) else value

    fields = {"A": names[0], "B": names[1]} | {key: shown(each) for key, each in values.items()}
    return template.format_map(fields)


def joined(parts: Iterable[object], separator: str = " ") -> Sentence:
    """Like `str.join`, which would forget what is marked in the parts. So would `+`."""
    values = {f"part{index}": part for index, part in enumerate(parts)}
    template = "{separator}".join(f"{{{key}}}" for key in values)
    return Sentence(template, separator=separator, **values)


def renamed(text: str, names: Sequence[str]) -> str:
    """With these names for the runs A and B. A plain string names no run."""
    return text.rendered(names) if isinstance(text, Sentence) else text
