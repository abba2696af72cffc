"""vLLM: emulated by version, or asked over HTTP."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

from workbench.backends.base import Backend, Change, EngineOutput, Job, register
from workbench.backends.vllm import snippets
from workbench.backends.vllm.profiles import IGNORED, LOST_UNDER_BEAMS, PROFILES
from workbench.backends.vllm.protocol import KEY_VARIABLE, Address
from workbench.errors import InputError
from workbench.settings import Settings
from workbench.settings.kinds import Kind, Number, Text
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
    extras: ClassVar[Mapping[str, Kind]] = {
        "server": Address(),
        "served_model": Text(),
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
            if asked.get(name) and (name in self.extras or self.runs_for_real(options)):
                warnings.warn(
                    f"vLLM's server accepts {name} and ignores it: {advice}.", stacklevel=3
                )
                del asked[name]
        if "chunking" in asked:  # then the host cuts, and need not cut as the server would
            asked = {name: getattr(Settings, name) for name in _CUTTING} | asked
        return super().resolve(asked, profile, layout)

    def options_for(self, settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
        options = super().options_for(settings, profile, layout)
        if "chunking" in options:
            for name in _CUTTING:
                options[name] = getattr(settings, name)
                if options[name] == getattr(Settings, name):
                    del options[name]
        return options

    def lacks(self, settings: Settings, profile: str) -> list[str]:
        lost = [
            name
            for name in LOST_UNDER_BEAMS
            if settings.beam_size > 1
            and settings.applies(name)
            and getattr(settings, name) != getattr(Settings, name)
        ]
        return super().lacks(settings, profile) + lost

    def why_not(self, name: str, settings: Settings, profile: str) -> str:
        if name in LOST_UNDER_BEAMS:
            return f"On vLLM, {name} needs beam_size=1: its beam search leaves it out."
        return super().why_not(name, settings, profile)

    def caveats(self, profile: str) -> list[str]:
        return ["On a GPU vLLM computes in 16 bits, which can turn a near-tie the other way."]

    def snippet(self, change: Change) -> str | None:
        return snippets.snippet(change)

    def record(self, job: Job) -> EngineOutput:
        from workbench.backends.vllm.running import record

        return record(job)
