"""The reference, standing in for an engine or filling in what an engine does not give."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from workbench.backends.declaration import Job, Run
from workbench.checkpoints import Checkpoint
from workbench.decoding.reference import Reference, drive, reference_for
from workbench.decoding.request import Decoded, Request
from workbench.progress import bar
from workbench.settings import Settings
from workbench.traces import Attempt, Evidence, Window
from workbench.vocabulary import Vocabulary


def emulate(job: Job) -> Run:
    reference = reference_for(job.checkpoint, job.device, job.settings.compute_type)
    transcription = reference.transcription(job.audio, job.settings)
    with bar("Decoding", job.audio.seconds, "s") as progress:

        def answer(requests: Sequence[Request]) -> list[Decoded]:
            (request,) = requests
            progress.update(request.start - progress.n)
            (decoded,) = reference.decode(requests)
            return [reference.with_steps(request, decoded, job.audio_dependence)]

        drive([transcription], answer)
    windows, segments = transcription.windows, transcription.segments
    return Run(job.settings, transcription.vocabulary, windows, segments, ("torch",))


def replaying_reference(checkpoint: Checkpoint, device: str) -> Reference:
    """In float32. An engine can have a GPU that a CPU build of torch does not see."""
    blind = device.startswith("cuda") and not torch.cuda.is_available()
    return reference_for(checkpoint, "cpu" if blind else device)


def replayed(
    reference: Reference, request: Request, attempt: Attempt, dependence: bool = False
) -> Attempt:
    """An engine's attempt, with the reference's numbers wherever the engine gave none."""
    request = replace(request, temperature=attempt.temperature)
    chosen = attempt.chosen(request.vocabulary.layout.eot)
    steps = reference.steps(request, chosen, Evidence.REPLAYED, dependence)
    return replace(attempt, steps=replace(steps, after=(attempt.steps or steps).after))


def with_replay(
    reference: Reference,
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
