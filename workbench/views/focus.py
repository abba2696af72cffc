"""One attempt of one window of a trace: what a plot or a table of steps shows.

It also says where the findings of the run lie within that attempt.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.analysis.positions import Place, is_whole, places, segment_starts, spelled
from workbench.analysis.signals import attempt_signals
from workbench.analysis.symptoms import SYMPTOMS, Finding, Mark, mark_of
from workbench.analysis.symptoms.loop import TokenLoop, token_loops
from workbench.analysis.symptoms.timestamps import TimestampSymptom
from workbench.errors import InputError
from workbench.text import characters
from workbench.traces import Attempt, Scores, Steps, Trace, Window
from workbench.traces.values import attempt_index
from workbench.vocabulary import Spelling

_STEADY = 5  # steps, over which attention is smoothed: it strays for a step or two
AXIS_LABELS = {
    "logprob": "log-probability",
    "entropy": "entropy (nats)",
    "margin": "margin (logits)",
    "lead": "lead (logits)",
    "eot_logprob": "end-of-text\nlog-probability",
    "eot_rank": "end-of-text rank",
    "repeat_period": "period (tokens)",
    "repeat_count": "repeats",
    "compression_ratio": "compression ratio",
    "attention": "attention (s)",
    "audio_dependence": "audio dependence\n(nats)",
}


@dataclass(frozen=True)
class Focus:
    trace: Trace
    spelling: Spelling
    window_index: int
    attempt_index: int

    @classmethod
    def on(cls, trace: Trace, window: int = 0, attempt: int | None = None) -> Focus:
        """Without `attempt`, the one that was kept, or the last if the window was dropped."""
        attempt = attempt_index(trace, window, attempt)
        assert trace.spelling is not None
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

    def scores(self, *, before: bool) -> Scores | None:
        """The distributions before or after the rules, if they were recorded."""
        steps = self.attempt.steps
        return None if steps is None else steps.before if before else steps.after

    @property
    def chosen(self) -> tuple[int, ...]:
        return self.attempt.chosen(self.spelling.layout.eot)

    @property
    def is_kept(self) -> bool:
        return self.window.kept == self.attempt_index

    @cached_property
    def labels(self) -> list[characters.Label]:
        return characters.labels(self.spelling, self.chosen)

    def label(self, step: int, token: int) -> characters.Label:
        """A candidate, as it would read at this step."""
        if token == self.chosen[step]:
            return self.labels[step]
        return characters.label(self.spelling, token, self.chosen[:step])

    @cached_property
    def pieces(self) -> list[str]:
        """The text that each step wrote. A character belongs to the step of its first byte."""
        pieces = [""] * len(self.chosen)
        for character, step in zip(*spelled(self.chosen, self.spelling), strict=True):
            pieces[step] += character
        return pieces

    def is_timestamp(self, step: int) -> bool:
        return self.chosen[step] >= self.spelling.layout.first_timestamp

    def in_loop(self, step: int) -> bool:
        return any(loop.onset <= step < loop.end for loop in self.loops)

    @cached_property
    def signals(self) -> dict[str, np.ndarray]:
        return attempt_signals(self.attempt, self.spelling)

    @cached_property
    def loops(self) -> list[TokenLoop]:
        return token_loops(self.attempt.tokens, self.spelling, self.attempt.stop == "cap")

    @cached_property
    def rounds(self) -> list[float]:
        """The probability of each repeat of the first loop, whose first round may be speech."""
        if not self.loops or "logprob" not in self.signals:
            return []
        loop, logprob = self.loops[0], self.signals["logprob"]
        starts = range(loop.onset + loop.period, loop.end - loop.period + 1, loop.period)
        return [float(np.exp(logprob[start : start + loop.period].sum())) for start in starts]

    @cached_property
    def moments(self) -> np.ndarray | None:
        """When each step is spoken, about, in seconds into the recording. They never go back."""
        attention, count = self.signals.get("attention"), len(self.chosen)
        if attention is not None and count and is_whole(self.window):
            around = sliding_window_view(np.pad(attention, _STEADY // 2, "edge"), _STEADY)
            return self.window.start + np.maximum.accumulate(np.median(around, axis=1))
        steps, times, where = [], [], places(self.trace) if self.is_kept else []
        for at, segment in zip(segment_starts(self.trace), self.trace.segments, strict=False):
            own = [place.step for place in where[max(0, at) : at + len(segment.text)] if place]
            if own and segment.window == self.window_index and segment.end is not None:
                steps += [own[0], own[-1]]
                times += [segment.start or 0.0, segment.end]
        return np.maximum.accumulate(np.interp(range(count), steps, times)) if steps else None

    def evidence(self, signal: str) -> str:
        """Where this signal's numbers come from."""
        steps = self.attempt.steps
        if signal in ("repeat_period", "repeat_count", "compression_ratio") or steps is None:
            return "emulated" if self.trace.emulated else "from the engine's tokens"
        from_model = signal in ("attention", "audio_dependence") and steps.before
        return str((steps.before if from_model and steps.before else steps.after).evidence)

    @property
    def place(self) -> str:
        """Which window and attempt it is, as far as the run has several, to follow a title."""
        place = f", window {self.window_index}" if len(self.trace.windows) > 1 else ""
        if len(self.window.attempts) > 1 or not self.is_kept:
            fate = "kept" if self.is_kept else "discarded"
            place += f", attempt {self.attempt_index} (T={self.attempt.temperature:g}, {fate})"
        return place

    @property
    def title(self) -> str:
        return self.trace.title + self.place


@dataclass(frozen=True)
class Fault:
    kind: str
    steps: range  # that wrote the words which it is about
    seconds: tuple[float, float] | None  # into the window
    missing: tuple[int, str] | None  # speech that the text lacks, and the step that it precedes
    span: tuple[float, float] | None = None  # in the recording
    step: int | None = None  # at which it begins


def span_of(finding: Finding) -> tuple[float, float] | None:
    """The stretch of the recording that a finding is about, if it names one."""
    if finding.seconds is None or finding.until is None:
        return None
    return finding.seconds, finding.until


def is_of_sound(finding: Finding) -> bool:
    """Whether its seconds come from the audio. Other kinds have only the times of their text."""
    return mark_of(finding) in (Mark.MISSING, Mark.UNSPOKEN, Mark.DOUBTED, Mark.LANGUAGE)


def is_of_times(finding: Finding) -> bool:
    """Whether it is about the timestamps of its words, and not about the words."""
    return isinstance(SYMPTOMS.get(finding.kind), TimestampSymptom)


def missing_words(finding: Finding) -> str | None:
    """What was heard, of speech that has no text."""
    if mark_of(finding) is not Mark.MISSING:
        return None
    return finding.details.get("heard") or "speech"


def faults_in(focus: Focus, findings: Sequence[Finding]) -> list[Fault]:
    """Those that harm the text. Loops are not among them: every attempt has its own."""
    window, found = focus.window, []
    for finding in findings if focus.is_kept or window.kept is None else ():
        if not finding.harms_text or mark_of(finding) is Mark.REPEATED:
            continue
        seconds, missing = None, None
        if (span := span_of(finding)) and is_of_sound(finding) and is_whole(window):
            start, end = max(span[0], window.start), min(span[1], window.end)
            seconds = (start - window.start, end - window.start) if start < end else None
        if (words := missing_words(finding)) and finding.window == focus.window_index:
            missing = None if finding.step is None else (finding.step, words)
        steps = _steps(focus, finding)
        step = steps.start if steps else None
        if finding.window == focus.window_index and finding.step is not None:
            step = finding.step
        if seconds or step is not None:
            found.append(Fault(finding.kind, steps, seconds, missing, span_of(finding), step))
    return found


def _steps(focus: Focus, finding: Finding) -> range:
    if finding.character is None or not focus.is_kept:
        return range(0)
    end = finding.character + (finding.length or 0)
    own: list[Place] = [
        place
        for place in places(focus.trace)[finding.character : end]
        if place and place.window == focus.window_index
    ]
    return range(own[0].step, own[-1].step + 1) if own else range(0)
