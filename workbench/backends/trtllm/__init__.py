"""NVIDIA TensorRT-LLM."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar

from workbench.backends.declaration import Backend, Change, Job, Run, register
from workbench.backends.trtllm import snippets
from workbench.backends.trtllm.profiles import PROFILES
from workbench.settings.kinds import Kind, Optional, Text


class _Folder(Text):
    expects = "the path of a folder"

    def coerce(self, value: Any) -> Any:
        return super().coerce(os.fspath(value))


@register
class TensorRTLLM(Backend):
    name = "trtllm"
    title = "TensorRT-LLM"
    profiles = PROFILES
    extras: ClassVar[Mapping[str, Kind]] = {"engine_dir": Optional(_Folder())}

    def runs_for_real(self, options: Mapping[str, Any]) -> bool:
        return options.get("engine_dir") is not None

    def record(self, job: Job) -> Run:
        from workbench.backends.trtllm import pytorch, running

        return (pytorch if job.profile == "pytorch" else running).record(job)

    def guard(self, change: Change) -> str | None:
        return snippets.guard(change)

    def confirmation(self, changes: Mapping[str, Change], model: str) -> str | None:
        return snippets.confirmation(changes, model)

    def needs_rebuild(self, change: Change) -> str | None:
        return snippets.needs_rebuild(change)

    def snippet(self, change: Change) -> str | None:
        return snippets.snippet(change)

    def caveats(self, profile: str) -> list[str]:
        if profile == "pytorch":
            return ["The engine computes in 16 bits, which can turn a near-tie the other way."]
        return [
            "NVIDIA's recipe builds the engine with int8 weights and float16 logits, "
            "which can turn a near-tie the other way."
        ]
