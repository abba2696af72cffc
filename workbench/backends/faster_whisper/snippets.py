"""Fixes, written in faster-whisper's own options."""

from __future__ import annotations

from typing import Any

from workbench.backends.base import Change, NoSnippet, item
from workbench.backends.faster_whisper.profiles import IMPLIED, OPTIONS, PROFILES
from workbench.settings import Settings, differences, plain
from workbench.vocabulary import Layout


def options_for(settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
    changed = differences(PROFILES[profile].settings, settings)
    options = {d.name: plain(d.b) for d in changed if d.name not in IMPLIED}
    if settings.context_cap_budget:
        options["max_new_tokens"] = settings.context_cap_budget
    elif cap := options.get("max_new_tokens"):  # ask for what CTranslate2 halves to this cap
        prompt = (3 if layout.multilingual else 1) + settings.without_timestamps
        options["max_new_tokens"] = max(2 * cap - prompt, cap - 1, 1)
    return options


def snippet(change: Change) -> str:
    """Expects `model` and `audio`. Users' text goes in through `repr`, and so stays text."""
    options = options_for(change.after, change.profile, change.vocabulary.layout)
    lines = []
    if "compute_type" in change.names:
        lines += ["from faster_whisper import WhisperModel", ""]
        lines += [f"model = WhisperModel(model_path, compute_type={change.after.compute_type!r})"]
    if "seed" in change.names and change.after.seed is not None:
        lines = ["import ctranslate2", *(lines or [""])]
        lines.append(f"ctranslate2.set_random_seed({change.after.seed})")
    target = "model"
    if change.profile == "batched":
        lines = ["from faster_whisper import BatchedInferencePipeline", *(lines or [""])]
        target = "BatchedInferencePipeline(model)"
        if times := options.get("clip_timestamps"):
            if len(times) % 2:
                raise NoSnippet("The batched pipeline needs an end for every clip.")
            pairs = zip(times[::2], times[1::2], strict=True)
            options["clip_timestamps"] = [{"start": start, "end": end} for start, end in pairs]
    arguments = [
        item(f"{name}={value!r}", name in change.names)
        for name, value in options.items()
        if name in OPTIONS
    ]
    if dropped := [name for name in change.names if name in OPTIONS and name not in options]:
        lines.append(f"# The fix: leave {', '.join(dropped)} at the default.")
    return "\n".join(
        [*lines, f"segments, info = {target}.transcribe(", "    audio,", *arguments, ")"]
    )
