"""One attempt of one window of a trace: what a plot or a table of steps shows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.analysis.findings.loop import TokenLoop, token_loops
from workbench.analysis.signals import attempt_signals
from workbench.errors import InputError
from workbench.traces import Attempt, Steps, Trace, Window
from workbench.vocabulary import Spelling


@dataclass(frozen=True)
class Focus:
    trace: Trace
    spelling: Spelling
    window_index: int
    attempt_index: int

    @classmethod
    def on(cls, trace: Trace, window: int = 0, attempt: int | None = None) -> Focus:
        """Without `attempt`, the one that was kept, or the last if the window was dropped."""
        if trace.spelling is None or not trace.windows:
            raise InputError(f"{trace.title} has no steps to show: it is a transcript, or empty.")
        if not 0 <= window < len(trace.windows):
            raise InputError(
                f"There is no window {window}; they go from 0 to {len(trace.windows) - 1}."
            )
        last, kept = len(trace.windows[window].attempts) - 1, trace.windows[window].kept
        if attempt is None:
            attempt = last if kept is None else kept
        if not 0 <= attempt <= last:
            raise InputError(f"Window {window} has no attempt {attempt}; they go from 0 to {last}.")
        return cls(trace, trace.spelling, window, attempt)

    @property
    def window(self) -> Window:
        return self.trace.windows[self.window_index]

    @property
    def attempt(self) -> Attempt:
        return self.window.attempts[self.attempt_index]

    @property
    def steps(self) -> Steps:
        if self.attempt.steps is None:
            raise InputError("This attempt has no per-step numbers. Trace it with replay on.")
        return self.attempt.steps

    @property
    def chosen(self) -> tuple[int, ...]:
        return self.attempt.chosen(self.spelling.layout.eot)

    @property
    def is_kept(self) -> bool:
        return self.window.kept == self.attempt_index

    @cached_property
    def labels(self) -> list[str]:
        return self.spelling.labels(self.chosen)

    @cached_property
    def signals(self) -> dict[str, np.ndarray]:
        return attempt_signals(self.attempt, self.spelling)

    @cached_property
    def loops(self) -> list[TokenLoop]:
        return token_loops(self.attempt.tokens, self.spelling, self.attempt.stop == "cap")

    def evidence(self, signal: str) -> str:
        """Where this signal's numbers come from."""
        steps = self.attempt.steps
        if signal in ("repeat_period", "repeat_count", "compression_ratio") or steps is None:
            return "emulated" if self.trace.emulated else "from the engine's tokens"
        from_model = signal in ("attention", "audio_dependence") and steps.before
        return str((steps.before if from_model and steps.before else steps.after).evidence)

    @property
    def title(self) -> str:
        title = self.trace.title
        if len(self.trace.windows) > 1:
            title += f", window {self.window_index}"
        if len(self.window.attempts) > 1 or not self.is_kept:
            fate = "kept" if self.is_kept else "discarded"
            title += f", attempt {self.attempt_index} (T={self.attempt.temperature:g}, {fate})"
        return title
