"""The results of a corpus as tables, plots, pages and a widget."""
