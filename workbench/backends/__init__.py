"""The runtimes. Each folder here is one, and registers its `Backend`, as a plug-in may."""

import functools
import pkgutil
from collections.abc import Iterator, Mapping
from importlib import import_module

from workbench import plugins
from workbench.backends.base import REGISTERED, Backend
from workbench.errors import unknown

__all__ = ["BACKENDS", "backend_named"]


@functools.cache
def _load_core() -> None:
    for found in pkgutil.iter_modules(__path__):
        if found.ispkg:
            import_module(f"{__name__}.{found.name}")


class _Backends(Mapping[str, Backend]):
    """Every runtime by its name. The plug-ins are imported only when the core has no answer."""

    def __getitem__(self, name: str) -> Backend:
        _load_core()
        if name not in REGISTERED:
            plugins.load()
        return REGISTERED[name]

    def __iter__(self) -> Iterator[str]:
        _load_core()
        plugins.load()
        return iter(sorted(REGISTERED))

    def __len__(self) -> int:
        return sum(1 for _ in self)


BACKENDS: Mapping[str, Backend] = _Backends()


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
    return BACKENDS[name]
