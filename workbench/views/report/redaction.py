"""What may leave a user's machine when the recording may not.

Everything here copies what is known to be harmless, and so leaves out any field added later.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms import SYMPTOMS, Finding, Mark, mark_of
from workbench.backends import BACKENDS
from workbench.settings import DECLARATIONS, Settings, spell
from workbench.settings.kinds import Choice, Fields, Flag, Number, Optional, Several
from workbench.traces import Attempt, AudioInfo, ModelInfo, Scores, Segment, Steps, Trace, Window
from workbench.views.focus import Focus, span_of
from workbench.views.names import titles
from workbench.views.runs import RunView
from workbench.vocabulary import OFFICIAL, Spelling

LEFT_OUT = "(left out)"


def is_private(name: str, value: Any) -> bool:
    """Whether an option's value could hold text, a path or token ids."""
    if value is None or isinstance(value, bool | int | float):
        return False
    kind = DECLARATIONS[name].kind if name in DECLARATIONS else None
    kind = kind.kind if isinstance(kind, Optional) else kind
    if isinstance(kind, Several):
        return kind.item.whole and spell(value) not in ("[]", "[-1]")
    if name == "vocabulary":
        return value not in OFFICIAL
    return not isinstance(kind, Flag | Number | Choice | Fields)


def public(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: LEFT_OUT if is_private(name, v) else v for name, v in options.items()}


def _scores(scores: Scores, chosen: Iterable[int], eot: int) -> Scores:
    """Every id becomes 0 if it was chosen and 1 if not. A chosen end-of-text stays itself."""
    picks = np.array(list(chosen))[:, None]
    ids = np.where(scores.ids == picks, np.where(picks == eot, eot, 0), 1)
    numbers = (scores.log_norm, scores.logprob, scores.entropy, scores.eot_logprob, scores.eot_rank)
    return Scores(scores.evidence, ids, scores.logits, *numbers)


def _attempt(attempt: Attempt, eot: int) -> Attempt:
    steps = attempt.steps and Steps(_scores(attempt.steps.after, attempt.chosen(eot), eot))
    kept = (
        "stop",
        "temperature",
        "avg_logprob",
        "compression_ratio",
        "no_speech_prob",
        "rejected_by",
    )
    return Attempt(
        (0,) * len(attempt.tokens), steps=steps, **{n: getattr(attempt, n) for n in kept}
    )


def blank_trace(trace: Trace) -> Trace:
    """The shape of a run and its numbers, with no sound, no text and no names."""
    spelling = trace.spelling and Spelling(trace.spelling.layout, {0: b"", 1: b""})
    eot = spelling.layout.eot if spelling else 0
    values = trace.settings.to_dict() if trace.settings else {}
    model = trace.model and (trace.model.name if trace.model.name in OFFICIAL else LEFT_OUT)
    engine = BACKENDS.get(trace.backend or "")
    return Trace(
        segments=tuple(Segment(s.start, s.end, "", s.window) for s in trace.segments),
        windows=tuple(
            Window(
                w.start, w.end, w.frames, (), tuple(_attempt(a, eot) for a in w.attempts), w.kept
            )
            for w in trace.windows
        ),
        spelling=spelling,
        backend=engine.name if engine else None,
        profile=trace.profile if engine and trace.profile in engine.profiles else None,
        emulated=trace.emulated,
        options=public(trace.options),
        settings=trace.settings
        and Settings(**{n: v for n, v in values.items() if not is_private(n, v)}),
        model=ModelInfo(model) if isinstance(model, str) else None,
        audio=trace.audio and AudioInfo(LEFT_OUT, trace.audio.seconds),
        versions={n: v for n, v in trace.versions.items() if re.fullmatch(r"[\w.+-]+", f"{n}{v}")},
    )


def blank_focus(focus: Focus, blank: Trace) -> Focus:
    """The same attempt in `blank`, with the signals that were worked out from its text."""
    copy = Focus.on(blank, focus.window_index, focus.attempt_index)
    signals = {name: values for name, values in focus.signals.items() if name != "attention"}
    vars(copy).update(signals=signals, loops=[replace(loop, unit="…") for loop in focus.loops])
    return copy


def blank_finding(finding: Finding) -> Finding:
    places = {"window": finding.window, "attempt": finding.attempt, "step": finding.step}
    where = [f"{name} {value}" for name, value in places.items() if value is not None]
    if mark_of(finding) is Mark.REPEATED:
        where.append(f"{finding.details['count']} repeats")
    if span := span_of(finding):
        where.insert(0, " to ".join(dict.fromkeys(f"{time:.1f}" for time in span)) + " s")
    state = SYMPTOMS[finding.kind].state if finding.kind in SYMPTOMS else "has this fault"
    message = f"The run {state}" + (f" ({', '.join(where)})." if where else ".")
    kept = (
        "window",
        "attempt",
        "step",
        "seconds",
        "until",
        "segment",
        "last_segment",
        "harms_text",
    )
    blank = Finding(finding.kind, message, **{name: getattr(finding, name) for name in kept})
    flags = {name: value for name, value in finding.details.items() if isinstance(value, bool)}
    return replace(blank, details=flags)


def _scope(findings: Inspection) -> str:
    """What was checked, without what was heard where."""
    checked, _, limits = findings.scope.partition(". ")
    return f"{checked}. The model cannot make out all of the speech." if limits else checked


def blank_runs(runs: Sequence[RunView]) -> list[RunView]:
    traces = [blank_trace(run.trace) for run in runs]
    found = (
        Inspection(map(blank_finding, run.findings), run.findings.checked, _scope(run.findings))
        for run in runs
    )
    columns = zip(runs, titles(traces), traces, found, strict=True)
    return [RunView(run.name, title, run.colour, t, f) for run, title, t, f in columns]
