"""How each kind of result shows itself in a notebook: one module each, with a `show`."""
