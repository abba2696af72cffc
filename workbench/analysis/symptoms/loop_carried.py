"""`loop-carried`: a loop that previous text hands on from one window to the next."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    NO_CONTEXT,
    Expected,
    Finding,
    Symptom,
    register,
)
from workbench.analysis.symptoms.loop import Loop
from workbench.text.scripts import letters, quoted
from workbench.traces import Trace


@register
class LoopCarried(Symptom):
    kind = "loop-carried"
    rank = 25
    state = "carries a loop from window to window"
    remedies = (NO_CONTEXT,)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if not (run.settings and run.settings.condition_on_previous_text) or len(run.windows) < 2:
            return
        reached = -1
        for found in Loop().find(run, expected):
            if found.window is None or found.character is None or found.window <= reached:
                continue
            unit, last = found.details["unit"], found.window
            while _inherits(run, last + 1, unit, found.details["last_window"]):
                last += 1
            if last > found.window:
                reached = last
                later = f"window {last}"
                later = (
                    later if last == found.window + 1 else f"windows {found.window + 1} to {last}"
                )
                yield Finding(
                    "loop-carried",
                    f"The loop on {quoted(unit)} began in window {found.window}, and previous text "
                    f"put it in the prompt of {later}, where it goes on.",
                    found.character,
                    found.window,
                    found.attempt,
                    found.step,
                    found.seconds,
                    {"unit": unit, "first_window": found.window, "last_window": last},
                )


def _inherits(trace: Trace, index: int, unit: str, unbroken_until: int) -> bool:
    """Whether this window was prompted with the unit, and repeats it."""
    if index >= len(trace.windows) or trace.spelling is None:
        return False
    window = trace.windows[index]
    if window.attempt is None:
        return False
    plain = letters if letters(unit) else lambda text: "".join(text.split())
    prompt, said = (plain(trace.spelling.decode(t)) for t in (window.prompt, window.attempt.tokens))
    key = plain(unit)
    return key in prompt and ((index <= unbroken_until and key in said) or 3 * key in said)
