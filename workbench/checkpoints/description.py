"""What is known of a model or an engine without its weights."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

from workbench.checkpoints.configs import ConfigValue
from workbench.vocabulary import OFFICIAL, V3, Layout

# By name alone: a fine-tune of one of these has its shape, and may have learnt another language.
_DISTILLED = re.compile(r"(distil-whisper/|Systran/faster-)?distil-(whisper-)?large-v[\d.]+(-ct2)?")


@dataclass(frozen=True)
class PromptRoom:
    """The prompt tokens that an engine which was built ahead takes in one step."""

    each: int  # its max_input_len
    pooled: int | None = None  # its max_batch_size, if a batch's prompts share their room

    def fitting(self, length: int) -> float:
        """How many prompts of this length fit in one batch."""
        if self.pooled is None:
            return math.inf if length <= self.each else 0
        return self.each * self.pooled // max(1, length)

    def __str__(self) -> str:
        if self.pooled is None:
            return f"{self.each} tokens a prompt (max_input_len)"
        return (
            f"{self.each * self.pooled} prompt tokens a batch "
            f"(max_input_len {self.each} × max_batch_size {self.pooled})"
        )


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
    prompt_room: PromptRoom | None = None
    config_values: tuple[ConfigValue, ...] = ()  # where its files differ from the official ones

    @property
    def writes_only_english(self) -> bool:
        """The distilled models kept their teacher's language tokens, and learnt only English."""
        return not self.layout.multilingual or bool(_DISTILLED.fullmatch(self.name))

    @property
    def is_turbo(self) -> bool:
        return (self.mel_bins, self.width, self.decoder_layers) == (128, 1280, 4)

    def unlike(self, other: Description) -> str | None:
        """The first way in which two models are known to differ."""
        labels = {"size": "tokens", "mel_bins": "mel bins", "width": "channels"}
        for field, label in (labels | {"decoder_layers": "decoder layers"}).items():
            ours, theirs = getattr(self, field), getattr(other, field)
            if ours and theirs and ours != theirs:
                return f"{self.name} has {ours} {label}, and {other.name} has {theirs}"
        return None


# The repositories that hold the official weights, in either format.
_OWNERS = r"(?:openai/whisper-|Systran/faster-(?:whisper-)?|distil-whisper/|whisper-)?"
_WIDTHS = {"tiny": 384, "base": 512, "small": 768, "medium": 1024}
_LAYERS = {"tiny": 4, "base": 6, "small": 12, "medium": 24}


def official_name(name: str) -> str | None:
    short = re.sub(f"^{_OWNERS}", "", name).replace("distil-whisper-", "distil-")
    short = "large-v1" if name == "openai/whisper-large" else short
    return short if short in OFFICIAL and not Path(name, "config.json").is_file() else None


def official_description(name: str) -> Description:
    layout, size = OFFICIAL[name], name.removeprefix("distil-").removesuffix(".en")
    layers = 4 if "turbo" in name else _LAYERS.get(size, 32)
    return Description(
        name,
        layout,
        layout.size,
        mel_bins=128 if layout == V3 else 80,
        width=_WIDTHS.get(size, 1280),
        decoder_layers=None if name.startswith("distil-") else layers,
    )
