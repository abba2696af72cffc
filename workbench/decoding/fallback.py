"""The fallback ladder: decode, check the gates, and try again hotter."""

import math
import zlib
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from workbench.decoding.closing import ending_of
from workbench.decoding.request import Decoded, Request
from workbench.settings import Settings
from workbench.settings.values import detects
from workbench.traces import Attempt

_RECENT = 32  # tokens


def compression_ratio(text: str) -> float:
    return _compression(text.strip().encode())


def _compression(data: bytes) -> float:
    return len(data) / len(zlib.compress(data))


def recent_entropy(tokens: Sequence[int]) -> float | None:
    """Of how often each id occurs among the last 32, in nats. This is not the model's entropy."""
    shares = [count / _RECENT for count in Counter(tokens[-_RECENT:]).values()]
    return -sum(p * math.log(p) for p in shares) if len(tokens) > _RECENT else None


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


def failures(request: Request, decoded: Decoded) -> tuple[str, ...]:
    """The gates that judge the tokens alone, and reject even a decode of silence."""
    counted, failed = ending_of(request, decoded.tokens, decoded.stop)
    if failed:
        return ("seeks_by_last_timestamp",)
    monotonous = _above(request.settings.entropy_threshold, recent_entropy(counted))
    return ("entropy_threshold",) * monotonous


def gates_of(request: Request) -> Settings:
    """The settings, less a no-speech gate that is out of action for this attempt.

    whisper.cpp 1.8.5 reads the first row of a buffer into which it wrote only the prompt's last.
    That is the right one for a prompt of one token, or while language detection's is still there.
    """
    settings = request.settings
    just_detected = detects(settings) and not (request.window or request.attempt)
    blind = settings.no_speech_misread and len(request.prompt) > 1 and not just_detected
    return settings.replace(no_speech_threshold=None) if blind else settings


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
    mean = None if decoded.logprob is None else decoded.logprob / steps
    attempt = Attempt(
        tokens=decoded.tokens,
        stop=decoded.stop,
        temperature=request.temperature,
        forced=min(len(request.forced), count),
        avg_logprob=mean if decoded.mean is None else decoded.mean,
        compression_ratio=ratio,
        no_speech_prob=decoded.no_speech_prob,
        steps=decoded.steps,
        beams=decoded.beams,
    )
    gates = failures(request, decoded) + rejections(attempt, gates_of(request))
    return replace(attempt, rejected_by=gates)


def even_step(temperatures: Sequence[float]) -> float | None:
    """The increment of a ladder that rises evenly as far as 1, as command lines take it.

    A single temperature has the increment 0, and any other ladder has none.
    """
    if len(temperatures) == 1:
        return 0.0
    first, last = temperatures[0], temperatures[-1]
    step = round(temperatures[1] - first, 6)
    even = all(abs(t - first - index * step) < 1e-5 for index, t in enumerate(temperatures))
    return step if even and step > 0 and last <= 1 < last + step - 1e-6 else None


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
