"""faster-whisper's two ways of transcribing, as read in version 1.2.1 and checked by running it."""

from workbench.backends.base import Profile, Route, SettingSupport
from workbench.backends.faster_whisper import whisperx
from workbench.settings import Settings
from workbench.standalone.capture import (
    FASTER_WHISPER_OPTIONS,
)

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
_SUPPORT = {name: SettingSupport(Route.ARGUMENT, f"`{name}`", name) for name in OPTIONS} | {
    "max_new_tokens": SettingSupport(
        Route.ARGUMENT, "`max_new_tokens`, which CTranslate2 about halves; 224 at most"
    ),
    "seed": SettingSupport(Route.HOST, "`ctranslate2.set_random_seed`"),
    "compute_type": SettingSupport(Route.ARGUMENT, "`compute_type` of `WhisperModel`"),
    "padding": SettingSupport(Route.NONE, "it always pads the mel"),
    "timestamp_rules": SettingSupport(Route.NONE, "they are on exactly when timestamps are"),
    "chunking": SettingSupport(Route.NONE, "the profile decides it"),
}

PROFILES = {
    "sequential": Profile(
        "WhisperModel.transcribe", "faster_whisper/transcribe.py at 1.2.1", _SEQUENTIAL, _SUPPORT
    ),
    "batched": Profile(
        "BatchedInferencePipeline.transcribe: no retries, no sampling and no previous text",
        "faster_whisper/transcribe.py at 1.2.1",
        _BATCHED,
        _SUPPORT
        | dict.fromkeys(IGNORED_WHEN_BATCHED, SettingSupport(Route.NONE, "accepted, and ignored")),
    ),
    "whisperx": whisperx.PROFILE,
}
IGNORED = {"sequential": (), "batched": IGNORED_WHEN_BATCHED, "whisperx": whisperx.IGNORED}
