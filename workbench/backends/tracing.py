"""`trace`: one run of one backend on one recording."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from workbench.audio import RATE, Audio, AudioSource, read_audio
from workbench.backends import backend_named
from workbench.backends.checking import warn_before
from workbench.backends.declaration import Backend, Job, Route, Run
from workbench.checkpoints import Checkpoint, open_checkpoint
from workbench.decoding.speech import voiced_seconds
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, plain, spell
from workbench.traces import AudioInfo, ModelInfo, Trace, Window

# Below this the model is sure that it hears speech, and no second opinion is worth its time.
_DOUBT = 0.1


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
    **options: Any,
) -> Trace:
    """Transcribe `audio`, and record every window, attempt and step.

    `audio` is a path, a `(samples, rate)` pair, or an array at 16 kHz. `model` is an official
    name such as "tiny", a hub repository or a folder. `options` are settings, under
    faster-whisper's names; those left out keep the backend's own defaults.

    `emulate` runs the reference decoder under the backend's rules in place of the engine.
    With `replay` off, a real engine's trace holds only what the engine itself gave.
    `audio_dependence` adds how much each token owes to the audio, for one more pass.
    """
    engine = backend_named(backend)
    job = prepare(engine, audio, model, profile, device, options)
    job = replace(job, replay=replay, audio_dependence=audio_dependence)
    options, profile, settings = dict(job.options), job.profile, job.settings
    refuse_too_long(engine, job)
    warn_before(job, str(model))
    emulated = emulate or not engine.runs_for_real(options)
    if emulated:
        from workbench.backends import emulation

        run = emulation.emulate(job)
        run.notes.extend(emulation_notes(engine, job))
    else:
        if lacking := engine.lacks(settings, profile):
            reason = engine.why_not(lacking[0], settings, profile)
            raise InputError(f"{reason} To see what it would do, emulate the backend.")
        run = engine.record(job)
    return assemble(engine, job, run, str(model), emulated)


def prepare(
    engine: Backend,
    audio: AudioSource,
    model: str | Path,
    profile: str | None,
    device: str,
    options: Mapping[str, Any],
) -> Job:
    """Check a user's arguments, cheapest first, and open what they name."""
    profile, options = engine.profile_name(profile), engine.checked(options)
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise InputError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
    recording, checkpoint = read_audio(audio), open_checkpoint(model)
    settings = engine.resolve(options, profile, checkpoint.layout)
    return Job(recording, checkpoint, profile, options, settings, device)


def assemble(engine: Backend, job: Job, run: Run, model: str, emulated: bool) -> Trace:
    info = model_info(model, job.checkpoint)
    if not emulated and (job.options.get("engine_dir") or job.options.get("server")):
        info = replace(info, fingerprint=None)  # the weights that ran are out of reach
    return Trace(
        segments=tuple(run.segments),
        windows=tuple(with_speech(window, job.audio) for window in run.windows),
        spelling=run.spelling,
        backend=engine.name,
        profile=job.profile,
        emulated=emulated,
        options={name: plain(value) for name, value in job.options.items()},
        settings=run.settings,
        model=info,
        audio=AudioInfo.of(job.audio),
        versions=_versions(("whisper-workbench", *run.packages)),
        notes=(*_overridden(engine, job), *run.notes),
        recording=job.audio,
    )


def model_info(name: str, checkpoint: Checkpoint) -> ModelInfo:
    size = checkpoint.config["vocab_size"]
    return ModelInfo(name, size, checkpoint.mel_bins, checkpoint.fingerprint)


def model_of(runs: list[Trace], given: str | Path | None) -> tuple[str, Checkpoint]:
    name = given or next((run.model.name for run in runs if run.model), None)
    if name is None:
        raise InputError("The traces do not name their model. Give it with model= or --model.")
    checkpoint = open_checkpoint(name)
    loaded = model_info(str(name), checkpoint)
    for run in runs:
        if run.model and run.model.same_as(loaded) is False:
            raise InputError(f"{name} has other weights than the traced model, {run.model.name}.")
    return str(name), checkpoint


def with_speech(window: Window, audio: Audio) -> Window:
    """Adds how much speech Silero hears, where Whisper has text but doubts that anyone spoke."""
    attempt = window.attempt
    if attempt is None or (attempt.no_speech_prob is not None and attempt.no_speech_prob < _DOUBT):
        return window
    samples = audio.samples[round(window.start * RATE) : round(window.end * RATE)]
    return replace(window, speech=voiced_seconds(samples))


def refuse_too_long(engine: Backend, job: Job) -> None:
    longest = engine.profiles[job.profile].longest_seconds
    if longest and job.settings.chunking == "none" and job.audio.seconds > longest:
        raise InputError(
            f"{engine.title} ({job.profile}) fails on audio over {longest:g} s, and this lasts "
            f"{job.audio.seconds:.1f} s. Set chunking=sequential to cut it in host code."
        )


def _overridden(engine: Backend, job: Job) -> Iterable[str]:
    for name, asked in job.options.items():
        if name in DECLARATIONS and (ran := getattr(job.settings, name)) != asked:
            yield f"{engine.title} turns {name}={spell(asked)} into {spell(ran)}."


def emulation_notes(engine: Backend, job: Job) -> Iterable[str]:
    yield f"{engine.title} was not run: this is the reference decoder under its rules."
    yield from engine.caveats(job.profile)
    defaults = engine.profiles[job.profile].settings
    lacking = engine.lacks(job.settings, job.profile)
    for name in filter(DECLARATIONS.__contains__, job.options):
        support = engine.support(name, job.profile)
        changed = getattr(job.settings, name) != getattr(defaults, name)
        if name in lacking:
            yield engine.why_not(name, job.settings, job.profile)
        elif changed and support.route not in (Route.ARGUMENT, Route.NONE):
            yield f"On {engine.title}, {name} takes {support.route}: {support.how}."


@cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in packages:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # run from a checkout, or under another name
            versions[package] = "unknown"
    return versions
