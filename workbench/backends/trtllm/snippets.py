"""Fixes, written in TensorRT-LLM's own options."""

from workbench.backends.declaration import Change
from workbench.settings import Settings


def needs_rebuild(settings: Settings, profile: str) -> str | None:
    return None


def snippet(change: Change) -> str | None:
    return None
