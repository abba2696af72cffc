"""The runtimes. Each folder here is one, and registers its `Backend`."""

import pkgutil
from importlib import import_module

from workbench import plugins
from workbench.backends.base import BACKENDS, Backend
from workbench.errors import unknown

__all__ = ["BACKENDS", "backend_named"]


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
    return BACKENDS[name]


for _found in pkgutil.iter_modules(__path__):
    if _found.ispkg:
        import_module(f"{__name__}.{_found.name}")
plugins.load()
