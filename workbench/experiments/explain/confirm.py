"""The deciding experiments again on each real engine that is here, or a script for it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from workbench.checkpoints.hub import repository
from workbench.errors import InputError, WorkbenchError
from workbench.experiments.causes import changed, given
from workbench.experiments.explain import wording
from workbench.experiments.explain.fixes import FixSearch, ranked
from workbench.experiments.explain.search import CauseSearch
from workbench.experiments.explain.side import Side
from workbench.experiments.explain.trials import first_attempt
from workbench.experiments.explain.verdict import REMOVED, RESTORED, TOP_FIX, Observation, decide
from workbench.settings import Settings

_TRIES = 3  # if the engine refutes a cause or a fix, the next one is tried


@dataclass
class Confirmation:
    search: CauseSearch
    a: Side
    b: Side | None

    def flips(self) -> tuple[Settings | None, Settings | None]:
        """A without the cause, and B with it."""
        log = self.search.log
        verdict = decide(log)
        if verdict.ground == "retry" and self.b and log.rejection:
            return log.rejection.protected, first_attempt(self.b.settings)
        if verdict.kind != "setting":
            return None, None
        if verdict.ground == "both ways" and self.search.compared:
            ours, theirs = self.search.compared
            return verdict.proofs[0].settings, given(theirs, ours, verdict.cause)
        return verdict.proofs[0].settings, None

    def of_cause(self) -> None:
        for _ in range(_TRIES):
            removed, restored = self.flips()
            seen = self._for_real(REMOVED, self.a, removed)
            if not (seen and seen.contradicts and decide(self.search.log).kind == "setting"):
                self._for_real(RESTORED, self.b, restored)
                return

    def of_fixes(self, fixes: FixSearch) -> None:
        for _ in range(_TRIES):
            top = next(iter(ranked(fixes.all, decide(self.search.log).cause)), None)
            settings = next((s for s, fix in fixes.found.items() if fix is top), None)
            if not (top and settings and (seen := self._for_real(TOP_FIX, self.a, settings))):
                return
            if not seen.outcomes[0]:
                evidence = f"{top.evidence}; cure {seen.evidence}"
                fixes.found[settings] = replace(top, evidence=evidence)
                return
            fixes.found[settings] = replace(
                top, evidence=seen.evidence, outcome="fails", judgement=wording.JUDGEMENTS["real"]
            )

    def script(self, fixes: FixSearch) -> str | None:
        a = self.a
        if a.present:
            return None
        top = next(iter(ranked(fixes.all, decide(self.search.log).cause)), None)
        wanted = (a.settings, self.flips()[0], top and a.with_options(top.settings))
        symptom = self.search.trials.symptom
        headed = {
            wording.script_heading(changed(a.settings, each), symptom): a.change(each)
            for each in wanted
            if each and a.supports(each)
        }
        return a.setup.engine.confirmation(headed, _hub_name(str(a.setup.model)))

    def _for_real(
        self, run: str, side: Side | None, settings: Settings | None
    ) -> Observation | None:
        if side is None or settings is None or not side.present:
            return None
        trials, log, title = self.search.trials, self.search.log, side.setup.engine.title
        evidence = f"measured on {title}"
        for seen in log.observations:
            if (seen.side, seen.settings, seen.evidence) == (side.name, settings, evidence):
                return seen
        try:
            if not side.supports(settings):
                raise InputError(f"{title} has no way to set it")
            real = side.for_real(settings, trials)
        except WorkbenchError as error:
            log.caveats.append(("unconfirmed", {"run": run, "reason": str(error).rstrip(".")}))
            return None
        outcome, emulated = (trials.shows(real),), tuple(trials.fails(settings))
        # One draw of a sampled attempt refutes nothing, and one that is borne out needs no excuse.
        sampled = any(a.temperature for window in real.windows for a in window.attempts)
        if outcome == (run == RESTORED,) or (sampled and run == RESTORED):
            emulated = outcome
        names = changed(side.settings, settings)
        seen = Observation(side.name, run, "clip", outcome, evidence, names, emulated, settings)
        log.observations.append(seen)
        return seen


def _hub_name(model: str) -> str:
    try:
        return repository(model)
    except InputError:  # a folder
        return model
