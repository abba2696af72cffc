"""`fallback`: a failed attempt that a retry hid."""

from collections.abc import Iterator
from dataclasses import replace

from workbench.analysis.findings import Finding, located
from workbench.analysis.symptoms.base import (
    Expected,
    Symptom,
    register,
)
from workbench.analysis.symptoms.loop import token_loops
from workbench.settings import Settings
from workbench.text.quoting import quoted
from workbench.traces import Attempt, Trace


def gate_words(attempt: Attempt, settings: Settings) -> str:
    """Why the gates rejected an attempt."""
    reasons = []
    if "compression_ratio_threshold" in attempt.rejected_by:
        limit = settings.compression_ratio_threshold
        reasons.append(f"compression ratio {attempt.compression_ratio:.2f} > {limit}")
    if "entropy_threshold" in attempt.rejected_by:
        reasons.append(f"the entropy of its last 32 tokens is under {settings.entropy_threshold}")
    if "seeks_by_last_timestamp" in attempt.rejected_by:
        capped = "it ran into the token cap with no timestamp in the window's second half"
        reasons.append(capped if attempt.stop == "cap" else "it has no timestamp to go on from")
    if "log_prob_threshold" in attempt.rejected_by:
        limit = settings.log_prob_threshold
        reasons.append(f"mean log-probability {attempt.avg_logprob:.2f} < {limit}")
    return " and ".join(reasons)


@register
class Fallback(Symptom):
    kind = "fallback"
    rank = 90
    state = "retries"

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        for index, window in enumerate(run.windows):
            first, kept = window.attempts[0], window.attempt
            if len(window.attempts) == 1 or not (run.settings and run.spelling):
                continue
            loops = token_loops(first.tokens, run.spelling, first.stop == "cap")
            message = "the first attempt "
            if loops:
                message += f"looped ({quoted(loops[0].unit)} × {loops[0].count}) and "
            message += f"was rejected: {gate_words(first, run.settings)}. "
            count = len(window.attempts)
            if kept is None:
                message += f"After {count} attempts the window was dropped as silence."
            elif kept.rejected_by:
                which = "last" if run.settings.keep_last_attempt else "best"
                message += f"All {count} attempts failed a gate; the {which}, at temperature "
                message += f"{kept.temperature:g}, was kept."
            else:
                message += f"A retry at temperature {kept.temperature:g} was kept."
            details = {
                "attempts": count,
                "gates": list(first.rejected_by),
                "kept_temperature": kept and kept.temperature,
                "looped": bool(loops),
                "all_rejected": bool(kept and kept.rejected_by),
            }
            found = located(
                run, self.kind, message, window=index, harms_text=False, details=details
            )
            yield replace(found, attempt=0, step=loops[0].onset if loops else None)
