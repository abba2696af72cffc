"""Hugging Face transformers: Whisper's `generate`, as read in 5.27.1 and checked by running it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.backends.base import (
    Backend,
    Change,
    EngineOutput,
    Job,
    Limit,
    Profile,
    Route,
    SettingSupport,
    argument,
    in_host_code,
    register,
    unavailable,
)
from workbench.checkpoints.configs import GENERATION, ConfigValue
from workbench.decoding.prompts import POSITIONS, bare_prompt, build_prompt, opening_context
from workbench.settings import Settings
from workbench.vocabulary import MULTILINGUAL, SECONDS_PER_TIMESTAMP, Layout, Vocabulary

_SHORT = Settings(
    padding="waveform",
    suppress_tokens=(-1,),
    suppress_blank=True,
    max_new_tokens=444,
    chunking="none",
    top_k=50,
    prompt_reset_on_temperature=0.499,  # it resets at 0.5 itself
    history_includes_prompt=True,
    beam_rules_on_log_probs=True,
    beam_length_counts_eot=True,
    beam_waits_for_leader=False,
    beam_runs_until_beaten=True,
    gates_on_ids=True,
    keep_last_attempt=True,
    seeks_in_one_window=True,
    total_tokens=448,
)
_LONG = _SHORT.replace(
    padding="mel",
    without_timestamps=False,
    timestamp_rules=True,
    max_new_tokens=445,
    chunking="sequential",
)

# The settings that `generate` takes as they are, and its names for them.
RENAMED = {
    "repetition_penalty": "repetition_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "beam_size": "num_beams",
    "length_penalty": "length_penalty",
    "top_k": "top_k",
    "compression_ratio_threshold": "compression_ratio_threshold",
    "log_prob_threshold": "logprob_threshold",
    "no_speech_threshold": "no_speech_threshold",
    "condition_on_previous_text": "condition_on_prev_tokens",
}
_CONVERTED = {
    **{name: name for name in ("language", "task", "temperature", "max_new_tokens")},
    "suppress_tokens": "suppress_tokens",
    "suppress_blank": "begin_suppress_tokens",
    "without_timestamps": "return_timestamps",
    "max_initial_timestamp": "max_initial_timestamp_index",
    "initial_prompt": "prompt_ids",
}
_SUPPORT = {name: argument(option) for name, option in (RENAMED | _CONVERTED).items()} | {
    "hotwords": SettingSupport(Route.ARGUMENT, "Put the words into `prompt_ids`."),
    "seed": in_host_code("Call `torch.manual_seed` first."),
    "compute_type": SettingSupport(Route.ARGUMENT, "Pass `dtype` to `from_pretrained`."),
    "padding": in_host_code("Let the processor pad the waveform, or `generate` pad the mel."),
    "n_fft": in_host_code("It is read from the model's preprocessor_config.json."),
    "chunking": unavailable("The profiles short-form and long-form each cut in their own way."),
    "best_of": unavailable("It draws one sample for each attempt."),
}
_LIMITS = (
    Limit("padding", "It always pads to 30 s.", lambda s: s.padding == "none"),
    Limit(
        "hotwords",
        "They go into `prompt_ids`, so there can be no other prompt or previous text.",
        lambda s: s.hotwords and (s.initial_prompt or s.condition_on_previous_text),
    ),
    Limit(
        "no_speech_threshold",
        "It also needs log_prob_threshold.",
        lambda s: s.no_speech_threshold is not None and s.log_prob_threshold is None,
    ),
    Limit(
        "compute_type",
        "It computes in float32, float16 or bfloat16.",
        lambda s: s.compute_type not in ("float32", "float16", "bfloat16"),
    ),
)
_SOURCE = "transformers/models/whisper/generation_whisper.py at 5.27.1"

PROFILES = {
    "short-form": Profile(
        "generate on the processor's default features: padded, and cut at 30 s",
        _SOURCE,
        _SHORT,
        _SUPPORT,
        _LIMITS,
    ),
    "long-form": Profile(
        "generate on the features of the whole recording, which it seeks through by timestamps",
        _SOURCE,
        _LONG,
        _SUPPORT
        | {
            "without_timestamps": unavailable("It seeks by timestamps."),
            "padding": unavailable("It always pads the mel of each window."),
        },
        _LIMITS,
    ),
}


def feature_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"sampling_rate": 16_000, "return_tensors": "pt"}
    if settings.padding != "waveform":  # `generate` then fills each window with 0.0
        options |= {"padding": "longest", "truncation": settings.chunking == "none"}
    return options | {"return_attention_mask": True}


def generate_options(settings: Settings, profile: str, vocabulary: Vocabulary) -> dict[str, Any]:
    """What is left out keeps the value in the model's own generation config."""
    layout, defaults = vocabulary.layout, PROFILES[profile].settings

    def changed(name: str) -> bool:
        return bool(getattr(settings, name) != getattr(defaults, name))

    options = {theirs: getattr(settings, ours) for ours, theirs in RENAMED.items() if changed(ours)}
    if layout.multilingual:
        options["task"] = settings.task
        options |= {"language": settings.language} if settings.language else {}
    if not settings.without_timestamps:
        options["return_timestamps"] = True
    if changed("temperature") or changed("log_prob_threshold"):  # that gate fails without one
        options["temperature"] = settings.temperature
    if settings.max_new_tokens < POSITIONS - bare_prompt(settings, layout) - 1:
        options["max_new_tokens"] = settings.max_new_tokens
    if changed("suppress_tokens"):
        options["suppress_tokens"] = vocabulary.suppressed(settings.suppress_tokens)
    if changed("suppress_blank"):
        options["begin_suppress_tokens"] = []
    if changed("max_initial_timestamp"):
        latest = round(settings.max_initial_timestamp / SECONDS_PER_TIMESTAMP)
        options["max_initial_timestamp_index"] = latest
    prompt, _ = build_prompt(
        settings, vocabulary, "en", opening_context(settings, vocabulary), True
    )
    if context := prompt[: prompt.index(layout.sot)]:
        options["prompt_ids"] = list(context)
    return options


def official_values(
    values: Iterable[ConfigValue], settings: Settings, vocabulary: Vocabulary
) -> dict[str, Any]:
    """What the generation config must go back to, where it stands against the settings.

    An argument of None, or one that is left out, would leave the file's value in force.
    """
    official = {}
    for value in values:
        wanted = getattr(settings, value.setting) if value.setting else value.means
        if value.file == GENERATION and wanted != value.means:
            official[value.key] = value.official
    if "suppress_tokens" in official:
        official["suppress_tokens"] = list(vocabulary.non_speech)
    if "max_new_tokens" in official:
        official["max_length"] = POSITIONS
    return official


def _snippet(change: Change) -> str:
    settings = change.after
    options = generate_options(settings, change.profile, change.vocabulary)
    written = {name: repr(value) for name, value in options.items()}
    if "prompt_ids" in written:
        written["prompt_ids"] = f"torch.tensor({written['prompt_ids']}, device=model.device)"
    detection = []
    if "task" in options and not settings.language and settings.padding != "waveform":
        written["language"] = "processor.tokenizer.decode(model.detect_language(opening))"
        detection = [
            "# generate cannot detect the language in features that are shorter than 30 s.",
            "opening = torch.nn.functional.pad(inputs.input_features, (0, 3000))[..., :3000]",
            "opening = opening.to(model.device, model.dtype)",
        ]
    features = ", ".join(f"{name}={value!r}" for name, value in feature_options(settings).items())
    lines = ["import torch", "", "# audio holds your samples, at 16 kHz."]
    if "compute_type" in change.names:
        lines.append(f"model = model.to(torch.{settings.compute_type})")
    if settings.applies("seed") and settings.seed is not None:
        lines.append(f"torch.manual_seed({settings.seed})")
    lines += [
        f"inputs = processor(audio, {features})",
        *detection,
        "ids = model.generate(",
        "    **inputs.to(model.device, model.dtype),",
        *(f"    {name}={value}," for name, value in written.items()),
        ")",
        "text = processor.batch_decode(ids, skip_special_tokens=True)[0]",
    ]
    return "\n".join(lines) + "\n"


@register
class Transformers(Backend):
    name = "transformers"
    title = "transformers"
    profiles = PROFILES
    packages = ("transformers",)
    implied = ("timestamp_rules",)
    follows_configs = ("n_fft", *RENAMED, *_CONVERTED)

    def reads(self, value: ConfigValue, profile: str) -> bool:
        return value.key != "suppress_ids_begin"  # CTranslate2's

    def configured(
        self, values: Iterable[ConfigValue], options: Mapping[str, Any]
    ) -> dict[str, ConfigValue]:
        if options.get("language") or options.get("task"):  # either one voids all forced ids
            values = [value for value in values if value.key != "forced_decoder_ids"]
        return super().configured(values, options)

    def overruling(self, change: Change) -> list[str]:
        official = official_values(change.config_values, change.after, change.vocabulary)
        lines = [f"model.generation_config.{key} = {value!r}" for key, value in official.items()]
        if "n_fft" in change.names:
            lines += [
                "processor.feature_extractor = type(processor.feature_extractor)(",
                f"    feature_size=model.config.num_mel_bins, n_fft={change.after.n_fft}",
                ")",
            ]
        return ["# The fix: overrule the model's config files.", *lines] if lines else []

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        settings, implied = super().resolve(options, profile, layout), dict[str, Any]()
        if not layout.multilingual:
            settings = settings.replace(language="en")
        if "max_new_tokens" not in options:
            implied["max_new_tokens"] = POSITIONS - bare_prompt(settings, layout)
        everywhere = profile == "long-form" and not settings.condition_on_previous_text
        if everywhere and isinstance(settings.initial_prompt, str) and not settings.hotwords:
            implied |= {"initial_prompt": None, "hotwords": settings.initial_prompt}
        return settings.replace(**implied)

    def caveats(self, profile: str) -> list[str]:
        if profile == "short-form":
            return ["If text follows the last pair of timestamps, the engine decodes it again."]
        return ["After a retry, the real engine drops beam search and keeps older previous text."]

    def call(self, change: Change) -> str:
        return _snippet(change)

    def record(self, job: Job) -> EngineOutput:
        from workbench.plugins.transformers.running import record

        return record(job)
