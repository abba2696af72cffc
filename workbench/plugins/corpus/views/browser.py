"""A sweep's worst rows, or a bisection's clips, each one click from the stepper."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ipywidgets as widgets

from workbench.errors import WorkbenchError
from workbench.files import PathLike
from workbench.plugins.corpus.bisect.result import Bisection
from workbench.plugins.corpus.sweep import Sweep, as_sweep
from workbench.plugins.corpus.views.tables import (
    MISSING,
    clip_change,
    closes,
    percent,
    step_name,
)

_MOST_ROWS, _MOST_OF_A_STEP = 50, 10

Entry = tuple[tuple[int, ...], Sequence[str]]  # rows to open side by side, or none for a heading


def browser(given: Sweep | Bisection | PathLike, stepper: Callable[..., Any]) -> widgets.VBox:
    result = given if isinstance(given, Bisection) else as_sweep(given)
    if isinstance(result, Bisection):
        hint = "Open a clip to step through it before (A) and after (B) its step."
        sweep, entries = result.sweep, list(_changed(result))
        hint = hint if entries else "No step changes a clip."
    else:
        hint = "The worst rows come first. Open one to decode it step by step."
        sweep, entries = result, list(_worst(result))
    status, stage, lines = _text(hint), widgets.VBox(), []
    buttons: list[widgets.Button] = []

    def open_rows(clicked: widgets.Button, rows: tuple[int, ...]) -> None:
        for button in buttons:
            button.button_style = "primary" if button is clicked else ""
        status.value = "Decoding…"
        try:
            runs = list(map(sweep.trace, rows))
            stage.children = [stepper(*runs)]
        except WorkbenchError as error:
            stage.children, status.value = [], html.escape(str(error))
            return
        shown = sweep.rows.loc[list(rows)]
        same = [run.text for run in runs] == list(shown["text"])
        differs = "" if same else " It gave other text this time."
        settings = ", then under ".join(shown["setting"])
        status.value = html.escape(f"{shown['clip'].iloc[0]} under {settings}.{differs}")

    for rows, facts in entries:
        words = _text(" · ".join(facts))
        if not rows:
            words.value = f"<b>{words.value}</b>"
            lines.append(widgets.HBox([words], layout={"flex": "0 0 auto"}))
            continue
        title = f"Open row {rows[0]}" if len(rows) == 1 else "Open"
        buttons.append(widgets.Button(description=title, layout={"flex": "0 0 10em"}))
        buttons[-1].on_click(lambda button, rows=rows: open_rows(button, rows))
        lines.append(widgets.HBox([buttons[-1], words], layout={"flex": "0 0 auto"}))
    listing = widgets.VBox(lines, layout={"max_height": "15em", "overflow": "hidden auto"})
    return widgets.VBox([listing, status, stage])


def _text(words: str) -> widgets.HTML:
    return widgets.HTML(html.escape(words)).add_class("tex2jax_ignore").add_class("mathjax_ignore")


def _worst(sweep: Sweep) -> Iterator[Entry]:
    for row, line in sweep.worst.head(_MOST_ROWS).iterrows():
        rate, checked = percent(line["error_rate"]), ", ".join(line["checked"].split())
        facts = [line["clip"], line["setting"], line["findings"] or f"no findings ({checked})"]
        facts += [f"{rate} errors"] if rate != MISSING else []
        yield (row,), [*facts, line["evidence"]]


def _changed(found: Bisection) -> Iterator[Entry]:
    for share in found.shares:
        if not share.clips.empty:
            yield (), [step_name(share), f"closes {closes(share)}", share.evidence]
        for clip in share.clips.head(_MOST_OF_A_STEP).itertuples():
            yield (clip.row_before, clip.row_after), [clip.clip, clip_change(clip)]
