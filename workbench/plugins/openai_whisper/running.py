"""Runs the installed openai-whisper on a job, with the checkpoint's weights."""

from __future__ import annotations

import threading
import warnings
from functools import lru_cache
from typing import Any

import torch
from whisper.model import ModelDimensions, Whisper

from workbench.backends import stopwatch
from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import run_of
from workbench.checkpoints import Checkpoint
from workbench.checkpoints.original import dimensions, original_weights
from workbench.decoding.precision import exact_float32
from workbench.errors import EngineError, InputError
from workbench.mel import FRAMES_PER_SECOND, HOP
from workbench.plugins.openai_whisper import keywords
from workbench.progress import bar, pulse
from workbench.standalone.capture import OpenAIWhisperCall

_one_at_a_time = threading.Lock()  # torch's seed belongs to the process, and its cache to the model


@lru_cache(maxsize=1)
def loaded_model(checkpoint: Checkpoint, device: str) -> Any:
    model = Whisper(ModelDimensions(**dimensions(checkpoint.config)))
    heads = torch.zeros(model.dims.n_text_layer, model.dims.n_text_head, dtype=torch.bool)
    heads[tuple(zip(*checkpoint.alignment_heads, strict=True))] = True
    model.register_buffer("alignment_heads", heads.to_sparse(), persistent=False)
    try:
        model.load_state_dict(dict(original_weights(checkpoint)))
        return model.to(device).eval()
    except (RuntimeError, AssertionError) as error:  # a CPU build of torch asserts on "cuda"
        raise EngineError(f"openai-whisper failed to load {checkpoint.folder}: {error}") from error


def record(job: Job) -> EngineOutput:
    settings, checkpoint = job.settings, job.checkpoint
    job.require_known_ids()
    device = job.device
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    half = job.options.get("compute_type", "float16") == "float16" and device != "cpu"
    settings = settings.replace(compute_type="float16" if half else "float32")
    options = keywords(settings, checkpoint.vocabulary) | {"fp16": half}
    # It never leaves a clip that ends after the audio does.
    end = len(job.audio.samples) // HOP / FRAMES_PER_SECOND
    options["clip_timestamps"] = [min(time, end) for time in settings.clip_timestamps]
    if isinstance(settings.initial_prompt, tuple):
        settings = settings.replace(initial_prompt=options["initial_prompt"])
    with (
        _one_at_a_time,
        torch.random.fork_rng(),
        exact_float32,
        warnings.catch_warnings(),
        bar("openai-whisper", 1, "recording") as progress,
    ):
        warnings.filterwarnings("ignore", "Performing inference on CPU")
        model = loaded_model(checkpoint, device)
        call = OpenAIWhisperCall(model, checkpoint.folder.name, pulse)
        if settings.seed is None:
            torch.seed()
        else:
            torch.manual_seed(settings.seed)
        try:
            with stopwatch.running(model):
                call.run(Whisper.transcribe, job.audio.samples, **options)
        except ValueError as error:
            raise InputError(f"openai-whisper refused these options: {error}") from error
        except (RuntimeError, TypeError) as error:  # an older release lacks some keywords
            raise EngineError(f"openai-whisper failed: {error}") from error
        progress.update()
    return run_of(job, call.finished(), settings, job.backend.packages)
