"""NVIDIA TensorRT-LLM."""

from collections.abc import Mapping
from typing import Any

from workbench.backends.declaration import Backend, Change, register
from workbench.backends.trtllm import snippets
from workbench.backends.trtllm.profiles import PROFILES
from workbench.settings import Settings


@register
class TensorRTLLM(Backend):
    name = "trtllm"
    title = "TensorRT-LLM"
    profiles = PROFILES

    def runs_for_real(self, options: Mapping[str, Any]) -> bool:
        return False

    def needs_rebuild(self, settings: Settings, profile: str) -> str | None:
        return snippets.needs_rebuild(settings, profile)

    def snippet(self, change: Change) -> str | None:
        return snippets.snippet(change)

    def caveats(self, profile: str) -> list[str]:
        if profile == "pytorch":
            return ["The engine computes in 16 bits, which can turn a near-tie the other way."]
        return [
            "NVIDIA's recipe builds the engine with int8 weights and float16 logits, "
            "which can turn a near-tie the other way."
        ]
