"""The rules around the weights, as one value."""

from workbench.settings.declaring import GROUPS
from workbench.settings.diff import Difference, differences
from workbench.settings.values import DECLARATIONS, Settings, plain, spell

__all__ = ["DECLARATIONS", "GROUPS", "Difference", "Settings", "differences", "plain", "spell"]
