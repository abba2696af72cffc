"""Settings as keywords of `transcribe` or as flags of the command, to run or to print."""

from __future__ import annotations

from typing import Any

from workbench.backends.base import Change
from workbench.decoding.fallback import even_step
from workbench.plugins.openai_whisper.profiles import OPTIONS, PROFILES
from workbench.settings import Settings, plain
from workbench.vocabulary import Vocabulary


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


def snippet(change: Change) -> str:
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
    written = [f"    {write(k, v)},{'  # the fix' * (k in fix)}" for k, v in given.items()]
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
