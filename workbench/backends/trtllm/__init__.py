"""NVIDIA TensorRT-LLM."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from workbench.backends.base import Backend, Change, EngineOutput, Job, register
from workbench.backends.trtllm import snippets, triton
from workbench.backends.trtllm.dialect import WeightOnly
from workbench.backends.trtllm.directory import EngineDirectory
from workbench.backends.trtllm.profiles import PROFILES, RECIPES
from workbench.checkpoints.configs import FEATURES, ConfigValue
from workbench.checkpoints.description import Description
from workbench.files import PathLike
from workbench.settings import Settings
from workbench.settings.kinds import Kind, Optional, Text
from workbench.vocabulary import MULTILINGUAL, Layout


class _Folder(Text):
    expects = "the path of a folder"

    def coerce(self, value: Any) -> Any:
        return super().coerce(os.fspath(value))


@register
class TensorRTLLM(Backend):
    name = "trtllm"
    title = "TensorRT-LLM"
    profiles = PROFILES
    locations = ("engine_dir",)
    packages = ("tensorrt_llm",)
    follows_configs = ("suppress_tokens", "suppress_blank")
    extras: ClassVar[Mapping[str, Kind]] = {"engine_dir": Optional(_Folder())}

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        if profile == "sherpa" and not layout.multilingual:  # it has no other tokenizer or end id
            options = {"vocabulary": "large-v2", **options}
        return super().resolve(options, profile, layout)

    def describe_engine(self, folder: PathLike) -> tuple[Description, list[Path]]:
        directory = EngineDirectory(folder)
        return directory.description, directory.missing_engines()

    def reads(self, value: ConfigValue, profile: str) -> bool:
        """Only the PyTorch backend loads the folder: its feature extractor, and its bans."""
        bans = value.key in ("suppress_tokens", "begin_suppress_tokens")
        return profile == "pytorch" and (bans or value.file == FEATURES)

    def rounding(self, bits: int) -> WeightOnly:
        return WeightOnly(bits)

    def nearest_precision(self, compute_type: str, device: str) -> str:
        return "float32" if compute_type == "int16" else compute_type

    def record(self, job: Job) -> EngineOutput:
        from workbench.backends.trtllm import pytorch, running

        return (pytorch if job.profile == "pytorch" else running).record(job)

    def guard(self, change: Change) -> str | None:
        has_runner = change.profile not in ("pytorch", *triton.PROFILES)
        return snippets.guard(change) if has_runner else None

    def confirmation(self, changes: Mapping[str, Change], model: str) -> str | None:
        """It drives the engine's files with a runner, so it serves Triton's users too."""
        runnable = {
            heading: change
            for heading, change in changes.items()
            if change.profile != "pytorch" and not self.unwritable(change)
        }
        return snippets.confirmation(runnable, model)

    def needs_rebuild(self, change: Change) -> str | None:
        return snippets.needs_rebuild(change)

    def call(self, change: Change) -> str:
        if change.profile in triton.PROFILES:
            return triton.edits(change)
        return (snippets.for_llm if change.profile == "pytorch" else snippets.for_runner)(change)

    def levelling(self, change: Change) -> str:
        return triton.LEVELLING if change.profile in triton.PROFILES else snippets.levelling(change)

    def caveats(self, profile: str) -> list[str]:
        if profile in RECIPES and RECIPES[profile].int8:
            return [
                "NVIDIA's recipe builds the engine with int8 weights, and other builds compute in "
                "float16. Either can choose another token where two are almost tied. To emulate "
                "them, set compute_type to int8_float16 or float16."
            ]
        return ["The engine computes in 16 bits, so it can choose otherwise at a near-tie."]
