"""OpenAI's own package, openai-whisper."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from workbench.backends.base import Backend, Change, EngineOutput, Job, register
from workbench.backends.levelling import TO_FILE
from workbench.decoding.fallback import even_step
from workbench.errors import EngineError
from workbench.plugins.openai_whisper import calls
from workbench.plugins.openai_whisper.profiles import INSTALL, PROFILES
from workbench.settings import Settings
from workbench.vocabulary import MULTILINGUAL, Layout


@register
class OpenAIWhisper(Backend):
    name = "openai-whisper"
    title = "openai-whisper"
    profiles = PROFILES
    packages = ("openai-whisper",)
    implied = ("timestamp_rules", "length_plus_five")

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        settings, implied = super().resolve(options, profile, layout), dict[str, Any]()
        if not layout.multilingual:
            implied["language"] = "en"
        if "length_plus_five" not in options:
            implied["length_plus_five"] = "length_penalty" in options
        if (listed := settings.suppress_tokens) and -1 not in listed:
            implied["suppress_tokens"] = (*listed, *layout.control_tokens)
        return settings.replace(**implied)

    def limits(self, settings: Settings, profile: str) -> dict[str, str]:
        found = super().limits(settings, profile)
        if not 0 <= settings.length_penalty <= 1:
            found["length_penalty"] = "it takes 0 to 1"
        if not settings.max_initial_timestamp:
            found["max_initial_timestamp"] = "it takes 0 for no limit"
        if settings.applies("patience") and settings.beam_size * settings.patience <= 0.5:
            found["patience"] = "its product with beam_size must be above 0.5"
        if settings.compute_type not in ("float32", "float16"):
            found["compute_type"] = "it computes in float32 or float16"
        if profile == "cli" and even_step(settings.temperature) is None:
            found["temperature"] = "its ladder rises in even steps up to 1"
        return found

    def snippet(self, change: Change) -> str | None:
        lacking = set(self.lacks(change.after, change.profile)) - {"seed"}
        return None if lacking else calls.snippet(change)

    def levelling(self, change: Change) -> str:
        if change.profile == "cli":
            return TO_FILE
        return (
            "import whisper\n\n"
            "audio = level(audio if isinstance(audio, np.ndarray) else whisper.load_audio(audio))"
        )

    def record(self, job: Job) -> EngineOutput:
        if find_spec("whisper") is None:
            raise EngineError(f"openai-whisper is not installed. Emulate it, or: {INSTALL}")
        from workbench.plugins.openai_whisper.running import record

        return record(job)
