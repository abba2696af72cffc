"""Where whisper.cpp decodes its own way, stage by stage. Follows 1.8.5, src/whisper.cpp."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from workbench.decoding import chunking, fallback, prompts, rules, search, segments, transcription
from workbench.decoding.chunking import Cut, Cuts, Features, next_cut
from workbench.decoding.request import Decoded, Request, attempt_prompt, attention_block, is_random
from workbench.decoding.rules import Edit
from workbench.decoding.scores import log_norm
from workbench.decoding.search import Search
from workbench.decoding.segments import Piece
from workbench.decoding.speed import digest
from workbench.decoding.voice import Track
from workbench.mel import FFT, FRAMES_PER_SECOND, HOP, WINDOW_FRAMES, log_mel_part
from workbench.plugins.whisper_cpp.decoders import (
    SLACK,
    VOTE,
    Decoders,
    counts_to_last_timestamp,
    ending,
    ending_of,
    reaches_end,
)
from workbench.settings import Settings
from workbench.settings.values import detects
from workbench.traces import Attempt, Window
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, Layout, Spelling, Vocabulary

Pieces = tuple[list[Piece], int]  # and the frames that they use up

_REACH = 2  # hops that a frame sees to each side
_TAIL = 5 * FRAMES_PER_SECOND  # a window that starts this near the end gets no previous text
_RECENT = 32  # tokens that the entropy gate looks at
_NOTE_BEGINS = "♪".encode()[:2]
_WORD = re.compile(rb"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+| ?\d+| ?[^\sA-Za-z\d]+|\s+(?!\S)|\s+")


# Features


class FeaturesOfWhole(Features):
    """Silence is added to the recording, so a window hears on past the end of a clip."""

    def __init__(self, samples: np.ndarray, settings: Settings, bins: int, offset: int) -> None:
        super().__init__(samples, settings, bins, offset)
        self.fft = FFT
        # Only the frames that see no added silence are counted.
        self.frames, self.tail = max(0, (len(samples) - FFT // 2) // HOP + 1), "zeros"

    def mel(self, start: int, stop: int, part: np.ndarray) -> np.ndarray:
        lead = min(start, _REACH)
        heard = self.samples[(start - lead) * HOP : (start + self.longest + _REACH) * HOP]
        heard = np.pad(heard, (0, (lead + WINDOW_FRAMES + _REACH) * HOP - len(heard)))
        return chunking.mels.computed(
            (digest(heard), self.bins, lead, float(self.peak)),
            lambda: log_mel_part(heard, self.bins, lead, lead + WINDOW_FRAMES, "zeros", self.peak),
        )


@chunking.features_of.variant("mel_of_whole")
def features_of_whole(
    usual: Callable[..., Features],
    samples: np.ndarray,
    settings: Settings,
    bins: int,
    offset: int = 0,
) -> Features:
    if settings.applies("mel_of_whole"):
        return FeaturesOfWhole(samples, settings, bins, offset)
    return usual(samples, settings, bins, offset)


@attention_block.variant("attends_to_padding")
def flash_block(usual: Callable[..., int], settings: Settings) -> int:
    """Flash attention is given keys and values in blocks of 256, with no mask."""
    return 256


# The prompt


@lru_cache(maxsize=2)
def _ids_by_bytes(vocabulary: Vocabulary) -> dict[bytes, int]:
    return {vocabulary.piece(token): token for token in range(vocabulary.layout.eot)}


def longest_matches(text: str, vocabulary: Vocabulary) -> list[int]:
    """Its tokenize. Words are split as bytes, so only ASCII has letters."""
    known, ids = _ids_by_bytes(vocabulary), []
    longest = max(map(len, known))
    for word in _WORD.findall(text.encode()):
        while word:
            size = next(n for n in range(min(longest, len(word)), 0, -1) if word[:n] in known)
            ids.append(known[word[:size]])
            word = word[size:]
    return ids


@prompts.tokenised.variant("prompt_by_longest_match")
def by_longest_match(
    usual: Callable[..., list[int]], text: str, settings: Settings, vocabulary: Vocabulary
) -> list[int]:
    return longest_matches(text, vocabulary)


@attempt_prompt.variant("context_by_attempt")
def prompt_by_attempt(usual: Callable[..., tuple[int, ...]], request: Request) -> tuple[int, ...]:
    """A window records one prompt, so whoever asks for a hot attempt gets it cut here."""
    prompt, sot = usual(request), request.vocabulary.layout.sot
    hot = request.temperature > request.settings.prompt_reset_on_temperature
    near_end = request.window and request.left is not None and request.left <= _TAIL
    if sot in prompt and (hot or near_end):
        return prompt[prompt.index(sot) :]
    return prompt


@transcription.carried.variant("context_by_attempt")
def carried_from_any_attempt(
    usual: Callable[..., list[int]],
    context: list[int],
    pieces: list[Piece],
    window: Window,
    settings: Settings,
) -> list[int]:
    """A hot attempt was given no previous text, and what it wrote is carried on all the same."""
    if not settings.condition_on_previous_text:
        return []
    hot = window.attempts[-1].temperature > settings.prompt_reset_on_temperature
    earlier = [] if hot or settings.carry_initial_prompt else context[-prompts.POSITIONS :]
    return [*earlier, *(token for piece in pieces if piece.carried for token in piece.tokens)]


# Logit rules (whisper_process_logits)


@rules.built_in.variant("masks_special_tokens")
def with_special_tokens_masked(
    usual: Callable[..., dict[str, Edit]], request: Request
) -> dict[str, Edit]:
    vocabulary, layout = request.vocabulary, request.vocabulary.layout
    listed = request.settings.suppress_tokens
    banned = [
        token
        for token in vocabulary.suppressed(listed)
        if token in listed or not vocabulary.piece(token).endswith(_NOTE_BEGINS)
    ]
    end = None if layout.no_timestamps in request.prompt else layout.first_timestamp
    edits = usual(request)
    if listed:
        edits["suppress_tokens"] = _masking(np.array(banned, int))
    return edits | {"masks_special_tokens": _masking(slice(layout.sot, end))}


def _masking(ids: np.ndarray | slice) -> Edit:
    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        row[ids] = -np.inf

    return edit


@rules.processors.variant("loose_timestamps")
def with_loose_timestamps(
    usual: Callable[..., dict[str, Edit]], request: Request
) -> dict[str, Edit]:
    edits = usual(request)
    if "timestamp_rules" not in edits:
        return edits
    return edits | {"timestamp_rules": _loose_timestamps(request), VOTE: _timestamp_vote(request)}


def _loose_timestamps(request: Request) -> Edit:
    layout = request.vocabulary.layout
    latest = round(request.settings.max_initial_timestamp / SECONDS_PER_TIMESTAMP)
    first = layout.first_timestamp

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        row[layout.no_timestamps] = -np.inf
        row[first : max(generated, default=0)] = -np.inf
        if not generated:
            row[first + latest + 1 :] = -np.inf
        elif generated[-1] >= first:
            opened = len(generated) == 1 or generated[-2] >= first
            row[slice(first, None) if opened else slice(layout.eot)] = -np.inf

    return edit


def _timestamp_vote(request: Request) -> Edit:
    first, scale = request.vocabulary.layout.first_timestamp, request.temperature or 1

    def edit(row: np.ndarray, generated: Sequence[int]) -> None:
        stamps = row[first:] / scale
        if stamps.max() > -np.inf and log_norm(stamps) > row[:first].max() / scale:
            row[:first] = -np.inf

    return edit


# The search


def _uses_decoders(request: Request) -> bool:
    if request.settings.beam_draws and request.settings.beam_size > 1:
        return True
    return counts_to_last_timestamp(request.settings) and not request.uses_beams


@search.search_for.variant("beam_draws")
@search.search_for.variant("seeks_by_last_timestamp")
def decoders(usual: Callable[..., Search], request: Request) -> Search:
    return Decoders(request) if _uses_decoders(request) else usual(request)


@search.as_if_found.variant("beam_draws")
@search.as_if_found.variant("seeks_by_last_timestamp")
def scored_by_decoders(
    usual: Callable[..., Decoded],
    request: Request,
    forced: Decoded,
    logits: Callable[[], np.ndarray],
) -> Decoded:
    if not _uses_decoders(request):
        return usual(request, forced, logits)
    found = Decoders(request).mean(list(logits()), forced.tokens, forced.stop)
    return replace(found, no_speech_prob=forced.no_speech_prob, steps=forced.steps)


@is_random.variant("beam_draws")
def beams_draw_too(usual: Callable[..., bool], request: Request) -> bool:
    return request.uses_beams or usual(request)


@search.ends_audio.variant("seeks_by_last_timestamp")
def timestamp_at_end(usual: Callable[..., bool], request: Request, token: int) -> bool:
    return reaches_end(request, token)


# The gates


def recent_entropy(tokens: Sequence[int]) -> float | None:
    """Of how often each id occurs among the last 32, in nats. This is not the model's entropy."""
    shares = [count / _RECENT for count in Counter(tokens[-_RECENT:]).values()]
    return -sum(p * math.log(p) for p in shares) if len(tokens) > _RECENT else None


@fallback.failures.variant("entropy_threshold")
def entropy_gate(
    usual: Callable[..., tuple[str, ...]], request: Request, decoded: Decoded
) -> tuple[str, ...]:
    entropy, least = recent_entropy(decoded.tokens), request.settings.entropy_threshold
    if entropy is not None and least is not None and entropy < least:
        return ("entropy_threshold",)
    return usual(request, decoded)


@fallback.failures.variant("seeks_by_last_timestamp")
def last_timestamp_gate(
    usual: Callable[..., tuple[str, ...]], request: Request, decoded: Decoded
) -> tuple[str, ...]:
    counted, failed = ending_of(request, decoded.tokens, decoded.stop)
    if failed:
        return ("seeks_by_last_timestamp",)
    return usual(request, replace(decoded, tokens=counted))


@fallback.gates_of.variant("no_speech_misread")
def blind_to_silence(usual: Callable[..., Settings], request: Request) -> Settings:
    """It reads the first row of a buffer into which it wrote only the prompt's last.

    That is the right one for a prompt of one token, or while language detection's is still there.
    """
    settings = usual(request)
    just_detected = detects(settings) and not (request.window or request.attempt)
    if len(request.prompt) > 1 and not just_detected:
        return settings.replace(no_speech_threshold=None)
    return settings


# Closing a window


@segments.reported.variant("seeks_by_last_timestamp")
def up_to_last_timestamp(
    usual: Callable[..., Pieces],
    prompt: Sequence[int],
    tokens: Sequence[int],
    frames: int,
    settings: Settings,
    layout: Layout,
) -> Pieces:
    """Cut after each timestamp that follows text. A failed attempt is written whole."""
    if not counts_to_last_timestamp(settings):
        return usual(prompt, tokens, frames, settings, layout)
    tokens, first = tuple(tokens), layout.first_timestamp
    left = frames if frames < settings.chunk_length * FRAMES_PER_SECOND else math.inf
    capped = len(tokens) >= settings.max_new_tokens
    counted, failed = ending(prompt, tokens, capped, left, settings, layout)
    written = tokens if failed else counted
    pieces, begin, start = [], 0, 0.0
    for index, token in enumerate(counted):
        if token > first and index and counted[index - 1] < first:
            pieces.append(Piece(start, layout.seconds(token), counted[begin : index + 1]))
            begin = index + 1
        start = layout.seconds(token) if token > first else start
    closed = bool(pieces) and begin == len(written)
    used = frames if closed or not start else min(frames, round(start * FRAMES_PER_SECOND))
    end = max(start, used / FRAMES_PER_SECOND)
    pieces += [
        Piece(start, end, counted[begin:]),
        Piece(start, end, written[len(counted) :], False),
    ]
    return [piece for piece in pieces if piece.tokens], used


@segments.written.variant("seeks_by_last_timestamp")
def every_piece(
    usual: Callable[..., Pieces],
    prompt: Sequence[int],
    tokens: Sequence[int],
    frames: int,
    settings: Settings,
    spelling: Spelling,
) -> Pieces:
    """Even a piece with no text is carried on."""
    if counts_to_last_timestamp(settings):
        return segments.reported(prompt, tokens, frames, settings, spelling.layout)
    return usual(prompt, tokens, frames, settings, spelling)


@transcription.frames_dropped.variant("seeks_by_last_timestamp")
def dropped_up_to_timestamp(
    usual: Callable[..., int], request: Request, cut: Cut, attempt: Attempt
) -> int:
    """The timestamps of a window that is taken for silence still say where the next one starts."""
    if counts_to_last_timestamp(request.settings):
        return transcription.pieces_of(request, cut, attempt)[1]
    return usual(request, cut, attempt)


@chunking.sequential.variant("seeks_by_last_timestamp")
def without_slivers(
    usual: Callable[..., Cuts], track: Track, settings: Settings, bins: int
) -> Cuts:
    cuts = usual(track, settings, bins)
    cut = next(cuts, None)
    while cut is not None:
        if counts_to_last_timestamp(settings) and cut.left and cut.left <= SLACK:
            cut = next_cut(cuts, cut.left)
        else:
            cut = next_cut(cuts, (yield cut))
