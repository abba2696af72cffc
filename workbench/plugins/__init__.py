"""What plugs into the core: the tools for a corpus, and four more runtimes.

Each folder here registers itself when it is imported, and any of them can be deleted.
"""

import pkgutil
from importlib import import_module


def load() -> None:
    """Import every plug-in, so that it is registered."""
    for found in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{found.name}")
