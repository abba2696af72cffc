"""Results as HTML. Every value passes through Jinja's escaping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from workbench.analysis.comparison import Comparison
from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.symptoms import Expected
from workbench.analysis.symptoms.fallback import gate_words
from workbench.settings import DECLARATIONS, spell
from workbench.traces import Trace
from workbench.traces.values import nearest_window
from workbench.views import tables
from workbench.views.focus import Focus, first_difference
from workbench.views.timeline import Timeline, clock

_MOST_WINDOWS = 3  # of a long recording, shown step by step


@dataclass(frozen=True)
class RunView:
    """A run as a page presents it."""

    name: str  # "A", "B" or ""
    trace: Trace
    findings: Inspection
    stretches: Sequence[tables.Stretch]

    @classmethod
    def alone(cls, trace: Trace, name: str = "", expected: Expected | None = None) -> RunView:
        findings = inspected(trace, expected)
        return cls(name, trace, findings, tables.stretches(trace, findings))

    @classmethod
    def pair(cls, c: Comparison) -> list[RunView]:
        return [
            cls(
                "A",
                c.a,
                c.inspections[0],
                tables.stretches(c.a, c.findings_a, [p.a for p in c.partings]),
            ),
            cls(
                "B",
                c.b,
                c.inspections[1],
                tables.stretches(c.b, c.findings_b, [p.b for p in c.partings]),
            ),
        ]

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.trace, self.findings)

    @property
    def state(self) -> str:
        return self.findings.state

    @property
    def windows(self) -> list[int]:
        """The windows most worth showing: those with the gravest findings, or else the first."""
        flagged = dict.fromkeys(f.window for f in self.findings if f.window is not None)
        return (
            sorted(list(flagged)[:_MOST_WINDOWS])
            or list(range(len(self.trace.windows)))[:_MOST_WINDOWS]
        )

    @property
    def focuses(self) -> list[Focus]:
        """In those windows, the first attempt and the kept one."""
        pairs = ((Focus.on(self.trace, w, 0), Focus.on(self.trace, w)) for w in self.windows)
        return list(dict.fromkeys(focus for pair in pairs for focus in pair if focus.chosen))

    @cached_property
    def attempts(self) -> list[Focus]:
        windows = enumerate(self.trace.windows)
        return [
            Focus.on(self.trace, w, a) for w, window in windows for a in range(len(window.attempts))
        ]


def overlaid(runs: Sequence[RunView]) -> tuple[Focus, Focus] | None:
    """The kept attempts to lay over each other: A's gravest window, and B's nearest in time."""
    if len(runs) != 2 or not all(run.trace.windows for run in runs):
        return None
    lead = 0 if runs[0].findings or not runs[1].findings else 1
    flagged = [f.window for f in runs[lead].findings if f.window is not None]
    time = runs[lead].trace.windows[flagged[0] if flagged else 0].start
    a, b = (Focus.on(run.trace, nearest_window(run.trace, time)) for run in runs)
    return (a, b) if a.chosen and b.chosen else None


def difference_in(focus: Focus, side: str, pair: tuple[Focus, Focus] | None) -> int | None:
    """Where an attempt first differs from the other side, if it is of the overlaid window."""
    if pair and focus.window_index == pair[side == "B"].window_index:
        return first_difference(focus, pair[side != "B"])
    return None


def overview_png(focus: Focus, side: str, difference: int | None) -> str:
    from matplotlib.figure import Figure

    from workbench.views.plots import figures, panels

    look = panels.Look(panels.SIDES.get(side, panels.SIDES["A"]), difference)
    return figures.png(figures.draw_overview(Figure(), focus, look))


def overlay_png(pair: tuple[Focus, Focus], difference: int | None) -> str:
    from matplotlib.figure import Figure

    from workbench.views.plots import figures

    return figures.png(figures.draw_overlay(Figure(), *pair, difference))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("workbench.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"clock": clock, "number": tables.number, "spell": spell}
    environment.globals |= {
        "RunView": RunView,
        "sweep_tables": _sweep_tables,
        "tooltip": tables.tooltip,
        "declarations": DECLARATIONS,
        "difference_in": difference_in,
        "first_difference": first_difference,
        "gate_words": gate_words,
        "overlaid": overlaid,
        "overlay_png": overlay_png,
        "overview_png": overview_png,
        "step_rows": tables.step_rows,
        "token_cells": tables.token_cells,
    }
    return environment


def cell(result: object) -> str:
    """A result in a notebook. Its template has it under the name of its class."""
    name = type(result).__name__.lower()
    return render(f"cells/{name}.html", **{name: result})


def _sweep_tables() -> ModuleType:
    """Imported when a template asks, since it loads pandas."""
    return import_module("workbench.views.sweep_tables")


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
