"""What the decoder is told before it starts, and how long it may go on."""

import re
from collections.abc import Sequence
from functools import lru_cache

from workbench.errors import InputError
from workbench.settings import Settings
from workbench.vocabulary import Layout, Vocabulary

POSITIONS = 448
_LONGEST_CONTEXT = POSITIONS // 2 - 1
_WORD = re.compile(rb"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+| ?\d+| ?[^\sA-Za-z\d]+|\s+(?!\S)|\s+")


def opening_context(settings: Settings, vocabulary: Vocabulary) -> list[int]:
    """The first window's previous text. A prompt that is carried is given to each window anew."""
    return [] if settings.carry_initial_prompt else _initial_prompt(settings, vocabulary)


def _initial_prompt(settings: Settings, vocabulary: Vocabulary) -> list[int]:
    text = settings.initial_prompt
    if not isinstance(text, str):
        return list(text or ())
    text = f" {text.strip()}" if settings.prompt_leading_space else text
    if settings.prompt_by_longest_match:
        return longest_matches(text, vocabulary)
    return vocabulary.encode(text)


@lru_cache(maxsize=2)
def _ids_by_bytes(vocabulary: Vocabulary) -> dict[bytes, int]:
    return {vocabulary.piece(token): token for token in range(vocabulary.layout.eot)}


def longest_matches(text: str, vocabulary: Vocabulary) -> list[int]:
    """whisper.cpp 1.8.5, tokenize: words are split as bytes, so only ASCII has letters."""
    known, ids = _ids_by_bytes(vocabulary), []
    longest = max(map(len, known))
    for word in _WORD.findall(text.encode()):
        while word:
            size = next(n for n in range(min(longest, len(word)), 0, -1) if word[:n] in known)
            ids.append(known[word[:size]])
            word = word[size:]
    return ids


def build_prompt(
    settings: Settings, vocabulary: Vocabulary, language: str, previous: Sequence[int], first: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """One window's prompt, and the tokens that its output must begin with."""
    layout = vocabulary.layout
    if settings.decoder_prompt is not None:
        return tuple(vocabulary.encode(settings.decoder_prompt)), ()

    def words(text: str | None) -> list[int]:
        return vocabulary.encode(f" {text.strip()}")[:_LONGEST_CONTEXT] if text else []

    prefix = words(settings.prefix) if first else []
    room = settings.max_context - 1
    lead = _last(_initial_prompt(settings, vocabulary), room * settings.carry_initial_prompt)
    context = [] if prefix else words(settings.hotwords)
    context += [*lead, *_last(previous, room - len(lead))]
    prompt = [layout.start_of_previous, *context, layout.sot] if context else [layout.sot]
    if layout.multilingual or settings.always_task_tokens:
        task = layout.translate if settings.task == "translate" else layout.transcribe
        prompt += [layout.language(language), task]
    if settings.without_timestamps:
        prompt.append(layout.no_timestamps)
    if not settings.prefix_is_output:
        return (*prompt, *prefix), ()
    if prefix and not settings.without_timestamps:
        prefix.insert(0, layout.first_timestamp)
    return tuple(prompt), tuple(prefix)


def _last(tokens: Sequence[int], count: int) -> list[int]:
    return list(tokens[-count:]) if count > 0 else []


def bare_prompt(settings: Settings, layout: Layout) -> int:
    """The length of a prompt that has no context."""
    return (3 if layout.multilingual else 1) + settings.without_timestamps


def halved_cap(prompt: int, forced: int, budget: int) -> int:
    """The cap of an engine that halves prompt + budget (CTranslate2 4.8, models/whisper.cc)."""
    total = prompt + forced + budget
    return min(total // 2, total - prompt + 1)


def token_cap(settings: Settings, prompt: int, forced: int) -> int:
    """How many tokens may follow a prompt of this length."""
    if not 0 < prompt <= POSITIONS:
        raise InputError(f"The prompt has {prompt} tokens; it must have 1 to {POSITIONS}.")
    cap = settings.max_new_tokens
    if settings.context_cap_budget is not None:
        cap = halved_cap(prompt, forced, settings.context_cap_budget)
    return max(1, min(cap, settings.total_tokens - prompt))
