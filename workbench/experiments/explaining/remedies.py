"""Changes worth trying on a failure, whether or not a good run suggests them."""

from __future__ import annotations

from typing import Any

from workbench.settings import Settings

# These make a run do what Whisper was trained for, or search better. One can be a cause.
_STANDARD: tuple[dict[str, Any], ...] = (
    {"vocabulary": None},
    {"suppress_tokens": (-1,)},
    {"padding": "waveform"},
    {"padding": "mel"},
    {"beam_size": 2},
    {"initial_prompt": None, "hotwords": None},
    {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0},
)
_TIMESTAMPS = {"decoder_prompt": None, "without_timestamps": False, "timestamp_rules": True}
_LADDER = {"temperature": (0, 0.2, 0.4, 0.6, 0.8, 1), "compression_ratio_threshold": 2.4}


def standard(settings: Settings, kind: str | None, several_windows: bool) -> list[Settings]:
    changes = list(_STANDARD)
    if several_windows:
        changes += [{"condition_on_previous_text": False}, {"chunking": "sequential"}]
    if kind == "loop":
        changes.append({"beam_size": max(4, settings.beam_size)})  # the widest without a rebuild
    elif kind == "truncated":
        changes += [{"max_new_tokens": 110}, {"max_new_tokens": 224}]
    elif kind in ("no-speech", "prompt-echo"):
        changes += [{"vad_filter": True}, {"no_speech_threshold": 0.6}]
    else:
        changes += [_TIMESTAMPS, {"decoder_prompt": None}]
    return _applied(settings, changes)


def treatments(settings: Settings, kind: str | None) -> list[Settings]:
    """These fight a loop whatever its cause, so their working names no cause."""
    changes: list[dict[str, Any]] = [{"repetition_penalty": 1.1}, {"repetition_penalty": 1.3}]
    changes += [{"no_repeat_ngram_size": 3}]
    if len(settings.temperature) == 1:
        changes.append(_LADDER)
    return _applied(settings, changes) if kind in ("loop", None) else []


def _applied(settings: Settings, changes: list[dict[str, Any]]) -> list[Settings]:
    return [
        s for s in dict.fromkeys(settings.replace(**change) for change in changes) if s != settings
    ]
