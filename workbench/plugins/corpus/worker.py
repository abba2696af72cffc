"""One clip under all its variants, decoded here or on a Dask cluster."""

from __future__ import annotations

import itertools
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from workbench.analysis.inspection import inspected
from workbench.analysis.symptoms import SYMPTOMS
from workbench.audio import Audio
from workbench.backends.setup import Setup
from workbench.backends.trace import listened
from workbench.errors import EngineError, InputError, WorkbenchError
from workbench.experiments.runner import run_all
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.timing import hardware, timed_run
from workbench.progress import pulse
from workbench.settings.values import samples
from workbench.traces import AudioInfo, Evidence, Segment, Trace

Result = dict[str, Any]  # in the types of JSON: what a run gave, or only an "error"
_busy = threading.Lock()  # a worker's threads share one model, which decodes for one at a time
_CONNECT_SECONDS = 10
_AHEAD = 2  # tasks in flight for each worker: enough to keep it busy, few enough for memory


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
    """`keys` are of emulations, or else of one variant."""
    steps = task.listen is Listen.SCREEN
    try:
        setups = [task.variants[key].for_clip(task.language) for key in keys]
        seconds = None
        if task.variants[keys[0]].predicted:
            runs = [as_run(task.prediction or "", task.audio)]
        elif setups[0].emulated:
            runs = [each.trace for each in run_all([(s, task.audio) for s in setups], steps=steps)]
        else:
            run, seconds = timed_run(setups[0], task.audio, replay=steps)
            runs = [run]
    except InputError as error:
        if len(keys) == 1:
            return {keys[0]: {"error": str(error)}}
        half = len(keys) // 2  # one variant's refusal must not cost the others their rows
        return _attempted(task, keys[:half]) | _attempted(task, keys[half:])
    time = {} if seconds is None else {"decode_seconds": seconds, "hardware": hardware(setups[0])}
    return {
        key: _result(_heard(run, setup, task.listen), task.listen) | time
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
        "kinds_checked": [
            kind for kind, each in SYMPTOMS.items() if each.needs in findings.checked
        ],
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


def on_cluster(tasks: Iterator[Task], address: str) -> Generator[dict[str, Result], None, None]:
    """Each task's results as soon as it ends. Dask runs a lost worker's tasks elsewhere."""
    try:
        import distributed
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{address!r} is not a scheduler's address: {error}.") from None
    except (OSError, RuntimeError) as error:
        raise EngineError(f"No Dask scheduler answers at {address}: {error}.") from None
    flying: dict[Any, list[str]] = {}
    with client:
        if not _workers(client, address):
            warnings.warn(f"Waiting for a worker to join {address}.", stacklevel=1)
        while True:
            room = _AHEAD * max(1, _workers(client, address)) - len(flying)
            for task in itertools.islice(tasks, max(0, room)):
                flying[client.submit(perform, task, pure=False)] = list(task.variants)
            if not flying:
                return
            try:
                with client.as_current():
                    distributed.wait(list(flying), timeout=1, return_when="FIRST_COMPLETED")
            except TimeoutError:
                pulse()
            except Exception as error:
                raise _failure(address, error) from None
            # Successes first, so that they are on disk before a failure ends the sweep.
            for future in sorted(flying, key=lambda future: future.status != "finished"):
                if future.done():
                    yield _results(future, flying.pop(future), address)


def _workers(client: Any, address: str) -> int:
    try:
        return len(client.nthreads())
    except Exception as error:  # Dask has no common base for a lost connection
        raise _failure(address, error) from None


def _results(future: Any, keys: list[str], address: str) -> dict[str, Result]:
    from distributed import KilledWorker

    try:
        return dict(future.result())
    except KilledWorker:
        return {key: {"error": "Every worker that took this clip died."} for key in keys}
    except WorkbenchError:
        raise
    except Exception as error:
        raise _failure(address, error) from None


def _failure(address: str, error: Exception) -> EngineError:
    reason = f"{type(error).__name__}: {error}".strip().split("\n")[0]
    return EngineError(
        f"The cluster at {address} failed ({reason}). Its workers need whisper-workbench and the "
        "model. Finished clips are kept: run the same sweep again to resume."
    )
