"""A recording through a server, one window a request, each answer replayed for its numbers."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import keeping_the_run, replaying_reference
from workbench.backends.trace import assemble
from workbench.decoding.fallback import gated
from workbench.decoding.prompts import POSITIONS
from workbench.decoding.reference import ReferenceDecoder
from workbench.decoding.request import Decoded, Request
from workbench.decoding.transcription import Transcription, drive
from workbench.errors import EngineError, InputError
from workbench.plugins.vllm.client import Client
from workbench.plugins.vllm.server import Server, local_size, size_in
from workbench.progress import bar
from workbench.traces import Attempt, Evidence, Window

_MOST_DISSENT = 0.1  # of greedy steps; 16-bit rounding explains a few in a hundred


def record(job: Job) -> EngineOutput:
    if job.profile == "offline":
        raise InputError(
            "The profile offline calls no server. Leave out the server, or the profile."
        )
    limits = {name: job.options[name] for name in ("timeout", "retries") if name in job.options}
    with contextlib.closing(Client(job.options["server"], **limits)) as client:
        served = _Served(Server(client, job), job)
        try:
            served.transcribe()
        except (EngineError, KeyboardInterrupt) as error:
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
        self.unreplayed: list[str] = []  # why, once a replay has failed
        self.untimed: dict[tuple[int, int], tuple[Request, Decoded]] = {}  # by window and attempt

    @property
    def _reference(self) -> ReferenceDecoder:
        return replaying_reference(self.job.checkpoint, self.job.device)

    @property
    def _samples(self) -> np.ndarray:
        assert self.transcription.cut is not None
        return self.transcription.cut.samples

    def _detect(self, mel: np.ndarray) -> tuple[str, float]:
        if language := self.server.language(self._samples):
            return language, 1.0
        note = "The server does not say which language it hears, so the local model chose."
        if note not in self.server.notes:
            self.server.notes.append(note)
        return self._reference.detect_language(mel)

    def transcribe(self) -> None:
        with bar("Server", self.job.audio.seconds, "s") as progress:

            def answer(requests: Sequence[Request]) -> list[Decoded]:
                (request,) = requests
                self.at = request.start
                progress.update(max(0, request.start - progress.n))
                decoded = self.server.decode(request, self._samples)
                return [
                    (self._replayed if self.server.is_vllm else self._as_text)(request, decoded)
                ]

            drive([self.transcription.requests()], answer)

    def _replays(self, request: Request, decoded: Decoded) -> bool:
        length = len(request.prompt) + len(decoded.tokens) + (decoded.stop == "eot")
        return self.job.replay and not self.unreplayed and length <= POSITIONS + 1

    def _replayed(self, request: Request, decoded: Decoded) -> Decoded:
        if self._replays(request, decoded):
            with keeping_the_run(self.unreplayed):
                dependence = self.job.audio_dependence
                scored = self._reference.force(
                    request, decoded.tokens, decoded.stop, Evidence.REPLAYED, dependence
                )
                own = decoded.logprob
                return scored if own is None else replace(scored, logprob=own)
        return decoded

    def _as_text(self, request: Request, decoded: Decoded) -> Decoded:
        """Another server's times can be a voice detector's, so only its text is scored and kept.

        The times still cut the windows and the segments.
        """
        layout = request.vocabulary.layout
        plain = request
        if layout.no_timestamps not in request.prompt:
            plain = replace(request, prompt=(*request.prompt, layout.no_timestamps))
        words = tuple(token for token in decoded.tokens if token < layout.eot)
        text = Decoded(words, "cap" if decoded.stop == "cap" else "eot", None)
        text = self._replayed(plain, self._opened(plain, text))
        self.untimed[request.window, request.attempt] = plain, text
        return replace(text, tokens=decoded.tokens, stop=decoded.stop, steps=None)

    def _opened(self, request: Request, text: Decoded) -> Decoded:
        """With or without a space in front, whichever the model finds likelier."""
        vocabulary, tokens = request.vocabulary, text.tokens
        words = vocabulary.decode(tokens).lstrip()
        lead = "" if vocabulary.piece(tokens[0] if tokens else 0).startswith(b" ") else " "
        other = replace(text, tokens=tuple(vocabulary.encode(lead + words)))

        def likelihood(spelling: Decoded) -> float:
            steps = self._reference.steps(request, spelling.tokens[:3], Evidence.REPLAYED)
            return float(steps.after.logprob[: min(len(tokens), len(other.tokens))].sum())

        if words and self._replays(request, text):
            with keeping_the_run(self.unreplayed):
                return max(text, other, key=likelihood)
        return text

    def _kept(self, index: int, window: Window) -> Window:
        if self.server.is_vllm:
            return window
        attempts: list[Attempt] = []
        for number, timed in enumerate(window.attempts):
            request, text = self.untimed[index, number]
            attempts.append(replace(gated(request, text), rejected_by=timed.rejected_by))
        return replace(window, prompt=request.prompt, attempts=tuple(attempts))

    def run(self) -> EngineOutput:
        done, settings = self.transcription, self.server.settings
        windows = [self._kept(index, window) for index, window in enumerate(done.windows)]
        notes = [*self.server.notes, *self.unreplayed, *self._doubts(windows)]
        if settings.without_timestamps:
            notes.append("The server sent text only. The token ids are that text, encoded again.")
        elif not self.server.is_vllm:
            notes.append(
                "The segments' times are the server's, and need not be timestamps that the model "
                "wrote. The tokens are the text alone."
            )
        else:
            notes.append("The server sends nothing of what follows a window's last closed segment.")
        packages = ("httpx", "torch") if self.job.replay else ("httpx",)
        return EngineOutput(
            settings, done.vocabulary, windows, done.segments, packages, notes, self.server.profile
        )

    def _doubts(self, windows: Sequence[Window]) -> list[str]:
        """Reasons to think that the server runs another model, or other rules, than the replay."""
        served, local = size_in(self.server.model), local_size(self.job)
        doubts = []
        if self.job.replay and served and local and served != local:
            doubts.append(f"The server runs {served}, and the per-step numbers are from {local}.")
        eot, greedy = self.transcription.vocabulary.layout.eot, self.server.settings.beam_size == 1
        agrees = [
            token == best
            for window in windows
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

    def interrupted(self, error: BaseException) -> BaseException:
        """`error` again, with the trace of the windows that are done as its `partial`."""
        run, failed = self.run(), isinstance(error, EngineError)
        at = self.at if self.at > run.windows[-1].start else run.windows[-1].end
        cause = "the server failed" if failed else "the run was interrupted"
        run.notes.append(f"Incomplete: {cause} on the window at {at:g} s.")
        count = len(run.windows)
        failure: Any = (EngineError if failed else KeyboardInterrupt)(
            f"{error if failed else 'Interrupted.'} That was at {at:g} s of "
            f"{self.job.audio.seconds:.0f}; "
            f"{'the window before it is' if count == 1 else f'the {count} windows before it are'} "
            f"kept, and clip_timestamps={at:g} goes on from there."
        )
        failure.partial = assemble(self.job, run, emulated=False)
        return failure
