"""The fallback ladder: decode, check the gates, and try again hotter."""

import math
import zlib
from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from workbench.decoding.request import Decoded, Request
from workbench.settings import Settings
from workbench.traces import Attempt


def compression_ratio(text: str) -> float:
    return _compression(text.strip().encode())


def _compression(data: bytes) -> float:
    return len(data) / len(zlib.compress(data))


def _above(value: float | None, limit: float | None) -> bool:
    return value is not None and limit is not None and value > limit


def rejections(attempt: Attempt, settings: Settings) -> tuple[str, ...]:
    """The gates that send an attempt to the next temperature."""
    repetitive = _above(attempt.compression_ratio, settings.compression_ratio_threshold)
    unsure = _above(settings.log_prob_threshold, attempt.avg_logprob)
    if unsure and _above(attempt.no_speech_prob, settings.no_speech_threshold):
        return ()  # an unsure decode of silence is not worth a retry: the window will be dropped
    gates = {"compression_ratio_threshold": repetitive, "log_prob_threshold": unsure}
    return tuple(name for name, fired in gates.items() if fired)


def is_silence(attempt: Attempt, settings: Settings) -> bool:
    silent = _above(attempt.no_speech_prob, settings.no_speech_threshold)
    return silent and not _above(attempt.avg_logprob, settings.log_prob_threshold)


def gated(request: Request, decoded: Decoded) -> Attempt:
    """The attempt, with its scores and the gates that reject it."""
    settings, vocabulary, count = request.settings, request.vocabulary, len(decoded.tokens)
    ratio, steps = compression_ratio(vocabulary.decode(decoded.tokens)), count + 1
    if settings.gates_on_ids:  # transformers 5.27, generation_whisper.py
        chosen = decoded.tokens + (vocabulary.layout.eot,) * (decoded.stop == "eot")
        ratio, steps = _compression(np.array(chosen, "<u2").tobytes()), max(1, len(chosen))
    attempt = Attempt(
        tokens=decoded.tokens,
        stop=decoded.stop,
        temperature=request.temperature,
        forced=min(len(request.forced), count),
        avg_logprob=None if decoded.logprob is None else decoded.logprob / steps,
        compression_ratio=ratio,
        no_speech_prob=decoded.no_speech_prob,
        steps=decoded.steps,
        beams=decoded.beams,
    )
    return replace(attempt, rejected_by=rejections(attempt, settings))


def ladder(request: Request) -> Generator[Request, Decoded, list[Attempt]]:
    attempts = []
    for index, temperature in enumerate(request.settings.temperature):
        rung = replace(request, temperature=temperature, attempt=index)
        attempts.append(gated(rung, (yield rung)))
        if not attempts[-1].rejected_by:
            break
    return attempts


def kept(attempts: Sequence[Attempt], settings: Settings) -> int | None:
    """Which attempt stands, or None if the window is dropped as silence."""
    index = len(attempts) - 1
    if attempts[index].rejected_by and not settings.keep_last_attempt:

        def merit(i: int) -> tuple[bool, float]:
            """The likeliest, among the least repetitive."""
            mean = attempts[i].avg_logprob
            varied = "compression_ratio_threshold" not in attempts[i].rejected_by
            return varied, -math.inf if mean is None else mean

        index = max(range(len(attempts)), key=merit)
    return None if is_silence(attempts[index], settings) else index
