"""What a report or a summary is about, whichever form it was given in."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.analysis.comparison import Comparison, compare
from workbench.analysis.inspection import Inspection
from workbench.errors import InputError
from workbench.experiments.explain.result import Explanation
from workbench.files import PathLike
from workbench.settings import spell
from workbench.traces import Trace, as_trace
from workbench.views.account import AccountView
from workbench.views.pair import at_steps
from workbench.views.report import redaction
from workbench.views.runs import PairView, RunView
from workbench.views.timeline import counted

Subject = Explanation | Comparison | Inspection | Trace | PathLike | Sequence[Trace | PathLike]


class Named(list[Trace]):
    """Runs that already have names on a screen, which an export of them keeps."""

    def __init__(self, runs: Mapping[str, Trace], explanation: Explanation | None = None) -> None:
        super().__init__(runs.values())
        self.names, self.explanation = list(runs), explanation


def sources_of(subject: object) -> Sequence[Trace | PathLike]:
    if isinstance(subject, Explanation):
        return [subject.bad, subject.good] if subject.good else [subject.bad]
    if isinstance(subject, Comparison):
        return [subject.a, subject.b]
    if isinstance(subject, Inspection) and subject.run is not None:
        return [subject.run]
    sources: Sequence[Any] = subject if isinstance(subject, list | tuple) else [subject]
    for source in sources:
        if not isinstance(source, Trace | str | os.PathLike):
            kind = type(source).__name__
            raise InputError(
                f"Give a result of explain, compare or inspect, or traces; not {kind}."
            )
    if not sources:
        raise InputError("There is nothing to report on.")
    return sources


@dataclass(frozen=True)
class ReportData:
    runs: list[RunView]
    pair: PairView | None  # of two runs
    explanation: Explanation | None
    account: AccountView | None

    @classmethod
    def of(cls, subject: object) -> ReportData:
        traces = [as_trace(source) for source in sources_of(subject)]
        names: Sequence[str] = ()
        if isinstance(subject, Named):
            names, subject = subject.names, subject.explanation
        why = subject if isinstance(subject, Explanation) else None
        account = AccountView.of(why, names) if why else None
        if len(traces) != 2:
            inspections = [subject] if isinstance(subject, Inspection) else []
            runs = account.runs if account else RunView.several(traces, names, inspections)
            return cls(list(runs), None, why, account)
        if not isinstance(subject, Comparison):
            found = (account.runs[0].findings, account.runs[1].findings) if account else None
            subject = compare(traces[0], traces[1], found)
        pair = PairView(subject, names or ("A", "B"))
        return cls(pair.runs, pair, why, account)


@dataclass(frozen=True)
class Digest:
    """What a summary or a redacted report holds."""

    runs: list[RunView]  # blank, if redacted
    facts: list[dict[str, str]]  # of each run
    account: AccountView | None
    caveats: Sequence[str] = ()
    sentences: Sequence[str] = ()
    differences: Sequence[tuple[str, str, str]] = ()  # a setting, and each side's value


def _facts(trace: Trace, language: str | None) -> dict[str, str]:
    evidence, count = trace.evidence, len(trace.windows)
    options = " ".join(f"{name}={spell(value)}" for name, value in trace.options.items())
    return {
        "evidence": f"{evidence}: {evidence.meaning}",
        "model": trace.model.name if trace.model else "",
        "audio": f"{trace.audio.seconds:.1f} s" if trace.audio else "",
        "language": language or "",
        "decoded": f"{len(trace.tokens)} tokens in {counted(count, 'window')}" if count else "",
        "options": (options or "the defaults") if trace.backend else "",
        "versions": ", ".join(f"{name} {version}" for name, version in trace.versions.items()),
    }


def digest(data: ReportData, redact: bool) -> Digest:
    runs, account = redaction.blank_runs(data.runs) if redact else data.runs, data.account
    if redact and account and data.explanation:
        account = redaction.public_account(data.explanation, runs)
    languages = (run.trace.language for run in data.runs)
    facts = [_facts(run.trace, language) for run, language in zip(runs, languages, strict=True)]
    if data.pair is None:
        return Digest(runs, facts, account)
    comparison, cause = data.pair.comparison, data.explanation.cause if data.explanation else ()
    caveats, sentences = comparison.caveats, [] if redact or account else data.pair.sentences
    if redact and caveats:
        caveats = ("The runs do not share their audio, or their model.",)
    if (aligned := data.pair.aligned) and aligned.deciding:
        where = at_steps(aligned.deciding, data.pair.names)
        if len(comparison.a.windows) > 1:
            where += f", in window {aligned.sides[0].window_index} of {data.pair.names[0]}"
        sentences.append(f"The runs part at {where}.")

    def shown(name: str, value: object) -> str:
        return redaction.LEFT_OUT if redact and redaction.is_private(name, value) else spell(value)

    differences = [
        (d.name, shown(d.name, d.a), shown(d.name, d.b))
        for d in comparison.settings
        if not d.inert and (d.group != "maths" or d.name in cause)
    ]
    return Digest(runs, facts, account, caveats, sentences, differences)
