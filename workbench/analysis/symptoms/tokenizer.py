"""Faults between tokens and text: another model's ids, special tokens, broken characters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from workbench.analysis.findings import Finding, located
from workbench.analysis.symptoms.base import (
    NO_PENALTIES,
    Expected,
    Symptom,
    register,
)
from workbench.traces import Trace
from workbench.vocabulary import LAYOUTS, SPECIAL_TOKEN, Layout


def reading(token: int, layout: Layout) -> str:
    """What a model with this layout takes an id for."""
    if token < layout.eot:
        return "a text token"
    return layout.name(token) if token < layout.size else "nothing: it has no such id"


def mismatch(
    prompt: Sequence[int], written: Layout, model: Layout, tokenizer: str, name: str
) -> Finding | None:
    """The finding, unless the two layouts are one. Its table has a row for each special id."""
    if written == model:
        return None
    ids = [*dict.fromkeys([*(token for token in prompt if token >= written.eot), written.eot])]
    table = [{"wrote": written.name(t), "id": t, "reads": reading(t, model)} for t in ids]
    misread = [f"{r['wrote']} as {r['reads']}" for r in table if r["wrote"] != r["reads"]]
    message = f"The ids come from {tokenizer}, which is not that of {name}. "
    if len(misread) > 1:
        message += f"The model reads {', '.join(misread[:-1])} and {misread[-1]}."
    elif misread:
        message += f"The model reads {misread[0]}."
    else:
        message += "This prompt means the same in both, but task and timestamp ids do not."
    if written.multilingual != model.multilingual:
        message += " The end id and every text token differ as well."
    return Finding(VocabularyMismatch.kind, message, details={"table": table})


@register
class VocabularyMismatch(Symptom):
    kind = "vocabulary-mismatch"
    rank = 22
    state = "has another model's token ids"
    noun = "the mismatch of ids"
    remedies = ({"vocabulary": None},)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        model, settings = run.model, run.settings
        if not (model and settings and run.spelling and model.vocabulary_size in LAYOUTS):
            return
        prompt = run.windows[0].prompt if run.windows else ()
        tokenizer = f"{settings.vocabulary}'s vocabulary" if settings.vocabulary else "a vocabulary"
        own = LAYOUTS[model.vocabulary_size]
        if found := mismatch(prompt, run.spelling.layout, own, tokenizer, model.name):
            yield found


@register
class SpecialTokens(Symptom):
    kind = "special-tokens"
    rank = 28
    state = "has special tokens in its text"
    of_rows = "hold special tokens such as <|en|>"
    pattern = 0.02, "Check that the tokenizer is the model's own, and skips them."

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if special := SPECIAL_TOKEN.search(run.text):
            what = f"the special token {special[0]} was left in the text."
            yield located(run, self.kind, what, characters=special.span())


@register
class Garbled(Symptom):
    kind = "garbled"
    yields_to = ("loop", "invented", "vocabulary-mismatch")
    rank = 62
    state = "has broken characters"
    noun = "the broken text"
    remedies = (NO_PENALTIES,)
    of_rows = "hold broken characters"
    pattern = 0.05, "Check the tokenizer, the token cap, and that tokens are decoded together."

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        # A cap that falls inside a character is `truncated`.
        capped = sum(attempt.stop == "cap" for _, _, attempt in run.kept())
        if run.text.count("\ufffd") > capped:
            at = run.text.index("\ufffd")
            what = "the text has a broken character: its tokens do not make a whole one."
            yield located(run, self.kind, what, characters=(at, at + 1))
