"""A recording through a server, one window a request, each answer replayed for its numbers."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.backends.base import EngineOutput, Job
from workbench.backends.trace import assemble
from workbench.backends.vllm.client import Client
from workbench.backends.vllm.server import Server, local_size, size_in
from workbench.decoding.prompts import POSITIONS
from workbench.decoding.reference import Reference, reference_for
from workbench.decoding.request import Decoded, Request
from workbench.decoding.transcription import Transcription, drive
from workbench.errors import EngineError, InputError
from workbench.progress import bar
from workbench.traces import Evidence

_MOST_DISSENT = 0.1  # of greedy steps; 16-bit rounding explains a few in a hundred


def record(job: Job) -> EngineOutput:
    if job.profile == "offline":
        raise InputError("The profile offline has no server. Leave out one of the two.")
    limits = {name: job.options[name] for name in ("timeout", "retries") if name in job.options}
    with contextlib.closing(Client(job.options["server"], **limits)) as client:
        served = _Served(Server(client, job), job)
        try:
            served.transcribe()
        except EngineError as error:
            if not served.transcription.windows:
                raise
            raise served.interrupted(error) from None
    return served.run()


class _Served:
    def __init__(self, server: Server, job: Job) -> None:
        self.server, self.job = server, job
        checkpoint = job.checkpoint
        self.transcription = Transcription(
            job.audio, server.settings, checkpoint.vocabulary, checkpoint.mel_bins, self._detect
        )
        self.at = 0.0  # the start of the window that is being asked for

    @property
    def _reference(self) -> Reference:
        return reference_for(self.job.checkpoint, self.job.device)

    @property
    def _samples(self) -> np.ndarray:
        assert self.transcription.cut is not None
        return self.transcription.cut.samples

    def _detect(self, mel: np.ndarray) -> tuple[str, float]:
        if language := self.server.language(self._samples):
            return language, 1.0
        note = "The server does not say which language it hears, so the local model chose."
        self.server.notes += [] if note in self.server.notes else [note]
        return self._reference.detect_language(mel)

    def transcribe(self) -> None:
        with bar("Server", self.job.audio.seconds, "s") as progress:

            def answer(requests: Sequence[Request]) -> list[Decoded]:
                (request,) = requests
                self.at = request.start
                progress.update(max(0, request.start - progress.n))
                return [self._replayed(request, self.server.decode(request, self._samples))]

            drive([self.transcription.requests()], answer)

    def _replayed(self, request: Request, decoded: Decoded) -> Decoded:
        length = len(request.prompt) + len(decoded.tokens) + (decoded.stop == "eot")
        if not self.job.replay or length > POSITIONS + 1:
            return decoded
        scored = self._reference.force(
            request, decoded.tokens, decoded.stop, Evidence.REPLAYED, self.job.audio_dependence
        )
        return scored if decoded.logprob is None else replace(scored, logprob=decoded.logprob)

    def run(self) -> EngineOutput:
        done, settings = self.transcription, self.server.settings
        notes = [*self.server.notes, *self._doubts()]
        if settings.without_timestamps:
            notes.append("The server sent text only. The token ids are that text, encoded again.")
        else:
            notes.append("The server sends nothing of what follows a window's last closed segment.")
        packages = ("httpx", "torch") if self.job.replay else ("httpx",)
        return EngineOutput(settings, done.vocabulary, done.windows, done.segments, packages, notes)

    def _doubts(self) -> list[str]:
        """Reasons to think that the server runs another model, or other rules, than the replay."""
        served, local = size_in(self.server.model), local_size(self.job)
        doubts = []
        if self.job.replay and served and local and served != local:
            doubts.append(f"The server runs {served}, and the per-step numbers are from {local}.")
        eot, greedy = self.transcription.vocabulary.layout.eot, self.server.settings.beam_size == 1
        agrees = [
            token == best
            for window in self.transcription.windows
            for attempt in window.attempts
            if greedy and attempt.steps and attempt.temperature == 0
            for token, best in list(
                zip(attempt.chosen(eot), attempt.steps.after.ids[:, 0], strict=True)
            )[attempt.forced :]
        ]
        if (dissent := len(agrees) - sum(agrees)) > max(2, _MOST_DISSENT * len(agrees)):
            doubts.append(
                f"The local model would have chosen otherwise at {dissent} of {len(agrees)} steps: "
                "the server may run another model, or other rules."
            )
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=2)
        return doubts

    def interrupted(self, error: EngineError) -> EngineError:
        run = self.run()
        run.notes.append(f"Incomplete: the server failed on the window at {self.at:g} s.")
        count = len(run.windows)
        failure = EngineError(
            f"{error} That was at {self.at:g} s of {self.job.audio.seconds:.0f}; "
            f"{'the window before it is' if count == 1 else f'the {count} windows before it are'} "
            f"kept, and clip_timestamps={self.at:g} goes on from there."
        )
        failure.partial = assemble(self.job, run, emulated=False)
        return failure
