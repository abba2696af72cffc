"""What may leave a user's machine when the recording may not.

Everything here copies what is known to be harmless, and so leaves out any field added later.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms import SYMPTOMS, Finding, Mark, mark_of
from workbench.backends import BACKENDS
from workbench.experiments.explain.result import Explanation
from workbench.sentences import LEFT_OUT, Sentence
from workbench.settings import DECLARATIONS, Settings, spell
from workbench.settings.privacy import is_private
from workbench.traces import Attempt, AudioInfo, ModelInfo, Scores, Segment, Steps, Trace, Window
from workbench.views.account import AccountView, FixView, pair_of_names
from workbench.views.focus import Focus, span_of
from workbench.views.runs import RunView, titles
from workbench.vocabulary import OFFICIAL, Spelling

_HIDDEN = "(A sentence that may hold a private value is left out.)"
_NO_CODE = "The code is left out, because it would hold a private value."
_OPENING = 12  # characters by which a private value is known, in case the code shortens it
_SHORTEST = 4  # a shorter value would be found in any code


def redacted(text: str, names: Sequence[str] = ("A", "B")) -> str:
    """Less its private values. Of a plain string it is not known what is private."""
    return text.rendered(names, redact=True) if isinstance(text, Sentence) else _HIDDEN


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


def _blank_inspection(found: Inspection) -> Inspection:
    blank = Inspection(map(blank_finding, found), found.checked, redacted(found.scope))
    blank.estimate = found.estimate
    return blank


def blank_runs(runs: Sequence[RunView]) -> list[RunView]:
    traces = [blank_trace(run.trace) for run in runs]
    found = (_blank_inspection(run.findings) for run in runs)
    columns = zip(runs, titles(traces), traces, found, strict=True)
    return [RunView(run.name, title, run.colour, t, f) for run, title, t, f in columns]


def _private_values(trace: Trace) -> Iterator[tuple[str, Any]]:
    """Its options and settings that are the user's own, and not its profile's."""
    engine = BACKENDS.get(trace.backend or "")
    profile = engine.profiles.get(trace.profile or "") if engine else None
    usual = profile.settings.to_dict() if profile else {}
    ran = trace.settings.to_dict() if trace.settings else {}
    for name, value in (*trace.options.items(), *ran.items()):
        if value and is_private(name, value) and value != usual.get(name):
            yield name, value


def _secrets(why: Explanation) -> set[str]:
    """The openings of the user's own values, to look for in what a backend wrote for a fix."""
    values: list[object] = []
    for trace in filter(None, (why.bad, why.good)):
        values += [trace.name, *(value for _, value in _private_values(trace))]
        if trace.audio:
            values += [trace.audio.name, trace.audio.path]
        if trace.model and trace.model.name not in OFFICIAL:
            values.append(trace.model.name)
    for fix in (*why.fixes, *why.rejected):
        values += [value for name, value in fix.settings.items() if is_private(name, value)]
    openings = {spell(value).strip()[:_OPENING] for value in values if value}
    return {opening for opening in openings if len(opening) >= _SHORTEST}


def _public_fix(fix: FixView, why: Explanation) -> FixView:
    secrets = _secrets(why)

    def is_safe(text: str) -> bool:
        return not any(secret in text for secret in secrets)

    settings = fix.settings and public(fix.settings)
    how = [each if is_safe(each) else _HIDDEN for each in fix.how]
    snippet = fix.snippet
    # Code can hold a setting in another form, as a prompt's ids, where no search would find it.
    own_settings = any(name in DECLARATIONS for name, _ in _private_values(why.bad))
    if snippet and (own_settings or settings != fix.settings or not is_safe(snippet)):
        how, snippet = [*how, _NO_CODE], None
    return FixView(
        fix.name, fix.evidence, fix.gain, fix.price, fix.judgement, None, how, snippet, settings
    )


def public_account(why: Explanation, runs: Sequence[RunView]) -> AccountView:
    """`runs` are the blank ones. Fields are copied one by one, so a new one must be judged here."""
    names = pair_of_names([run.name for run in runs])
    view = AccountView.of(why, names, render=partial(redacted, names=names))
    return AccountView(
        runs=runs,
        words=(),
        finding=view.finding and blank_finding(view.finding),
        verdict=view.verdict,
        headline=view.headline,
        reasons=view.reasons,
        cause=view.cause,
        sides=view.sides,
        caveats=view.caveats,
        fixes=[_public_fix(fix, why) for fix in view.fixes],
        no_fix=view.no_fix,
        advice=view.advice,
        rejected=[_public_fix(fix, why) for fix in view.rejected],
        grades=view.grades,
        experiments=view.experiments,
        mechanism=None,
        script=None,
    )
