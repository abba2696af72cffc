"""What a report or a summary is about, whichever form it was given in."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeGuard

from workbench.analysis.comparison import Comparison, compare
from workbench.analysis.symptoms import Finding
from workbench.errors import InputError
from workbench.experiments.explain.result import VERDICTS, Explanation, Fix
from workbench.files import PathLike
from workbench.settings import spell
from workbench.traces import Trace, as_trace
from workbench.views.names import titles
from workbench.views.report import redaction
from workbench.views.runs import PairView, RunView, headline

if TYPE_CHECKING:
    from workbench.corpus.results import Sweep

Subject = Explanation | Comparison | Trace | PathLike | Sequence[Trace | PathLike]


class Named(list[Trace]):
    """Runs that already have names on a screen, which an export of them keeps."""

    def __init__(self, runs: Mapping[str, Trace], explanation: Explanation | None = None) -> None:
        super().__init__(runs.values())
        self.names, self.explanation = list(runs), explanation


def is_sweep(subject: object) -> TypeGuard[Sweep]:
    """Tested without importing it, since that would load pandas for every report."""
    results = sys.modules.get("workbench.corpus.results")
    return results is not None and isinstance(subject, results.Sweep)


def sources_of(subject: object) -> Sequence[Trace | PathLike]:
    if isinstance(subject, Explanation):
        return [subject.bad, subject.good] if subject.good else [subject.bad]
    if isinstance(subject, Comparison):
        return [subject.a, subject.b]
    sources: Sequence[Any] = subject if isinstance(subject, list | tuple) else [subject]
    for source in sources:
        if not isinstance(source, Trace | str | os.PathLike):
            kind = type(source).__name__
            raise InputError(
                f"Give an explanation, a comparison, traces or their files, not {kind}."
            )
    if not sources:
        raise InputError("There is nothing to report on.")
    return sources


@dataclass(frozen=True)
class ReportData:
    runs: list[RunView]
    pair: PairView | None  # of two runs
    explanation: Explanation | None

    @classmethod
    def of(cls, subject: object) -> ReportData:
        traces = [as_trace(source) for source in sources_of(subject)]
        names: Sequence[str] = ()
        if isinstance(subject, Named):
            subject, names = subject.explanation, subject.names
        why = subject if isinstance(subject, Explanation) else None
        if len(traces) != 2:
            return cls(RunView.several(traces, names or ["A"] * bool(why)), None, why)
        comparison = subject if isinstance(subject, Comparison) else compare(traces[0], traces[1])
        pair = PairView(comparison, names or ("A", "B"))
        return cls(pair.runs, pair, why)


_MOST_FIXES = 3


@dataclass(frozen=True)
class RunDigest:
    name: str
    title: str
    colour: str
    trace: Trace  # blank, if redacted
    state: str
    findings: Sequence[Finding]
    scope: str
    facts: dict[str, str]


@dataclass
class Digest:
    redacted: bool
    runs: list[RunDigest]
    sentences: list[str] = field(default_factory=list)
    differences: list[tuple[str, str, str]] = field(default_factory=list)  # setting, A, B
    fixes: list[tuple[str, str]] = field(default_factory=list)  # settings, and how they fared

    @property
    def headline(self) -> str:
        return headline(self.runs)


def _pairs(options: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in options.items())


def _runs(shown: Sequence[RunView], redact: bool) -> list[RunDigest]:
    traces = [redaction.blank_trace(run.trace) if redact else run.trace for run in shown]
    return [_run(*each, redact) for each in zip(shown, traces, titles(traces), strict=True)]


def _run(shown: RunView, trace: Trace, title: str, redact: bool) -> RunDigest:
    findings = [redaction.blank_finding(f) if redact else f for f in shown.findings]
    evidence, count = shown.trace.evidence, len(trace.windows)
    facts = {
        "evidence": f"{evidence}: {evidence.meaning}",
        "model": trace.model.name if trace.model else "",
        "audio": f"{trace.audio.seconds:.1f} s" if trace.audio else "",
        "language": shown.trace.language or "",
        "decoded": f"{len(trace.tokens)} tokens in {count} window{'s' * (count > 1)}" * bool(count),
        "options": (_pairs(trace.options) or "the defaults") * bool(trace.backend),
        "versions": ", ".join(f"{name} {version}" for name, version in trace.versions.items()),
    }
    scope = redaction.public_scope(shown.findings) if redact else shown.findings.scope
    return RunDigest(shown.name, title, shown.colour, trace, shown.state, findings, scope, facts)


def _fix(fix: Fix, redact: bool) -> tuple[str, str]:
    how = [f"by {fix.route}", fix.price, "needs a rebuilt engine" * bool(fix.rebuild)]
    settings = _pairs(redaction.public(fix.settings) if redact else fix.settings)
    return settings or fix.name, f"{'; '.join(filter(None, how))} ({fix.evidence})"


def digest(data: ReportData, redact: bool) -> Digest:
    gist = Digest(redact, _runs(data.runs, redact))
    if why := data.explanation:
        cause = f" ({', '.join(why.cause)})" if why.cause else ""
        gist.sentences.append(f"Verdict: {VERDICTS[why.verdict]}{cause}.")
        gist.sentences += redaction.public_sentences(why) if redact else why.summary + why.caveats
        gist.sentences += ["The search was interrupted."] * (not why.complete)
        gist.fixes = [_fix(fix, redact) for fix in why.fixes[:_MOST_FIXES]]
    if data.pair:
        comparison = data.pair.comparison
        if not redact:
            gist.sentences += [*(() if why else data.pair.sentences), *comparison.caveats]
        elif comparison.caveats:
            gist.sentences.append("The runs do not share their audio, or their model.")
        if comparison.first_step is not None:
            gist.sentences.append(f"The tokens first differ at step {comparison.first_step}.")
        for d in comparison.settings:
            if not d.inert and (d.group != "maths" or (why and d.name in why.cause)):
                hidden = (redact and redaction.is_private(d.name, value) for value in (d.a, d.b))
                a, b = (redaction.LEFT_OUT if next(hidden) else spell(v) for v in (d.a, d.b))
                gist.differences.append((d.name, a, b))
    return gist
