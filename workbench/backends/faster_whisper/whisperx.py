"""WhisperX, which calls CTranslate2 itself. As in asr.py of version 3.8.6."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from workbench.audio import RATE
from workbench.backends.base import (
    IGNORES_IT,
    Change,
    NoSnippet,
    Profile,
    Route,
    SettingSupport,
    argument,
    in_host_code,
    item,
    unavailable,
)
from workbench.backends.faster_whisper.dialect import bridged
from workbench.settings import Settings, differences, plain
from workbench.traces import Trace

# Silero's own defaults, which its vad_method "silero" has.
_VAD = {"min_speech_duration_ms": 250, "min_silence_duration_ms": 100, "speech_pad_ms": 30}
_SETTINGS = Settings(
    padding="waveform",
    suppress_tokens=(-1,),
    suppress_blank=True,
    beam_size=5,
    chunking="speech",
    vad_filter=True,
    chunks_keep_pauses=True,
    detects_on_opening=True,
).replace(vad_parameters=_VAD | {"max_speech_duration_s": 30})
_ASR_OPTIONS = (
    *("initial_prompt", "hotwords", "suppress_tokens", "suppress_blank", "beam_size", "patience"),
    *("length_penalty", "repetition_penalty", "no_repeat_ngram_size", "without_timestamps"),
)
_OF_LOAD_MODEL = ("language", "compute_type")
# `load_model` takes a task too, and drops it unless it is also given a language.
_OF_TRANSCRIBE = {"task": "task", "chunk_length": "chunk_size"}
IGNORED = (
    *("temperature", "best_of", "compression_ratio_threshold", "log_prob_threshold"),
    *("no_speech_threshold", "condition_on_previous_text", "prompt_reset_on_temperature"),
    *("max_initial_timestamp", "max_new_tokens", "multilingual", "word_timestamps"),
    "hallucination_silence_threshold",
)
_SUPPORT = {
    **{
        name: SettingSupport(Route.ARGUMENT, f"Set `{name}` in `asr_options`.", name)
        for name in _ASR_OPTIONS
    },
    **{name: argument(name) for name in _OF_LOAD_MODEL},
    **dict.fromkeys(IGNORED, IGNORES_IT),
    **{name: argument(option) for name, option in _OF_TRANSCRIBE.items()},
    "clip_timestamps": in_host_code("The clips stand for the cuts of its voice detector."),
    "vad_filter": unavailable("Its voice detector is always on."),
    "vad_parameters": unavailable("Its own detector takes only `vad_onset` and `vad_offset`."),
    "prefix": unavailable("It puts a prefix into every chunk, which is not emulated."),
    "padding": unavailable("It always pads the waveform."),
}
PROFILE = Profile(
    "WhisperX, emulated: chunks of speech with the waveform padded, and no fallback",
    "whisperx/asr.py at 3.8.6",
    _SETTINGS,
    _SUPPORT,
    emulated_only=True,
    title="WhisperX",
)
CAVEAT = (
    "WhisperX cuts the audio with pyannote's voice detector, which is not run here. The cuts are "
    "Silero's, unless you give clip_timestamps or WhisperX's transcript. Other cuts can give "
    "other text."
)


def cuts(transcript: Trace, chunk_length: int) -> list[float]:
    """Its segments are its chunks, or after alignment their sentences, which join up again."""
    spans: list[tuple[int, int]] = []
    for segment in transcript.segments:
        if segment.start is None or segment.end is None:
            return []
        start = max(round(segment.start * RATE), spans[-1][1] if spans else 0)
        if (end := round(segment.end * RATE)) > start:
            spans.append((start, end))
    return [edge / RATE for span in bridged(spans, chunk_length * RATE) for edge in span]


def snippet(change: Change) -> str:
    """Expects `model_name`, `device` and `audio`. Users' text goes in through `repr`."""
    if "clip_timestamps" in change.names:
        raise NoSnippet("WhisperX takes no clips. Its own voice detector decides where it cuts.")
    given: dict[str, Any] = {d.name: plain(d.b) for d in differences(_SETTINGS, change.after)}
    if isinstance(given.get("initial_prompt"), list):
        given["initial_prompt"] = change.vocabulary.decode(given["initial_prompt"])

    def written(names: Iterable[str], form: str) -> list[str]:
        return [
            item(form.format(_OF_TRANSCRIBE.get(name, name), given[name]), name in change.names)
            for name in names
            if name in given
        ]

    lines = ["import whisperx", ""]
    if dropped := [n for n in change.names if n not in given and n in _SUPPORT]:
        lines.append(f"# The fix: leave {', '.join(dropped)} at the default.")
    return "\n".join(
        [
            *lines,
            "asr_options = {",
            *written(_ASR_OPTIONS, "{!r}: {!r}"),
            "}",
            "model = whisperx.load_model(",
            "    model_name,",
            "    device,",
            "    asr_options=asr_options,",
            *written(_OF_LOAD_MODEL, "{}={!r}"),
            ")",
            "result = model.transcribe(",
            "    audio,",
            *written(_OF_TRANSCRIBE, "{}={!r}"),
            ")",
        ]
    )
