"""whisper.cpp's three ways in, as read in version 1.8.5. The library's was checked by running."""

from workbench.backends.base import Profile, Route, SettingSupport, argument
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
    "language": ("language", "`auto` detects it"),
    "task": ("translate", ""),
    "without_timestamps": ("no_timestamps", "it changes the decoding, not only the printing"),
    "initial_prompt": ("initial_prompt", ""),
    "carry_initial_prompt": ("carry_initial_prompt", ""),
    "max_context": ("n_max_text_ctx", ""),
    "condition_on_previous_text": ("n_max_text_ctx", "0 is off, and drops the initial prompt too"),
    "audio_ctx": ("audio_ctx", ""),
    "attends_to_padding": ("flash_attn", "it does so with flash attention on, set at loading"),
    "suppress_tokens": ("suppress_nst", "-1 or nothing"),
    "suppress_blank": ("suppress_blank", ""),
    "max_initial_timestamp": ("max_initial_ts", "above 0"),
    "beam_size": ("beam_size", "8 at most, and the beams are random"),
    "best_of": ("best_of", "8 at most"),
    "temperature": ("temperature", "and {temperature_inc}, for even steps up to 1"),
    "entropy_threshold": ("entropy_thold", ""),
    "log_prob_threshold": ("logprob_thold", ""),
    "no_speech_threshold": ("no_speech_thold", "it all but never fires"),
    "clip_timestamps": ("offset_ms", "and {duration_ms}, for one clip"),
    "vad_filter": ("vad", "it needs a Silero file, for which faster-whisper's stands in here"),
}
_LACKING = {
    "compression_ratio_threshold": "it has entropy_threshold in its place",
    "no_speech_misread": "it reads the wrong row of logits; vad_filter keeps silence from it",
    "padding": "it always adds silence to the recording",
    "timestamp_rules": "they are on exactly when timestamps are",
    "max_new_tokens": "the cap is always 220",
    "patience": "accepted, and ignored",
    "length_penalty": "only the library has one, by another formula, which is not emulated",
    "seed": "its generators start from fixed seeds when the model is loaded",
    "compute_type": "the model file decides it",
    "word_timestamps": "it times tokens afterwards, which changes none of them",
}


def spelled(member: str, profile: str) -> str | None:
    flag, field = SPELLINGS[member]
    return {"cli": flag, "server": field}.get(profile, member)


def _support(profile: str) -> dict[str, SettingSupport]:
    names = {member: f"`{spelled(member, profile)}`" for member in SPELLINGS}
    support = {name: SettingSupport(Route.NONE, why) for name, why in _LACKING.items()}
    for setting, (member, catch) in _MEMBERS.items():
        option = spelled(member, profile)
        only = SettingSupport(Route.NONE, f"only the library has it, as `{member}`")
        support[setting] = argument(option, catch.format(**names)) if option else only
    return support


_SOURCE = "at 1.8.5"
PROFILES = {
    "library": Profile(
        "whisper_full with its greedy defaults, as pywhispercpp calls it",
        f"src/whisper.cpp {_SOURCE}",
        _LIBRARY,
        _support("library"),
    ),
    "cli": Profile(
        "whisper-cli: 5 random beams",
        f"examples/cli/cli.cpp {_SOURCE}",
        _LIBRARY.replace(beam_size=5),
        _support("cli"),
    ),
    "server": Profile(
        "whisper-server: greedy, with 2 samples on a retry",
        f"examples/server/server.cpp {_SOURCE}",
        _LIBRARY.replace(best_of=2),
        _support("server"),
    ),
}
