"""openai-whisper's function and command, as read in version 20250625 and checked by running it."""

from workbench.backends.base import Profile, Route, Support, argument
from workbench.settings import Settings
from workbench.standalone.capture import OPENAI_WHISPER, OPENAI_WHISPER_OPTIONS

INSTALL = "pip install openai-whisper"

_FUNCTION = Settings(
    **OPENAI_WHISPER,
    without_timestamps=False,
    timestamp_rules=True,
    suppress_tokens=(-1,),
    suppress_blank=True,
    temperature=(0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    compression_ratio_threshold=2.4,
    log_prob_threshold=-1.0,
    no_speech_threshold=0.6,
    condition_on_previous_text=True,
)

OPTIONS = OPENAI_WHISPER_OPTIONS  # each setting, and its keyword of `transcribe`
NO_FLAG = ("without_timestamps", "suppress_blank", "max_initial_timestamp", "max_new_tokens")
_CATCHES = {
    "length_penalty": "0 to 1, as the power of (5 + length) ÷ 6",
    "max_initial_timestamp": "above 0",
}
_SUPPORT = {name: argument(theirs, _CATCHES.get(name, "")) for name, theirs in OPTIONS.items()} | {
    "seed": Support(Route.HOST, "`torch.manual_seed`"),
    "compute_type": argument("fp16", "float16 on a GPU unless it is false; float32 on a CPU"),
    "prefix": Support(Route.NONE, "it goes into every window, which is not emulated"),
    "hotwords": Support(Route.NONE, "initial_prompt with carry_initial_prompt is the nearest"),
    "padding": Support(Route.NONE, "it always pads the mel"),
    "timestamp_rules": Support(Route.NONE, "they are on exactly when timestamps are"),
}
_FLAGS = {
    **{name: argument(f"--{theirs}", _CATCHES.get(name, "")) for name, theirs in OPTIONS.items()},
    **dict.fromkeys((*NO_FLAG, "seed"), Support(Route.NONE, "only the function has it")),
    "temperature": argument(
        "--temperature", "and `--temperature_increment_on_fallback`, for even steps up to 1"
    ),
    "compute_type": argument("--fp16", "float16 on a GPU unless it is False; float32 on a CPU"),
}
_SOURCE = "whisper/transcribe.py and decoding.py at 20250625"

PROFILES = {
    "function": Profile(
        "model.transcribe: greedy, with one sample on a retry",
        _SOURCE,
        _FUNCTION,
        _SUPPORT,
        lowers_cap=True,
    ),
    "cli": Profile(
        "The whisper command: 5 beams, and 5 samples on a retry",
        _SOURCE,
        _FUNCTION.replace(beam_size=5, best_of=5),
        _SUPPORT | _FLAGS,
        lowers_cap=True,
    ),
}
