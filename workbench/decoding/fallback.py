"""The fallback ladder: decode, check the gates, and try again hotter."""

import math
import zlib
from collections.abc import Generator, Sequence
from dataclasses import replace

from workbench.decoding.dialects import varies_with
from workbench.decoding.request import Decoded, Request
from workbench.settings import Settings
from workbench.traces import Attempt


def compression_ratio(text: str) -> float:
    return compression(text.strip().encode())


def compression(data: bytes) -> float:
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


@varies_with("seeks_by_last_timestamp", "entropy_threshold")
def failures(request: Request, decoded: Decoded) -> tuple[str, ...]:
    """An engine's own gates, which judge the tokens alone and reject even a decode of silence."""
    return ()


@varies_with("no_speech_misread")
def gates_of(request: Request) -> Settings:
    """The thresholds that judge this attempt."""
    return request.settings


def is_silence(attempt: Attempt, settings: Settings) -> bool:
    silent = _above(attempt.no_speech_prob, settings.no_speech_threshold)
    return silent and not _above(attempt.avg_logprob, settings.log_prob_threshold)


@varies_with("gates_on_ids")
def gate_scores(request: Request, decoded: Decoded) -> tuple[float, float | None]:
    """An attempt's compression ratio, and its mean log-probability."""
    ratio = compression_ratio(request.vocabulary.decode(decoded.tokens))
    if decoded.logprob is None:
        return ratio, None
    return ratio, decoded.logprob / (len(decoded.tokens) + 1)


def gated(request: Request, decoded: Decoded) -> Attempt:
    """The attempt, with its scores and the gates that reject it."""
    ratio, mean = gate_scores(request, decoded)
    attempt = Attempt(
        tokens=decoded.tokens,
        stop=decoded.stop,
        temperature=request.temperature,
        forced=min(len(request.forced), len(decoded.tokens)),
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
