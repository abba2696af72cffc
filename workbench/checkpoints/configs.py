"""Where a folder's config files differ from those of the official model of its shape.

Training scripts write these files, and some engines obey them, so a fine-tune can carry settings
that its user never passed.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.errors import InputError
from workbench.languages import CODES, stated_code
from workbench.settings import DECLARATIONS
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, Layout

FEATURES, GENERATION, MODEL = "preprocessor_config.json", "generation_config.json", "config.json"
Config = Mapping[str, Any]


@dataclass(frozen=True)
class ConfigValue:
    """One key with another value than the official one."""

    file: str
    key: str
    value: Any
    official: Any
    setting: str | None = None  # the one that it amounts to, if there is one
    means: Any = None  # that setting's value

    @property
    def is_first_step(self) -> bool:
        return self.key in ("begin_suppress_tokens", "suppress_ids_begin")

    @property
    def is_library_default(self) -> bool:
        """WhisperConfig's own bans, which many fine-tunes carry. They let a text be empty."""
        return self.is_first_step and self.value == [_SPACE, 50256]

    def __str__(self) -> str:
        found = f"leaves {self.key} unset"
        if self.value is not None:
            found = f"sets {self.key} to {_shown(self.value)}"
        usual = "leaves it unset" if self.official is None else f"has {_shown(self.official)}"
        if self.key == "suppress_tokens":
            usual = "lists the non-speech marks"
        return f"{self.file} {found}, where the official model {usual}."


def _shown(value: Any) -> str:
    if isinstance(value, list) and len(value) > 4:
        return f"a list of {len(value)}"
    return json.dumps(value, ensure_ascii=False)


def _same(value: Any) -> Any:
    return value


def _language(value: str) -> str:
    """transformers takes a code, a token or an English name."""
    return stated_code(value.strip("<|>")) or value


def _only_if_empty(ids: list[int]) -> bool:
    if ids:
        raise ValueError("no setting suppresses other tokens at the first step")
    return False


# Each key's official value, the setting that another value amounts to, and how.
Key = tuple[Any, str | None, Callable[[Any], Any]]
_FEATURE_KEYS: dict[str, Key] = {
    "n_fft": (400, "n_fft", _same),
    "chunk_length": (30, "chunk_length", _same),
    "hop_length": (160, None, _same),
    "sampling_rate": (16_000, None, _same),
    "padding_value": (0.0, None, _same),
    "padding_side": ("right", None, _same),
    "dither": (0.0, None, _same),
}
_GENERATION_KEYS: dict[str, Key] = {
    "language": (None, "language", _language),
    "task": ("transcribe", "task", _same),
    "return_timestamps": (False, "without_timestamps", lambda wanted: not wanted),
    "max_new_tokens": (None, "max_new_tokens", _same),
    "num_beams": (1, "beam_size", _same),
    "length_penalty": (1.0, "length_penalty", _same),
    "top_k": (50, "top_k", _same),
    "repetition_penalty": (1.0, "repetition_penalty", _same),
    "no_repeat_ngram_size": (0, "no_repeat_ngram_size", _same),
    "max_initial_timestamp_index": (
        50,
        "max_initial_timestamp",
        lambda index: index * SECONDS_PER_TIMESTAMP,
    ),
    "compression_ratio_threshold": (None, "compression_ratio_threshold", _same),
    "logprob_threshold": (None, "log_prob_threshold", _same),
    "no_speech_threshold": (None, "no_speech_threshold", _same),
    "condition_on_prev_tokens": (False, "condition_on_previous_text", _same),
    "min_length": (0, None, _same),
    "min_new_tokens": (0, None, _same),
    "bad_words_ids": (None, None, _same),
    "sequence_bias": (None, None, _same),
}
_WHOLE_WINDOW = 445  # tokens; a cap from here on leaves all the room that the shortest prompt does
_DEFAULT_LENGTH = 20  # transformers' max_length, where a generation config has none
_SPACE = 220  # in every Whisper vocabulary
# The sum of the text ids in the official suppress_tokens, so that no tokenizer need be loaded.
_NON_SPEECH_SUM = {"multilingual": 826_094, "english": 750_220}


def deviations(read: Callable[[str], Config], layout: Layout, bins: int) -> tuple[ConfigValue, ...]:
    """`read` gives a file's keys, or none if the folder lacks it."""
    feature_keys = _FEATURE_KEYS | {"feature_size": (bins, None, _same)}
    found = list(_differing(FEATURES, read(FEATURES), feature_keys))
    model, first_step = read(MODEL), ([_SPACE, layout.eot], "suppress_blank", _only_if_empty)
    if "suppress_ids_begin" in model:  # CTranslate2's copy of begin_suppress_tokens
        stated = {"suppress_ids_begin": model["suppress_ids_begin"] or []}
        found += _differing(MODEL, stated, {"suppress_ids_begin": first_step})
    if generation := read(GENERATION):
        keys = _GENERATION_KEYS | {
            "begin_suppress_tokens": first_step,
            "eos_token_id": (layout.eot, None, _same),
            "decoder_start_token_id": (layout.sot, None, _same),
            "no_timestamps_token_id": (layout.no_timestamps, None, _same),
        }
        stated = {**generation}
        stated["begin_suppress_tokens"] = generation.get("begin_suppress_tokens") or []
        if generation.get("eos_token_id") == [layout.eot]:
            del stated["eos_token_id"]
        found += _differing(GENERATION, stated, keys)
        if generation.get("max_initial_timestamp_index") is None:  # then there is no limit
            key = "max_initial_timestamp_index"
            found.append(ConfigValue(GENERATION, key, None, 50, "max_initial_timestamp", 30.0))
        found += _cap(generation)
        found += _suppression(generation, layout)
        found += _forced_ids(generation, model, layout)
    return tuple(found)


def _differing(file: str, config: Config, keys: Mapping[str, Key]) -> Iterator[ConfigValue]:
    for key, (official, setting, convert) in keys.items():
        if (value := config.get(key)) is not None and value != official:
            yield _meaning(ConfigValue(file, key, value, official), setting, convert)


def _meaning(found: ConfigValue, setting: str | None, convert: Callable[[Any], Any]) -> ConfigValue:
    """A value that the setting cannot take is left with no setting."""
    if setting is None:
        return found
    try:
        means = DECLARATIONS[setting].kind.check(setting, convert(found.value))
    except (InputError, TypeError, ValueError, AttributeError):
        return found
    return ConfigValue(found.file, found.key, found.value, found.official, setting, means)


def _cap(generation: Config) -> Iterator[ConfigValue]:
    """For Whisper, transformers adds the prompt to max_length. max_new_tokens overrules it."""
    length = generation.get("max_length")
    roomy = isinstance(length, int) and length >= _WHOLE_WINDOW
    if generation.get("max_new_tokens") is None and not roomy:
        found = ConfigValue(GENERATION, "max_length", length, 448)
        yield _meaning(found, "max_new_tokens", lambda n: _DEFAULT_LENGTH if n is None else n)


def _suppression(generation: Config, layout: Layout) -> Iterator[ConfigValue]:
    """The official lists differ among themselves in their special tokens, which do not count."""
    listed = generation.get("suppress_tokens")
    found = ConfigValue(GENERATION, "suppress_tokens", listed, [-1])
    found = _meaning(found, "suppress_tokens", _same)
    official = _NON_SPEECH_SUM["multilingual" if layout.multilingual else "english"]
    if sum(token for token in found.means or () if token < layout.eot) != official:
        yield found


def _forced_ids(generation: Config, model: Config, layout: Layout) -> Iterator[ConfigValue]:
    """The old way to give a language and a task. It counts only where neither new key is set."""
    key = "forced_decoder_ids"
    if not layout.multilingual or generation.get("language") or generation.get("task"):
        return
    file, pairs = GENERATION, generation.get(key)
    if pairs is None:
        file, pairs = MODEL, model.get(key)
    official = [[1, None], [2, layout.transcribe]]
    try:
        forced = dict(pairs or ())
    except (TypeError, ValueError):
        yield ConfigValue(file, key, pairs, official)
        return
    if forced.get(1) in range(layout.sot + 1, layout.translate):
        yield ConfigValue(file, key, pairs, official, "language", CODES[forced[1] - layout.sot - 1])
    if forced.get(2) == layout.translate:
        yield ConfigValue(file, key, pairs, official, "task", "translate")
