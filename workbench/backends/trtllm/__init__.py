"""NVIDIA TensorRT-LLM."""

from collections.abc import Mapping
from typing import Any

from workbench.backends.declaration import Backend
from workbench.backends.trtllm.profiles import PROFILES


class TensorRTLLM(Backend):
    name = "trtllm"
    title = "TensorRT-LLM"
    profiles = PROFILES

    def runs_for_real(self, options: Mapping[str, Any]) -> bool:
        return False

    def caveats(self, profile: str) -> list[str]:
        if profile == "pytorch":
            return ["The engine computes in 16 bits, which can turn a near-tie the other way."]
        return [
            "NVIDIA's recipe builds the engine with int8 weights and float16 logits, "
            "which can turn a near-tie the other way."
        ]
