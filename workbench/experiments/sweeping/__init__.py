"""Many clips: decoded under many settings (`sweep`), or judged by their text alone (`triage`)."""

from workbench.experiments.sweeping.running import sweep
from workbench.experiments.sweeping.triaging import triage

__all__ = ["sweep", "triage"]
