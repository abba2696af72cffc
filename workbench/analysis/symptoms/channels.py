"""`channels-cancel`: speech that is lost before the model hears it, in the mix to mono."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.agreement import agreement
from workbench.analysis.findings import Finding, located
from workbench.analysis.symptoms.base import Expected, Mark, Symptom, register
from workbench.text.words import size, spoken_words
from workbench.traces import Trace

_MOST = 0.7  # of the words in one channel; a run of that channel has about all of them
_SPARSE = 0.5  # words a second; talk has two or three


@register
class ChannelsCancel(Symptom):
    kind = "channels-cancel"
    rank = 10
    state = "loses its speech in the mix to mono"
    noun = "the loss of the speech"
    mark = Mark.MISSING
    needs_whole = explains_all = True

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.audio is None or not run.audio.channels_cancel:
            return
        lost = _is_lost(run, run.audio.seconds)
        what = "the channels cancel when they are mixed to mono, since one is the other inverted. "
        if lost:
            what += "So the model hears little or nothing. Transcribe one channel alone."
        else:
            what += "This text seems whole all the same, but one channel alone is safer."
        yield located(run, self.kind, what, seconds=(0, run.audio.seconds), harms_text=lost)


def _is_lost(run: Trace, seconds: float) -> bool:
    """Channels seldom cancel exactly, and Whisper can still make out a faint rest."""
    written = size(spoken_words(run.text))
    if run.hearing is None:
        return written < _SPARSE * seconds
    found = agreement(run.text, run.hearing)  # the listener takes one channel
    if written < _MOST * size(found.heard):
        return True
    return bool(found.heard) and not run.hearing.screened and found.share_heard() < _MOST / 2
