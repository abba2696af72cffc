"""`invented`: words that the audio does not support."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.agreement import LEAST, agreement
from workbench.analysis.symptoms.base import (
    NO_CONTEXT,
    NO_PROMPT,
    NO_TIMESTAMPS,
    SILENCERS,
    TIMESTAMPS,
    Expected,
    Finding,
    Symptom,
    at_character,
    register,
)
from workbench.text.scripts import quoted
from workbench.text.words import counted
from workbench.traces import Trace


@register
class Invented(Symptom):
    kind = "invented"
    rank = 42
    state = "writes words that nobody said"
    noun = "the invented text"
    unspoken = reads_support = True
    yields_to = ("loop", "no-speech", "language-mismatch", "prompt-echo", "vocabulary-mismatch")
    remedies = (*SILENCERS, TIMESTAMPS, NO_TIMESTAMPS, NO_PROMPT, NO_CONTEXT)

    def amount(self, run: Trace, expected: Expected) -> float:
        return sum(finding.details["length"] for finding in self.find(run, expected))

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.hearing is None:
            return
        found = agreement(run.text, run.hearing)
        if found.is_unrelated():
            whole = range(len(found.heard))
            message = f"The text is not of this recording: it reads {quoted(run.text)}, and the "
            message += f"audio says {quoted(found.quote(whole))}."
            start, end = found.seconds(whole)
            details = {"end": end, "length": len(run.text), "text": run.text, "whole": True}
            yield at_character(self.kind, message, run, 0, seconds=start, **details)
            return
        for written, stretch, dependence in found.invented:
            start, end = found.seconds_of(written, stretch)
            there = [found.passages[j] for j in stretch.heard]
            # Where the model makes out little, only words beyond the amount of speech are sure.
            doubtful = not all(passage.clear for passage in there) or not found.can_judge
            if doubtful and (stretch.surplus > -2 * LEAST or not found.can_judge):
                continue
            first, last = found.characters(written)
            text, words = run.text[first:last], found.written[written.start : written.stop]
            message = (
                f"{quoted(text, 120)} ({counted(words)}, at {start:.1f} s) is not in the audio: "
            )
            message += "a second listening does not hear it"
            if dependence is not None:
                message += ", and the model finds it about as likely over silence"
                message += f" (the audio adds {dependence:+.1f} nats a token; to speech, about +4)"
            details = {
                "end": end,
                "length": last - first,
                "text": text,
                "dependence": dependence and round(dependence, 2),
            }
            yield at_character(self.kind, f"{message}.", run, first, seconds=start, **details)
