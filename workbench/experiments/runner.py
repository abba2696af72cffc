"""Runs many set-ups on many clips at once. `explain` and `sweep` both decode through this."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.audio import Audio
from workbench.backends.base import EngineOutput, Job
from workbench.backends.setup import Setup
from workbench.backends.trace import assemble, refuse_too_long, run_setup
from workbench.decoding.request import Decoded, Request
from workbench.decoding.search import Search
from workbench.decoding.transcription import drive
from workbench.traces import Trace
from workbench.vocabulary import Spelling

Settled = Callable[[Sequence[int], Spelling], bool]  # whether these tokens decide the outcome
_CHECK_EVERY = 8  # steps


@dataclass(frozen=True, eq=False)
class Decoding:
    trace: Trace
    rows: int = 0  # decoder rows that an emulation would cost by itself: one a hypothesis a step

    @property
    def whole(self) -> bool:
        """False if decoding stopped once its outcome was settled."""
        return all(a.stop != "early" for window in self.trace.windows for a in window.attempts)


def run_all(
    runs: Sequence[tuple[Setup, Audio]],
    *,
    steps: bool = False,
    settled: Settled | None = None,
    own_kernels: bool = False,
) -> list[Decoding]:
    """Real engines run one by one. Emulations run in lockstep, so that each distinct mel is
    encoded, and each common prefix decoded, once.

    `steps` adds every step's numbers. `settled` stops a greedy emulation early. With
    `own_kernels`, an emulation that is not in float32 is computed by its backend's library,
    if that can run here.
    """
    done: dict[int, Decoding] = {}
    batches: dict[object, dict[int, Job]] = defaultdict(dict)
    for index, (setup, audio) in enumerate(runs):
        if not setup.emulated:
            done[index] = Decoding(run_setup(setup, audio, replay=steps, listen=False))
            continue
        job = setup.job(audio)
        refuse_too_long(job)
        precision = job.settings.compute_type
        owner = None if precision == "float32" else job.backend  # each rounds in its own way
        batches[job.checkpoint, job.device, precision, owner][index] = job
    for jobs in batches.values():
        done |= zip(jobs, _emulated(list(jobs.values()), steps, settled, own_kernels), strict=True)
    return [done[index] for index in range(len(runs))]


def _emulated(
    jobs: Sequence[Job], steps: bool, settled: Settled | None, own_kernels: bool
) -> list[Decoding]:
    backend, checkpoint, device = jobs[0].backend, jobs[0].checkpoint, jobs[0].device
    precision = jobs[0].settings.compute_type
    own_kernels = own_kernels and bool(backend.kernels)
    reference = backend.reference(checkpoint, device, "float32" if own_kernels else precision)
    # Each run has a Settings object of its own, by which its requests are told apart.
    jobs = [replace(job, settings=job.settings.replace()) for job in jobs]
    runs = [reference.transcription(job.audio, job.settings) for job in jobs]
    rows: Counter[int] = Counter()

    def enough(search: Search) -> bool:
        request, (tokens, _) = search.request, search.live[0]
        rows[id(request.settings)] += len(search.live)
        final = search.width == 1 and len(request.settings.temperature) == 1
        due = final and len(tokens) % _CHECK_EVERY == 0
        return bool(settled and due and settled(tokens, request.vocabulary))

    def by_kernels(request: Request) -> Decoded:
        settings = request.settings
        decoded = backend.decode_in_precision(checkpoint, device, request)
        width = settings.best_of if request.temperature else settings.beam_size
        rows[id(settings)] += width * len(decoded.tokens)
        return decoded

    def answer(requests: Sequence[Request]) -> list[Decoded]:
        if own_kernels and precision != "float32":
            found = list(map(by_kernels, requests))
        else:
            found = reference.decode(requests, enough)
        return list(map(reference.with_steps, requests, found)) if steps else found

    drive([run.requests() for run in runs], answer)
    outputs = (EngineOutput(r.settings, r.vocabulary, r.windows, r.segments) for r in runs)
    return [
        Decoding(assemble(job, output, emulated=True), max(1, rows[id(job.settings)]))
        for job, output in zip(jobs, outputs, strict=True)
    ]
