"""`vocabulary-mismatch`: ids from one model's tokenizer, sent to another model."""

from collections.abc import Iterator, Sequence

from workbench.analysis.symptoms.base import (
    Expected,
    Finding,
    Symptom,
    register,
)
from workbench.traces import Trace
from workbench.vocabulary import LAYOUTS, Layout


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
    if misread:
        message += f"The model reads {', '.join(misread[:-1])}{' and ' * (len(misread) > 1)}"
        message += f"{misread[-1]}."
    else:
        message += "This prompt means the same in both, but task and timestamp ids do not."
    if written.multilingual != model.multilingual:
        message += " The end id and every text token differ as well."
    return Finding("vocabulary-mismatch", message, details={"table": table})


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
