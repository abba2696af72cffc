"""The fallback ladder: decode, check the gates, and try again hotter."""

import math
import zlib
from collections.abc import Generator, Sequence
from dataclasses import replace

from workbench.decoding.request import Decoded, Request
from workbench.settings import Settings
from workbench.traces import Attempt


def compression_ratio(text: str) -> float:
    data = text.strip().encode()
    return len(data) / len(zlib.compress(data))


def judge(request: Request, decoded: Decoded) -> Attempt:
    """The attempt, with its scores and the gates that reject it."""
    settings, count = request.settings, len(decoded.tokens)
    ratio = compression_ratio(request.vocabulary.decode(decoded.tokens))
    mean = None if decoded.logprob is None else decoded.logprob / (count + 1)
    repetitive = _above(ratio, settings.compression_ratio_threshold)
    unsure = _above(settings.log_prob_threshold, mean)
    gates = {"compression_ratio_threshold": repetitive, "log_prob_threshold": unsure}
    # An unsure decode of silence is not worth a retry: the window will be dropped.
    hopeless = unsure and _above(decoded.no_speech_prob, settings.no_speech_threshold)
    return Attempt(
        tokens=decoded.tokens,
        stop=decoded.stop,
        temperature=request.temperature,
        forced=min(len(request.forced), count),
        avg_logprob=mean,
        compression_ratio=ratio,
        no_speech_prob=decoded.no_speech_prob,
        rejected_by=() if hopeless else tuple(name for name, fired in gates.items() if fired),
        steps=decoded.steps,
        beams=decoded.beams,
    )


def _above(value: float | None, limit: float | None) -> bool:
    return value is not None and limit is not None and value > limit


def ladder(request: Request) -> Generator[Request, Decoded, list[Attempt]]:
    attempts = []
    for index, temperature in enumerate(request.settings.temperature):
        rung = replace(request, temperature=temperature, attempt=index)
        attempts.append(judge(rung, (yield rung)))
        if not attempts[-1].rejected_by:
            break
    return attempts


def kept(attempts: Sequence[Attempt], settings: Settings) -> int | None:
    """Which attempt stands, or None if the window is dropped as silence."""
    index = len(attempts) - 1
    if attempts[index].rejected_by:  # all failed: the likeliest, among the least repetitive

        def merit(i: int) -> tuple[bool, float]:
            mean = attempts[i].avg_logprob
            varied = "compression_ratio_threshold" not in attempts[i].rejected_by
            return varied, -math.inf if mean is None else mean

        index = max(range(len(attempts)), key=merit)
    silent = _above(attempts[index].no_speech_prob, settings.no_speech_threshold)
    sure = _above(attempts[index].avg_logprob, settings.log_prob_threshold)
    return None if silent and not sure else index
