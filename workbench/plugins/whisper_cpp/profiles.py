"""whisper.cpp's three ways in, as read in version 1.8.5. The library's was checked by running."""

from workbench.backends.base import (
    IGNORES_IT,
    Limit,
    Profile,
    SettingSupport,
    argument,
    unavailable,
)
from workbench.decoding.fallback import even_step
from workbench.plugins.whisper_cpp.decoders import MOST_DECODERS
from workbench.settings import Settings

INSTALL = "pip install pywhispercpp==1.5.1"

_VAD = {"min_speech_duration_ms": 250, "min_silence_duration_ms": 100, "speech_pad_ms": 30}
_LIBRARY = Settings(
    padding="waveform",
    attends_to_padding=True,
    language="en",
    without_timestamps=False,
    timestamp_rules=True,
    suppress_blank=True,
    best_of=5,
    max_new_tokens=220,
    temperature=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    entropy_threshold=2.4,
    log_prob_threshold=-1.0,
    no_speech_threshold=0.6,
    condition_on_previous_text=True,
    prompt_reset_on_temperature=0.499,  # it resets at 0.5 itself
    prompt_leading_space=False,
    keep_last_attempt=True,
    mel_of_whole=True,
    detects_on_opening=True,
    prompt_by_longest_match=True,
    masks_special_tokens=True,
    loose_timestamps=True,
    beam_draws=True,
    seeks_by_last_timestamp=True,
    no_speech_misread=True,
    context_by_attempt=True,
).replace(vad_parameters=_VAD)

# A member of whisper_full_params: its flag of whisper-cli, and its field of whisper-server.
SPELLINGS: dict[str, tuple[str | None, str | None]] = {
    "language": ("--language", "language"),
    "translate": ("--translate", "translate"),
    "no_timestamps": ("--no-timestamps", "no_timestamps"),
    "initial_prompt": ("--prompt", "prompt"),
    "carry_initial_prompt": ("--carry-initial-prompt", "carry_initial_prompt"),
    "n_max_text_ctx": ("--max-context", "max_context"),
    "audio_ctx": ("--audio-ctx", "audio_ctx"),
    "flash_attn": ("--no-flash-attn", "--no-flash-attn"),
    "suppress_nst": ("--suppress-nst", "suppress_nst"),
    "suppress_blank": (None, None),
    "max_initial_ts": (None, None),
    "beam_size": ("--beam-size", "beam_size"),
    "best_of": ("--best-of", "best_of"),
    "temperature": ("--temperature", "temperature"),
    "temperature_inc": ("--temperature-inc", "temperature_inc"),
    "entropy_thold": ("--entropy-thold", "entropy_thold"),
    "logprob_thold": ("--logprob-thold", "logprob_thold"),
    "no_speech_thold": ("--no-speech-thold", "no_speech_thold"),
    "offset_ms": ("--offset-t", "offset_t"),
    "duration_ms": ("--duration", "duration"),
    "vad": ("--vad", "vad"),
}
# A setting: its member, and the catch, in which {name} stands for another member.
_MEMBERS = {
    "language": ("language", "The language `auto` means that it is detected."),
    "task": ("translate", ""),
    "without_timestamps": ("no_timestamps", "{no_timestamps} changes the decoding too."),
    "initial_prompt": ("initial_prompt", ""),
    "carry_initial_prompt": ("carry_initial_prompt", ""),
    "max_context": ("n_max_text_ctx", ""),
    "condition_on_previous_text": (
        "n_max_text_ctx",
        "{n_max_text_ctx} 0 turns previous text off, and drops the initial prompt too.",
    ),
    "audio_ctx": ("audio_ctx", ""),
    "attends_to_padding": ("flash_attn", "Flash attention is chosen when the model is loaded."),
    "suppress_tokens": ("suppress_nst", ""),
    "suppress_blank": ("suppress_blank", ""),
    "max_initial_timestamp": ("max_initial_ts", ""),
    "beam_size": ("beam_size", "whisper.cpp's beams draw their tokens at random."),
    "best_of": ("best_of", ""),
    "temperature": ("temperature", "{temperature_inc} is the step between retries."),
    "entropy_threshold": ("entropy_thold", ""),
    "log_prob_threshold": ("logprob_thold", ""),
    "no_speech_threshold": ("no_speech_thold", "whisper.cpp's no-speech gate hardly ever fires."),
    "clip_timestamps": ("offset_ms", "{duration_ms} is the length of the clip."),
    "vad_filter": (
        "vad",
        "The voice filter needs a Silero model file. Here faster-whisper's stood in for it.",
    ),
}
_LACKING = {
    "compression_ratio_threshold": unavailable("It has entropy_threshold in its place."),
    "no_speech_misread": unavailable(
        "It reads the wrong row of logits. Use vad_filter to keep silence from it."
    ),
    "padding": unavailable("It always adds silence to the recording."),
    "max_new_tokens": unavailable("Its cap is always 220 tokens."),
    "patience": IGNORES_IT,
    "length_penalty": unavailable(
        "Only the library has a length penalty, and its formula is not emulated."
    ),
    "seed": unavailable("Its random numbers start from fixed seeds when the model is loaded."),
    "compute_type": unavailable("The model file decides the precision."),
    "word_timestamps": unavailable("It times the tokens afterwards, which changes none of them."),
}
_TOO_MANY = f"It has {MOST_DECODERS} decoders at most."
_LIMITS = (
    Limit("beam_size", _TOO_MANY, lambda s: s.beam_size > MOST_DECODERS),
    Limit("best_of", _TOO_MANY, lambda s: s.best_of > MOST_DECODERS),
    Limit(
        "temperature",
        "Its temperatures rise in even steps up to 1.",
        lambda s: even_step(s.temperature) is None,
    ),
    Limit(
        "suppress_tokens",
        "It suppresses the non-speech marks (-1), or nothing.",
        lambda s: s.suppress_tokens not in ((), (-1,)),
    ),
    Limit("clip_timestamps", "It takes only one clip.", lambda s: len(s.clip_timestamps) > 2),
    Limit(
        "initial_prompt",
        "Switching previous text off drops it too.",
        lambda s: s.initial_prompt and not s.condition_on_previous_text,
    ),
    Limit(
        "initial_prompt",
        "It would cut the prompt at its NUL character.",
        lambda s: isinstance(s.initial_prompt, str) and "\0" in s.initial_prompt,
    ),
    Limit(
        "max_initial_timestamp", "To it, 0 means no limit.", lambda s: not s.max_initial_timestamp
    ),
)


def spelled(member: str, profile: str) -> str | None:
    flag, field = SPELLINGS[member]
    return {"cli": flag, "server": field}.get(profile, member)


def _support(profile: str) -> dict[str, SettingSupport]:
    names = {member: f"`{spelled(member, profile)}`" for member in SPELLINGS}
    support = dict(_LACKING)
    for setting, (member, catch) in _MEMBERS.items():
        option = spelled(member, profile)
        only = unavailable(f"Only the library has it, as `{member}`.")
        support[setting] = argument(option, catch.format(**names)) if option else only
    return support


_SOURCE = "at 1.8.5"
PROFILES = {
    "library": Profile(
        "whisper_full with its greedy defaults, as pywhispercpp calls it",
        f"src/whisper.cpp {_SOURCE}",
        _LIBRARY,
        _support("library"),
        _LIMITS,
    ),
    "cli": Profile(
        "whisper-cli: 5 random beams",
        f"examples/cli/cli.cpp {_SOURCE}",
        _LIBRARY.replace(beam_size=5),
        _support("cli"),
        _LIMITS,
    ),
    "server": Profile(
        "whisper-server: greedy, with 2 samples on a retry",
        f"examples/server/server.cpp {_SOURCE}",
        _LIBRARY.replace(best_of=2),
        _support("server"),
        _LIMITS,
    ),
}
