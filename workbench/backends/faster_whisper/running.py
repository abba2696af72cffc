"""Runs the installed faster-whisper on a job."""

from __future__ import annotations

import copy
import gc
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import ctranslate2
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor

from workbench.backends.declaration import Job, Run
from workbench.backends.faster_whisper.conversion import converted_folder
from workbench.backends.faster_whisper.profiles import OPTIONS
from workbench.backends.recorded import run_of
from workbench.checkpoints import Checkpoint
from workbench.decoding.heap import tidy
from workbench.errors import EngineError, InputError
from workbench.progress import bar, pulse
from workbench.settings import Settings, plain
from workbench.standalone.capture import FasterWhisperCall, Record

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
        kind = "cuda" if kind != "cpu" and ctranslate2.get_cuda_device_count() else "cpu"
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
        _loaded(converted_folder(checkpoint), checkpoint, device, compute_type, threads)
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


def record(job: Job) -> Run:
    seen, settings = _transcribed(job)
    if job.replay:
        from workbench.decoding.reference import any_loaded

        if not any_loaded():  # so that a process which traces once never holds the weights twice
            _loaded.cache_clear()
            gc.collect()
            tidy()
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
    settings, layout = job.settings, job.checkpoint.layout
    if settings.language and layout.multilingual:
        layout.language(settings.language)
    for name in ("suppress_tokens", "initial_prompt"):
        ids = getattr(settings, name)
        if isinstance(ids, tuple) and ids and max(ids) >= layout.size:
            raise InputError(f"{name} has the id {max(ids)}; the model's end at {layout.size - 1}.")
    unsplit = job.profile == "batched" and not (settings.vad_filter or settings.clip_timestamps)
    if unsplit and job.audio.seconds >= settings.chunk_length:
        raise InputError(
            "For audio this long, the batched pipeline needs vad_filter or clip_timestamps."
        )
