"""One clip under all its variants. This is the part that a cluster's workers run."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.analysis.findings import inspect
from workbench.audio import Audio
from workbench.backends import backend_named, tracing
from workbench.backends.declaration import Run
from workbench.errors import InputError
from workbench.experiments.sweeping.plan import Variant
from workbench.settings.declaring import samples
from workbench.traces import Evidence, Trace

Result = dict[str, Any]  # in the types of JSON: what a run gave, or only an "error"
_busy = threading.Lock()  # a worker's threads share one model, which decodes for one at a time


@dataclass(frozen=True, eq=False)
class Task:
    audio: Audio
    language: str | None
    variants: dict[str, Variant]  # by the key of the result


def perform(task: Task) -> dict[str, Result]:
    results: dict[str, Result] = {}
    groups: dict[object, list[str]] = defaultdict(list)
    for key, variant in task.variants.items():
        groups[(variant.options.get("compute_type"),) if variant.emulated else key].append(key)
    with _busy:
        for keys in groups.values():
            results |= _attempted(task, keys)
    return results


def _attempted(task: Task, keys: Sequence[str]) -> dict[str, Result]:
    variants = [task.variants[key] for key in keys]
    try:
        if variants[0].emulated:
            runs = _emulated(task, variants)
        else:
            runs = [tracing.trace(task.audio, replay=False, **variants[0].arguments(task.language))]
    except InputError as error:
        if len(keys) == 1:
            return {keys[0]: {"error": str(error)}}
        half = len(keys) // 2  # one variant's refusal must not cost the others their rows
        return _attempted(task, keys[:half]) | _attempted(task, keys[half:])
    return {key: _result(run) for key, run in zip(keys, runs, strict=True)}


def _emulated(task: Task, variants: Sequence[Variant]) -> list[Trace]:
    """In lockstep, so that each distinct mel is encoded, and each common prefix decoded, once."""
    from workbench.decoding.reference import drive, reference_for

    jobs = []
    for v in variants:
        engine, options = backend_named(v.backend), v.options_for(task.language)
        jobs.append(tracing.prepare(engine, task.audio, v.model, v.profile, v.device, options))
        tracing.refuse_too_long(engine, jobs[-1])
    reference = reference_for(jobs[0].checkpoint, jobs[0].device, jobs[0].settings.compute_type)
    transcriptions = [reference.transcription(task.audio, job.settings) for job in jobs]
    drive(transcriptions, reference.decode)
    runs = []
    for variant, job, done in zip(variants, jobs, transcriptions, strict=True):
        engine = backend_named(variant.backend)
        notes = list(tracing.emulation_notes(engine, job))
        run = Run(job.settings, done.vocabulary, done.windows, done.segments, notes=notes)
        runs.append(tracing.assemble(engine, job, run, variant.model, emulated=True))
    return runs


def _result(run: Trace) -> Result:
    findings = inspect(run)
    has_tokens = bool(run.windows) or not run.text  # a server may give text alone
    return {
        "text": run.text,
        "evidence": str(Evidence.EMULATED if run.emulated else Evidence.MEASURED),
        "decoded_as": run.language,
        "seconds": run.audio and run.audio.seconds,
        "findings": list(dict.fromkeys(finding.kind for finding in findings)),
        "harmed": any(finding.harms_text for finding in findings),
        "message": findings[0].message if findings else None,
        "tokens": len(run.tokens) if has_tokens else None,
        "attempts": sum(len(window.attempts) for window in run.windows) if has_tokens else None,
        "cost": decoder_steps(run) if has_tokens else None,
        "notes": list(run.notes),
    }


def decoder_steps(run: Trace) -> int | None:
    """Steps × hypotheses, over every attempt, discarded ones too: the run's cost on its own."""
    if (settings := run.settings) is None:
        return None
    drawn = settings.best_of if samples(settings) else 1
    return sum(
        (len(attempt.tokens) + (attempt.stop == "eot"))
        * (drawn if attempt.temperature else settings.beam_size)
        for window in run.windows
        for attempt in window.attempts
    )
