"""vLLM: emulated by version, or asked over HTTP."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

from workbench.backends.base import (
    Backend,
    Change,
    EngineOutput,
    Job,
    Route,
    SettingSupport,
    register,
    unavailable,
)
from workbench.checkpoints.configs import FEATURES, ConfigValue
from workbench.errors import InputError
from workbench.plugins.vllm import snippets
from workbench.plugins.vllm.profiles import IGNORED, OTHER_SERVER, PROFILES
from workbench.plugins.vllm.protocol import KEY_VARIABLE, Address
from workbench.settings import Settings
from workbench.settings.kinds import Flag, Kind, Number, Text
from workbench.vocabulary import MULTILINGUAL, Layout

_CUTTING = ("silence_search", "resume_skipped_speech")


class _Anything(Kind):
    def coerce(self, value: Any) -> Any:
        return value


@register
class VLLM(Backend):
    name = "vllm"
    title = "vLLM"
    profiles = PROFILES
    locations = ("server",)
    packages = ("vllm",)
    shows_features = False
    extras: ClassVar[Mapping[str, Kind]] = {
        "server": Address(),
        "served_model": Text(),
        "is_vllm": Flag(),
        "timeout": Number(0.01, 86_400),
        "retries": Number(0, 10, whole=True),
        **{name: _Anything() for name in IGNORED if name != "hotwords"},
    }

    def kind(self, option: str) -> Kind:
        if option == "api_key":  # options are saved in traces, and shown in reports
            raise InputError(f"Put the API key in the environment variable {KEY_VARIABLE}.")
        return super().kind(option)

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        asked = dict(options)
        for name, advice in IGNORED.items():
            if asked.get(name) and self.support(name, profile).route is Route.NONE:
                warnings.warn(f"The server accepts {name} and ignores it. {advice}", stacklevel=3)
                del asked[name]
        if "chunking" in asked:  # then the host cuts, and need not cut as the server would
            asked = {name: getattr(Settings, name) for name in _CUTTING} | asked
        settings = super().resolve(asked, profile, layout)
        if self.runs_for_real(options):  # which refuses what the engine would drop
            return settings
        lost = list(self.exceeded(settings, profile))
        if lost:
            warnings.warn(self.why_not(lost[0], settings, profile), stacklevel=3)
        return settings.replace(**{name: getattr(Settings, name) for name in lost})

    def reads(self, value: ConfigValue, profile: str) -> bool:
        """It loads transformers' feature extractor, and its server takes two defaults."""
        if profile == "openai-compatible":  # any server, so nothing is known of it
            return False
        served = value.key in ("repetition_penalty", "max_new_tokens") and profile != "offline"
        return served or value.file == FEATURES

    def options_for(self, settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
        options = super().options_for(settings, profile, layout)
        if "chunking" in options:
            for name in _CUTTING:
                options[name] = getattr(settings, name)
                if options[name] == getattr(Settings, name):
                    del options[name]
        return options

    def support(self, setting: str, profile: str) -> SettingSupport:
        support = super().support(setting, profile)
        if profile == OTHER_SERVER and support.route is Route.NONE:
            return unavailable("OpenAI's API has no such option.")
        return support

    def caveats(self, profile: str) -> list[str]:
        if profile == OTHER_SERVER:
            return ["A real server has rules of its own, which are not known and not applied."]
        return ["On a GPU it computes in 16 bits, so it can choose otherwise at a near-tie."]

    def interface_for(self, change: Change) -> str:
        """Only the offline interface takes a decoder prompt."""
        return change.profile if change.before.decoder_prompt is None else "offline"

    def call(self, change: Change) -> str:
        return snippets.snippet(change)

    def levelling(self, change: Change) -> str:
        return snippets.levelling(change)

    def record(self, job: Job) -> EngineOutput:
        from workbench.plugins.vllm.running import record

        return record(job)
