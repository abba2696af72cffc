"""Runs the installed faster-whisper on a job."""

from __future__ import annotations

import gc
import threading
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import BatchedInferencePipeline
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.vad import get_vad_model

from workbench.backends import stopwatch
from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import run_of
from workbench.backends.faster_whisper.loading import unload, whisper_model
from workbench.backends.faster_whisper.profiles import OPTIONS
from workbench.checkpoints import Checkpoint
from workbench.decoding.request import Decoded, Request
from workbench.decoding.speed import trim_heap
from workbench.decoding.voice import unknown_options
from workbench.errors import EngineError, InputError
from workbench.progress import bar, pulse
from workbench.settings import Settings, plain
from workbench.standalone.capture import FasterWhisperCall, Record
from workbench.vocabulary import SECONDS_PER_TIMESTAMP

_PASSED_ON = (*OPTIONS, "batch_size", "log_progress", "prepend_punctuations", "append_punctuations")
_one_at_a_time = threading.Lock()  # CTranslate2's seed belongs to the whole process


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
            unload()
            gc.collect()
            trim_heap()
    return run_of(job, seen, settings, ("faster-whisper", "ctranslate2"))


def _transcribed(job: Job) -> tuple[Record, Settings]:
    options, checkpoint = dict(job.options), job.checkpoint
    _refuse_what_would_crash(job)
    compute_type, threads = options.get("compute_type", "default"), options.get("cpu_threads", 0)
    model = whisper_model(checkpoint, job.device, compute_type, threads)
    settings = job.settings.replace(compute_type=model.model.compute_type)
    if any(value.setting == "suppress_blank" for value in job.config_values):
        settings = settings.replace(suppress_blank=False)  # its list of blanks is empty
    # A fresh one, because `chunk_length` changes the extractor for good.
    model.feature_extractor = FeatureExtractor(
        feature_size=checkpoint.mel_bins, chunk_length=settings.chunk_length, n_fft=settings.n_fft
    )
    owner = BatchedInferencePipeline(model) if job.profile == "batched" else model
    call = FasterWhisperCall(owner, checkpoint.folder.name, pulse)
    given = transcribe_options(options, job.profile, job.audio.seconds)
    if settings.vad_filter:
        get_vad_model()  # it would be loaded within the timed call
    with (
        _one_at_a_time,
        bar("faster-whisper", job.audio.seconds, "s") as progress,
        stopwatch.running(model.model),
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
    if newer := unknown_options(dict(settings.vad_parameters)):
        raise InputError(
            f"The installed faster-whisper has no {newer[0]} in vad_parameters: that came after "
            "1.2.1. Upgrade it, or leave the option out."
        )
    unsplit = job.profile == "batched" and not (settings.vad_filter or settings.clip_timestamps)
    if unsplit and job.audio.seconds >= settings.chunk_length:
        raise InputError(
            "For audio this long, the batched pipeline needs vad_filter or clip_timestamps."
        )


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
