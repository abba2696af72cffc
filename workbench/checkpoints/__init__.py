"""A model: a folder in Hugging Face's format or CTranslate2's, or a ggml file."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.checkpoints.configs import FEATURES, GENERATION, MODEL, ConfigValue, deviations
from workbench.checkpoints.ctranslate2_format import ConvertedWeights
from workbench.checkpoints.description import Description, official_description, official_name
from workbench.checkpoints.ggml_format import GgmlWeights
from workbench.checkpoints.hub import folder_of, repository, weight_files
from workbench.errors import InputError
from workbench.files import refuse_lfs_pointer
from workbench.vocabulary import ENGLISH, LAYOUTS, MULTILINGUAL, OFFICIAL, V3, Layout, Vocabulary

if TYPE_CHECKING:
    from torch import Tensor

# The weights that tell two models apart, and that every format has.
_SAMPLED = re.compile(r"\.([qkv]_proj|out_proj|fc[12]|embed_tokens)\.weight$|\.fc[12]\.bias$")
_SAMPLED_ROWS = 4


@dataclass(frozen=True)
class Checkpoint:
    """Reads the parts of a model as they are needed. Only the weights need torch."""

    folder: Path  # or a ggml file
    stamp: tuple[tuple[int, int], ...] = ()  # so that files rewritten in place are read again

    @property
    def converted(self) -> bool:
        """Whether this is a CTranslate2 folder."""
        return weight_files(self.folder) == [self.folder / "model.bin"]

    @contextlib.contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # safetensors and tokenizers raise plain Exception
            for file in self.folder.glob("*.json"):
                refuse_lfs_pointer(file)
            reason = str(error).strip().split("\n")[0]
            raise InputError(f"Cannot read {part} in {self.folder}: {reason}") from None

    def json(self, name: str) -> dict[str, Any]:
        with self._reading(name):
            file = self.folder / name
            return dict(json.loads(file.read_bytes())) if file.is_file() else {}

    @cached_property
    def _converted_weights(self) -> ConvertedWeights | GgmlWeights:
        if self.folder.is_file():
            with self._reading("the ggml model"):
                return GgmlWeights(self.folder)
        with self._reading("model.bin"):
            return ConvertedWeights(self.folder / "model.bin")

    @cached_property
    def config(self) -> dict[str, Any]:
        """Hugging Face's config.json with its generation config, or the same for model.bin."""
        config = self.json("config.json")
        if self.converted or self.folder.is_file():
            return config | self._converted_weights.config()
        if not config:
            raise InputError(f"{self.folder} is not a model: it has no config.json.")
        if config.get("model_type") != "whisper":
            kind = config.get("model_type")
            if kind is None and "suppress_ids" in config:
                raise InputError(f"The CTranslate2 folder {self.folder} has no model.bin.")
            raise InputError(f"{self.folder} holds a model of type {kind!r}, not Whisper.")
        return self.json("generation_config.json") | config

    @property
    def mel_bins(self) -> int:
        return int(self.config["num_mel_bins"])

    @property
    def layout(self) -> Layout:
        size = self.config["vocab_size"]
        if size in LAYOUTS:
            return LAYOUTS[size]
        if (layout := self.tokenizer_layout) is None:  # a fine-tune with tokens of its own
            raise InputError(f"{self.folder} has {size} tokens, and no Whisper tokenizer for them.")
        return layout

    @property
    def tokenizer_layout(self) -> Layout | None:
        """That of the folder's own tokenizer, which need not be the model's."""
        tokenizer = self._tokenizer
        ids = [tokenizer and tokenizer.token_to_id(f"<|{n}|>") for n in ("endoftext", "translate")]
        return None if None in ids else Layout(ids[0], ids[1] - ids[0] - 2)

    @property
    def listed_tokens(self) -> int:
        """How many tokens CTranslate2's vocabulary.json has."""
        file = self.folder / "vocabulary.json"
        with self._reading(file.name):
            return len(json.loads(file.read_bytes())) if file.is_file() else 0

    @property
    def description(self) -> Description:
        config = self.config
        for name in ("vocab_size", "num_mel_bins"):
            if not isinstance(config.get(name), int):
                raise InputError(f"The config.json in {self.folder} has no number for {name}.")
        shape = config["vocab_size"], self.mel_bins, config.get("d_model")
        return Description("the model", self.layout, *shape, config.get("decoder_layers"))

    @property
    def alignment_heads(self) -> list[tuple[int, int]]:
        """The (layer, head) pairs that follow the audio; all upper ones if none are named."""
        layers, heads = self.config["decoder_layers"], self.config["decoder_attention_heads"]
        named = [tuple(pair) for pair in self.config.get("alignment_heads") or []]
        # A distilled model can inherit heads of layers that it no longer has.
        if named and all(layer < layers and head < heads for layer, head in named):
            return named
        return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import ByteLevelBPETokenizer, Tokenizer

        with self._reading("the tokenizer"):
            if (self.folder / "tokenizer.json").is_file():
                return Tokenizer.from_file(str(self.folder / "tokenizer.json"))
            files = [self.folder / "vocab.json", self.folder / "merges.txt"]
            if all(file.is_file() for file in files):
                return ByteLevelBPETokenizer(*map(str, files))
        return None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.layout, self._tokenizer or standard_tokenizer(self.layout))

    def vocabulary_named(self, name: str | None) -> Vocabulary:
        """What the `vocabulary` setting selects. The official names need no download."""
        if name is None:
            return self.vocabulary
        official = {repository(short): layout for short, layout in OFFICIAL.items()}
        layout = None if Path(name).is_dir() else official.get(repository(name))
        if layout is None:
            return Checkpoint(folder_of(name, weights=False)).vocabulary
        same_text = layout.multilingual == self.layout.multilingual
        tokenizer = self.vocabulary.tokenizer if same_text else standard_tokenizer(layout)
        return Vocabulary(layout, tokenizer)

    def weights(self, ending: str = "") -> Iterator[tuple[str, Tensor]]:
        """The weights whose names end so, one at a time, under Hugging Face's names."""
        return self._read(lambda name: name.endswith(ending))

    def _read(
        self, wanted: Callable[[str], object], rows: int | None = None
    ) -> Iterator[tuple[str, Tensor]]:
        """With `rows`, only so many of each weight's first."""
        import torch
        from safetensors import safe_open

        if self.converted or self.folder.is_file():
            for name in filter(wanted, self._converted_weights.names()):
                yield name, torch.from_numpy(self._converted_weights.array(name, rows))
            return
        for file in weight_files(self.folder):
            with self._reading(file.name):
                if file.suffix == ".safetensors":
                    for name in filter(wanted, safe_open(file, "pt").keys()):
                        yield name.removeprefix("model."), _copied_out(file, name, rows)
                else:
                    state = torch.load(file, map_location="cpu", weights_only=True)
                    for name in filter(wanted, state):
                        yield name.removeprefix("model."), state[name][:rows]

    @cached_property
    def _identity(self) -> tuple[str, np.ndarray]:
        """A hash of the layer-norm gains, and the peaks of some rows of every layer, in float16.

        Every conversion carries the gains over, but an adapter such as LoRA leaves them alone. It
        changes the peaks, which quantising keeps almost exactly, because it takes its scales from
        them.
        """
        gains = dict(self.weights("layer_norm.weight"))
        joined = np.concatenate([gains[name].half().numpy() for name in sorted(gains)])
        rows = dict(self._read(_SAMPLED.search, _SAMPLED_ROWS))
        peaks = [
            rows[name].reshape(len(rows[name]), -1).abs().amax(1).half().numpy()
            for name in sorted(rows)
        ]
        return _hashed(joined), np.concatenate(peaks)

    @property
    def fingerprint(self) -> str:
        """Its first half is the whole fingerprint of releases before 0.3.0."""
        gains, peaks = self._identity
        return f"{gains}-{_hashed(peaks)}"

    @property
    def _number_format(self) -> str:
        if self.converted or self.folder.is_file():
            return self._converted_weights.number_format
        return "float"

    @property
    def is_quantised(self) -> bool:
        return not self._number_format.startswith("f")

    @property
    def sketch(self) -> str | None:
        """The peaks for `ModelInfo.same_as`, marked with ~ if quantising has rounded them."""
        if self._number_format == "int16":  # one scale serves a matrix, so rows lose their peaks
            return None
        encoded = base64.b64encode(self._identity[1].astype("<f2").tobytes()).decode()
        return f"~{encoded}" if self.is_quantised else encoded


def _hashed(values: np.ndarray) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()[:16]


def _copied_out(file: Path, name: str, rows: int | None) -> Tensor:
    """One mapping for all would keep the whole file in memory until the last tensor is dropped."""
    from safetensors import safe_open

    opened = safe_open(file, "pt")
    return (opened.get_tensor(name) if rows is None else opened.get_slice(name)[:rows]).clone()


@cache
def standard_tokenizer(layout: Layout) -> Any:
    """The text tokens that all models of a family share. The English-only ones are GPT-2's."""
    source = "tiny" if layout.multilingual else "openai-community/gpt2"
    return Checkpoint(folder_of(source, weights=False))._tokenizer


_shared = cache(Checkpoint)


def open_checkpoint(name: str | Path) -> Checkpoint:
    """The model with this official name, hub repository or folder."""
    folder = folder_of(str(name))
    files = weight_files(folder)
    for file in files:
        refuse_lfs_pointer(file)
    configs = [folder / name for name in (MODEL, GENERATION, FEATURES)]
    stats = [file.stat() for file in (*files, *configs) if file.is_file()]
    checkpoint = _shared(folder, tuple((stat.st_size, stat.st_mtime_ns) for stat in stats))
    if checkpoint.config and not files:
        raise InputError(f"{folder} has no weights (model.safetensors or model.bin), or not all.")
    return checkpoint


def layout_of(name: str) -> Layout:
    """Where the model's special ids lie. An official name needs no download."""
    if short := official_name(name):
        return OFFICIAL[short]
    checkpoint = Checkpoint(folder_of(name, weights=False))
    lacks_model_bin = "suppress_ids" in checkpoint.json("config.json") and not checkpoint.converted
    return _from_token_list(checkpoint).layout if lacks_model_bin else checkpoint.layout


def describe(name: str | Path) -> Description:
    """What is known of the model with this name or folder. No weights are fetched or loaded."""
    name = str(name)
    if short := official_name(name):
        return official_description(short)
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
        config_values=deviations(checkpoint.json, found.layout, found.mel_bins),
    )


def config_values_of(name: str) -> tuple[ConfigValue, ...]:
    """Where a model's config files differ from the official ones. No tokenizer is loaded."""
    if official_name(name):
        return ()
    checkpoint = Checkpoint(folder_of(name, weights=False))
    if not (checkpoint.converted or "num_mel_bins" in checkpoint.json(MODEL)):
        return ()  # a ggml file has no configs, and what is no model is refused on opening
    return deviations(checkpoint.json, checkpoint.layout, checkpoint.mel_bins)


def _from_token_list(checkpoint: Checkpoint) -> Description:
    """A CTranslate2 folder without its model.bin still lists the model's tokens."""
    folder = checkpoint.folder
    text = folder / "vocabulary.txt"
    size = len(text.read_bytes().splitlines()) if text.is_file() else checkpoint.listed_tokens
    if size not in LAYOUTS:
        raise InputError(f"The CTranslate2 folder {folder} has no model.bin or vocabulary.json.")
    return Description(folder.name, LAYOUTS[size], size, 128 if LAYOUTS[size] == V3 else 80)
