"""A repair in words, as a report, and as a list in a notebook whose edits can be rejected."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.analysis.findings import clock
from workbench.files import PathLike, replacing, writable
from workbench.text.quoting import quoted
from workbench.views import pages
from workbench.views.fonts import embedded_font
from workbench.views.sound import player

if TYPE_CHECKING:
    from workbench.plugins.repair.draft import Edit
    from workbench.plugins.repair.result import Repair

_QUOTED = 160  # characters of an edit's text in the terminal


def headline(mended: Repair) -> str:
    count, faults = len(mended.edits), sum(finding.harms_text for finding in mended.left)
    if not count and not faults:
        return "The audio shows no fault to mend, so the text is unchanged."
    made = {0: "No edit was made", 1: "1 edit was made"}.get(count, f"{count} edits were made")
    if not faults:
        return f"{made}."
    return f"{made}, and {faults} {'fault' if faults == 1 else 'faults'} could not be mended."


def action(edit: Edit) -> str:
    if edit._times:
        return "moved" if len(edit._times) == 1 else f"{len(edit._times)} cues moved"
    if edit.before and edit.after:
        return "heard again"
    return "put in" if edit.after else "taken out"


def when(edit: Edit) -> str:
    return f"{clock(edit.seconds)} to {clock(edit.until)}"


def edit_lines(edit: Edit) -> list[str]:
    lines = [f"{when(edit)}, {action(edit)} ({edit.kind})"]
    for sign, text in (("-", edit.before), ("+", edit.after)):
        if text:
            lines.append(f"  {sign} {text if edit._times else quoted(text, _QUOTED)}")
    return lines


def closing_words(mended: Repair) -> list[str]:
    """What the repair does not show."""
    words = ["Single misheard words are never changed."]
    if mended._estimate:
        words.append(mended._estimate.sentence)
    advice = "A model larger than the one that wrote the text is the cheap way to a better repair."
    return [" ".join(words), f"{mended.model} listened. {advice}"]


def _render(mended: Repair, **values: Any) -> str:
    return (
        pages.environment_with(str(__package__))
        .get_template("repair.html")
        .render(
            mended=mended,
            headline=headline(mended),
            closing_words=closing_words(mended),
            action=action,
            when=when,
            player=player,
            **values,
        )
    )


def write(mended: Repair, path: PathLike) -> Path:
    file = writable(path, keep=mended._inputs, suffixes=(".html", ".htm"))
    body = _render(mended, part="page")
    title = f"a repair of {mended.recording.name}"
    page = pages.render("report.html", body=body, title=title, font=embedded_font(body))
    with replacing(file) as stream:
        stream.write(page.encode(errors="replace"))
    return file


def in_notebook(mended: Repair) -> dict[str, Any]:
    """The widget, and the same list as HTML for a viewer that has no kernel."""
    bundle = {"text/plain": repr(mended), "text/html": _render(mended, part="cell")}
    if mended.edits and find_spec("ipywidgets"):
        bundle = review(mended)._repr_mimebundle_() | bundle
    return bundle


def review(mended: Repair) -> Any:
    """Each edit with its audio, and a box to tick that sets its `accepted`."""
    import ipywidgets

    def row(edit: Edit) -> Any:
        box = ipywidgets.Checkbox(edit.accepted, description="Accept", indent=False)
        box.layout = {"flex": "0 0 6em", "margin": "1em 0 0"}
        box.observe(lambda change: setattr(edit, "accepted", change.new), "value")
        html = _render(mended, part="edit", edit=edit)
        return ipywidgets.HBox([box, ipywidgets.HTML(html, layout={"flex": "1", "min_width": "0"})])

    opening, rest = (_render(mended, part=part) for part in ("opening", "rest"))
    return ipywidgets.VBox(
        [ipywidgets.HTML(opening), *map(row, mended.edits), ipywidgets.HTML(rest)]
    )
