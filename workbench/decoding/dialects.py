"""Where a runtime's own way of decoding plugs in.

This package decodes the usual way. A function that some engine does otherwise is marked with
`@varies_with`, which names the settings that switch to that engine's variant. The variant lives
in `dialect.py` in the runtime's folder. It is handed the usual function, and the same arguments:

    @fallback.gates_of.variant("no_speech_misread")
    def blind_gates(usual, request): ...

So the habits of several engines can be mixed, one setting at a time, which is how `explain` finds
the one that matters.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial, update_wrapper
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

from workbench.errors import InputError
from workbench.settings import Settings, spell

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Variant = TypeVar("Variant", bound=Callable[..., Any])

VARYING: list[Varying[..., Any]] = []


class Varying(Generic[Arguments, Result]):
    """A function and its table of variants. The first setting that is on has the first word."""

    def __init__(self, usual: Callable[Arguments, Result], switches: tuple[str, ...]) -> None:
        self.usual, self.switches = usual, switches
        self.variants: dict[str, Callable[..., Result]] = {}
        update_wrapper(self, usual)
        VARYING.append(self)

    def variant(self, switch: str) -> Callable[[Variant], Variant]:
        """Register a function for the runs in which this setting is not at its default."""
        if switch not in self.switches:
            raise ValueError(f"{self.usual.__name__} does not vary with {switch}.")

        def register(function: Variant) -> Variant:
            self.variants[switch] = function
            return function

        return register

    def has_variant(self, switch: str) -> bool:
        """A stored trace can need a dialect before any engine is named, so it is loaded here."""
        for module in _dialect_modules():
            if switch in self.variants:
                break
            import_module(module)
        return switch in self.variants

    def __call__(self, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        settings = _settings_among((*given, *named.values()))
        chosen: Callable[..., Result] = self.usual
        for switch in reversed(self.switches):
            if getattr(settings, switch) == getattr(Settings, switch):
                continue
            if self.has_variant(switch):
                chosen = partial(self.variants[switch], chosen)
            elif settings.applies(switch):
                raise InputError(
                    f"{switch}={spell(getattr(settings, switch))} is the way of a runtime whose "
                    "plug-in is not installed, so the reference cannot decode with it. Restore "
                    f"that runtime's folder, or set {switch}={spell(getattr(Settings, switch))}."
                )
        return chosen(*given, **named)


def varies_with(
    *switches: str,
) -> Callable[[Callable[Arguments, Result]], Varying[Arguments, Result]]:
    """Mark a function that takes `Settings`, or something that has them."""
    return lambda usual: Varying(usual, switches)


def _settings_among(arguments: tuple[Any, ...]) -> Settings:
    held = (getattr(argument, "settings", argument) for argument in arguments)
    return next(found for found in held if isinstance(found, Settings))


@cache
def _dialect_modules() -> list[str]:
    """Each runtime's `dialect.py`, those of the core before the plug-ins'."""
    files = sorted(Path(__file__).parents[1].glob("*/*/dialect.py"))
    return [f"workbench.{file.parent.parent.name}.{file.parent.name}.dialect" for file in files]
