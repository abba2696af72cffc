"""`rerun`: one window of a run, decoded again alone."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.audio import AudioSource
from workbench.backends.setup import Setup
from workbench.backends.trace import with_speech
from workbench.decoding import prompts
from workbench.decoding.chunking import cut_at
from workbench.decoding.segments import written
from workbench.decoding.transcription import Transcription, carried, drive
from workbench.errors import InputError
from workbench.files import PathLike
from workbench.settings import DECLARATIONS, Settings, differences, plain, spell
from workbench.traces import Trace, as_trace, required_recording
from workbench.traces.values import attempt_index

_CUTTING = (
    *("chunking", "chunk_length", "chunk_overlap", "silence_search", "resume_skipped_speech"),
    *("vad_filter", "vad_parameters", "clip_timestamps"),
)
_PROMPTING = (
    *("condition_on_previous_text", "context_opening", "always_task_tokens"),
    *("prompt_leading_space", "prefix_is_output", "forces_first_timestamp", "timestamp_rules"),
)


def rerun(
    run: Trace | PathLike,
    window: int,
    *,
    audio: AudioSource | None = None,
    model: str | Path | None = None,
    device: str = "auto",
    **settings: Any,
) -> Trace:
    """Decode one window again, from the audio and the prompt that it had, at the cost of one.

    `settings` change the run's own. The prompt keeps its previous text unless they say otherwise,
    as `condition_on_previous_text=False` does. `audio` and `model` say where those are, if not
    where they were. The result is an emulated trace of that window, timed as in the recording.

    >>> import workbench as wb
    >>> run = wb.trace(wb.bundled("one-talker"), backend="vllm", model="tiny")
    >>> wb.rerun(run, 0, max_new_tokens=1).text
    'The'
    """
    trace = as_trace(run)
    attempt_index(trace, window, None)
    if trace.settings is None or trace.model is None or trace.backend is None:
        raise InputError(f"{trace.title} does not say how it was run.")
    ran = trace.settings.replace(**settings)
    changed = differences(trace.settings, ran)
    if moved := [difference.name for difference in changed if difference.name in _CUTTING]:
        raise InputError(f"{moved[0]} moves the windows, so it needs the whole run: use trace.")
    precision = ran.compute_type if "compute_type" in settings else "float32"
    ran = ran.replace(compute_type=precision, word_timestamps=False)
    recording = required_recording(trace, given=audio)
    setup = Setup.of_trace(trace, model, device)
    setup.require_weights_of(trace)
    checkpoint = setup.checkpoint

    reference, source = setup.engine.reference(checkpoint, device, precision), trace.windows[window]
    done = reference.transcription(recording, ran)
    cut = cut_at(done.track, ran, done.bins, done.track.sample_at(source.start), source.frames)
    prompt, forced = _opening(trace, window, done, cut.mel)
    drive(
        [done.alone(cut, prompt, forced, window)],
        lambda asked: [reference.with_steps(asked[0], reference.decode(asked)[0])],
    )

    how = ", ".join(f"{d.name}={spell(d.b)}" for d in changed) or "nothing changed"
    if len(trace.windows) > 1 and not ran.vad_filter:
        ran = ran.replace(clip_timestamps=(source.start, source.end))
    return replace(
        trace,
        windows=with_speech(done.windows, done.segments, recording),
        segments=tuple(done.segments),
        spelling=done.vocabulary,
        settings=ran,
        options={**trace.options, **{key: plain(getattr(ran, key)) for key in settings}},
        emulated=True,
        hearing=None,
        overrides=(),
        notes=(
            f"Window {window} ({trace.evidence}) alone, on the reference in {precision}: {how}.",
        ),
        recording=recording,
    )


def _opening(
    trace: Trace, window: int, done: Transcription, mel: np.ndarray
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The recorded prompt, or, if a setting of the prompt changed, one with its previous text."""
    assert trace.settings is not None and trace.spelling is not None
    source, old, new = trace.windows[window], trace.settings, done.settings
    names = [name for name in DECLARATIONS if DECLARATIONS[name].group == "prompt"]
    if all(getattr(old, name) == getattr(new, name) for name in (*names, *_PROMPTING)):
        first = source.attempts[0]
        return source.prompt, first.tokens[: first.forced]
    language = new.language or trace.spelling.layout.language_of(source.prompt)
    if language is None or (old.language and not new.language):
        language = done.detect(mel)[0] if done.vocabulary.layout.multilingual else "en"
    context = prompts.opening_context(new, done.vocabulary)
    if window and new.chunking == "sequential":
        context = _previous_text(trace, window, new, context)
    return done.opening(language, context, first=not done.track.sample_at(source.start))


def _previous_text(trace: Trace, window: int, new: Settings, context: list[int]) -> list[int]:
    """What the earlier windows said, since the last that made the run forget."""
    assert trace.spelling is not None and trace.settings is not None
    for earlier in trace.windows[:window]:
        if earlier.attempt is not None:
            tokens, spelling = earlier.attempt.tokens, trace.spelling
            pieces, _ = written(earlier.prompt, tokens, earlier.frames, trace.settings, spelling)
            context = carried(context, pieces, earlier, new)
    return context
