"""Results as HTML. Every value passes through Jinja's escaping."""

from __future__ import annotations

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from workbench.analysis.findings import clock
from workbench.analysis.symptoms import folded
from workbench.analysis.symptoms.fallback import gate_words
from workbench.settings import DECLARATIONS, spell
from workbench.text.quoting import closing, opening
from workbench.views import runs, tables
from workbench.views.account import AccountView
from workbench.views.focus import Focus
from workbench.views.sound import player


@cache
def environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader("workbench.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {
        "clock": clock,
        "number": tables.number,
        "spell": spell,
        "opening": opening,
        "closing": closing,
    }
    jinja.globals |= {
        "RunView": runs.RunView,
        "PairView": runs.PairView,
        "AccountView": AccountView,
        "Focus": Focus,
        "rule_name": tables.rule_name,
        "headline": runs.headline,
        "tooltip": tables.tooltip,
        "declarations": DECLARATIONS,
        "folded": folded,
        "gate_words": gate_words,
        "overview_picture": runs.overview_picture,
        "player": player,
        "step_rows": tables.step_rows,
        "token_cells": tables.token_cells,
    }
    return jinja


@cache
def environment_with(package: str) -> Environment:
    """For a plug-in: the same, with the templates of its `package` beside these."""
    core = environment()
    assert core.loader
    return core.overlay(loader=ChoiceLoader([PackageLoader(package), core.loader]))


def cell(result: object) -> str:
    """A result in a notebook. Its template has it under the name of its class."""
    name = type(result).__name__.lower()
    return render(f"cells/{name}.html", **{name: result})


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)
