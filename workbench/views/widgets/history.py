"""One line of the bench's history: what ran, what is wrong with it, and why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.analysis.comparison import mismatches
from workbench.analysis.inspection import inspected
from workbench.audio import Audio
from workbench.errors import InputError
from workbench.experiments.explain.result import Explanation
from workbench.traces import Trace
from workbench.views.pages import render
from workbench.views.report.data import Named
from workbench.views.runs import RunView
from workbench.views.widgets.controls import BenchSide


@dataclass(eq=False)
class Entry:
    clip: Audio | None
    setups: dict[str, BenchSide]
    traces: dict[str, Trace]
    label: str
    before: dict[str, Trace]  # for a side that was changed on the same clip, what it gave before
    explanation: Explanation | None = None

    @cached_property
    def runs(self) -> list[RunView]:
        return RunView.several(list(self.traces.values()), list(self.traces))

    @property
    def line(self) -> str:
        return f"{self.label} → " + "; ".join(f"{run.name} {run.state}" for run in self.runs)

    @property
    def _ranked(self) -> list[RunView]:
        """The side that fails first."""
        return sorted(self.runs, key=lambda run: not any(f.harms_text for f in run.findings))

    @property
    def awaits_explanation(self) -> bool:
        worst = self._ranked[0]
        fails = any(finding.harms_text for finding in worst.findings)
        return fails and not self.explanation and bool(self.clip and worst.trace.backend)

    def explained(self) -> Explanation:
        from workbench.experiments.explain.investigation import explain

        bad, *others = (run.trace for run in self._ranked)
        good = next((run for run in others if run.backend and not mismatches(bad, run)), None)
        return explain(bad, good, audio=self.clip)

    def explain_with(self, explanation: Explanation) -> None:
        self.explanation = explanation
        vars(self).pop("shown", None)

    def fix(self, index: int) -> tuple[str, Mapping[str, Any]]:
        """The side that a fix is for, and its settings."""
        fixes = self.explanation.fixes if self.explanation else []
        if index not in range(len(fixes)):
            raise InputError("There is no such fix. Press Explain first.")
        return self._ranked[0].name, fixes[index].settings

    def subjects(self) -> dict[str, Named]:
        """What can be exported, the likeliest first."""
        both = {" and ".join(self.traces): Named(self.traces)}
        steps = {
            f"{side} before and {side}": Named({f"{side} before": old, side: self.traces[side]})
            for side, old in self.before.items()
        }
        states = {run.name: run.state for run in self.runs}
        turned = any(inspected(old).state != states[side] for side, old in self.before.items())
        others = steps | both if turned else both | steps
        if (why := self.explanation) is None:
            return others
        sides = zip(self._ranked, filter(None, (why.bad, why.good)), strict=False)
        return {"the explanation": Named({run.name: t for run, t in sides}, why)} | others

    @cached_property
    def shown(self) -> dict[str, Any]:
        """What the page is sent."""
        why, traces = self.explanation, list(self.traces.values())
        caveats = mismatches(*traces) if len(traces) == 2 else []
        return {
            "clip": self.clip.name if self.clip else "saved traces",
            "wrong": render("opening.html", runs=self.runs, caveats=caveats),
            "why": why and why._repr_html_(),
            "matters": list(why.cause) if why else [],
            "fixes": [],
        }
