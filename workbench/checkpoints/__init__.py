"""Finding and reading models."""

from workbench.checkpoints.folder import Checkpoint, open_checkpoint

__all__ = ["Checkpoint", "open_checkpoint"]
