"""One line of the bench's history: what ran, what is wrong with it, and why."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.analysis.comparison import mismatches
from workbench.analysis.inspection import inspected
from workbench.audio import Audio
from workbench.errors import InputError
from workbench.experiments.explain.result import Explanation
from workbench.traces import Trace
from workbench.views.account import AccountView, FixView
from workbench.views.names import renamed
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
    account: AccountView | None = None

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

    def explained(self, on_verdict: Callable[[str], object]) -> Explanation:
        """`on_verdict` is given the headline as soon as it is known."""
        from workbench.experiments.diagnose import diagnose
        from workbench.experiments.explain.investigation import explain

        worst, *others = self._ranked
        bad, setup = worst.trace, self.setups[worst.name].setup
        if bad.backend is None and self.clip and setup.model:
            language = {k: v for k, v in setup.options.items() if k == "language"}
            return diagnose(self.clip, bad, model=setup.model, device=setup.device, **language)
        good = next((run.trace for run in others if run.trace.backend), None)
        if good and good.audio and bad.audio and good.audio.same_as(bad.audio) is False:
            good = None
        names = (worst.name, "B" if worst.name == "A" else "A")
        return explain(
            bad, good, device=setup.device, on_verdict=lambda said: on_verdict(renamed(said, names))
        )

    def explain_with(self, explanation: Explanation) -> None:
        self.explanation = explanation
        self.account = AccountView.of(explanation, [run.name for run in self._ranked])
        vars(self).pop("shown", None)

    def _obstacle(self, fix: FixView) -> str | None:
        """Why the bench cannot apply a fix, if it cannot."""
        if fix.settings is None:
            return "It is code around your call, and no setting, so the bench cannot apply it."
        if self._ranked[0].trace.backend is None:
            return "It is for the set-up that seems to have written the transcript."
        return None

    def fix(self, index: int) -> tuple[str, Mapping[str, Any]]:
        """The side that a fix is for, and its settings."""
        fixes = self.account.fixes if self.account else []
        if index not in range(len(fixes)):
            raise InputError("There is no such fix. Press Explain first.")
        if obstacle := self._obstacle(fixes[index]):
            raise InputError(obstacle)
        return self._ranked[0].name, fixes[index].settings or {}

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
        if self.account is None:
            return others
        explained = Named({run.name: run.trace for run in self.account.runs}, self.explanation)
        return {"the explanation": explained} | others

    @cached_property
    def shown(self) -> dict[str, Any]:
        """What the page is sent."""
        account, traces = self.account, list(self.traces.values())
        told = {run.name: run for run in account.runs} if account else {}
        runs = [*told.values(), *(run for run in self.runs if run.name not in told)]
        caveats = mismatches(*traces) if len(traces) == 2 else []
        fixes = account.fixes if account else []
        cause = [each.name for each in account.cause] if account else []
        return {
            "clip": self.clip.name if self.clip else "saved traces",
            "account": render("bench.html", runs=runs, caveats=caveats, account=account),
            "explained": account is not None,
            "matters": cause + [name for fix in fixes[:1] for name in fix.settings or ()],
            "fixes": [{"code": fix.code, "obstacle": self._obstacle(fix)} for fix in fixes],
        }
