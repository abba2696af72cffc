"""From a model's name or folder to its `Description`. No weights are fetched or loaded."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from workbench.checkpoints.description import Description
from workbench.checkpoints.folder import Checkpoint
from workbench.checkpoints.hub import folder_of
from workbench.errors import InputError
from workbench.vocabulary import ENGLISH, LAYOUTS, MULTILINGUAL, OFFICIAL, V3, Layout

# The repositories that hold the official weights, in either format.
_OWNERS = r"(?:openai/whisper-|Systran/faster-(?:whisper-)?|distil-whisper/|whisper-)?"
_WIDTHS = {"tiny": 384, "base": 512, "small": 768, "medium": 1024}
_LAYERS = {"tiny": 4, "base": 6, "small": 12, "medium": 24}


def _official_name(name: str) -> str | None:
    short = re.sub(f"^{_OWNERS}", "", name).replace("distil-whisper-", "distil-")
    short = "large-v1" if name == "openai/whisper-large" else short
    return short if short in OFFICIAL and not Path(name, "config.json").is_file() else None


def layout_of(name: str) -> Layout:
    """Where the model's special ids lie. An official name needs no download."""
    if short := _official_name(name):
        return OFFICIAL[short]
    checkpoint = Checkpoint(folder_of(name, weights=False))
    lacks_model_bin = "suppress_ids" in checkpoint.json("config.json") and not checkpoint.converted
    return _from_token_list(checkpoint).layout if lacks_model_bin else checkpoint.layout


def describe(name: str | Path) -> Description:
    name = str(name)
    if short := _official_name(name):
        return _official(short)
    checkpoint = Checkpoint(folder_of(name, weights=False))
    config = checkpoint.json("config.json")
    if checkpoint.converted or {"suppress_ids", "lang_ids"} & config.keys():
        found = checkpoint.description if checkpoint.converted else _from_token_list(checkpoint)
        # What faster-whisper 1.2.1 falls back on where the folder lacks a file.
        assumed, bins = MULTILINGUAL if found.layout.multilingual else ENGLISH, 80
    else:
        found, assumed, bins = checkpoint.description, None, None
    extractor = checkpoint.json("preprocessor_config.json")
    return replace(
        found,
        name=name,
        tokenizer=checkpoint.tokenizer_layout or assumed,
        extractor_bins=extractor.get("feature_size", bins),
        sample_rate=extractor.get("sampling_rate", 16_000),
    )


def _official(name: str) -> Description:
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


def _from_token_list(checkpoint: Checkpoint) -> Description:
    """A CTranslate2 folder without its model.bin still lists the model's tokens."""
    folder = checkpoint.folder
    text = folder / "vocabulary.txt"
    size = len(text.read_bytes().splitlines()) if text.is_file() else checkpoint.listed_tokens
    if size not in LAYOUTS:
        raise InputError(f"The CTranslate2 folder {folder} has no model.bin or vocabulary.json.")
    return Description(folder.name, LAYOUTS[size], size, 128 if LAYOUTS[size] == V3 else 80)
