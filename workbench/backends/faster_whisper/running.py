"""Runs the installed faster-whisper on a job."""

from __future__ import annotations

import copy
import gc
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor

from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import run_of
from workbench.backends.faster_whisper.conversion import converted_folder
from workbench.backends.faster_whisper.devices import device_for
from workbench.backends.faster_whisper.profiles import OPTIONS
from workbench.checkpoints import Checkpoint
from workbench.decoding.fast.memory import trim_heap
from workbench.decoding.request import Decoded, Request
from workbench.errors import EngineError, InputError
from workbench.progress import bar, pulse
from workbench.settings import Settings, plain
from workbench.standalone.capture import FasterWhisperCall, Record
from workbench.vocabulary import SECONDS_PER_TIMESTAMP

_PASSED_ON = (*OPTIONS, "batch_size", "log_progress", "prepend_punctuations", "append_punctuations")
_one_at_a_time = threading.Lock()  # CTranslate2's seed belongs to the whole process


@lru_cache(maxsize=2)
def _loaded(
    folder: Path, checkpoint: Checkpoint, device: str, compute_type: str, threads: int
) -> Any:
    kind, _, index = device.partition(":")
    # Files handed over in memory are the only way to supply a tokenizer that the folder lacks.
    files = None
    if not (folder / "tokenizer.json").is_file():
        files = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
        files["tokenizer.json"] = checkpoint.vocabulary.tokenizer.to_str().encode()
    try:
        return WhisperModel(str(folder), kind, int(index or 0), compute_type, threads, files=files)
    except ValueError as error:
        if "compute type" not in str(error):
            raise InputError(f"CTranslate2 cannot load {folder} on {device}: {error}") from None
        supported = ", ".join(sorted(ctranslate2.get_supported_compute_types(kind)))
        raise InputError(
            f"CTranslate2 cannot compute in {compute_type} on this {kind}. "
            f"Choose from: {supported}."
        ) from None
    except RuntimeError as error:
        raise EngineError(f"CTranslate2 failed to load {folder}: {error}") from error


def whisper_model(
    checkpoint: Checkpoint, device: str = "auto", compute_type: str = "default", threads: int = 0
) -> Any:
    """A `WhisperModel` of one's own, over weights that stay loaded."""
    model = copy.copy(
        _loaded(converted_folder(checkpoint), checkpoint, device_for(device), compute_type, threads)
    )
    # A fresh one, because `chunk_length` changes the extractor for good.
    model.feature_extractor = FeatureExtractor(feature_size=checkpoint.mel_bins)
    return model


def transcribe_options(options: dict[str, Any], profile: str, seconds: float) -> dict[str, Any]:
    """Checked options, in the forms that `transcribe` wants."""
    given = {k: plain(v) for k, v in options.items() if k in _PASSED_ON}
    for name in ("clip_timestamps", "vad_parameters"):
        if not given.get(name):
            given.pop(name, None)
    if given.get("language_detection_threshold", 0) is None:
        del given["language_detection_threshold"]
    if profile == "batched" and (times := given.get("clip_timestamps")):
        pairs = zip(times[::2], [*times[1::2], seconds], strict=False)
        given["clip_timestamps"] = [{"start": start, "end": end} for start, end in pairs]
    return given


def record(job: Job) -> EngineOutput:
    seen, settings = _transcribed(job)
    if job.replay:
        from workbench.decoding.reference import any_loaded

        if not any_loaded():  # so that a process which traces once never holds the weights twice
            _loaded.cache_clear()
            gc.collect()
            trim_heap()
    return run_of(job, seen, settings, ("faster-whisper", "ctranslate2"))


def _transcribed(job: Job) -> tuple[Record, Settings]:
    options, checkpoint = dict(job.options), job.checkpoint
    _refuse_what_would_crash(job)
    compute_type, threads = options.get("compute_type", "default"), options.get("cpu_threads", 0)
    model = whisper_model(checkpoint, job.device, compute_type, threads)
    settings = job.settings.replace(compute_type=model.model.compute_type)
    owner = BatchedInferencePipeline(model) if job.profile == "batched" else model
    call = FasterWhisperCall(owner, checkpoint.folder.name, pulse)
    given = transcribe_options(options, job.profile, job.audio.seconds)
    with (
        _one_at_a_time,
        bar("faster-whisper", job.audio.seconds, "s") as progress,
    ):
        if settings.seed is not None:
            ctranslate2.set_random_seed(settings.seed)
        try:
            segments, _ = call.run(type(owner).transcribe, job.audio.samples, **given)
            for segment in segments:
                progress.update(max(0, min(segment.end, job.audio.seconds) - progress.n))
        except ValueError as error:
            raise InputError(f"faster-whisper refused these options: {error}") from error
        except RuntimeError as error:
            raise EngineError(f"faster-whisper failed: {error}") from error
    return call.finished(), settings


def _refuse_what_would_crash(job: Job) -> None:
    settings = job.settings
    job.require_known_ids()
    unsplit = job.profile == "batched" and not (settings.vad_filter or settings.clip_timestamps)
    if unsplit and job.audio.seconds >= settings.chunk_length:
        raise InputError(
            "For audio this long, the batched pipeline needs vad_filter or clip_timestamps."
        )


def nearest_precision(compute_type: str, device: str) -> str:
    """The closest that this machine has: a CPU keeps int8 weights, but no 16-bit floats."""
    on_gpu = device_for(device) != "cpu" and ctranslate2.get_cuda_device_count() > 0
    supported = ctranslate2.get_supported_compute_types("cuda" if on_gpu else "cpu")
    choices = [compute_type, "int8_float32"] if compute_type.startswith("int8") else [compute_type]
    return next((choice for choice in choices if choice in supported), "float32")


def answer(checkpoint: Checkpoint, device: str, request: Request) -> Decoded:
    """CTranslate2 applies its own maths, and has no presence or frequency penalty."""
    pulse()
    settings, vocabulary = request.settings, request.vocabulary
    engine = whisper_model(checkpoint, device, settings.compute_type).model
    search: dict[str, float] = {"beam_size": settings.beam_size, "patience": settings.patience}
    if request.temperature > 0:
        search = {
            "beam_size": 1,
            "num_hypotheses": settings.best_of,
            "sampling_topk": settings.top_k,
        }
        search["sampling_temperature"] = request.temperature
        if settings.seed is not None:
            ctranslate2.set_random_seed((settings.seed + 1000 * request.attempt) % 2**31)
    (result,) = engine.generate(
        ctranslate2.StorageView.from_array(np.ascontiguousarray(request.mel[None])),
        [[*request.prompt, *request.forced]],
        max_length=max(2 * request.cap, request.cap + len(request.prompt) - 1),
        length_penalty=settings.length_penalty,
        repetition_penalty=settings.repetition_penalty,
        no_repeat_ngram_size=settings.no_repeat_ngram_size,
        suppress_blank=settings.suppress_blank,
        suppress_tokens=vocabulary.suppressed(settings.suppress_tokens),
        max_initial_timestamp_index=round(settings.max_initial_timestamp / SECONDS_PER_TIMESTAMP),
        return_scores=True,
        return_no_speech_prob=True,
        **search,
    )
    tokens = tuple(result.sequences_ids[0][: request.cap])
    logprob = result.scores[0] * len(tokens) ** settings.length_penalty if tokens else None
    return Decoded(
        tokens, "cap" if len(tokens) == request.cap else "eot", logprob, result.no_speech_prob
    )
