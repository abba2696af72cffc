"""OpenAI's own package, as read in version 20250625 and checked by running it."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from workbench.backends.base import (
    Backend,
    Change,
    EngineOutput,
    Job,
    Limit,
    Profile,
    argument,
    in_host_code,
    item,
    register,
    unavailable,
)
from workbench.backends.levelling import TO_FILE
from workbench.decoding.fallback import even_step
from workbench.errors import EngineError
from workbench.settings import Settings, plain
from workbench.standalone.capture import OPENAI_WHISPER, OPENAI_WHISPER_OPTIONS
from workbench.vocabulary import MULTILINGUAL, Layout, Vocabulary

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
_CATCHES = {"length_penalty": "Its length penalty is the power of (5 + length) ÷ 6."}
_HALF = "It computes in float16 only on a GPU."
_SUPPORT = {name: argument(theirs, _CATCHES.get(name, "")) for name, theirs in OPTIONS.items()} | {
    "seed": in_host_code("Call `torch.manual_seed` first."),
    "compute_type": argument("fp16", _HALF),
    "prefix": unavailable("It puts a prefix into every window, which is not emulated."),
    "hotwords": unavailable("The nearest is initial_prompt with carry_initial_prompt."),
    "padding": unavailable("It always pads the mel."),
}
_FLAGS = {
    **{name: argument(f"--{theirs}", _CATCHES.get(name, "")) for name, theirs in OPTIONS.items()},
    **dict.fromkeys((*NO_FLAG, "seed"), unavailable("Only the Python function has this option.")),
    "temperature": argument(
        "--temperature", "`--temperature_increment_on_fallback` is the step between retries."
    ),
    "compute_type": argument("--fp16", _HALF),
}
_LIMITS = (
    Limit("length_penalty", "It takes 0 to 1.", lambda s: not 0 <= s.length_penalty <= 1),
    Limit(
        "max_initial_timestamp", "To it, 0 means no limit.", lambda s: not s.max_initial_timestamp
    ),
    Limit(
        "patience",
        "Patience times the number of beams must be above 0.5.",
        lambda s: s.applies("patience") and s.beam_size * s.patience <= 0.5,
    ),
    Limit(
        "compute_type",
        "It computes in float32 or float16.",
        lambda s: s.compute_type not in ("float32", "float16"),
    ),
)
_EVEN_STEPS = Limit(
    "temperature",
    "The command's temperatures rise in even steps up to 1.",
    lambda s: even_step(s.temperature) is None,
)
_SOURCE = "whisper/transcribe.py and decoding.py at 20250625"

PROFILES = {
    "function": Profile(
        "model.transcribe: greedy, with one sample on a retry",
        _SOURCE,
        _FUNCTION,
        _SUPPORT,
        _LIMITS,
        lowers_cap=True,
    ),
    "cli": Profile(
        "The whisper command: 5 beams, and 5 samples on a retry",
        _SOURCE,
        _FUNCTION.replace(beam_size=5, best_of=5),
        _SUPPORT | _FLAGS,
        (*_LIMITS, _EVEN_STEPS),
        lowers_cap=True,
    ),
}


def keywords(settings: Settings, vocabulary: Vocabulary) -> dict[str, Any]:
    """It refuses an option that has no effect, so those are None."""
    given = {theirs: plain(getattr(settings, ours)) for ours, theirs in OPTIONS.items()}
    if isinstance(settings.initial_prompt, tuple):
        given["initial_prompt"] = vocabulary.decode(settings.initial_prompt).strip() or None
    beams = settings.beam_size > 1
    # Without length_plus_five the penalty is 1, its default, or 0, which both formulas agree on.
    default = settings.length_penalty == 1 and not settings.length_plus_five
    return given | {
        "beam_size": settings.beam_size if beams else None,
        "best_of": settings.best_of if settings.best_of > 1 else None,
        "patience": settings.patience if beams and settings.patience != 1 else None,
        "length_penalty": None if default else settings.length_penalty,
        "temperature": settings.temperature,
    }


def _snippet(change: Change) -> str:
    """Expects `model` and `audio`; for the command, `model_name` and `audio_path`."""
    defaults, before, after = (
        keywords(settings, change.vocabulary)
        for settings in (PROFILES[change.profile].settings, change.before, change.after)
    )
    given = {name: value for name, value in after.items() if value != defaults[name]}
    fix = [name for name in after if after[name] != before[name]]
    if "compute_type" in change.names:
        given["fp16"] = change.after.compute_type == "float16"
        fix.append("fp16")
    lines = []
    if dropped := [name for name in fix if name not in given]:
        lines.append(f"# The fix: leave {', '.join(dropped)} at the default.")
    write = _flag if change.profile == "cli" else lambda name, value: f"{name}={value!r}"
    written = [item(write(k, v), k in fix) for k, v in given.items()]
    if change.profile == "cli":
        call = "subprocess.run(['whisper', audio_path, '--model', model_name, *flags], check=True)"
        return "\n".join([*lines, "import subprocess", "", "flags = [", *written, "]", call])
    if change.after.applies("seed") and change.after.seed is not None:
        lines += ["import torch", "", f"torch.manual_seed({change.after.seed})"]
    return "\n".join([*lines, "result = model.transcribe(", "    audio,", *written, ")"])


def _flag(name: str, value: Any) -> str:
    """Joined by "=", because a value may begin with a dash."""
    if name == "temperature":
        step = _flag("temperature_increment_on_fallback", even_step(value) or None)
        return f"'--temperature={value[0]}', {step}"
    return repr(f"--{name}={','.join(map(str, value)) if isinstance(value, list) else value}")


@register
class OpenAIWhisper(Backend):
    name = "openai-whisper"
    title = "openai-whisper"
    profiles = PROFILES
    packages = ("openai-whisper",)
    implied = ("timestamp_rules", "length_plus_five")

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        settings, implied = super().resolve(options, profile, layout), dict[str, Any]()
        if not layout.multilingual:
            implied["language"] = "en"
        if "length_plus_five" not in options:
            implied["length_plus_five"] = "length_penalty" in options
        if (listed := settings.suppress_tokens) and -1 not in listed:
            implied["suppress_tokens"] = (*listed, *layout.control_tokens)
        return settings.replace(**implied)

    def call(self, change: Change) -> str:
        return _snippet(change)

    def levelling(self, change: Change) -> str:
        if change.profile == "cli":
            return TO_FILE
        return (
            "import whisper\n\n"
            "audio = level(audio if isinstance(audio, np.ndarray) else whisper.load_audio(audio))"
        )

    def record(self, job: Job) -> EngineOutput:
        if find_spec("whisper") is None:
            raise EngineError(f"openai-whisper is not installed. Emulate it, or: {INSTALL}")
        from workbench.plugins.openai_whisper.running import record

        return record(job)
