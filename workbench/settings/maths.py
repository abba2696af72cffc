"""The settings in which engines differ in a rule's maths or order, out of everyday sight."""

from dataclasses import dataclass

from workbench.settings.declaring import (
    beams,
    builds_prompt,
    counts_history,
    retries,
    sequential,
    setting,
    timed,
)
from workbench.settings.kinds import Choice, Flag, Number, Optional, Text


@dataclass(frozen=True, repr=False, kw_only=True)
class Maths:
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
