"""The gist of a result in plain strings: all that a summary or a redacted report is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench.analysis.findings import Finding
from workbench.experiments.explaining.explanation import VERDICTS, Fix
from workbench.settings import spell
from workbench.traces import Trace
from workbench.views import redaction
from workbench.views.pages import Shown
from workbench.views.subjects import Matter

_MOST_FIXES = 3


@dataclass(frozen=True)
class Run:
    name: str
    trace: Trace  # blank, if redacted
    state: str
    findings: Sequence[Finding]
    facts: dict[str, str]


@dataclass
class Digest:
    redacted: bool
    runs: list[Run]
    sentences: list[str] = field(default_factory=list)
    differences: list[tuple[str, str, str]] = field(default_factory=list)  # setting, A, B
    fixes: list[tuple[str, str]] = field(default_factory=list)  # settings, and how they fared

    @property
    def headline(self) -> str:
        names = [f"{r.name} ({r.trace.title})" if r.name else r.trace.title for r in self.runs]
        return "; ".join(f"{n} {run.state}" for n, run in zip(names, self.runs, strict=True)) + "."


def _pairs(options: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in options.items())


def _run(shown: Shown, redact: bool) -> Run:
    trace = redaction.blank_trace(shown.trace) if redact else shown.trace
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
    return Run(shown.name, trace, shown.state, findings, facts)


def _fix(fix: Fix, redact: bool) -> tuple[str, str]:
    how = [f"by {fix.route}", fix.price, "needs a rebuilt engine" * bool(fix.rebuild)]
    settings = _pairs(redaction.public(fix.settings) if redact else fix.settings)
    return settings or fix.name, f"{'; '.join(filter(None, how))} ({fix.evidence})"


def digest(matter: Matter, redact: bool) -> Digest:
    gist = Digest(redact, [_run(shown, redact) for shown in matter.runs])
    if why := matter.explanation:
        cause = f" ({', '.join(why.cause)})" if why.cause else ""
        gist.sentences.append(f"Verdict: {VERDICTS[why.verdict]}{cause}.")
        gist.sentences += redaction.public_sentences(why) if redact else why.summary + why.caveats
        gist.sentences += ["The search was interrupted."] * (not why.complete)
        gist.fixes = [_fix(fix, redact) for fix in why.fixes[:_MOST_FIXES]]
    if comparison := matter.comparison:
        if not redact:
            gist.sentences += [*(() if why else comparison.verdict[1:]), *comparison.caveats]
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
