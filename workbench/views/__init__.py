"""Plots, pages and widgets. They show what other layers computed."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach(__name__, ["plots"])
