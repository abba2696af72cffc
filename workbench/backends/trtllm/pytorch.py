"""Drives the PyTorch backend's `LLM`, as in docs/source/models/encoder-decoder.md at 0153934."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from packaging.version import Version

from workbench.audio import RATE
from workbench.backends.base import EngineOutput, Job
from workbench.backends.trtllm.profiles import LATE_IN_PYTORCH, PROFILES
from workbench.backends.trtllm.running import failures, imported, transcribed
from workbench.backends.trtllm.snippets import prompt_text
from workbench.checkpoints import open_checkpoint
from workbench.decoding.request import Decoded, Request
from workbench.decoding.transcription import Transcription
from workbench.errors import EngineError, InputError
from workbench.settings import Settings, differences
from workbench.standalone.capture import TRTLLM_PENALTIES

_FIRST_WITH_WHISPER = (1, 3)  # 1.2.1 has none: it came with NVIDIA/TensorRT-LLM#16141


def record(job: Job) -> EngineOutput:
    """Here `engine_dir` is the Hugging Face checkpoint that `LLM` loads."""
    folder = Path(job.options["engine_dir"]).expanduser()
    if not (folder / "config.json").is_file():
        raise InputError(
            f"The profile 'pytorch' loads a Hugging Face checkpoint, and {folder} has no "
            "config.json. A built engine runs under the other profiles."
        )
    served, settings = open_checkpoint(folder), job.settings
    if unlike := served.description.unlike(job.checkpoint.description):
        raise InputError(f"{folder} does not hold this model: {unlike}.")
    release = imported("tensorrt_llm").__version__
    if Version(release).release < _FIRST_WITH_WHISPER:
        raise EngineError(
            f"The PyTorch backend of TensorRT-LLM {release} has no Whisper. Build an engine, and "
            "run it under another profile."
        )
    api = imported("tensorrt_llm.llmapi")
    stored = served.config.get("dtype") or served.config.get("torch_dtype") or "float32"
    settings = settings.replace(compute_type="float16" if stored == "float32" else stored)
    with failures(f"to load {folder}"):
        llm = api.LLM(
            model=str(folder),
            backend="pytorch",
            attn_backend="TRTLLM",
            dtype=settings.compute_type,
            max_batch_size=1,
            max_beam_width=settings.beam_size,
            max_input_len=1500,  # needed at 1.3.0rc25, and ignored later
            max_num_tokens=3000,
            enable_chunked_prefill=False,
            kv_cache_config=api.KvCacheConfig(
                enable_block_reuse=False, free_gpu_memory_fraction=0.5, cross_kv_cache_fraction=0.5
            ),
            scheduler_config=api.SchedulerConfig(use_python_scheduler=True),
        )
    with llm:
        run = transcribed(
            replace(job, settings=settings), _no_detection, lambda t, r: _answer(api, llm, t, r)
        )
    run.notes.append("The PyTorch backend has no confirmed way to give Whisper's logits.")
    used = differences(PROFILES[job.profile].settings, settings)
    late = (LATE_IN_PYTORCH[d.name] for d in used if d.name in LATE_IN_PYTORCH and not d.inert)
    run.notes.extend(dict.fromkeys(late))
    return run


def _no_detection(mel: np.ndarray) -> NoReturn:
    raise AssertionError("The profile's limits require a language.")


def _answer(api: Any, llm: Any, transcription: Transcription, request: Request) -> Decoded:
    vocabulary, eot = request.vocabulary, request.vocabulary.layout.eot
    prompt = prompt_text(request.prompt, vocabulary)
    assert transcription.cut is not None
    audio = {"audio": [(transcription.cut.samples, RATE)]}
    cap = min(request.cap, 448 - len(request.prompt))
    with failures("to decode"):
        sampling = api.SamplingParams(max_tokens=cap, **_sampling(request.settings, request))
        result = llm.generate(
            {"prompt": prompt, "multi_modal_data": audio}, sampling_params=sampling, use_tqdm=False
        )
    output = result.outputs[0]
    tokens = tuple(output.token_ids)
    ended = output.finish_reason != "length"
    return Decoded(
        tokens[:-1] if tokens[-1:] == (eot,) else tokens, "eot" if ended else "cap", None
    )


def _sampling(settings: Settings, request: Request) -> dict[str, Any]:
    options = {name: getattr(settings, name) for name in TRTLLM_PENALTIES}
    options["temperature"] = request.temperature
    if settings.no_repeat_ngram_size:
        options["no_repeat_ngram_size"] = settings.no_repeat_ngram_size
    if request.uses_beams:
        width = settings.beam_size
        beams = {"use_beam_search": True, "best_of": width, "n": width}
        return options | beams | {"length_penalty": settings.length_penalty}
    if request.temperature:
        seed = None if settings.seed is None else settings.seed + request.attempt
        return options | {"seed": seed, "top_k": settings.top_k or None, "top_p": 1.0}
    return options
