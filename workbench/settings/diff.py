"""Where two `Settings` differ."""

from dataclasses import dataclass
from typing import Any

from workbench.settings.values import DECLARATIONS, Settings


@dataclass(frozen=True)
class Difference:
    """One setting's two values. It is `inert` when it has no effect on either side."""

    name: str
    a: Any
    b: Any
    inert: bool

    @property
    def group(self) -> str:
        return DECLARATIONS[self.name].group

    @property
    def help(self) -> str:
        return DECLARATIONS[self.name].help


def differences(a: Settings, b: Settings) -> list[Difference]:
    return [
        Difference(
            name, getattr(a, name), getattr(b, name), not (a.applies(name) or b.applies(name))
        )
        for name in DECLARATIONS
        if getattr(a, name) != getattr(b, name)
    ]
