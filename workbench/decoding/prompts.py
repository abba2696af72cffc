"""What the decoder is told before it starts, and how long it may go on."""

from collections.abc import Sequence

from workbench.decoding.dialects import varies_with
from workbench.errors import InputError
from workbench.settings import Settings
from workbench.vocabulary import Layout, Vocabulary

POSITIONS = 448
_LONGEST_CONTEXT = POSITIONS // 2 - 1


def opening_context(settings: Settings, vocabulary: Vocabulary) -> list[int]:
    """The first window's previous text. A prompt that is carried is given to each window anew."""
    return [] if settings.carry_initial_prompt else _initial_prompt(settings, vocabulary)


def _initial_prompt(settings: Settings, vocabulary: Vocabulary) -> list[int]:
    text = settings.initial_prompt
    if not isinstance(text, str):
        return list(text or ())
    text = f" {text.strip()}" if settings.prompt_leading_space else text
    return tokenised(text, settings, vocabulary)


@varies_with("prompt_by_longest_match")
def tokenised(text: str, settings: Settings, vocabulary: Vocabulary) -> list[int]:
    return vocabulary.encode(text)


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
    lead = []
    if settings.carry_initial_prompt:
        lead = _last(_initial_prompt(settings, vocabulary), room)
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


@varies_with("forces_first_timestamp", "context_opening")
def window_prompt(
    settings: Settings, vocabulary: Vocabulary, language: str, previous: Sequence[int], first: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """`build_prompt`, as it reaches the model."""
    return build_prompt(settings, vocabulary, language, previous, first)


def _last(tokens: Sequence[int], count: int) -> list[int]:
    return list(tokens[-count:]) if count > 0 else []


def bare_prompt(settings: Settings, layout: Layout) -> int:
    """The length of a prompt that has no context."""
    length = 3 if layout.multilingual else 1
    return length + 1 if settings.without_timestamps else length


@varies_with("context_cap_budget")
def most_new_tokens(settings: Settings, prompt: int, forced: int) -> int:
    return settings.max_new_tokens


def token_cap(settings: Settings, prompt: int, forced: int) -> int:
    """How many tokens may follow a prompt of this length."""
    if not 0 < prompt <= POSITIONS:
        raise InputError(f"The prompt has {prompt} tokens; it must have 1 to {POSITIONS}.")
    cap = most_new_tokens(settings, prompt, forced)
    return max(1, min(cap, settings.total_tokens - prompt))
