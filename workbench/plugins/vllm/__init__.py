"""vLLM: emulated by version, or asked over HTTP."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

from workbench.backends.base import Backend, Change, EngineOutput, Job, Route, register
from workbench.errors import InputError
from workbench.plugins.vllm import snippets
from workbench.plugins.vllm.profiles import IGNORED, OTHER_SERVER, PROFILES, lost_under_beams
from workbench.plugins.vllm.protocol import KEY_VARIABLE, Address
from workbench.settings import DECLARATIONS, Settings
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
                warnings.warn(f"The server accepts {name} and ignores it: {advice}.", stacklevel=3)
                del asked[name]
        if "chunking" in asked:  # then the host cuts, and need not cut as the server would
            asked = {name: getattr(Settings, name) for name in _CUTTING} | asked
        settings = super().resolve(asked, profile, layout)
        lost = {name: getattr(Settings, name) for name in lost_under_beams(settings)}
        if lost and not self.runs_for_real(options):  # a real run is refused
            warnings.warn(self.why_not(next(iter(lost)), settings, profile), stacklevel=3)
        return settings.replace(**lost)

    def options_for(self, settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
        options = super().options_for(settings, profile, layout)
        if "chunking" in options:
            for name in _CUTTING:
                options[name] = getattr(settings, name)
                if options[name] == getattr(Settings, name):
                    del options[name]
        return options

    def lacks(self, settings: Settings, profile: str) -> list[str]:
        return super().lacks(settings, profile) + lost_under_beams(settings)

    def why_not(self, name: str, settings: Settings, profile: str) -> str:
        if profile == OTHER_SERVER:
            return f"OpenAI's API has no field for {name}."
        if name in lost_under_beams(settings):
            return f"On vLLM, {name} needs beam_size=1: its beam search leaves it out."
        return super().why_not(name, settings, profile)

    def caveats(self, profile: str) -> list[str]:
        if profile == OTHER_SERVER:
            return ["A real server has rules of its own, which are not known and not applied."]
        return ["On a GPU vLLM computes in 16 bits, which can turn a near-tie the other way."]

    def snippet(self, change: Change) -> str | None:
        return snippets.snippet(change)

    def levelling(self, change: Change) -> str:
        return snippets.levelling(change)

    def record(self, job: Job) -> EngineOutput:
        from workbench.plugins.vllm.running import record

        asked = super().resolve(
            {k: v for k, v in job.options.items() if k in DECLARATIONS}, job.profile
        )
        if lost := lost_under_beams(asked):
            raise InputError(self.why_not(lost[0], asked, job.profile))
        return record(job)
