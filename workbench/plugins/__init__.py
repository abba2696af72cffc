"""What plugs into the core: the tools for a corpus, and four more runtimes.

The core names none of these folders, and any of them can be deleted. It asks for a *part*, and
gets the module of that name from each folder that has one:

    (the folder itself)  registers a runtime
    commands             registers subcommands
    api                  its `__all__` joins the names of `workbench`
    views.plots          its `__all__` joins the names of `workbench.plots`
    verbs                has `takes(given)`, and its own `compare`, `report` and `stepper` for that
"""

import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any


def load(part: str = "") -> list[ModuleType]:
    """Import this part of every plug-in that has it. The other plug-ins are not imported."""
    folders = [found.name for found in pkgutil.iter_modules(__path__)]
    if not part:
        return [import_module(f"{__name__}.{folder}") for folder in folders]
    return [import_module(f"{__name__}.{f}.{part}") for f in folders if _has(f, part)]


def _has(folder: str, part: str) -> bool:
    path = Path(__file__).parent.joinpath(folder, *part.split("."))
    return path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()


def taking(*given: object) -> ModuleType | None:
    """The verbs of the plug-in that takes one of these, such as a kind of result that it made."""
    return next((verbs for verbs in load("verbs") if any(map(verbs.takes, given))), None)


def joined(
    package: str, own: Sequence[str], part: str, find_own: Callable[[str], Any] | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, which add the plug-ins' names to its `own`.

    `find_own` is for a package whose own names load lazily too.
    """

    def names() -> list[str]:
        return sorted([*own, *(name for module in load(part) for name in module.__all__)])

    def find(name: str) -> Any:
        if name == "__all__":
            return names()
        if find_own and name in own:
            return find_own(name)
        # `from package import module` asks here first, and must not start to load plug-ins.
        if name.isidentifier() and name[0] != "_" and not find_spec(f"{package}.{name}"):
            for module in load(part):
                if name in module.__all__:
                    return getattr(module, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, names
