"""The one hook that points upward, so that results show themselves in a notebook."""


class Displayable:
    """A result that Jupyter shows as HTML."""

    def _repr_html_(self) -> str:
        from workbench.views.notebook import show

        return show(self)
