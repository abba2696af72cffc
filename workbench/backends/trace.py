"""`trace`: one run of one backend on one recording."""

from __future__ import annotations

import platform
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from workbench.audio import RATE, Audio, AudioSource
from workbench.backends.base import EngineOutput, Job, Route
from workbench.backends.setup import Setup, model_info
from workbench.decoding.voice import levelled, voiced_seconds
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, plain, spell
from workbench.traces import AudioInfo, Segment, Trace, Window

# Below this the model is sure that it hears speech, and no second opinion is worth its time.
_DOUBT = 0.1
_UNTOLD = 1.5  # seconds of a window that lie outside every segment


def trace(
    audio: AudioSource,
    *,
    backend: str,
    model: str | Path,
    profile: str | None = None,
    emulate: bool = False,
    device: str = "auto",
    replay: bool = True,
    audio_dependence: bool = False,
    listen: bool = True,
    **options: Any,
) -> Trace:
    """Transcribe `audio`, and record every window, attempt and step.

    `audio` is a path, a `(samples, rate)` pair, or an array at 16 kHz. `model` is an official
    name such as "tiny", a hub repository or a folder. `options` are settings, under
    faster-whisper's names; those left out keep the backend's own defaults.

    `emulate` runs the reference decoder under the backend's rules in place of the engine.
    With `replay` off, a real engine's trace holds only what the engine itself gave.
    `audio_dependence` adds how much each token owes to the audio, for one more pass.
    With `listen`, the text is screened against the audio, which is heard again where there is a
    doubt. That needs a real engine's replay.
    """
    setup = Setup.of(backend, model, profile, emulate, device, **options)
    return run_setup(setup, audio, replay, audio_dependence, listen)


def run_setup(
    setup: Setup,
    audio: AudioSource,
    replay: bool = True,
    audio_dependence: bool = False,
    listen: bool = True,
) -> Trace:
    from workbench.backends.check import warn_before
    from workbench.backends.emulation import emulate

    setup.require_available()
    # int8 weights with 16-bit activations need a GPU. Elsewhere the activations have 32 bits.
    if not setup.emulated and setup.options.get("compute_type", "").startswith("int8_"):
        setup = setup.in_nearest_precision()
    job = setup.job(audio, replay, audio_dependence)
    refuse_too_long(job)
    warn_before(job)
    output = emulate(job) if setup.emulated else _recorded(job)
    run = assemble(job, output, setup.emulated)
    return listened(run, setup) if listen and (replay or setup.emulated) else run


def _recorded(job: Job) -> EngineOutput:
    """The real engine's run. Levelling comes before it, so no backend sees that setting."""
    if not job.settings.level_audio:
        return job.backend.record(job)
    bare = replace(
        job,
        audio=Audio(levelled(job.audio.samples), job.audio.name),
        options={name: value for name, value in job.options.items() if name != "level_audio"},
        settings=job.settings.replace(level_audio=False),
    )
    output = job.backend.record(bare)
    return replace(output, settings=output.settings.replace(level_audio=True))


def listened(run: Trace, setup: Setup, screen: bool = True) -> Trace:
    """`run`, with its text held against its audio. A failure here must not cost the run."""
    from workbench.backends.emulation import replaying_reference
    from workbench.listening.checking import with_hearing

    assert run.recording is not None
    try:
        if run.emulated and (precision := setup.settings.compute_type) != "float32":
            reference = setup.engine.reference(setup.checkpoint, setup.device, precision)
        else:
            reference = replaying_reference(setup.checkpoint, setup.device)
        return with_hearing(run, run.recording, reference, str(setup.model), screen=screen)
    except (MemoryError, RuntimeError) as error:
        warnings.warn(f"The text was not checked against the audio: {error}", stacklevel=2)
        return run


def assemble(job: Job, output: EngineOutput, emulated: bool) -> Trace:
    info = model_info(job.model, job.checkpoint)
    if not emulated and any(map(job.options.get, job.backend.locations)):
        info = replace(info, fingerprint=None, sketch=None)  # the weights that ran are out of reach
    return Trace(
        segments=tuple(output.segments),
        windows=with_speech(output.windows, output.segments, job.audio),
        spelling=output.spelling,
        backend=job.backend.name,
        profile=output.profile or job.profile,
        emulated=emulated,
        options={name: plain(value) for name, value in job.options.items()},
        settings=output.settings,
        model=info,
        audio=AudioInfo.of(job.audio),
        versions=_versions(("whisper-workbench", *output.packages)),
        notes=(
            *job.audio.notes,
            *_overridden(job),
            *output.notes,
            *(_emulation_notes(job) if emulated else ()),
        ),
        recording=job.audio,
    )


def with_speech(
    windows: Sequence[Window], segments: Sequence[Segment], audio: Audio
) -> tuple[Window, ...]:
    """Adds how much speech Silero hears, where Whisper doubts it or leaves time without text."""
    told: defaultdict[int | None, float] = defaultdict(float)
    for segment in segments:
        told[segment.window] += (segment.end or 0) - (segment.start or 0)
    measured = []
    for index, window in enumerate(windows):
        until = windows[index + 1].start if index + 1 < len(windows) else window.end
        untold = min(window.seconds, until - window.start) - told[index]
        doubt = window.attempt.no_speech_prob if window.attempt else None
        if doubt is None or doubt >= _DOUBT or untold > _UNTOLD:
            samples = audio.samples[round(window.start * RATE) : round(window.end * RATE)]
            window = replace(window, speech=voiced_seconds(samples * _gain(samples)))
        measured.append(window)
    return tuple(measured)


def _gain(samples: np.ndarray) -> np.float32:
    """Silero is deaf to a very quiet recording, and Whisper is not."""
    return np.float32(max(1, 0.1 / max(float(np.abs(samples).max(initial=0)), 1e-5)))


def refuse_too_long(job: Job) -> None:
    engine = job.backend
    longest = engine.profiles[job.profile].longest_seconds
    if longest and job.settings.chunking == "none" and job.audio.seconds > longest:
        raise InputError(
            f"{engine.title} ({job.profile}) fails on audio over {longest:g} s, and this lasts "
            f"{job.audio.seconds:.1f} s. Set chunking=sequential to cut it into windows first."
        )


def _overridden(job: Job) -> Iterable[str]:
    for value in job.backend.configured(job.config_values, job.options).values():
        yield f"The model's {value} {job.backend.runtime(job.profile)} obeys that."
    for name, asked in job.options.items():
        if name in DECLARATIONS and (ran := getattr(job.settings, name)) != asked:
            title = job.backend.runtime(job.profile)
            yield f"{title} turns {name}={spell(asked)} into {spell(ran)}."


def _emulation_notes(job: Job) -> Iterable[str]:
    engine = job.backend
    title = engine.runtime(job.profile)
    yield f"{title} was not run. This is our reference decoder, following its rules."
    yield from engine.caveats(job.profile)
    defaults = engine.profiles[job.profile].settings
    lacking = engine.lacks(job.settings, job.profile)
    for name in filter(DECLARATIONS.__contains__, job.options):
        support = engine.support(name, job.profile)
        changed = getattr(job.settings, name) != getattr(defaults, name)
        if name == "compute_type" and engine.emulates_precision:
            yield "Its rounding of weights is emulated, but not the order of its kernels' sums."
        elif name in lacking:
            yield engine.why_not(name, job.settings, job.profile)
        elif changed and support.route not in (Route.ARGUMENT, Route.NONE):
            yield f"On {title}, {name} takes code of your own. {support.how}"


@cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in packages:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # run from a checkout, or under another name
            versions[package] = "unknown"
    return versions
