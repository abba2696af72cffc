"""The types of value that a setting can take: how each is checked and read from text."""

from __future__ import annotations

import contextlib
import json
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.errors import InputError, unknown
from workbench.languages import CODES, language_code


class Kind:
    """`coerce` returns the one hashable form of a value, or raises TypeError."""

    expects = ""

    def coerce(self, value: Any) -> Any:
        raise NotImplementedError

    def parse(self, text: str) -> Any:
        """The value that `--set KEY=text` means, not yet checked."""
        with contextlib.suppress(ValueError):
            return json.loads({"True": "true", "False": "false"}.get(text, text))
        with contextlib.suppress(ValueError):
            return float(text)
        return text

    def check(self, name: str, value: Any) -> Any:
        try:
            return self.coerce(value)
        except TypeError:
            raise InputError(f"{name} must be {self.expects}, not {value!r}.") from None


def _require(condition: object) -> None:
    if not condition:
        raise TypeError


class Flag(Kind):
    expects = "true or false"

    def coerce(self, value: Any) -> bool:
        _require(isinstance(value, numbers.Integral | bool) and value in (0, 1))
        return bool(value)


@dataclass
class Number(Kind):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False

    def __post_init__(self) -> None:
        self.expects = "a whole number" if self.whole else "a number"
        if self.high < math.inf:
            self.expects += f" from {self.low} to {self.high}"
        elif self.low > -math.inf:
            self.expects += f" of at least {self.low}"

    def coerce(self, value: Any) -> float:
        _require(isinstance(value, numbers.Real) and not isinstance(value, bool))
        _require(math.isfinite(value) and self.low <= value <= self.high)
        _require(not self.whole or value == int(value))
        return int(value) if self.whole else float(value)


class Text(Kind):
    expects = "text"

    def coerce(self, value: Any) -> Any:
        _require(isinstance(value, str) and not any("\ud800" <= c <= "\udfff" for c in value))
        return value

    def parse(self, text: str) -> Any:
        return text


class Choice(Text):
    def __init__(self, what: str, *choices: str) -> None:
        self.what, self.choices = what, choices
        self.expects = f"one of {', '.join(choices)}"

    def coerce(self, value: Any) -> str:
        if super().coerce(value) not in self.choices:
            raise unknown(self.what, value, self.choices)
        return str(value)


class Language(Choice):
    def __init__(self) -> None:
        super().__init__("language", *CODES)
        self.expects = "a language code such as en or zh"

    def coerce(self, value: Any) -> str:
        return language_code(Text().coerce(value))


@dataclass
class Several(Kind):
    """A list of numbers. One number stands for a list of one, and `0,0.2` is read as a list."""

    item: Number
    least: int = 0
    tidy: Callable[[Iterable[Any]], Iterable[Any]] = tuple

    def __post_init__(self) -> None:
        self.expects = f"a list in which each item is {self.item.expects}"

    def coerce(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = [self.item.parse(part.strip()) for part in value.split(",") if part.strip()]
        if value is None:
            value = []
        items = list(value) if isinstance(value, Iterable) else [value]
        _require(len(items) >= self.least)
        return tuple(self.tidy(map(self.item.coerce, items)))


class TextOrIds(Text):
    expects = "text or a list of token ids"

    def coerce(self, value: Any) -> str | tuple[int, ...]:
        if isinstance(value, str):
            return str(super().coerce(value))
        return Several(Number(0, whole=True)).coerce(value)


@dataclass
class Fields(Kind):
    """A small mapping with known keys, kept as sorted pairs."""

    what: str
    kinds: Mapping[str, Kind]
    expects = 'a mapping such as {"threshold": 0.5}'

    def coerce(self, value: Any) -> tuple[tuple[str, Any], ...]:
        _require(value is None or isinstance(value, Mapping | tuple | list))
        pairs = dict(value or {})
        for key in pairs.keys() - self.kinds.keys():
            raise unknown(self.what, key, self.kinds)
        given = sorted((key, v) for key, v in pairs.items() if v not in (None, math.inf))
        return tuple((key, self.kinds[key].check(key, v)) for key, v in given)


@dataclass
class Optional(Kind):
    kind: Kind

    def __post_init__(self) -> None:
        self.expects = f"{self.kind.expects}, or null"

    def coerce(self, value: Any) -> Any:
        return None if value is None else self.kind.coerce(value)

    def parse(self, text: str) -> Any:
        return None if text == "null" else self.kind.parse(text)
