"""Results as lines of text, for the terminal."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from workbench.cli.shell import Output
from workbench.files import PathLike, failed_to_save

if TYPE_CHECKING:
    from workbench.analysis.comparison import Comparison
    from workbench.analysis.inspection import Inspection
    from workbench.analysis.symptoms import Finding
    from workbench.traces import Trace


def harmless(text: str) -> str:
    """`text` with its control characters spelled out, so that none can steer a terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], text)


def file_line(label: str, *paths: PathLike) -> str:
    """The line that tells where a result was written, or that it could not be."""
    named = [f"{path} (not saved)" if failed_to_save(path) else str(path) for path in paths]
    return f"{label}: {', '.join(named)}"


def described(trace: Trace, findings: Inspection) -> Output:
    data = {
        "text": trace.text,
        "tokens": trace.tokens if trace.backend else None,
        "segments": [{"start": s.start, "end": s.end, "text": s.text} for s in trace.segments],
        "evidence": trace.evidence,
        "findings": [finding.to_dict() for finding in findings],
        "checked": list(findings.checked),
        "estimate": findings.estimate and findings.estimate.to_dict(),
        "language": trace.language,
        "settings": trace.settings and trace.settings.to_dict(),
        "notes": list(trace.notes),
    }
    lines = [
        trace.text or "(no text)",
        "",
        f"{trace.title}: {trace.evidence} ({trace.evidence.meaning})",
    ]
    lines += [f"  {note}" for note in trace.notes]
    lines += [*(finding_lines(findings, trace) or [findings.all_clear]), findings.scope]
    return Output(data, lines, len(findings))


def finding_lines(findings: Iterable[Finding], run: Trace | None = None) -> list[str]:
    """With the `run` that they are of, a run of like findings takes one line."""
    from workbench.analysis.symptoms import folded

    lines = []
    for finding in folded(findings, run):
        lines.append(f"{finding.kind}: {finding.message}")
        lines += [f"  {stretch['message']}" for stretch in finding.details.get("stretches", ())]
    return lines


def sides(comparison: Comparison) -> list[str]:
    lines = [*comparison.verdict, *comparison.caveats]
    for name, trace, findings in zip(
        "AB", (comparison.a, comparison.b), comparison.inspections, strict=True
    ):
        text = trace.text if len(trace.text) <= 600 else f"{trace.text[:300]} … {trace.text[-300:]}"
        lines += ["", f"{name}: {trace.title} [{trace.evidence}]", f"  {text}"]
        lines += [f"  {note}" for note in trace.notes if not trace.backend]
        lines += [f"  {line}" for line in [*finding_lines(findings, trace), findings.scope]]
    return lines
