"""A run's findings, with what the run was checked against."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from workbench.analysis.agreement import agreement
from workbench.analysis.findings import clock
from workbench.analysis.symptoms import SYMPTOMS, Expected, Finding, findings_of
from workbench.analysis.symptoms.fallback import Fallback
from workbench.display import Displayable
from workbench.sentences import Private, Sentence, joined
from workbench.traces import Trace

_MOST_LISTED = 4  # stretches that the model cannot make out


class Inspection(list[Finding], Displayable):
    """The findings, gravest kind first: a list that also says what was checked."""

    checked: tuple[str, ...]  # some of "text", "audio" and "reference"
    scope: str  # the same in words, with what was not checked
    run: Trace | None = None  # with what was heard: save it, plot it or report on it

    def __init__(
        self, findings: Iterable[Finding] = (), checked: Sequence[str] = ("text",), scope: str = ""
    ) -> None:
        super().__init__(findings)
        self.checked, self.scope = tuple(checked), scope

    @property
    def state(self) -> str:
        """What the run does, as the end of a sentence."""
        if harmful := [finding for finding in self if finding.harms_text]:
            return SYMPTOMS[harmful[0].kind].state
        where = {"audio": "against the audio", "reference": "against the reference"}
        fine = f"shows no fault {where.get(self.checked[-1], 'in its text alone')}"
        retries = [finding.details for finding in self if finding.kind == Fallback.kind]
        if any(retry["all_rejected"] for retry in retries):
            return f"failed a gate on every attempt, and the best of them {fine}"
        if any(retry["looped"] for retry in retries):
            return f"looped at first, retried, and then {fine}"
        return f"was retried, and then {fine}" if retries else fine


def inspected(run: Trace, expected: Expected | None = None) -> Inspection:
    """Of the audio, only what the run already holds is used. Nothing is decoded."""
    expected = expected or Expected()
    ways = {
        "text": True,
        "audio": run.hearing is not None,
        "reference": expected.reference is not None,
    }
    checked = [way for way, done in ways.items() if done]
    found = Inspection(findings_of(run, expected), checked, _scope(run, "reference" in checked))
    found.run = run
    return found


def _scope(run: Trace, has_reference: bool) -> Sentence:
    hearing, against = run.hearing, " and against the reference" if has_reference else ""
    if hearing is None:
        return Sentence(f"The text was checked by its shape{against}, and not against the audio.")
    if hearing.screened:
        done = f"checked by its shape{against}, and screened against the audio, which finds less "
        done += "than inspect --audio"
    else:
        done = f"checked by its shape{',' if against else ' and'} against the audio{against}"
    words = Sentence(f"The text was {done}.")
    found = agreement(run.text, hearing)
    unclear = [p for p in hearing.passages if not p.clear and hearing.voiced(p.start, p.end) > 1]
    if found.written and not found.can_judge:
        limit = "But the model hardly makes out this speech, so it cannot judge the words."
        return joined([words, limit])
    if not unclear:
        return words
    times = ", ".join(f"{clock(p.start)} to {clock(p.end)}" for p in unclear[:_MOST_LISTED])
    if len(unclear) > _MOST_LISTED:
        times += f" and {len(unclear) - _MOST_LISTED} more stretches"
    return Sentence(
        "{words} The model cannot make out {times}, so only gross faults show there.",
        words=words,
        times=Private(times, instead="all of the speech"),
    )
