"""The reference, standing in for an engine or filling in what an engine does not give."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.backends.declaration import Job, Run
from workbench.decoding.reference import Reference, drive, reference_for
from workbench.decoding.request import Decoded, Request
from workbench.progress import bar
from workbench.traces import Attempt, Evidence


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


def replayed(
    reference: Reference, request: Request, attempt: Attempt, dependence: bool = False
) -> Attempt:
    """An engine's attempt, with the reference's numbers wherever the engine gave none."""
    request = replace(request, temperature=attempt.temperature)
    chosen = attempt.chosen(request.vocabulary.layout.eot)
    steps = reference.steps(request, chosen, Evidence.REPLAYED, dependence)
    return replace(attempt, steps=replace(steps, after=(attempt.steps or steps).after))
