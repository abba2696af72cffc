"""The rules around the weights, as one value."""

from workbench.settings.values import (
    DECLARATIONS,
    GROUPS,
    Difference,
    Settings,
    differences,
    plain,
    spell,
)

__all__ = ["DECLARATIONS", "GROUPS", "Difference", "Settings", "differences", "plain", "spell"]
