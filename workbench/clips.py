"""The clips that ship with the package."""

from pathlib import Path

from workbench.errors import unknown

_PACKAGE = Path(__file__).parent
# A wheel carries data/ inside the package; a checkout has it beside the package.
FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


def bundled_names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.flac"))


def bundled(name: str) -> Path:
    """The path of a bundled clip.

    >>> bundled("two-talkers").name
    'two-talkers.flac'
    """
    if name not in bundled_names():
        raise unknown("bundled clip", name, bundled_names())
    return FOLDER / f"{name}.flac"
