"""Whether the reference can stand in for a run. If it cannot, experiments on it prove nothing."""

from __future__ import annotations

import math
from dataclasses import replace

from workbench.analysis.places import shared_length
from workbench.experiments.explaining.explanation import Grade
from workbench.experiments.explaining.lab import Lab
from workbench.experiments.reproduction import QUANTISED_TIE, TIE, reproduce
from workbench.settings import Settings
from workbench.traces import Trace


def grade(side: str, run: Trace, settings: Settings, lab: Lab) -> Grade:
    """`settings` are the run's, as far as the reference can obey them."""
    assert run.settings is not None
    step = gap = None
    if lab.excerpt.window is None and not run.emulated:
        result = reproduce(replace(run, settings=settings), lab.clip, lab.reference)
        if not (result.departures or result.mismatch):
            forced = ", with its sampled attempts forced" * bool(result.sampled)
            return Grade(side, "exact", f"The reference reproduces {side} token for token{forced}.")
        parting = f"{result.mismatch}"
        if result.departures:
            worst = max(result.departures, key=lambda departure: departure.gap)
            step, gap = worst.step, worst.gap if math.isfinite(worst.gap) else None
            parting = (
                f"it parts at step {step}{f' of window {worst.window}' * bool(worst.window)}, "
            )
            if gap is None:
                parting += "where the stated settings forbid the engine's token"
            else:
                parting += f"where it prefers another token by {gap:.2g} in log-probability"
            precision = run.settings.compute_type
            if worst.gap <= TIE.get(precision, QUANTISED_TIE) and not result.mismatch:
                message = f"The reference reproduces {side} within the precision of {precision}"
                return Grade(side, "precision", f"{message}: {parting}.", step, gap)
    else:
        (outcome,) = lab.run([(settings, lab.clip)], whole=True)
        ours, theirs = outcome.trace.tokens, run.tokens
        if lab.excerpt.window is not None and run.windows and outcome.trace.windows:
            nearest = min(run.windows, key=lambda window: abs(window.start - lab.excerpt.start))
            ours, theirs = (list(w.attempts[0].tokens) for w in (outcome.trace.windows[0], nearest))
        if ours == theirs:
            return Grade(side, "exact", f"The reference reproduces {side} token for token.")
        step = shared_length(ours, theirs)
        parting = f"it parts at step {step}"

    failed = lab.symptom.shows(run)
    alike = lab.fails(settings) == [failed]
    if not alike and settings.applies("seed"):
        (count,) = lab.over_seeds(settings)
        alike = count.hits > 0 if failed else count.hits < count.of
    if alike:
        message = f"The reference has {side}'s outcome but not its tokens: {parting}."
        return Grade(side, "symptom", message, step, gap)
    return Grade(side, "none", f"The reference does not reproduce {side}: {parting}.", step, gap)
