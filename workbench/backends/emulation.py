"""The reference, standing in for an engine or filling in what an engine does not give."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.backends.base import EngineOutput, Job
from workbench.checkpoints import Checkpoint
from workbench.decoding.request import Decoded, Request
from workbench.decoding.transcription import drive
from workbench.errors import WorkbenchError
from workbench.progress import bar
from workbench.settings import Settings
from workbench.standalone.capture import Record
from workbench.traces import Attempt, Evidence, Window
from workbench.traces.loading import from_record
from workbench.vocabulary import Vocabulary

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder


def emulate(job: Job) -> EngineOutput:
    reference = job.backend.reference(job.checkpoint, job.device, job.settings.compute_type)
    transcription = reference.transcription(job.audio, job.settings)
    with bar("Decoding", job.audio.seconds, "s") as progress:

        def answer(requests: Sequence[Request]) -> list[Decoded]:
            (request,) = requests
            progress.update(request.start - progress.n)
            (decoded,) = reference.decode(requests)
            return [reference.with_steps(request, decoded, job.audio_dependence)]

        drive([transcription.requests()], answer)
    windows, segments = transcription.windows, transcription.segments
    return EngineOutput(job.settings, transcription.vocabulary, windows, segments, ("torch",))


def replaying_reference(checkpoint: Checkpoint, device: str) -> ReferenceDecoder:
    """In float32. An engine can have a GPU that a CPU build of torch does not see."""
    import torch

    from workbench.decoding.reference import reference_for

    blind = device.startswith("cuda") and not torch.cuda.is_available()
    return reference_for(checkpoint, "cpu" if blind else device)


def replayed(
    reference: ReferenceDecoder, request: Request, attempt: Attempt, dependence: bool = False
) -> Attempt:
    """An engine's attempt, with the reference's numbers wherever the engine gave none."""
    request = replace(request, temperature=attempt.temperature)
    chosen = attempt.chosen(request.vocabulary.layout.eot)
    steps = reference.steps(request, chosen, Evidence.REPLAYED, dependence)
    return replace(attempt, steps=replace(steps, after=(attempt.steps or steps).after))


def with_replay(
    reference: ReferenceDecoder,
    settings: Settings,
    vocabulary: Vocabulary,
    windows: Sequence[Window],
    dependence: bool = False,
) -> list[Window]:
    """An engine's windows, with every attempt replayed on the features that the engine had."""
    done = []
    with bar("Replaying", len(windows), "windows") as progress:
        for window in windows:
            assert window.mel is not None
            mel, first = window.mel.astype(np.float32, copy=False), window.attempts[0]
            forced = first.tokens[: first.forced]
            request = Request(settings, vocabulary, mel, window.frames, window.prompt, forced)
            attempts = (replayed(reference, request, a, dependence) for a in window.attempts)
            done.append(replace(window, attempts=tuple(attempts)))
            progress.update()
    return done


def run_of(job: Job, record: Record, settings: Settings, packages: tuple[str, ...]) -> EngineOutput:
    seen = from_record(record)
    windows, notes = completed(job, settings, seen.windows)
    if job.replay:
        packages += ("torch",)
    vocabulary = job.checkpoint.vocabulary
    return EngineOutput(settings, vocabulary, windows, [*seen.segments], packages, notes)


def completed(
    job: Job, settings: Settings, windows: Sequence[Window]
) -> tuple[list[Window], list[str]]:
    """An engine's windows as a trace keeps them, replayed if the job asks; and if not, why."""
    notes: list[str] = []
    if job.replay:
        with keeping_the_run(notes):
            reference = replaying_reference(job.checkpoint, job.device)
            vocabulary = job.checkpoint.vocabulary_named(settings.vocabulary)
            windows = with_replay(reference, settings, vocabulary, windows, job.audio_dependence)
    return compact(windows), notes


@contextlib.contextmanager
def keeping_the_run(notes: list[str]) -> Iterator[None]:
    """What an engine did may not happen again, so a replay that fails costs only its numbers."""
    try:
        yield
    except (WorkbenchError, RuntimeError, MemoryError, OSError) as error:
        reason = str(error).strip().split("\n")[0] or type(error).__name__
        notes.append(f"The run was not replayed: {reason}")
        warnings.warn(notes[-1], stacklevel=3)


def compact(windows: Iterable[Window]) -> list[Window]:
    """A replay wants the engine's exact features. After it, 16 bits are enough."""
    return [w if w.mel is None else replace(w, mel=w.mel.astype(np.float16)) for w in windows]
