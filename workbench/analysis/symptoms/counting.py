"""`counting`: a number that goes up by one, for far longer than people count."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.analysis.agreement import agreement
from workbench.analysis.symptoms.base import (
    Expected,
    Finding,
    Symptom,
    at_character,
    register,
)
from workbench.traces import Trace

_NUMBER = re.compile(r"(\d{1,9})(\D{1,40})?")
_FEWEST = 30


@register
class Counting(Symptom):
    kind = "counting"
    rank = 85
    state = "counts on and on"
    raises_doubt = True
    yields_to = ("invented",)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        numbers = list(_NUMBER.finditer(run.text))
        for _, some in itertools.groupby(enumerate(numbers), lambda n: int(n[1][1]) - n[0]):
            first, *_, last = [match for _, match in some] * 2
            start, end, count = first.start(), last.end(1), int(last[1]) - int(first[1]) + 1
            heard = (
                count >= _FEWEST
                and run.hearing
                and agreement(run.text, run.hearing).share_heard(start, end) > 0.6
            )
            if count >= _FEWEST and not heard:
                message = f"From character {start} the text counts from {first[1]} to {last[1]}. "
                message += "People seldom count so far; Whisper does when it has lost the audio."
                found = at_character(
                    self.kind, message, run, start, count=count, length=end - start
                )
                yield replace(found, harms_text=False)
