"""Where faster-whisper, and WhisperX on top of it, decode their own way."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from workbench.audio import RATE
from workbench.decoding import chunking, prompts, voice
from workbench.decoding.chunking import Cuts, next_cut
from workbench.decoding.voice import Span, Track
from workbench.settings import Settings


def halved_cap(prompt: int, forced: int, budget: int) -> int:
    """The cap of an engine that halves prompt + budget (CTranslate2 4.8, models/whisper.cc)."""
    total = prompt + forced + budget
    return min(total // 2, total - prompt + 1)


@prompts.most_new_tokens.variant("context_cap_budget")
def cap_with_context(
    usual: Callable[..., int], settings: Settings, prompt: int, forced: int
) -> int:
    assert settings.context_cap_budget is not None
    return halved_cap(prompt, forced, settings.context_cap_budget)


@chunking.sequential.variant("stale_features_at_zero")
def stale_at_zero(usual: Callable[..., Cuts], track: Track, settings: Settings, bins: int) -> Cuts:
    """A later window that starts at 0 s is not encoded: the one before it is decoded again."""
    cuts, previous = usual(track, settings, bins), None
    cut = next(cuts, None)
    while cut is not None:
        if previous and not cut.start:
            cut = replace(cut, mel=previous.mel)
        previous = cut
        cut = next_cut(cuts, (yield cut))


def bridged(spans: Iterable[Span], longest: int) -> list[Span]:
    """Neighbours joined across their pauses, while they fit. WhisperX 3.8.6, vads/vad.py."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and end - joined[-1][0] <= longest:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


@voice.kept_spans.variant("chunks_keep_pauses")
def spans_with_pauses(
    usual: Callable[..., list[Span]], samples: np.ndarray, settings: Settings
) -> list[Span]:
    if not settings.applies("chunks_keep_pauses"):
        return usual(samples, settings)
    # The detector itself ends speech that would outlast a chunk. WhisperX 3.8.6, vads/pyannote.py.
    bounded = dict(settings.vad_parameters) | {"max_speech_duration_s": settings.chunk_length}
    spans = usual(samples, settings.replace(vad_parameters=bounded))
    return bridged(spans, settings.chunk_length * RATE)


@chunking.packed.variant("chunks_keep_pauses")
def one_span_a_chunk(
    usual: Callable[..., list[Span]], spans: list[Span], settings: Settings
) -> list[Span]:
    return [chunk for span in spans for chunk in usual([span], settings)]
