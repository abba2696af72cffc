"""The one hook that points upward, so that results show themselves in a notebook."""

from importlib import import_module


class Displayable:
    """A result that Jupyter shows as HTML, from the template views/templates/cells/NAME.html."""

    def _repr_html_(self) -> str:
        return str(import_module("workbench.views.pages").cell(self))
