"""Runs the installed transformers on a job."""

from __future__ import annotations

import copy
import threading
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
import transformers
from packaging.version import Version
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from workbench.backends import stopwatch
from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import run_of
from workbench.checkpoints import Checkpoint
from workbench.decoding.precision import exact_float32
from workbench.errors import EngineError, InputError
from workbench.mel import FRAMES_PER_SECOND, HOP, WINDOW_FRAMES
from workbench.plugins.transformers import feature_options, generate_options, official_values
from workbench.progress import bar, pulse
from workbench.standalone.capture import TransformersCall

_one_at_a_time = threading.Lock()  # torch's seed belongs to the whole process


@lru_cache(maxsize=1)
def loaded_model(checkpoint: Checkpoint, device: str, compute_type: str) -> Any:
    if checkpoint.converted:
        raise InputError(f"transformers cannot load {checkpoint.folder}, a CTranslate2 folder.")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        # Cast afterwards: the argument that does it while loading was renamed in 4.56.
        model = WhisperForConditionalGeneration.from_pretrained(checkpoint.folder)
        return model.to(device, getattr(torch, compute_type))
    except Exception as error:  # it raises whatever the checkpoint or the device provokes
        raise EngineError(f"transformers failed to load {checkpoint.folder}: {error}") from error


def record(job: Job) -> EngineOutput:
    settings, checkpoint, vocabulary = job.settings, job.checkpoint, job.checkpoint.vocabulary
    if Version(transformers.__version__).release < (4, 48):  # it reports prompts as output
        raise EngineError(
            f"Recording transformers takes release 4.48 or later, and this is "
            f"{transformers.__version__}. Upgrade it, or emulate it."
        )
    if len(job.audio.samples) <= settings.n_fft // 2:  # too short to mirror at its edges
        return EngineOutput(settings, vocabulary, [], [], ("transformers",))
    if settings.language and vocabulary.layout.multilingual:
        vocabulary.layout.language(settings.language)
    model = loaded_model(checkpoint, job.device, settings.compute_type)
    model = _configured(model, official_values(job.config_values, settings, vocabulary))
    extract = WhisperFeatureExtractor(feature_size=checkpoint.mel_bins, n_fft=settings.n_fft)
    with stopwatch.running():
        inputs = extract(job.audio.samples, **feature_options(settings)).to(
            model.device, model.dtype
        )
    options = generate_options(settings, job.profile, vocabulary)
    if "prompt_ids" in options:
        options["prompt_ids"] = torch.tensor(options["prompt_ids"], device=model.device)
    call = TransformersCall(model, vocabulary.tokenizer, checkpoint.folder.name, pulse)
    with (
        _one_at_a_time,
        torch.random.fork_rng(),
        exact_float32,
        bar("transformers", 1, "recording") as progress,
    ):
        if settings.seed is None:
            torch.seed()
        else:
            torch.manual_seed(settings.seed)
        try:
            with stopwatch.running(model):
                _name_language(model, inputs["input_features"], options)
                call.run(type(model).generate, **inputs, **options)
        except (ValueError, IndexError) as error:
            raise InputError(f"transformers refused these options: {error}") from error
        except RuntimeError as error:
            raise EngineError(f"transformers failed: {error}") from error
        progress.update()
    if not (records := call.finished()):
        raise EngineError("This version of transformers cannot be recorded. Install 5.27.")
    (seen,), frames = records, len(job.audio.samples) // HOP
    for window in seen["windows"]:  # its attention mask counts a part of a frame as one
        window["frames"] = max(1, min(window["frames"], frames - round(window["start"] * 100)))
        window["end"] = round(window["start"] + window["frames"] / FRAMES_PER_SECOND, 2)
    # A model's own generation config can hold other values than the official ones do.
    own = ["suppress_tokens", "suppress_blank", "repetition_penalty", "no_repeat_ngram_size"]
    own.append("max_new_tokens")
    if settings.temperature[0] == 0:
        own.append("beam_size")
    settings = settings.replace(**{n: seen["settings"][n] for n in own if n not in job.options})
    run = run_of(job, seen, settings, ("transformers",))
    return replace(run, notes=[*seen["notes"], *run.notes])


def _configured(model: Any, values: dict[str, Any]) -> Any:
    """The same weights with other values in the generation config, as a fix's code sets them."""
    model = copy.copy(model)
    model.generation_config = copy.copy(model.generation_config)
    vars(model.generation_config).update(values)
    return model


def _name_language(model: Any, features: torch.Tensor, options: dict[str, Any]) -> None:
    """`generate` pads short features for decoding, but fails on them in detecting the language."""
    missing = WINDOW_FRAMES - features.shape[-1]
    if missing > 0 and "task" in options and "language" not in options:
        (token,) = model.detect_language(torch.nn.functional.pad(features, (0, missing))).tolist()
        names = model.generation_config.lang_to_id
        options["language"] = next(name for name in names if names[name] == token)
