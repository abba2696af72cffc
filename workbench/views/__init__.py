"""Plots, pages and widgets. They show what other layers computed."""
