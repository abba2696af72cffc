"""`compare_setups`: how two ways of running Whisper differ, before any audio or model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.backends.setup import RECORDING, Setup
from workbench.display import Displayable
from workbench.errors import InputError, WorkbenchError
from workbench.settings import Difference, differences, plain, spell


@dataclass(frozen=True, repr=False)
class Setups(Displayable):
    """`settings` holds each effective setting that differs, whether or not anyone asked for it."""

    a: Setup
    b: Setup
    settings: tuple[Difference, ...]

    @property
    def everyday(self) -> list[Difference]:
        """The differences that have an effect, without the group "maths"."""
        return [d for d in self.settings if not d.inert and d.group != "maths"]

    def to_dict(self) -> dict[str, Any]:
        sides = {"a": self.a, "b": self.b}
        return {
            "settings": {
                d.name: {"a": plain(d.a), "b": plain(d.b), "inert": d.inert}
                | {"given_by": [side for side in sides if d.name in sides[side].options]}
                | {"route_on_a": self.a.reach(d.name, d.b).route}
                for d in self.settings
            }
        }

    def __repr__(self) -> str:
        def cell(setup: Setup, name: str) -> str:
            value = spell(getattr(setup.settings, name))
            return f"{value} (given)" if name in setup.options else value

        rows = [("setting", self.a.title, self.b.title)]
        rows += [(d.name, cell(self.a, d.name), cell(self.b, d.name)) for d in self.everyday]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if minor := [d.name for d in self.settings if d not in self.everyday]:
            lines.append(f"These differ too, in small details or to no effect: {', '.join(minor)}.")
        return "\n".join(lines) if self.settings else "No setting differs."


def compare_setups(a: str | Mapping[str, Any], b: str | Mapping[str, Any]) -> Setups:
    """The effective settings in which two set-ups differ, hidden defaults included.

    Each is a backend's name, or the keyword arguments of `trace`, of which `model` may be left out.

    >>> found = compare_setups("trtllm", {"backend": "faster-whisper", "beam_size": 1})
    >>> [(d.a, d.b) for d in found.settings if d.name == "max_new_tokens"]
    [(96, 224)]
    """
    first, second = _setup(a), _setup(b)
    return Setups(first, second, tuple(differences(first.settings, second.settings)))


def _setup(given: str | Mapping[str, Any]) -> Setup:
    given = {"backend": given} if isinstance(given, str) else given
    if not isinstance(given, Mapping) or "backend" not in given:
        raise InputError(
            'A set-up is a backend\'s name, or a mapping such as {"backend": "trtllm"}.'
        )
    arguments = {name: value for name, value in given.items() if name not in RECORDING}
    any_model = Setup.of(**{name: value for name, value in arguments.items() if name != "model"})
    try:
        return Setup.of(**arguments)
    except WorkbenchError as error:
        warnings.warn(f"{error} The settings shown are a multilingual model's.", stacklevel=3)
        return any_model
