"""faster-whisper's two ways of transcribing, as read in version 1.2.1 and checked by running it."""

from workbench.backends.base import (
    IGNORES_IT,
    Limit,
    Profile,
    Route,
    SettingSupport,
    argument,
    in_host_code,
    unavailable,
)
from workbench.backends.faster_whisper import whisperx
from workbench.decoding.prompts import POSITIONS
from workbench.settings import Settings
from workbench.standalone.capture import FASTER_WHISPER_OPTIONS

_SEQUENTIAL = Settings(
    without_timestamps=False,
    timestamp_rules=True,
    suppress_tokens=(-1,),
    suppress_blank=True,
    beam_size=5,
    best_of=5,
    temperature=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    compression_ratio_threshold=2.4,
    log_prob_threshold=-1.0,
    no_speech_threshold=0.6,
    condition_on_previous_text=True,
    mel_tail="zeros",
)
_BATCHED = _SEQUENTIAL.replace(
    without_timestamps=True,
    timestamp_rules=False,
    vad_filter=True,
    vad_parameters={"min_silence_duration_ms": 160, "max_speech_duration_s": 30},
    temperature=0,
    compression_ratio_threshold=None,
    log_prob_threshold=None,
    no_speech_threshold=None,
    chunking="speech",
    condition_on_previous_text=False,
    prompt_leading_space=False,
)

OPTIONS = FASTER_WHISPER_OPTIONS  # the settings that `transcribe` takes under the same name
IGNORED_WHEN_BATCHED = (
    *("temperature", "best_of", "compression_ratio_threshold", "log_prob_threshold"),
    *("no_speech_threshold", "condition_on_previous_text", "prompt_reset_on_temperature"),
    *("prefix", "max_initial_timestamp", "hallucination_silence_threshold"),
)
# These follow from without_timestamps, clip_timestamps and max_new_tokens.
IMPLIED = ("timestamp_rules", "stale_features_at_zero", "context_cap_budget")
_SUPPORT = {name: argument(name) for name in OPTIONS} | {
    "max_new_tokens": argument(
        "max_new_tokens", "CTranslate2 writes only about half as many tokens as this option says."
    ),
    "seed": in_host_code("Call `ctranslate2.set_random_seed` first."),
    "compute_type": SettingSupport(Route.ARGUMENT, "Pass `compute_type` to `WhisperModel`."),
    "n_fft": in_host_code("It is read from the model's preprocessor_config.json."),
    "padding": unavailable("It always pads the mel."),
    "chunking": unavailable("The sequential and the batched pipeline each cut in their own way."),
}
_LIMITS = (
    Limit(
        "max_new_tokens",
        "It writes at most 224 tokens in a window.",
        lambda s: s.max_new_tokens > POSITIONS // 2,
    ),
)

PROFILES = {
    "sequential": Profile(
        "WhisperModel.transcribe",
        "faster_whisper/transcribe.py at 1.2.1",
        _SEQUENTIAL,
        _SUPPORT,
        _LIMITS,
    ),
    "batched": Profile(
        "BatchedInferencePipeline.transcribe: no retries, no sampling and no previous text",
        "faster_whisper/transcribe.py at 1.2.1",
        _BATCHED,
        _SUPPORT | dict.fromkeys(IGNORED_WHEN_BATCHED, IGNORES_IT),
        _LIMITS,
    ),
    "whisperx": whisperx.PROFILE,
}
IGNORED = {"sequential": (), "batched": IGNORED_WHEN_BATCHED, "whisperx": whisperx.IGNORED}
