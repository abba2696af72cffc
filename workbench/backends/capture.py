"""`capture`: traces of the user's own calls. The watching is `standalone.capture`'s."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.backends.emulation import compact, keeping_the_run
from workbench.backends.setup import model_info
from workbench.checkpoints import open_checkpoint, standard_tokenizer
from workbench.checkpoints.hub import is_at_hand
from workbench.errors import InputError
from workbench.standalone.capture import Record, watching
from workbench.traces import Trace
from workbench.traces.loading import from_record
from workbench.vocabulary import LAYOUTS, MULTILINGUAL


@contextlib.contextmanager
def capture(
    model: Any, *, name: str | Path | None = None, replay: bool = True, device: str = "auto"
) -> Iterator[list[Trace]]:
    """Record the calls of `model` within the block: a trace for each recording or batch item.

        with wb.capture(model) as runs:
            segments, info = model.transcribe("clip.wav")
            text = "".join(segment.text for segment in segments)

    `model` is faster-whisper's `WhisperModel` or batched pipeline, openai-whisper's model, a
    transformers model or pipeline, or TensorRT-LLM's `ModelRunnerCpp`. A runner gives logits only
    from release 0.19, and if it is built inside a capture of its class. `name` says which weights
    these are, as `model` does in `trace`.

    When the block ends, `replay` fills in what the engine did not give. It downloads no weights
    that were not named.
    """
    runs: list[Trace] = []
    seen: list[Trace] = []  # with the engine's exact features

    def done(record: Record) -> None:
        trace = from_record(record)
        runs.append(replace(trace, windows=tuple(compact(trace.windows))))
        if replay:
            seen.append(trace)

    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(watching(model, done, name, for_size=_standard_tokenizer))
        except ValueError as error:
            raise InputError(str(error)) from None
        yield runs
    for index, trace in enumerate(seen[: len(runs)]):
        assert trace.model is not None
        if name is not None or is_at_hand(trace.model.name):
            notes: list[str] = []
            with keeping_the_run(notes):
                runs[index] = _replayed(trace, trace.model.name, device)
            runs[index] = replace(runs[index], notes=(*runs[index].notes, *notes))


def _standard_tokenizer(size: int) -> Any:
    return standard_tokenizer(LAYOUTS.get(size, MULTILINGUAL))


def _replayed(trace: Trace, name: str, device: str) -> Trace:
    from workbench.backends.emulation import replaying_reference, with_replay

    assert trace.settings is not None and trace.model is not None
    checkpoint = open_checkpoint(name)
    info = model_info(name, checkpoint)
    bins = trace.model.mel_bins or info.mel_bins
    if (info.vocabulary_size, info.mel_bins) != (trace.model.vocabulary_size, bins):
        raise InputError(f"The engine's weights do not have the shape of {name}.")
    vocabulary = checkpoint.vocabulary_named(trace.settings.vocabulary)
    reference = replaying_reference(checkpoint, device)
    windows = with_replay(reference, trace.settings, vocabulary, trace.windows)
    return replace(
        trace,
        windows=tuple(compact(windows)),
        spelling=vocabulary,
        notes=(*trace.notes, f"What the engine did not give is replayed on {name}."),
    )
