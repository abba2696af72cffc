"""`diagnose`: from one bad clip to what is wrong, why, and what to change."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.audio import Audio, AudioSource, read_audio
from workbench.backends import replay as replaying
from workbench.backends.setup import Setup
from workbench.backends.trace import run_setup
from workbench.errors import InputError
from workbench.experiments import inference
from workbench.experiments.explain import wording
from workbench.experiments.explain.investigation import explain
from workbench.experiments.explain.result import Explanation
from workbench.experiments.inspect import ReferenceText, as_transcript, inspect, reference_text
from workbench.files import PathLike
from workbench.progress import bar
from workbench.traces import Trace

_USUAL = "faster-whisper"


def diagnose(
    audio: AudioSource,
    transcript: str | PathLike | Trace | None = None,
    *,
    model: str | Path,
    backend: str | None = None,
    profile: str | None = None,
    reference: ReferenceText | None = None,
    others: Sequence[PathLike] | Mapping[PathLike, str] = (),
    emulate: bool = False,
    device: str = "auto",
    replay: bool = True,
    audio_dependence: bool = False,
    on_verdict: Callable[[str], object] | None = None,
    **options: Any,
) -> Explanation:
    """Say what is wrong with the text of a clip, why, and what to change.

    It traces `audio` as `trace` would, on faster-whisper if no `backend` is named, holds the text
    against the audio, and explains the gravest finding. No good run is needed.

    With a `transcript`, as text or as a file, that is diagnosed in place of a new run. If no
    `backend` is named then, the known ones are searched for a set-up that writes it.
    `reference`, `others` and `on_verdict` are those of `explain`. The result shows itself in a
    notebook, and `report` writes it to a file. An interrupt keeps what is known.
    """
    if profile and not backend:
        raise InputError("A profile belongs to a backend. Name that too.")
    given = None if transcript is None else as_transcript(transcript)
    if given and given.backend and (backend or options):
        raise InputError("A saved trace says how it was run. Give it no backend and no settings.")
    setup = Setup.of(backend or _USUAL, model, profile, emulate, device, **options)
    said, recording = reference_text(reference), read_audio(audio)
    common: dict[str, Any] = {"audio": recording, "model": model, "device": device}
    common["reference"] = said

    def explained(run: Trace) -> Explanation:
        return explain(run, others=others, on_verdict=on_verdict, **common)

    run = given or run_setup(_runnable(setup), recording, replay, audio_dependence, listen=False)
    try:
        if run.backend:
            return explained(run)
        found = inspect(run, language=setup.options.get("language"), **common)
        assert found.run is not None
        run, finding = found.run, next((f for f in found if f.harms_text), None)
        bare = Explanation(run, None, finding.kind if finding else "none", findings=found)
        if finding is None:
            summary = wording.nothing_to_explain(None, False, found.scope, pair=False)
            return replace(bare, verdict="no-failure", summary=summary)
        bare = replace(bare, finding=finding)
        if backend:
            why, notes = explained(_replayed(run, setup, recording)), []
        else:
            with bar("Looking for the set-up that wrote it", None, ""):
                tried = inference.fits(run, recording, model, device, setup.options)
            if not tried or tried[0].likeness < inference.FITS:
                return replace(bare, summary=wording.none_fits(tried))
            why = explained(_replayed(run, tried[0].setup, recording, tried[0]))
            notes = [wording.inferred(tried)]
        if why.verdict == "no-failure":
            return replace(bare, summary=wording.not_in_decoding(), caveats=notes)
        return replace(why, summary=[*why.summary, *notes])
    except KeyboardInterrupt:
        found = inspect(run)
        finding = next((f for f in found if f.harms_text), None)
        kind, summary = finding.kind if finding else "none", [wording.INTERRUPTED, found.scope]
        return Explanation(
            run, None, kind, summary=summary, complete=False, findings=found, finding=finding
        )


def _runnable(setup: Setup) -> Setup:
    """In the nearest number format that this machine has."""
    if (asked := setup.options.get("compute_type")) in (None, "auto", "default"):
        return setup
    nearest = "float32" if setup.emulated else setup.engine.nearest_precision(asked, setup.device)
    if not (setup.emulated or setup.engine.kernels) or nearest in (asked, f"{asked}_float32"):
        return setup
    warnings.warn(f"{asked} cannot be run here, so the nearest, {nearest}, is.", stacklevel=3)
    return setup.with_options({**setup.options, "compute_type": nearest})


def _replayed(text: Trace, setup: Setup, audio: Audio, fit: inference.Fit | None = None) -> Trace:
    """The transcript as a run of `setup`. If the emulation wrote that very text, its own ids."""
    exact = fit is not None and fit.likeness == 1
    arguments = {k: v for k, v in setup.arguments.items() if k != "emulate"}
    return replaying.replay(audio, fit.run if fit and exact else text, listen=False, **arguments)
