"""Progress bars, on stderr or in the notebook."""

from typing import Any


def bar(description: str, total: float | None, unit: str) -> Any:
    """A tqdm bar that shows only if the work takes a while, and clears itself after."""
    from tqdm.auto import tqdm

    counts = "{n:.0f}/{total:.0f}" if total else "{n:.0f}"
    layout = "{desc}: {bar} " + counts + " {unit} [{elapsed}]"
    return tqdm(desc=description, total=total, unit=unit, delay=2, leave=False, bar_format=layout)
