"""Real CTranslate2 answering requests, for the precisions that the reference does not have."""

from __future__ import annotations

import ctranslate2
import numpy as np

from workbench.backends.faster_whisper.running import whisper_model
from workbench.checkpoints import Checkpoint
from workbench.decoding.request import Decoded, Request
from workbench.progress import pulse
from workbench.vocabulary import SECONDS_PER_TIMESTAMP


def nearest_precision(compute_type: str, device: str) -> str:
    """The closest that this machine has: a CPU keeps int8 weights, but no 16-bit floats."""
    on_gpu = device != "cpu" and ctranslate2.get_cuda_device_count() > 0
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
