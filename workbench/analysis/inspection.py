"""A run's findings, with what the run was checked against."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from workbench.analysis.evidence import Estimate, word_table
from workbench.analysis.findings import clock
from workbench.analysis.symptoms import SYMPTOMS, Expected, Finding, findings_of
from workbench.analysis.symptoms.fallback import Fallback
from workbench.analysis.thresholds import NOTABLE_RATE, UNTOLD_VOICE
from workbench.display import Displayable
from workbench.sentences import Private, Sentence, joined
from workbench.traces import Trace, spans

_MOST_LISTED = 4  # stretches that the model cannot make out


class Inspection(list[Finding], Displayable):
    """The findings, gravest kind first: a list that also says what was checked."""

    checked: tuple[str, ...]  # some of "text", "audio" and "reference"
    scope: str  # the same in words, with what was not checked
    run: Trace | None = None  # with what was heard: save it, plot it or report on it
    # The likely error rate, with no reference. None unless all of the audio was listened to.
    estimate: Estimate | None = None

    def __init__(
        self, findings: Iterable[Finding] = (), checked: Sequence[str] = ("text",), scope: str = ""
    ) -> None:
        super().__init__(findings)
        self.checked, self.scope = tuple(checked), scope

    @property
    def all_clear(self) -> str:
        """What to say in place of an empty list. Many wrong words make no finding."""
        return (
            f"No gross fault, but {self._likely_wrong}." if self._likely_wrong else "No findings."
        )

    @property
    def _likely_wrong(self) -> str | None:
        """The estimate as a clause, if it is too high for the text to be called clean."""
        estimate = self.estimate
        if estimate is None or estimate.listener_too_weak or estimate.rate < NOTABLE_RATE:
            return None
        return f"about {estimate.rate * 100:.0f} % of the words are likely wrong"

    @property
    def state(self) -> str:
        """What the run does, as the end of a sentence."""
        if harmful := [finding for finding in self if finding.harms_text]:
            return SYMPTOMS[harmful[0].kind].state
        where = {"audio": "against the audio", "reference": "against the reference"}
        fine = f"shows no fault {where.get(self.checked[-1], 'in its text alone')}"
        if self._likely_wrong:
            fine = f"shows no gross fault, but {self._likely_wrong}"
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
    if table := word_table(run):
        found.estimate = table.estimate
    return found


def _scope(run: Trace, has_reference: bool) -> Sentence:
    hearing, against = run.hearing, " and against the reference" if has_reference else ""
    if hearing is None:
        return Sentence(f"The text was checked by its shape{against}, and not against the audio.")
    if hearing.screened:
        done = f"checked by its shape{against}, and screened against the audio, which finds less "
        done += "than a full listening"
    else:
        done = f"checked by its shape{',' if against else ' and'} against the audio{against}"
    parts = [Sentence(f"The text was {done}.")]
    table = word_table(run)
    assert table is not None
    if table.estimate and (table.written or table.heard):
        parts.append(table.estimate.sentence)
    unclear = spans.joined(
        (passage.start, passage.end)
        for passage in hearing.passages
        if not passage.clear and hearing.voiced(passage.start, passage.end) > UNTOLD_VOICE
    )
    if table.written and not table.can_judge:
        parts.append(
            Sentence("The model hardly makes out this speech, so it cannot judge the words.")
        )
    elif unclear:
        times = ", ".join(
            f"{clock(start)} to {clock(end)}" for start, end in unclear[:_MOST_LISTED]
        )
        if len(unclear) > _MOST_LISTED:
            times += f" and {len(unclear) - _MOST_LISTED} more stretches"
        limit = "The model cannot make out {times}, so only gross faults show there."
        parts.append(Sentence(limit, times=Private(times, instead="all of the speech")))
    has_cues = run.backend is None and any(segment.start is not None for segment in run.segments)
    if has_cues and table.written and not table.can_check_times:
        parts.append(Sentence("Too little of the text was heard for its times to be checked."))
    return joined(parts)
