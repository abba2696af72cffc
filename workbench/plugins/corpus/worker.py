"""One clip under all its variants. This is the part that a cluster's workers run."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from workbench.analysis.inspection import inspected
from workbench.audio import Audio
from workbench.backends.setup import Setup
from workbench.backends.trace import listened
from workbench.errors import InputError, WorkbenchError
from workbench.experiments.runner import run_all
from workbench.plugins.corpus.plan import Variant
from workbench.settings.values import samples
from workbench.traces import AudioInfo, Evidence, Segment, Trace

Result = dict[str, Any]  # in the types of JSON: what a run gave, or only an "error"
_busy = threading.Lock()  # a worker's threads share one model, which decodes for one at a time


class Listen(IntEnum):
    """How closely a text is held against its audio. Results keep these numbers."""

    NO = 0
    SCREEN = 1  # as `trace` does
    FULLY = 2  # as `inspect --audio` does


@dataclass(frozen=True, eq=False)
class Task:
    audio: Audio
    language: str | None
    variants: dict[str, Variant]  # by the key of the result
    listen: Listen = Listen.NO
    prediction: str | None = None


def perform(task: Task) -> dict[str, Result]:
    emulated = [key for key, v in task.variants.items() if v.setup.emulated and not v.predicted]
    groups = [emulated, *([key] for key in task.variants if key not in emulated)]
    with _busy:
        return {k: r for keys in groups if keys for k, r in _attempted(task, keys).items()}


def _attempted(task: Task, keys: Sequence[str]) -> dict[str, Result]:
    try:
        setups = [task.variants[key].for_clip(task.language) for key in keys]
        if task.variants[keys[0]].predicted:
            runs = [as_run(task.prediction or "", task.audio)]
        else:
            done = run_all([(s, task.audio) for s in setups], steps=task.listen is Listen.SCREEN)
            runs = [each.trace for each in done]
    except InputError as error:
        if len(keys) == 1:
            return {keys[0]: {"error": str(error)}}
        half = len(keys) // 2  # one variant's refusal must not cost the others their rows
        return _attempted(task, keys[:half]) | _attempted(task, keys[half:])
    return {
        key: _result(_heard(run, setup, task.listen), task.listen)
        for key, setup, run in zip(keys, setups, runs, strict=True)
    }


def as_run(text: str, audio: Audio | None = None) -> Trace:
    info = AudioInfo.of(audio) if audio else None
    return Trace((Segment(None, None, text),), audio=info, recording=audio, name="prediction")


def _heard(run: Trace, setup: Setup, listen: Listen) -> Trace:
    """The model remembers what it heard in a recording, so a clip's variants share that work."""
    try:
        return listened(run, setup, screen=listen is Listen.SCREEN) if listen else run
    except WorkbenchError as error:  # an engine can run weights that the reference cannot load
        warnings.warn(f"The text was not checked against the audio: {error}", stacklevel=1)
        return run


def _result(run: Trace, listen: Listen) -> Result:
    findings = inspected(run)
    has_tokens = run.backend and (run.windows or not run.text)  # a server may give text alone
    evidence = Evidence.EMULATED if run.emulated else Evidence.MEASURED
    return {
        "text": run.text,
        "evidence": str(evidence if run.backend else run.evidence),
        "decoded_as": run.language,
        "seconds": run.audio and run.audio.seconds,
        "findings": list(dict.fromkeys(finding.kind for finding in findings)),
        "harmed": any(finding.harms_text for finding in findings),
        "message": findings[0].message if findings else None,
        "checked": list(findings.checked),
        "listen": int(listen),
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
