"""What a model expects of its inputs, known without its weights."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.vocabulary import Layout


@dataclass(frozen=True)
class Description:
    """What the source does not state is None."""

    name: str
    layout: Layout
    size: int  # of the vocabulary
    mel_bins: int
    width: int | None = None
    decoder_layers: int | None = None
    longest_sequence: int = 448  # prompt and output together
    widest_beam: int | None = None
    tokenizer: Layout | None = None  # of the tokenizer that an engine takes with this model
    extractor_bins: int | None = None  # of the feature extractor that it takes
    sample_rate: int = 16_000

    def unlike(self, other: Description) -> str | None:
        """The first way in which two models are known to differ."""
        labels = {"size": "tokens", "mel_bins": "mel bins", "width": "channels"}
        for field, label in (labels | {"decoder_layers": "decoder layers"}).items():
            ours, theirs = getattr(self, field), getattr(other, field)
            if ours and theirs and ours != theirs:
                return f"{self.name} has {ours} {label}, and {other.name} has {theirs}"
        return None
