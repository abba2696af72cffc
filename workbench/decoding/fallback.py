"""The fallback ladder: decode, check the gates, and try again hotter."""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace

from workbench.decoding.request import Decoded, Request
from workbench.settings import Settings
from workbench.standalone.capture import compression, id_bytes, is_silence, rejections
from workbench.traces import Attempt


def compression_ratio(text: str) -> float:
    return compression(text.strip().encode())


def judge(request: Request, decoded: Decoded) -> Attempt:
    """The attempt, with its scores and the gates that reject it."""
    settings, vocabulary, count = request.settings, request.vocabulary, len(decoded.tokens)
    ratio, steps = compression_ratio(vocabulary.decode(decoded.tokens)), count + 1
    if settings.gates_on_ids:  # transformers 5.27, generation_whisper.py
        chosen = decoded.tokens + (vocabulary.layout.eot,) * (decoded.stop == "eot")
        ratio, steps = compression(id_bytes(chosen)), max(1, len(chosen))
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
    return replace(attempt, rejected_by=rejections(vars(attempt), vars(settings)))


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
    if attempts[index].rejected_by and not settings.keep_last_attempt:

        def merit(i: int) -> tuple[bool, float]:
            """The likeliest, among the least repetitive."""
            mean = attempts[i].avg_logprob
            varied = "compression_ratio_threshold" not in attempts[i].rejected_by
            return varied, -math.inf if mean is None else mean

        index = max(range(len(attempts)), key=merit)
    return None if is_silence(vars(attempts[index]), vars(settings)) else index
