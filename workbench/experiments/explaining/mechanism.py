"""How a loop feeds itself."""

from __future__ import annotations

import math

import numpy as np

from workbench.analysis.findings import Finding
from workbench.analysis.findings.loop import token_loops
from workbench.experiments.explaining.explanation import Mechanism
from workbench.traces import Trace


def mechanism(run: Trace, finding: Finding | None) -> Mechanism | None:
    """None unless the finding is a loop within one attempt that has per-step numbers."""
    if finding is None or finding.kind != "loop" or finding.window is None or not run.spelling:
        return None
    attempt = run.windows[finding.window].attempt
    loops = token_loops(attempt.tokens, run.spelling, attempt.stop == "cap") if attempt else []
    if not (attempt and attempt.steps and loops):
        return None
    loop, scores = loops[0], attempt.steps.after
    # The first round may be real speech. The loop is entered where it is said a second time.
    step = min(loop.onset + loop.period, loop.end - 1)
    starts = range(step, loop.end - loop.period + 1, loop.period)
    rounds = tuple(float(np.exp(scores.logprob[at : at + loop.period].sum())) for at in starts)
    eot, rank = math.exp(scores.eot_logprob[step]), int(scores.eot_rank[step])
    message = f"The first repeat begins at step {step}. End-of-text "
    message += (
        f"had a probability of {eot:.2g} there, in place {rank}." if rank else "was masked there."
    )
    if len(rounds) > 2:
        trend = (
            "The repeats get likelier"
            if rounds[-1] > rounds[0]
            else "The repeats do not get likelier"
        )
        message += (
            f" {trend}: the first had a probability of {rounds[0]:.2g}, "
            f"the second {rounds[1]:.2g} and the last {rounds[-1]:.2g}."
        )
    label = run.spelling.labels(attempt.tokens)[step]
    chosen = math.exp(scores.logprob[step])
    return Mechanism(step, label, chosen, eot, rank, rounds, message, str(scores.evidence))
