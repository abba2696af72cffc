"""The two ways through Whisper's `generate`, as read in 5.27.1 and checked by running it."""

from workbench.backends.base import Profile, Route, Support
from workbench.settings import Settings

_SHORT = Settings(
    padding="waveform",
    suppress_tokens=(-1,),
    suppress_blank=True,
    max_new_tokens=444,
    chunking="none",
    top_k=50,
    prompt_reset_on_temperature=0.499,  # it resets at 0.5 itself
    history_includes_prompt=True,
    beam_rules_on_log_probs=True,
    beam_length_counts_eot=True,
    beam_waits_for_leader=False,
    beam_runs_until_beaten=True,
    gates_on_ids=True,
    keep_last_attempt=True,
    seeks_in_one_window=True,
    total_tokens=448,
)
_LONG = _SHORT.replace(
    padding="mel",
    without_timestamps=False,
    timestamp_rules=True,
    max_new_tokens=445,
    chunking="sequential",
)

# The settings that `generate` takes as they are, and its names for them.
RENAMED = {
    "repetition_penalty": "repetition_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "beam_size": "num_beams",
    "length_penalty": "length_penalty",
    "top_k": "top_k",
    "compression_ratio_threshold": "compression_ratio_threshold",
    "log_prob_threshold": "logprob_threshold",
    "no_speech_threshold": "no_speech_threshold",
    "condition_on_previous_text": "condition_on_prev_tokens",
}
_CONVERTED = {
    **{name: name for name in ("language", "task", "temperature", "max_new_tokens")},
    "suppress_tokens": "suppress_tokens",
    "suppress_blank": "begin_suppress_tokens",
    "without_timestamps": "return_timestamps",
    "max_initial_timestamp": "max_initial_timestamp_index",
    "initial_prompt": "prompt_ids",
}
_SUPPORT = {
    name: Support(Route.ARGUMENT, f"`{option}`", option)
    for name, option in (RENAMED | _CONVERTED).items()
} | {
    "no_speech_threshold": Support(Route.ARGUMENT, "it also needs log_prob_threshold"),
    "hotwords": Support(Route.ARGUMENT, "`prompt_ids`, with no other prompt or previous text"),
    "seed": Support(Route.HOST, "`torch.manual_seed`"),
    "compute_type": Support(Route.ARGUMENT, "`dtype` of `from_pretrained`"),
    "padding": Support(Route.HOST, "pad the waveform, or let `generate` pad the mel"),
    "timestamp_rules": Support(Route.NONE, "they are on exactly when timestamps are"),
    "chunking": Support(Route.NONE, "the profile decides it"),
    "best_of": Support(Route.NONE, "it draws one sample an attempt"),
}
_SOURCE = "transformers/models/whisper/generation_whisper.py at 5.27.1"

PROFILES = {
    "short-form": Profile(
        "generate on the processor's default features: padded, and cut at 30 s",
        _SOURCE,
        _SHORT,
        _SUPPORT,
    ),
    "long-form": Profile(
        "generate on the features of the whole recording, which it seeks through by timestamps",
        _SOURCE,
        _LONG,
        _SUPPORT
        | {
            "without_timestamps": Support(Route.NONE, "it seeks by timestamps"),
            "padding": Support(Route.NONE, "it pads each window's mel"),
        },
    ),
}
