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
    """The settings in which engines differ in a rule's maths or order, out of everyday sight."""

    # fmt: off
    mel_tail: str = setting(
        "reflect", "maths", Choice("mel_tail", "reflect", "zeros"),
        "What the last mel frame sees past the end of the audio.",
        lambda s: s.padding != "waveform")
    always_task_tokens: bool = setting(
        False, "maths", Flag(),
        "Give an English-only model language and task tokens too.", builds_prompt)
    prompt_leading_space: bool = setting(
        True, "maths", Flag(),
        "Strip initial_prompt and put one space before it.", lambda s: s.initial_prompt)
    prefix_is_output: bool = setting(
        True, "maths", Flag(),
        "The prefix counts as generated text and uses up the cap; otherwise it is prompt.",
        lambda s: s.prefix)
    history_includes_prompt: bool = setting(
        False, "maths", Flag(),
        "Penalties and the n-gram ban count prompt tokens too.", counts_history)
    rule_order: str = setting(
        "penalties-first", "maths", Choice("rule_order", "penalties-first", "processors-first"),
        "Penalties, bans, timestamp rules, temperature; or timestamp and blank rules, "
        "temperature, penalties, bans.", counts_history)
    beam_rules_on_log_probs: bool = setting(
        False, "maths", Flag(),
        "Under beams, penalties and bans act on log-probabilities, with no renormalising.", beams)
    beam_length_counts_eot: bool = setting(
        False, "maths", Flag(),
        "End-of-text counts toward a hypothesis's length.", beams)
    beam_length_counts_prompt: bool = setting(
        False, "maths", Flag(),
        "The prompt counts toward a hypothesis's length.", beams)
    beam_runs_to_cap: bool = setting(
        False, "maths", Flag(),
        "End-of-text among any beam's best 2 × beam_size tokens finishes a hypothesis, and the "
        "beams go on to the cap all the same.", beams)
    beam_waits_for_leader: bool = setting(
        True, "maths", Flag(),
        "With length_penalty 0, stop when the leading beam ends, however many others have.",
        beams)
    beam_runs_until_beaten: bool = setting(
        False, "maths", Flag(),
        "Go on past beam_size finished hypotheses while the leading beam outranks one of them.",
        beams)
    gates_on_ids: bool = setting(
        False, "maths", Flag(),
        "The gates compress token ids, not text, and average over the steps as they were sampled.",
        lambda s: retries(s) or s.no_speech_threshold is not None)
    keep_last_attempt: bool = setting(
        False, "maths", Flag(),
        "When the gates reject every attempt, keep the last and not the likeliest.", retries)
    total_tokens: int = setting(
        449, "maths", Number(2, 449, whole=True),
        "The most tokens that prompt and output hold together.",
        lambda s: s.max_new_tokens > 224 or s.condition_on_previous_text or s.total_tokens < 448)
    context_cap_budget: int | None = setting(
        None, "maths", Optional(Number(1, 448, whole=True)),
        "With context in the prompt, the cap is half of prompt length plus this budget.")
    keep_unclosed_text: bool = setting(
        False, "maths", Flag(),
        "Keep text that follows the last pair of timestamps.",
        lambda s: not sequential(s) and not (s.without_timestamps and builds_prompt(s)))
    seeks_in_one_window: bool = setting(
        False, "maths", Flag(),
        "With chunking none, decode again what follows the last pair of timestamps, from the "
        "same features.", lambda s: s.chunking == "none" and timed(s))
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
        "Only text with a closing timestamp comes back, and not how the window ended.", timed)
    context_opening: str | None = setting(
        None, "maths", Optional(Text()),
        "Previous text is passed as text, after this; null passes its tokens as they are.",
        lambda s: builds_prompt(s) and (
            s.initial_prompt or s.hotwords or s.condition_on_previous_text))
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
        "First even out the recording's loudness, so that quiet speech beside loud speech is "
        "heard.", newer=True)
    padding: str = setting(
        "mel", "features", Choice("padding", "waveform", "mel", "none"),
        "How a short window is filled to 30 s: with silence, with the mel value 0.0, or not.")
    pad_waveform_to: int = setting(
        0, "features", Number(0, 30, whole=True),
        "Before that, add silence up to the next multiple of this many seconds; 0 is off.",
        lambda s: s.padding != "waveform", newer=True)

    vocabulary: str | None = setting(
        None, "prompt", Optional(Text()),
        "The model whose prompt ids, end id and detokeniser are used; null for the model's own.")
    language: str | None = setting(
        None, "prompt", Optional(Language()),
        "The language token; null detects it.", builds_prompt)
    task: str = setting(
        "transcribe", "prompt", Choice("task", "transcribe", "translate"),
        "Transcribe, or translate into English.", builds_prompt)
    without_timestamps: bool = setting(
        True, "prompt", Flag(),
        "End the prompt with <|notimestamps|>.", builds_prompt)
    initial_prompt: str | tuple[int, ...] | None = setting(
        None, "prompt", Optional(TextOrIds()),
        "Text that the model takes for the previous window's.", builds_prompt)
    prefix: str | None = setting(
        None, "prompt", Optional(Text()),
        "Text that the first window must begin with.", builds_prompt)
    hotwords: str | None = setting(
        None, "prompt", Optional(Text()),
        "Text put before the previous text in every window that has no prefix.", builds_prompt)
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
        "How many windows may vote on the language.", detects)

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
        "Make timestamps open the text, come in pairs and move forward.",
        lambda s: not s.without_timestamps or not builds_prompt(s))
    max_initial_timestamp: float = setting(
        1.0, "rules", Number(0, 30),
        "The latest first timestamp, in seconds.", lambda s: s.timestamp_rules)

    beam_size: int = setting(
        1, "search", _COUNT,
        "Hypotheses kept at temperature 0; 1 is greedy.")
    patience: float = setting(
        1.0, "search", Number(0.01, 64),
        "Beam search stops at beam_size × patience finished hypotheses.", beams)
    length_penalty: float = setting(
        1.0, "search", Number(-10, 10),
        "Hypotheses are ranked by log-probability ÷ length to this power.",
        lambda s: beams(s) or (samples(s) and s.best_of > 1))
    best_of: int = setting(
        1, "search", _COUNT,
        "Samples drawn at a temperature above 0; the best is kept.", samples)
    top_k: int = setting(
        0, "search", Number(0, whole=True),
        "Sample from this many tokens; 0 is the whole vocabulary.",
        lambda s: max(s.temperature) > 0)
    seed: int | None = setting(
        0, "search", Optional(Number(0, 2**32 - 2, whole=True)),
        "Seeds the sampling; null leaves it to chance.", samples)
    max_new_tokens: int = setting(
        224, "search", Number(1, 448, whole=True),
        "The token cap of one window.")

    temperature: tuple[float, ...] = setting(
        (0.0,), "fallback", Several(Number(0, 100), least=1),
        "The fallback ladder: one attempt at each temperature until the gates pass one.")
    compression_ratio_threshold: float | None = setting(
        None, "fallback", Optional(Number(0)),
        "Retry when the text compresses better than this.", retries)
    log_prob_threshold: float | None = setting(
        None, "fallback", Optional(Number()),
        "Retry when the mean log-probability is below this.",
        lambda s: retries(s) or s.no_speech_threshold is not None)
    no_speech_threshold: float | None = setting(
        None, "fallback", Optional(Number(0)),
        "Drop an unsure window whose no-speech probability is above this.")

    chunking: str = setting(
        "sequential", "windows",
        Choice("chunking", "sequential", "silence", "overlap", "speech", "none"),
        "How long audio is cut: seek by timestamps, cut at the quietest moment, overlap and "
        "merge, pack the speech into independent chunks, or decode the first window only.")
    chunk_length: int = setting(
        30, "windows", Number(1, 30, whole=True),
        "Seconds of audio in a window.")
    chunk_overlap: float = setting(
        5.0, "windows", Number(0, 15),
        "Seconds that two windows share; at most half a window.",
        lambda s: s.chunking == "overlap")
    silence_search: float = setting(
        5.0, "windows", Number(0, 15),
        "Seconds at a window's end in which its cut is sought; at most half a window.",
        lambda s: s.chunking == "silence")
    resume_skipped_speech: bool = setting(
        True, "windows", Flag(),
        "Where a window's segments stop and a voice goes on, start the next window there.",
        lambda s: stitched(s) and (timed(s) or not builds_prompt(s)))
    condition_on_previous_text: bool = setting(
        False, "windows", Flag(),
        "Prompt each window with the text so far.", sequential)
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
        "Start, end, start, … in seconds of the parts to decode. Replaces vad_filter.")
    word_timestamps: bool = setting(
        False, "windows", Flag(),
        "Time each word, and start the next window at the last word's end.")
    hallucination_silence_threshold: float | None = setting(
        None, "windows", Optional(Number(0)),
        "Skip silences longer than this around unlikely words.", lambda s: s.word_timestamps)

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
