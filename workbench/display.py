"""The one hook that points upward, so that results show themselves in a notebook."""

import re
from importlib import import_module


class Displayable:
    """A result that Jupyter shows as HTML. `TwoWords` is drawn by views/cells/two_words.py."""

    def _repr_html_(self) -> str:
        name = re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()
        return str(import_module(f"workbench.views.cells.{name}").show(self))
