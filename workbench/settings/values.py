"""`Settings`: everything that can change a token, each declared once."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.errors import InputError, unknown
from workbench.settings.kinds import (
    Choice,
    Fields,
    Flag,
    Kind,
    Language,
    Number,
    Optional,
    Several,
    Text,
    TextOrIds,
)

GROUPS = ("features", "prompt", "rules", "search", "fallback", "windows", "precision", "maths")
Condition = Callable[["Settings"], object]


@dataclass(frozen=True)
class Declaration:
    """One setting's group, type and help. Where `applies` is false it has no effect."""

    group: str
    kind: Kind
    help: str
    applies: Condition
    newer: bool  # than the first trace format


def setting(
    default: Any,
    group: str,
    kind: Kind,
    help: str,
    applies: Condition = lambda _: True,
    *,
    newer: bool = False,
) -> Any:
    declared = Declaration(group, kind, help, applies, newer)
    return dataclasses.field(default=default, metadata={"declaration": declared})


def samples(s: Settings) -> bool:
    return max(s.temperature) > 0 and s.top_k != 1


def beams(s: Settings) -> bool:
    return s.beam_size > 1 and min(s.temperature) == 0


def draws(s: Settings) -> bool:
    return samples(s) or (s.beam_draws and s.beam_size > 1)


def retries(s: Settings) -> bool:
    return len(s.temperature) > 1


def counts_history(s: Settings) -> bool:
    additive = s.presence_penalty or s.frequency_penalty
    return bool(s.repetition_penalty != 1 or additive or s.no_repeat_ngram_size)


def builds_prompt(s: Settings) -> bool:
    return s.decoder_prompt is None


def detects(s: Settings) -> bool:
    return s.language is None and builds_prompt(s)


def timed(s: Settings) -> bool:
    """Whether the prompt is built, and asks for timestamps."""
    return builds_prompt(s) and not s.without_timestamps


def stitched(s: Settings) -> bool:
    return s.chunking in ("silence", "overlap")


def sequential(s: Settings) -> bool:
    return s.chunking == "sequential"


def returns_to_zero(s: Settings) -> bool:
    """Whether a clip other than the first starts in the recording's first frame."""
    return any(start <= 0.005 for start in s.clip_timestamps[2::2])


@dataclass(frozen=True, repr=False, kw_only=True)
class Maths:
    """The habits that are fixed in each engine, and that only an emulation can vary.

    A first reading can skip to `Settings`. Those that need code of their own have it in their
    runtime's `dialect.py`; see `decoding.dialects`.
    """

    # fmt: off
    mel_tail: str = setting(
        "reflect", "maths", Choice("mel_tail", "reflect", "zeros"),
        "What the last frame of the spectrogram sees past the end of the audio: a mirror image of "
        "it, or zeros.", lambda s: s.padding != "waveform")
    always_task_tokens: bool = setting(
        False, "maths", Flag(),
        "Put the language and task tokens in the prompt even for an English-only model.",
        builds_prompt)
    prompt_leading_space: bool = setting(
        True, "maths", Flag(),
        "Strip initial_prompt and put one space before it.", lambda s: s.initial_prompt)
    prefix_is_output: bool = setting(
        True, "maths", Flag(),
        "Count the prefix as generated text, so that it uses up max_new_tokens. Otherwise it is "
        "part of the prompt.", lambda s: s.prefix)
    history_includes_prompt: bool = setting(
        False, "maths", Flag(),
        "Penalties and the n-gram ban count the prompt's tokens as already seen.", counts_history)
    rule_order: str = setting(
        "penalties-first", "maths", Choice("rule_order", "penalties-first", "processors-first"),
        "Which logit rules run first: the penalties and bans, or the timestamp and blank rules. "
        "With processors-first, the temperature also comes before the penalties.", counts_history)
    beam_rules_on_log_probs: bool = setting(
        False, "maths", Flag(),
        "In beam search, apply penalties and bans to log-probabilities instead of logits, and do "
        "not renormalise.", beams)
    beam_length_counts_eot: bool = setting(
        False, "maths", Flag(),
        "End-of-text counts toward a hypothesis's length.", beams)
    beam_length_counts_prompt: bool = setting(
        False, "maths", Flag(),
        "The prompt counts toward a hypothesis's length.", beams)
    beam_runs_to_cap: bool = setting(
        False, "maths", Flag(),
        "Beam search goes on to the token cap, however many hypotheses have finished. One "
        "finishes whenever end-of-text is among its best 2 × beam_size tokens.", beams)
    beam_waits_for_leader: bool = setting(
        True, "maths", Flag(),
        "With length_penalty 0, beam search stops when its best hypothesis finishes, however many "
        "others have.", beams)
    beam_runs_until_beaten: bool = setting(
        False, "maths", Flag(),
        "Beam search goes on past beam_size finished hypotheses, as long as a live one could "
        "still beat one of them.", beams)
    gates_on_ids: bool = setting(
        False, "maths", Flag(),
        "The compression ratio is that of the token ids, not of the text, and the mean "
        "log-probability is that of the steps as they were sampled.",
        lambda s: retries(s) or s.no_speech_threshold is not None)
    keep_last_attempt: bool = setting(
        False, "maths", Flag(),
        "When every attempt at a window is rejected, keep the last one instead of the likeliest.",
        retries)
    total_tokens: int = setting(
        449, "maths", Number(2, 449, whole=True),
        "The most tokens that prompt and output hold together.",
        lambda s: s.max_new_tokens > 224 or s.condition_on_previous_text or s.total_tokens < 448)
    context_cap_budget: int | None = setting(
        None, "maths", Optional(Number(1, 448, whole=True)),
        "When the prompt has previous text, the token cap is half the sum of the prompt's length "
        "and this number.")
    keep_unclosed_text: bool = setting(
        False, "maths", Flag(),
        "Keep text that follows the last pair of timestamps.",
        lambda s: not sequential(s) and not (s.without_timestamps and builds_prompt(s)))
    seeks_in_one_window: bool = setting(
        False, "maths", Flag(),
        "With chunking=none, decode the audio after the last pair of timestamps a second time, "
        "from the same features.", lambda s: s.chunking == "none" and timed(s))
    stale_features_at_zero: bool = setting(
        False, "maths", Flag(),
        "A later clip that starts at 0 s is decoded from the features of the window before it.",
        lambda s: sequential(s) and returns_to_zero(s), newer=True)
    forces_first_timestamp: bool = setting(
        False, "maths", Flag(),
        "Without timestamp rules, make the output begin with <|0.00|>.",
        lambda s: timed(s) and not s.timestamp_rules)
    closed_segments_only: bool = setting(
        False, "maths", Flag(),
        "Return only text that has a closing timestamp, and do not say how the window ended.",
        timed)
    context_opening: str | None = setting(
        None, "maths", Optional(Text()),
        "Previous text is tokenised again, behind this opening. With null its tokens are passed "
        "on as they are.", lambda s: builds_prompt(s) and (
            s.initial_prompt or s.hotwords or s.condition_on_previous_text))
    mel_of_whole: bool = setting(
        False, "maths", Flag(),
        "Compute one spectrogram of the whole recording with silence added, instead of one for "
        "each window.", lambda s: s.padding == "waveform", newer=True)
    detects_on_opening: bool = setting(
        False, "maths", Flag(),
        "Detect the language on the recording's first 30 s, filled with silence, whatever the "
        "first window holds.", detects, newer=True)
    prompt_by_longest_match: bool = setting(
        False, "maths", Flag(),
        "Split initial_prompt into the longest known tokens, not by the tokenizer's merges.",
        lambda s: isinstance(s.initial_prompt, str), newer=True)
    masks_special_tokens: bool = setting(
        False, "maths", Flag(),
        "Forbid the prompt's special tokens and every language token, and timestamps too when "
        "they are off. Do not suppress the first bytes of a musical note.", newer=True)
    loose_timestamps: bool = setting(
        False, "maths", Flag(),
        "Text may begin without a timestamp, and a segment may have no length. Whether timestamps "
        "together outweigh the best text token is judged at the attempt's temperature.",
        lambda s: s.timestamp_rules, newer=True)
    beam_draws: bool = setting(
        False, "maths", Flag(),
        "Each beam draws its candidates at random, even at temperature 0. Retries use beams too.",
        lambda s: s.beam_size > 1, newer=True)
    beam_eot_takes_no_place: bool = setting(
        False, "maths", Flag(),
        "A hypothesis that finishes does not use up one of the beam_size places.",
        beams, newer=True)
    length_plus_five: bool = setting(
        False, "maths", Flag(),
        "Rank hypotheses by log-probability ÷ ((5 + length) ÷ 6) to the power length_penalty.",
        lambda s: beams(s) or (samples(s) and s.best_of > 1), newer=True)
    seeks_by_last_timestamp: bool = setting(
        False, "maths", Flag(),
        "Score and write a window only up to its last timestamp, and start the next one there. An "
        "attempt stops at a timestamp at the end of the audio, and is rejected if it gives the "
        "next window no place to start.", sequential, newer=True)
    no_speech_misread: bool = setting(
        False, "maths", Flag(),
        "no_speech_threshold works only right after the language is detected, or when the prompt "
        "is one token long.", lambda s: s.no_speech_threshold is not None, newer=True)
    context_by_attempt: bool = setting(
        False, "maths", Flag(),
        "A retry above prompt_reset_on_temperature, or a window in the last 5 s, gets no previous "
        "text. What that retry writes is still carried on.",
        lambda s: s.initial_prompt or s.condition_on_previous_text, newer=True)
    chunks_keep_pauses: bool = setting(
        False, "maths", Flag(),
        "A chunk of speech is one unbroken stretch of the recording, with its pauses left in.",
        lambda s: s.chunking == "speech" and s.vad_filter, newer=True)
    # fmt: on


_COUNT = Number(1, 64, whole=True)
_VAD = Fields(
    "vad_parameters key",
    {
        "threshold": Number(0, 1),
        "neg_threshold": Number(0, 1),
        "min_speech_duration_ms": Number(0, whole=True),
        "max_speech_duration_s": Number(0),
        "min_silence_duration_ms": Number(0, whole=True),
        "speech_pad_ms": Number(0, whole=True),
        # faster-whisper has these two after 1.2.1.
        "min_silence_at_max_speech": Number(0, whole=True),
        "use_max_poss_sil_at_max_speech": Flag(),
    },
)
_PRECISIONS = ("float32", "float16", "bfloat16", "int16", "int8")
_MIXED = tuple(f"{weights}_{rest}" for weights in ("int8", "int4") for rest in _PRECISIONS[:3])


@dataclass(frozen=True, repr=False, kw_only=True)
class Settings(Maths):
    """What ran, as opposed to what was asked for. The defaults are a decoder with no rules.

    No mix of valid values is invalid: a setting whose condition is not met is inert.
    """

    # fmt: off
    level_audio: bool = setting(
        False, "features", Flag(),
        "Even out the recording's loudness first, so that quiet speech next to loud speech is "
        "heard.", newer=True)
    padding: str = setting(
        "mel", "features", Choice("padding", "waveform", "mel", "none"),
        "What fills a short window to 30 s: silence (waveform), the value 0.0 in the spectrogram "
        "(mel), or nothing (none).")
    pad_waveform_to: int = setting(
        0, "features", Number(0, 30, whole=True),
        "Before padding, add silence up to the next multiple of this many seconds; 0 is off.",
        lambda s: s.padding != "waveform", newer=True)
    n_fft: int = setting(
        400, "features", Number(16, 4096, whole=True),
        "The samples that one frame of the spectrogram sees. Whisper was trained on 400.",
        lambda s: not (s.mel_of_whole and s.padding == "waveform"), newer=True)
    audio_ctx: int = setting(
        0, "features", Number(0, 1500, whole=True),
        "The encoder hears only the first this many 20 ms steps of each window; 0 means all 1500.",
        newer=True)
    attends_to_padding: bool = setting(
        False, "features", Flag(),
        "Attention also falls on the empty steps that round the audio up to a multiple of 256, as "
        "with whisper.cpp's flash attention.", newer=True)

    vocabulary: str | None = setting(
        None, "prompt", Optional(Text()),
        "The model whose tokenizer builds the prompt and spells the output; null means the "
        "model's own.")
    language: str | None = setting(
        None, "prompt", Optional(Language()),
        "The spoken language; null detects it.", builds_prompt)
    task: str = setting(
        "transcribe", "prompt", Choice("task", "transcribe", "translate"),
        "Transcribe, or translate into English.", builds_prompt)
    without_timestamps: bool = setting(
        True, "prompt", Flag(),
        "Ask for text without timestamps, by ending the prompt with <|notimestamps|>.",
        builds_prompt)
    initial_prompt: str | tuple[int, ...] | None = setting(
        None, "prompt", Optional(TextOrIds()),
        "Text that the model takes for what was said just before the recording.", builds_prompt)
    carry_initial_prompt: bool = setting(
        False, "prompt", Flag(),
        "Give initial_prompt to every window, in front of the previous text.",
        lambda s: s.initial_prompt and builds_prompt(s), newer=True)
    prefix: str | None = setting(
        None, "prompt", Optional(Text()),
        "Text that the first window must begin with.", builds_prompt)
    hotwords: str | None = setting(
        None, "prompt", Optional(Text()),
        "Words to favour. They are put in front of the previous text in every window that has no "
        "prefix.", builds_prompt)
    decoder_prompt: str | None = setting(
        None, "prompt", Optional(Text()),
        "The whole prompt, with special tokens spelled out. Replaces the other prompt settings.")
    multilingual: bool = setting(
        False, "prompt", Flag(),
        "Detect the language again in every window.", builds_prompt)
    language_detection_threshold: float = setting(
        0.5, "prompt", Number(0, 1),
        "The probability at which a detected language is accepted.", detects)
    language_detection_segments: int = setting(
        1, "prompt", _COUNT,
        "How many windows are tried when the language is detected.", detects)

    suppress_tokens: tuple[int, ...] = setting(
        (), "rules", Several(Number(-1, whole=True), tidy=lambda ids: sorted(set(ids))),
        "Token ids that are never chosen; -1 stands for the non-speech marks.")
    suppress_blank: bool = setting(
        False, "rules", Flag(),
        "Forbid a space or end-of-text as the first token.")
    repetition_penalty: float = setting(
        1.0, "rules", Number(0.01, 100),
        "Divide the logit of every token already seen by this (multiply, if it is negative).")
    presence_penalty: float = setting(
        0.0, "rules", Number(-100, 100),
        "Subtract this from the logit of every token already seen.")
    frequency_penalty: float = setting(
        0.0, "rules", Number(-100, 100),
        "Subtract this from a token's logit once for each time it was seen.")
    no_repeat_ngram_size: int = setting(
        0, "rules", Number(0, 448, whole=True),
        "Forbid any run of this many tokens from occurring twice; 0 is off.")
    timestamp_rules: bool = setting(
        False, "rules", Flag(),
        "Make the text begin with a timestamp, and make timestamps come in pairs and move "
        "forward.", lambda s: not s.without_timestamps or not builds_prompt(s))
    max_initial_timestamp: float = setting(
        1.0, "rules", Number(0, 30),
        "The latest first timestamp, in seconds.", lambda s: s.timestamp_rules)

    beam_size: int = setting(
        1, "search", _COUNT,
        "How many hypotheses beam search keeps at temperature 0; 1 is greedy search.")
    patience: float = setting(
        1.0, "search", Number(0.01, 64),
        "Beam search stops at beam_size × patience finished hypotheses.", beams)
    length_penalty: float = setting(
        1.0, "search", Number(-10, 10),
        "Hypotheses are ranked by log-probability ÷ length to this power.",
        lambda s: beams(s) or (samples(s) and s.best_of > 1))
    best_of: int = setting(
        1, "search", _COUNT,
        "How many samples are drawn at a temperature above 0; the best is kept.", samples)
    top_k: int = setting(
        0, "search", Number(0, whole=True),
        "Sample only from this many of the likeliest tokens; 0 means all.",
        lambda s: max(s.temperature) > 0)
    seed: int | None = setting(
        0, "search", Optional(Number(0, 2**32 - 2, whole=True)),
        "Seeds the sampling; null leaves it to chance.", draws)
    max_new_tokens: int = setting(
        224, "search", Number(1, 448, whole=True),
        "The most tokens that one window may write.")

    temperature: tuple[float, ...] = setting(
        (0.0,), "fallback", Several(Number(0, 100), least=1),
        "The temperatures to try, in order. A window is decoded at each until an attempt passes "
        "the thresholds.")
    compression_ratio_threshold: float | None = setting(
        None, "fallback", Optional(Number(0)),
        "Retry a window whose text compresses by more than this ratio, as a loop does.", retries)
    entropy_threshold: float | None = setting(
        None, "fallback", Optional(Number()),
        "Retry a window whose last 32 tokens vary too little: the entropy of their counts, in "
        "nats, is below this.", retries, newer=True)
    log_prob_threshold: float | None = setting(
        None, "fallback", Optional(Number()),
        "Retry a window whose mean log-probability is below this.",
        lambda s: retries(s) or s.no_speech_threshold is not None)
    no_speech_threshold: float | None = setting(
        None, "fallback", Optional(Number(0)),
        "Drop a window whose no-speech probability is above this, unless its mean log-probability "
        "is above log_prob_threshold.")

    chunking: str = setting(
        "sequential", "windows",
        Choice("chunking", "sequential", "silence", "overlap", "speech", "none"),
        "How long audio is cut into windows. sequential: each starts at the last one's final "
        "timestamp. silence: at the quietest moment. overlap: they overlap, and their texts are "
        "merged. speech: the speech is packed into independent chunks. none: only the first "
        "window is decoded.")
    chunk_length: int = setting(
        30, "windows", Number(1, 30, whole=True),
        "Seconds of audio in a window.")
    chunk_overlap: float = setting(
        5.0, "windows", Number(0, 15),
        "Seconds that two windows share; at most half a window.",
        lambda s: s.chunking == "overlap")
    silence_search: float = setting(
        5.0, "windows", Number(0, 15),
        "How many seconds at a window's end are searched for the quietest moment; at most half a "
        "window.", lambda s: s.chunking == "silence")
    resume_skipped_speech: bool = setting(
        True, "windows", Flag(),
        "If a window's text stops while a voice goes on, start the next window where it stopped.",
        lambda s: stitched(s) and (timed(s) or not builds_prompt(s)))
    condition_on_previous_text: bool = setting(
        False, "windows", Flag(),
        "Prompt each window with the text so far.", sequential)
    max_context: int = setting(
        224, "windows", Number(0, 224, whole=True),
        "The most tokens of previous text or initial_prompt in a prompt, counting "
        "<|startofprev|>.", lambda s: s.initial_prompt or s.condition_on_previous_text, newer=True)
    prompt_reset_on_temperature: float = setting(
        0.5, "windows", Number(0),
        "Forget the text so far after a window that needed a higher temperature than this.",
        lambda s: s.condition_on_previous_text and sequential(s) and max(s.temperature) > 0)
    vad_filter: bool = setting(
        False, "windows", Flag(),
        "Remove what Silero's voice-activity detector takes for non-speech.")
    vad_parameters: tuple[tuple[str, float], ...] = setting(
        (), "windows", _VAD,
        "Options of the voice-activity detector.", lambda s: s.vad_filter)
    clip_timestamps: tuple[float, ...] = setting(
        (), "windows", Several(Number(0)),
        "The parts to decode, as start, end, start, end… in seconds. It replaces vad_filter.")
    word_timestamps: bool = setting(
        False, "windows", Flag(),
        "Time each word, and start the next window at the last word's end.")
    hallucination_silence_threshold: float | None = setting(
        None, "windows", Optional(Number(0)),
        "Skip silences longer than this many seconds around words that look invented.",
        lambda s: s.word_timestamps)

    compute_type: str = setting(
        "float32", "precision", Choice("compute_type", *_PRECISIONS, *_MIXED),
        "The number format of weights and activations.")

    # fmt: on

    def __post_init__(self) -> None:
        for name, declared in DECLARATIONS.items():
            object.__setattr__(self, name, declared.kind.check(name, getattr(self, name)))
        times = self.clip_timestamps
        if any(end <= start for start, end in zip(times[::2], times[1::2], strict=False)):
            raise InputError(f"In clip_timestamps, each end must follow its start: {list(times)}.")

    def replace(self, **changes: Any) -> Settings:
        """A copy with some values changed."""
        for name in changes.keys() - DECLARATIONS.keys():
            raise unknown("setting", name, DECLARATIONS)
        if "max_new_tokens" in changes:
            changes.setdefault("context_cap_budget", None)  # it described the old cap
        return dataclasses.replace(self, **changes)

    def applies(self, name: str) -> bool:
        """Whether this setting has any effect, given the others."""
        return bool(DECLARATIONS[name].applies(self))

    def to_dict(self) -> dict[str, Any]:
        """Every value, in the types of JSON."""
        return {name: plain(getattr(self, name)) for name in DECLARATIONS}

    def __repr__(self) -> str:
        changed = [name for name in DECLARATIONS if getattr(self, name) != getattr(Settings, name)]
        return f"Settings({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


DECLARATIONS: Mapping[str, Declaration] = {
    field.name: field.metadata["declaration"]
    for group in GROUPS
    for field in dataclasses.fields(Settings)
    if field.metadata["declaration"].group == group
}


def plain(value: Any) -> Any:
    """A setting's value in the types of JSON."""
    if isinstance(value, tuple):
        return dict(value) if value and isinstance(value[0], tuple) else list(value)
    return value


def spell(value: Any) -> str:
    """A value as it is written after `--set KEY=`."""
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)


@dataclass(frozen=True)
class Difference:
    """One setting's two values. It is `inert` when it has no effect on either side."""

    name: str
    a: Any
    b: Any
    inert: bool

    @property
    def group(self) -> str:
        return DECLARATIONS[self.name].group

    @property
    def help(self) -> str:
        return DECLARATIONS[self.name].help


def differences(a: Settings, b: Settings) -> list[Difference]:
    return [
        Difference(
            name, getattr(a, name), getattr(b, name), not (a.applies(name) or b.applies(name))
        )
        for name in DECLARATIONS
        if getattr(a, name) != getattr(b, name)
    ]
