"""A sweep's worst rows, each one click from the stepper."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.corpus.results import Sweep
from workbench.errors import WorkbenchError
from workbench.traces import Trace
from workbench.views.sweep_tables import MISSING, percent

_MOST_ROWS = 50


def browser(sweep: Sweep, stepper: Callable[[Trace], Any]) -> widgets.VBox:
    status = widgets.HTML("The worst rows come first. Open one to decode it step by step.")
    stage, lines = widgets.VBox(), []
    buttons: dict[int, widgets.Button] = {}
    status.add_class("tex2jax_ignore").add_class("mathjax_ignore")

    def open_row(row: int) -> None:
        for number, button in buttons.items():
            button.button_style = "primary" if number == row else ""
        status.value = f"Decoding row {row}…"
        try:
            run = sweep.trace(row)
            stage.children = [stepper(run)]
        except WorkbenchError as error:
            stage.children, status.value = [], html.escape(str(error))
            return
        line = sweep.rows.loc[row]
        differs = "" if run.text == line["text"] else " It gave other text this time."
        status.value = html.escape(f"Row {row}: {line['clip']} under {line['setting']}.{differs}")

    for row, line in sweep.worst.head(_MOST_ROWS).iterrows():
        buttons[row] = widgets.Button(description=f"Open row {row}", layout={"flex": "0 0 10em"})
        buttons[row].on_click(lambda _, row=row: open_row(row))
        rate = percent(line["error_rate"])
        facts = [line["clip"], line["setting"], line["findings"] or "no findings"]
        facts += [f"{rate} errors"] if rate != MISSING else []
        words = widgets.HTML(html.escape(" · ".join([*facts, line["evidence"]])))
        words.add_class("tex2jax_ignore").add_class("mathjax_ignore")
        lines.append(widgets.HBox([buttons[row], words], layout={"flex": "0 0 auto"}))
    listing = widgets.VBox(lines, layout={"max_height": "15em", "overflow": "hidden auto"})
    return widgets.VBox([listing, status, stage])
