"""Hugging Face transformers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from workbench.backends.base import Backend, Change, EngineOutput, Job, register
from workbench.decoding.prompts import POSITIONS, bare_prompt
from workbench.plugins.transformers import calls
from workbench.plugins.transformers.profiles import PROFILES
from workbench.settings import Settings
from workbench.vocabulary import MULTILINGUAL, Layout


@register
class Transformers(Backend):
    name = "transformers"
    title = "transformers"
    profiles = PROFILES
    packages = ("transformers",)

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        settings, implied = super().resolve(options, profile, layout), dict[str, Any]()
        if not layout.multilingual:
            settings = settings.replace(language="en")
        if "timestamp_rules" not in options:
            implied["timestamp_rules"] = not settings.without_timestamps
        if "max_new_tokens" not in options:
            implied["max_new_tokens"] = POSITIONS - bare_prompt(settings, layout)
        everywhere = profile == "long-form" and not settings.condition_on_previous_text
        if everywhere and isinstance(settings.initial_prompt, str) and not settings.hotwords:
            implied |= {"initial_prompt": None, "hotwords": settings.initial_prompt}
        return settings.replace(**implied)

    def lacks(self, settings: Settings, profile: str) -> list[str]:
        lacking = set(super().lacks(settings, profile)) - {"timestamp_rules"}
        if not settings.without_timestamps and not settings.timestamp_rules:
            lacking.add("timestamp_rules")
        if settings.hotwords and (settings.initial_prompt or settings.condition_on_previous_text):
            lacking.add("hotwords")
        if settings.no_speech_threshold is not None and settings.log_prob_threshold is None:
            lacking.add("no_speech_threshold")
        return sorted(lacking)

    def caveats(self, profile: str) -> list[str]:
        if profile == "short-form":
            return ["After an unclosed pair of timestamps, the engine decodes the rest again."]
        return ["After a retry, the engine drops beam search, and keeps older previous text."]

    def snippet(self, change: Change) -> str | None:
        return None if self.lacks(change.after, change.profile) else calls.snippet(change)

    def record(self, job: Job) -> EngineOutput:
        from workbench.plugins.transformers.running import record

        return record(job)
