"""The names that this plug-in adds to `workbench`."""

from workbench.plugins.corpus.bisect import bisect
from workbench.plugins.corpus.sweep import load_sweep, sweep
from workbench.plugins.corpus.triage import triage

__all__ = ["bisect", "load_sweep", "sweep", "triage"]
