"""`shrink`: a failing recording, cut down to a short clip that still fails."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.analysis.symptoms import Expected, Predicate, chosen_symptom
from workbench.audio import RATE, Audio, AudioSource, wav_bytes
from workbench.backends.setup import Setup
from workbench.backends.trace import run_setup
from workbench.errors import InputError
from workbench.files import PathLike, replacing, writable
from workbench.progress import bar
from workbench.traces import AudioInfo, Trace, as_trace, required_recording

Span = tuple[int, int]  # in samples
_GRAIN = RATE // 4


def shrink(
    run: Trace | PathLike,
    out: PathLike | None = None,
    *,
    symptom: str | Predicate | None = None,
    audio: AudioSource | None = None,
    model: str | Path | None = None,
    server: str | None = None,
    engine_dir: PathLike | None = None,
    device: str = "auto",
    tries: int = 30,
) -> Trace:
    """The trace of a short stretch of a run's audio on which the same backend still fails.

    `symptom` is a kind of finding or a predicate on a trace; left out, it is the run's gravest
    finding. The clip is the result's `recording`, and is written to the WAV file `out`. At most
    `tries` clips are run, each with the run's own options. The result is short, not the shortest.

    `audio` and `model` say where those are, if not where they were. A saved trace that was made on
    a server needs `server`, and one from a built engine `engine_dir`: a file does not get to say
    where audio and the API key are sent, or what is loaded.
    """
    trace = as_trace(run)
    if trace.backend is None or trace.model is None:
        raise InputError(f"{trace.title} is a transcript; shrinking needs a trace to run again.")
    if not isinstance(tries, int) or tries < 1:
        raise InputError(f"tries must be a whole number of at least 1, not {tries!r}.")
    expected = Expected()
    sought = chosen_symptom(symptom, trace, expected)
    if sought is None or not (findings := list(sought.find(trace, expected))):
        if callable(symptom):
            raise InputError("The symptom is false on the run itself, so there is nothing to keep.")
        what = f"no finding {symptom!r}" if symptom else "no findings that harm its text"
        raise InputError(f"{trace.title} has {what}, so there is no failure to keep.")
    name = sought.noun if callable(symptom) else f"the finding {sought.kind!r}"
    windows = [finding.window for finding in findings if finding.window is not None]
    recording = required_recording(trace, given=audio)
    inputs = [path for path in (run, recording.path) if path and not isinstance(path, Trace)]
    file = None if out is None else writable(out, keep=tuple(inputs))
    if file and file.suffix.lower() != ".wav":
        raise InputError(f"The clip is written as WAV, so {file.name} should end in .wav.")
    setup = Setup.of_trace(trace, model, device)
    options: dict[str, Any] = {k: v for k, v in setup.options.items() if k != "clip_timestamps"}
    if trace.language and not setup.settings.multilingual:
        options["language"] = trace.language  # a scrap of audio can pass for another language
    named = {"server": server, "engine_dir": engine_dir}
    setup = setup.with_options(options | {k: v for k, v in named.items() if v})
    if setup.emulated and not trace.emulated:
        for location in filter(trace.options.get, setup.engine.locations):
            where = trace.options[location]
            raise InputError(f"The trace was made on {where}. Name the {location} to use.")

    listen = sought.first(replace(trace, hearing=None), expected) is None  # only the audio shows it
    best: tuple[Span, Trace] | None = None
    whole, tried = (0, len(recording.samples)), set[Span]()
    with bar("Shrinking", tries, "clips") as progress:

        def still_fails(span: Span) -> bool:
            nonlocal best
            if span in tried or len(tried) >= tries:
                return False
            tried.add(span)
            result = run_setup(setup, Audio(recording.samples[slice(*span)].copy()), listen=listen)
            progress.update()
            if failed := sought.first(result, expected) is not None:
                best = span, result
            return failed

        if not any(map(still_fails, _around(trace, windows, whole))):
            best = (whole, replace(trace, recording=recording))
        assert best is not None
        step = (best[0][1] - best[0][0]) // _GRAIN // 2
        while step:
            (start, end), cut = best[0], step * _GRAIN
            shorter = (
                [(start, end - cut), (start + cut, end)] if end - start >= cut + _GRAIN else []
            )
            if not any(map(still_fails, shorter)):
                step //= 2

    (start, end), result = best
    note = f"Shrunk in {len(tried)} tries: {start / RATE:g} to {end / RATE:g} s of {recording.name}"
    note += f" ({recording.seconds:.1f} s) still has {name}."
    if (start, end) == whole:
        note = f"None of the {len(tried)} shorter clips that were tried has {name}."
    if file:
        with replacing(file) as stream:
            stream.write(wav_bytes(recording.samples[start:end]))
        clip = Audio(recording.samples[start:end].copy(), file.name, str(file.resolve()))
        result = replace(result, audio=AudioInfo.of(clip), recording=clip)
    return replace(result, notes=(note, *result.notes))


def _around(trace: Trace, windows: list[int], whole: Span) -> Iterator[Span]:
    """A failing window alone, then with ever more neighbours, whose text or cut it may need."""
    for reach in (0, 1, 2, 4, 8):
        for index in list(dict.fromkeys(windows))[:2]:
            near = trace.windows[max(0, index - reach) : index + reach + 1]
            span = round(near[0].start * RATE), min(whole[1], round(near[-1].end * RATE))
            if 0 < span[1] - span[0] < whole[1] - _GRAIN:
                yield span
