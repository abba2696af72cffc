"""Runs the library inside pywhispercpp on a job, and follows it by the logits that it shows.

Its callback is given a decoder's tokens so far and their logits. It is never given an attempt's
last token, its temperature, its winner or the gates' verdict. So the emulation's own search runs
on those rows, with the library's random numbers, and each call of the callback confirms or refutes
the step before.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.backends import stopwatch
from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import completed, replaying_reference
from workbench.decoding.fallback import gates_of
from workbench.decoding.request import Decoded, Request
from workbench.decoding.scores import Summary
from workbench.decoding.transcription import Transcription, drive
from workbench.errors import EngineError, WorkbenchError
from workbench.languages import CODES
from workbench.plugins.whisper_cpp.decoders import MOST_DECODERS, Decoders, Stream
from workbench.plugins.whisper_cpp.library import Events, compute_type, model_file, running
from workbench.plugins.whisper_cpp.parameters import members
from workbench.progress import bar
from workbench.settings import Settings
from workbench.traces import Evidence, Scores, Segment, Steps, Trace
from workbench.vocabulary import V3


class Lost(Exception):
    """The library did something else than its emulation."""


class Follower:
    """Answers the requests of one call of the library."""

    def __init__(
        self, events: Events, first: Stream, no_speech: Callable[[Request], float | None]
    ) -> None:
        """The `first` decoder's numbers go on from call to call. The others' start again."""
        self.events, self.no_speech = events, no_speech
        self.streams = [first, *map(Stream, range(1, MOST_DECODERS))]

    def detect(self, mel: np.ndarray) -> tuple[str, float]:
        kind, language, *_ = self.events.peek()
        return (CODES[language] if kind == "window" else "en"), 1.0

    def answer(self, request: Request) -> Decoded:
        where = f"window {request.window}, attempt {request.attempt}"
        if not request.attempt:
            self._take("window", where)
        search, eot = Decoders(request, self.streams), request.vocabulary.layout.eot
        seen: dict[tuple[int, ...], Scores] = {}  # the last step of each hypothesis
        while live := [tokens for tokens, _ in search.live]:
            rows, done = self._rows(live if live[0] else [()], request, where), len(search.finished)
            search.advance([rows[tokens] for tokens in live])
            ended = (_with_its_end(decoded, eot) for decoded in search.finished[done:])
            for chosen in {*ended, *(tokens for tokens, _ in search.live)}:
                summary = Summary(eot)
                summary.add(search.rules(rows[chosen[:-1]], chosen[:-1]), chosen[-1])
                seen[chosen] = summary.scores(Evidence.MEASURED)
        found = search.result()
        chosen = _with_its_end(found, eot)
        steps = Steps(_joined([seen[chosen[: n + 1]] for n in range(len(chosen))]))
        return replace(found, steps=steps, no_speech_prob=self.no_speech(request))

    def _rows(
        self, live: Sequence[tuple[int, ...]], request: Request, where: str
    ) -> dict[tuple[int, ...], np.ndarray]:
        """Threads show their rows in any order, and divided by the temperature."""
        shown = [self._take("row", where) for _ in live]
        if Counter(tokens for tokens, _ in shown) != Counter(live):
            raise Lost(f"at step {len(live[0])} of {where}")
        scale = np.float32(request.temperature or 1)
        return {tokens: np.frombuffer(row, np.float32) * scale for tokens, row in shown}

    def _take(self, kind: str, where: str) -> tuple:
        if self.events.peek()[0] != kind:
            raise Lost(f"in {where}")
        return self.events.take()[1:]


def _with_its_end(decoded: Decoded, eot: int) -> tuple[int, ...]:
    return (*decoded.tokens, eot) if decoded.stop == "eot" else decoded.tokens


def _joined(steps: Sequence[Scores]) -> Scores:
    columns = {name: [vars(step)[name] for step in steps] for name in steps[0].arrays()}
    return Scores(Evidence.MEASURED, **{k: np.concatenate(v) for k, v in columns.items()})


Written = list[tuple[float, float, bytes, list[int]]]  # a call's segments, as `child` sends them


def record(job: Job) -> EngineOutput:
    settings, notes = _as_run(job)
    file, number_format = model_file(job.checkpoint)
    done = _transcription(job, settings)
    ran = settings.replace(compute_type=compute_type(number_format))
    vocabulary = job.checkpoint.vocabulary
    if not len(done.track.samples):
        return EngineOutput(ran, vocabulary, [], [], job.backend.packages, notes)
    order = _order(job, settings, done)
    order["model"] = os.fsencode(file)
    with running(order) as events, bar("whisper.cpp", job.audio.seconds, "s"):
        version = events.take()[1]
        done, written, lost = _followed(job, settings, events, order["calls"])
    notes.insert(0, f"The library of whisper.cpp {version} ran, on {number_format} weights.")
    if lost:
        return _replayed(job, ran, done, written, notes, lost)
    windows, failed = completed(job, settings, done.windows)
    segments = _timed(done, written)
    packages = (*job.backend.packages, "torch") if job.replay else job.backend.packages
    return EngineOutput(ran, vocabulary, windows, segments, packages, notes + failed)


def _as_run(job: Job) -> tuple[Settings, list[str]]:
    settings, layout, notes = job.settings, job.checkpoint.layout, []
    job.require_known_ids()
    if job.checkpoint.config["decoder_layers"] == 2 and layout != V3:
        settings = settings.replace(without_timestamps=True, timestamp_rules=False)
        notes.append("whisper.cpp takes a model with two decoder layers to have no timestamps.")
    if members(settings)["vad"]:
        notes.append("The speech was cut out by faster-whisper's Silero, not by the library's.")
    return settings, notes


def _transcription(job: Job, settings: Settings, follower: Follower | None = None) -> Transcription:
    detect = follower.detect if follower else lambda mel: ("en", 1.0)
    checkpoint = job.checkpoint
    return Transcription(job.audio, settings, checkpoint.vocabulary, checkpoint.mel_bins, detect)


def _order(job: Job, settings: Settings, done: Transcription) -> dict[str, Any]:
    given = members(settings) | {"vad": False}
    flash = given.pop("flash_attn")
    if isinstance(given["initial_prompt"], tuple):
        given["prompt_tokens"] = given.pop("initial_prompt")
    # Told to go on past the end, the library transcribes the silence that it added.
    if given["offset_ms"] + given["duration_ms"] > job.audio.seconds * 1000 - 12.5:
        given["duration_ms"] = 0
    # The library sets OpenMP's thread count itself, so the variable would not reach it.
    if threads := job.options.get("n_threads") or os.environ.get("OMP_NUM_THREADS", ""):
        given["n_threads"] = max(1, int(str(threads).split(",")[0]))
    loading = {"use_gpu": job.device != "cpu", "gpu_device": int(job.device[5:] or 0)}
    return {
        "members": {k: v.encode() if isinstance(v, str) else v for k, v in given.items()},
        "loading": loading | {"flash_attn": flash},
        "samples": done.track.samples.tobytes(),
        "calls": 1 + job.options.get("earlier_calls", 0),
    }


def _followed(
    job: Job, settings: Settings, events: Events, calls: int
) -> tuple[Transcription, Written, str | None]:
    """The last call's windows and segments, and where the library was lost, if it was."""

    def no_speech(request: Request) -> float | None:
        """The callback's rows have it masked. Only a gate that can fire needs it at once."""
        if not job.replay and gates_of(request).no_speech_threshold is None:
            return None
        try:
            reference = replaying_reference(job.checkpoint, job.device)
            return reference.no_speech_prob(request.mel, request.prompt, request.padded)
        except (WorkbenchError, RuntimeError, MemoryError):  # the replay will say why
            return None

    first, lost = Stream(0), None
    for _ in range(calls):
        follower = Follower(events, first, no_speech)
        done = _transcription(job, settings, follower)
        try:
            lost = lost or _follow(done, follower)
            while (event := events.take())[0] != "segments":
                lost = lost or "after the last window"
        except EngineError as error:
            error.partial = _partial(job, done)
            raise
        ours = "".join(segment.text for segment in done.segments)
        if not lost and "".join(ours.split()) != "".join(_text(event[1]).split()):
            lost = "in the text that it returned"
    stopwatch.add(event[2])
    return done, event[1], lost


def _follow(done: Transcription, follower: Follower) -> str | None:
    def answer(requests: Sequence[Request]) -> list[Decoded]:
        return list(map(follower.answer, requests))

    try:
        drive([done.requests()], answer)
    except Lost as where:
        return str(where)
    return None


def _partial(job: Job, done: Transcription) -> Trace | None:
    from workbench.backends.trace import assemble

    output = EngineOutput(done.settings, done.vocabulary, done.windows, done.segments)
    return assemble(job, output, emulated=False) if done.windows else None


def _text(written: Written) -> str:
    return "".join(text.decode(errors="replace") for _, _, text, _ in written)


def _timed(done: Transcription, written: Written) -> list[Segment]:
    """Text that opens with no timestamp starts at the likeliest one, which only the library has."""
    starts = [start for start, _, text, _ in written if text.decode(errors="replace").strip()]
    if done.settings.without_timestamps:
        return done.segments
    return [
        replace(segment, start=min(done.track.in_recording(start), segment.end or 0))
        for segment, start in zip(done.segments, starts, strict=True)
    ]


def _replayed(
    job: Job, ran: Settings, done: Transcription, written: Written, notes: list[str], lost: str
) -> EngineOutput:
    """With only what the library returned."""
    from workbench.backends.replay import replay

    notes.append(f"The library parted from its emulation {lost}, so only its result is known.")
    place, vocabulary = done.track.in_recording, job.checkpoint.vocabulary
    segments = [
        Segment(
            place(max(0, a)), place(b, is_end=True), text.decode(errors="replace"), tokens=(*ids,)
        )
        for a, b, text, ids in written
    ]
    output = EngineOutput(ran, vocabulary, [], segments, job.backend.packages, notes)
    if not job.replay:
        return output
    call: dict[str, Any] = {"backend": job.backend.name, "model": job.model, "profile": job.profile}
    try:
        run = replay(job.audio, Trace(tuple(segments)), device=job.device, **call, **job.options)
    except WorkbenchError as error:
        return replace(output, notes=[*notes, f"The run was not replayed: {error}"])
    notes += run.notes[1:]
    return replace(output, windows=[*run.windows], segments=[*run.segments], notes=notes)
