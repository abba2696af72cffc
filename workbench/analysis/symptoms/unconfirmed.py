"""`unconfirmed`: a remark that says where to listen, since the model cannot tell who is right."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.evidence import Reason, word_table
from workbench.analysis.findings import Finding, located
from workbench.analysis.symptoms.base import Expected, Mark, Symptom, register
from workbench.text.quoting import quoted
from workbench.traces import Trace

_LONGEST_QUOTE = 80  # characters


@register
class Unconfirmed(Symptom):
    kind = "unconfirmed"
    rank = 90
    state = "has words that could not be confirmed"
    noun = "the unconfirmed text"
    needs = "audio"
    mark = Mark.DOUBTED
    yields_to = ("loop", "no-speech", "language-mismatch", "vocabulary-mismatch", "truncated")

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (table := word_table(run)) is None:
            return
        for stretch in table.stretches:
            if stretch.reason is Reason.UNCONFIRMED:
                first, last = table.characters(stretch.written)
                text, heard = run.text[first:last], table.quote(stretch.heard)
                yield located(
                    run,
                    self.kind,
                    f"listen for yourself: {_doubt(text, heard)}.",
                    characters=(first, last),
                    seconds=stretch.seconds,
                    harms_text=False,
                    details={"text": text, "heard": heard},
                )


def _doubt(text: str, heard: str) -> str:
    written, said = quoted(text, _LONGEST_QUOTE), quoted(heard, _LONGEST_QUOTE)
    if text and heard:
        return f"the text has {written}, and the model hears {said}"
    if text:
        return f"the text has {written}, which the model cannot make out"
    if heard:
        return f"the model hears {said}, which the text leaves out"
    return "there is a voice that the text has no words for, and the model makes out none"
