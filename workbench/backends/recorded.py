"""From what a watcher in `standalone.capture` saw to the values of a trace."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from workbench.backends.declaration import Job, Run
from workbench.settings import Settings
from workbench.standalone.capture import Record
from workbench.traces import Window
from workbench.traces.archive import from_record


def run_of(job: Job, record: Record, settings: Settings, packages: tuple[str, ...]) -> Run:
    seen = from_record(record)
    windows = completed(job, settings, seen.windows)
    packages += ("torch",) * job.replay
    return Run(settings, job.checkpoint.vocabulary, windows, [*seen.segments], packages)


def completed(job: Job, settings: Settings, windows: Sequence[Window]) -> list[Window]:
    """An engine's windows as a trace keeps them, replayed if the job asks for that."""
    if job.replay:
        from workbench.backends.emulation import replaying_reference, with_replay

        reference = replaying_reference(job.checkpoint, job.device)
        vocabulary = job.checkpoint.vocabulary_named(settings.vocabulary)
        windows = with_replay(reference, settings, vocabulary, windows, job.audio_dependence)
    return compact(windows)


def compact(windows: Iterable[Window]) -> list[Window]:
    """A replay wants the engine's exact features. After it, 16 bits are enough."""
    return [w if w.mel is None else replace(w, mel=w.mel.astype(np.float16)) for w in windows]
