"""Where the findings of a run lie within one attempt: at which steps, and at which seconds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.analysis.positions import Place, is_whole, places
from workbench.analysis.symptoms import Finding
from workbench.views.focus import Focus


@dataclass(frozen=True)
class Fault:
    kind: str
    steps: range  # that wrote the words which it is about
    seconds: tuple[float, float] | None  # into the window
    missing: tuple[int, str] | None  # speech that the text lacks, and the step that it precedes


def span_of(finding: Finding) -> tuple[float, float] | None:
    """The stretch of the recording that a finding is about, if it names one."""
    if finding.kind == "loop" or finding.seconds is None or "end" not in finding.details:
        return None  # a loop's end is a character
    return finding.seconds, finding.details["end"]


def missing_words(finding: Finding) -> str | None:
    """What was heard, of speech that has no text."""
    return finding.details.get("heard") if "speech_seconds" in finding.details else None


def faults_in(focus: Focus, findings: Sequence[Finding]) -> list[Fault]:
    """Those that harm the text. Loops are not among them: every attempt has its own."""
    window, found = focus.window, []
    for finding in findings if focus.is_kept or window.kept is None else ():
        if not finding.harms_text or finding.kind == "loop":
            continue
        seconds, missing = None, None
        if (span := span_of(finding)) and is_whole(window):
            start, end = max(span[0], window.start), min(span[1], window.end)
            seconds = (start - window.start, end - window.start) if start < end else None
        if (words := missing_words(finding)) and finding.window == focus.window_index:
            missing = None if finding.step is None else (finding.step, words)
        if (steps := _steps(focus, finding)) or seconds or missing:
            found.append(Fault(finding.kind, steps, seconds, missing))
    return found


def _steps(focus: Focus, finding: Finding) -> range:
    if finding.character is None or not focus.is_kept:
        return range(0)
    end = finding.character + finding.details.get("length", 0)
    own: list[Place] = [
        place
        for place in places(focus.trace)[finding.character : end]
        if place and place.window == focus.window_index
    ]
    return range(own[0].step, own[-1].step + 1) if own else range(0)
