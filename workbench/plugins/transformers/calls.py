"""Settings as arguments of the feature extractor and of `generate`, to run or to print."""

from __future__ import annotations

from typing import Any

from workbench.backends.base import Change
from workbench.decoding.prompts import POSITIONS, bare_prompt, build_prompt, opening_context
from workbench.plugins.transformers.profiles import PROFILES, RENAMED
from workbench.settings import Settings
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, Vocabulary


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


def snippet(change: Change) -> str:
    settings = change.after
    options = generate_options(settings, change.profile, change.vocabulary)
    written = {name: repr(value) for name, value in options.items()}
    if "prompt_ids" in written:
        written["prompt_ids"] = f"torch.tensor({written['prompt_ids']}, device=model.device)"
    features = ", ".join(f"{name}={value!r}" for name, value in feature_options(settings).items())
    lines = ["import torch", "", "# audio holds your samples, at 16 kHz."]
    if "compute_type" in change.names:
        lines.append(f"model = model.to(torch.{settings.compute_type})")
    if settings.applies("seed") and settings.seed is not None:
        lines.append(f"torch.manual_seed({settings.seed})")
    lines += [
        f"inputs = processor(audio, {features})",
        "ids = model.generate(",
        "    **inputs.to(model.device, model.dtype),",
        *(f"    {name}={value}," for name, value in written.items()),
        ")",
        "text = processor.batch_decode(ids, skip_special_tokens=True)[0]",
    ]
    return "\n".join(lines) + "\n"
