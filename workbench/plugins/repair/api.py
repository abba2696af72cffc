"""The names that this plug-in adds to `workbench`."""

from workbench.plugins.repair.result import repair

__all__ = ["repair"]
