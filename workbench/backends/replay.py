"""`replay`: an engine's output, scored step by step on the reference."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.audio import AudioSource
from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import replaying_reference
from workbench.backends.setup import Setup
from workbench.backends.trace import assemble, listened
from workbench.decoding import segments
from workbench.decoding.forcing import Guided
from workbench.decoding.prompts import POSITIONS
from workbench.decoding.reference import ReferenceDecoder
from workbench.decoding.request import Decoded, Request
from workbench.decoding.transcription import Transcription, drive
from workbench.errors import InputError
from workbench.mel import FRAMES_PER_SECOND
from workbench.progress import pulse
from workbench.traces import Evidence, Trace, load
from workbench.vocabulary import Vocabulary

_RETOKENISED = (
    "The text was re-tokenised, so the engine may have spelled it with other ids. Timestamps and "
    "the ends of windows are where our reference decoder puts them."
)
_RETIMED = (
    "The ids of the text are the transcript's own. Timestamps and the ends of windows are where "
    "our reference decoder puts them."
)
_OTHER_IDS = "The transcript's ids do not spell its text with this model's tokenizer."


def replay(
    audio: AudioSource,
    output: str | Sequence[int] | np.ndarray | Trace | Path,
    *,
    backend: str,
    model: str | Path,
    profile: str | None = None,
    device: str = "auto",
    listen: bool = True,
    **options: Any,
) -> Trace:
    """Score what an engine wrote for `audio`, without the engine. The result is `replayed`.

    `output` is its text, its token ids (a prompt before them and padding after them are
    recognised), a trace, or the `Path` of a transcript, whose ids are used if it has them.
    `backend`, `profile` and `options` say how the engine was run; they and `listen` are `trace`'s.
    """
    setup = Setup.of(backend, model, profile, device=device, **options)
    output = load(output) if isinstance(output, os.PathLike) else output
    if isinstance(output, Trace):
        setup = setup.as_shown_by(output)
    job = setup.job(audio)
    vocabulary = job.checkpoint.vocabulary_named(job.settings.vocabulary)
    given = _text_or_ids(output, job.checkpoint.config["vocab_size"])
    reference = replaying_reference(job.checkpoint, device)
    notes = [
        f"{job.backend.title} was not run. This is its output, scored by our reference decoder."
    ]
    stated = _stated_ids(output, vocabulary, notes) if isinstance(given, str) else None
    if stated and _is_one_window(output, stated, job, reference):
        replayer = _Replayer(reference, job, stated, from_text=False)
    elif stated:
        spoken = [token for token in stated if token < vocabulary.layout.eot]
        replayer = _Replayer(reference, job, spoken, from_text=True)
        notes.append(_RETIMED)
    elif isinstance(given, str):
        replayer = _Replayer(reference, job, _spelled(given, job, reference), from_text=True)
        notes.append(_RETOKENISED)
    else:
        prompt, ids = _without_prompt(given, vocabulary)
        replayer = _Replayer(reference, job, ids, from_text=False, prompt=prompt)
    done = replayer.run()
    if len(job.settings.temperature) > 1:
        notes.append("Only the final output is known. The engine may have retried to reach it.")
    run = EngineOutput(job.settings, vocabulary, done.windows, done.segments, ("torch",), notes)
    run.notes.extend(replayer.notes)
    replayed = assemble(job, run, emulated=False)
    return listened(replayed, setup) if listen else replayed


def _text_or_ids(output: Any, size: int) -> str | list[int]:
    if isinstance(output, Trace):
        if not output.windows or output.spelling is None:
            return output.text
        eot = output.spelling.layout.eot
        output = [token for _, _, attempt in output.kept() for token in attempt.chosen(eot)]
    if isinstance(output, str):
        return output
    listed = output.tolist() if hasattr(output, "tolist") else output
    while isinstance(listed, list | tuple) and len(listed) == 1 and isinstance(listed[0], list):
        listed = listed[0]  # a batch of one, or a single beam
    if not isinstance(listed, list | tuple) or not all(
        isinstance(token, int | np.integer) for token in listed
    ):
        raise InputError("The output must be text, one list of token ids, or a trace.")
    if strays := [token for token in listed if not 0 <= token < size]:
        raise InputError(f"The output has the id {strays[0]}; the model's are 0 to {size - 1}.")
    return [int(token) for token in listed]


def _stated_ids(output: Any, vocabulary: Vocabulary, notes: list[str]) -> list[int] | None:
    """A transcript's text and timestamp ids, if they spell its text.

    They may not: the text was edited, the model is another, or whisper.cpp 1.9 listed only the
    first id of a character that takes two.
    """
    if not isinstance(output, Trace) or not any(s.tokens for s in output.segments):
        return None
    layout = vocabulary.layout
    ids = [token for segment in output.segments for token in segment.tokens or ()]
    if "".join(vocabulary.decode(ids).split()) != "".join(output.text.split()):
        notes.append(_OTHER_IDS)
        return None
    return [t for t in ids if t < layout.eot or layout.first_timestamp <= t < layout.size]


def _is_one_window(output: Any, ids: list[int], job: Job, reference: ReferenceDecoder) -> bool:
    """Segments omit what a window left unclosed, so their timestamps cannot place the next one."""
    first = next(_transcription(job, reference).requests(), None)
    if first is None or first.forced:
        return False
    layout = first.vocabulary.layout
    stamps = [token for token in ids if token >= layout.first_timestamp]
    timed = layout.no_timestamps not in first.prompt
    last = max(segment.start or 0 for segment in output.segments)
    inside = last < first.frames / FRAMES_PER_SECOND
    return inside and bool(stamps) == timed and stamps == sorted(stamps)


def _without_prompt(ids: list[int], vocabulary: Vocabulary) -> tuple[list[int], list[int]]:
    layout, end = vocabulary.layout, 0
    if ids[:1] in ([layout.sot], [layout.start_of_previous]) and layout.sot in ids:
        end = ids.index(layout.sot)
        while end < len(ids) and layout.sot <= ids[end] <= layout.no_timestamps:
            end += 1
    prompt, ids = ids[:end], ids[end:]
    while ids[-2:] == [layout.eot] * 2:
        ids.pop()
    return prompt, ids


def _transcription(job: Job, reference: ReferenceDecoder) -> Transcription:
    """With no gates: whatever is replayed has passed the engine's."""
    open_gates = dict.fromkeys(
        ("compression_ratio_threshold", "log_prob_threshold", "no_speech_threshold")
    )
    settings = job.settings.replace(
        temperature=job.settings.temperature[0], word_timestamps=False, **open_gates
    )
    return reference.transcription(job.audio, settings)


def _spelled(text: str, job: Job, reference: ReferenceDecoder) -> list[int]:
    """Engines strip the space that most transcripts open with. The model knows if it was there."""
    transcription = _transcription(job, reference)
    spellings = [transcription.vocabulary.encode(lead + text.strip()) for lead in (" ", "")]
    first = next(transcription.requests(), None)
    if not text.strip() or first is None or first.forced:
        return spellings[0] if text.strip() else spellings[1]
    layout = first.vocabulary.layout
    opening = [] if layout.no_timestamps in first.prompt else [layout.first_timestamp]

    def likelihood(ids: list[int]) -> float:
        steps = reference.steps(first, [*opening, *ids[:3]], Evidence.REPLAYED)
        shared = min(3, *map(len, spellings))
        return float((steps.before or steps.after).logprob[: len(opening) + shared].sum())

    return max(spellings, key=likelihood)


class _Replayer:
    def __init__(
        self,
        reference: ReferenceDecoder,
        job: Job,
        script: list[int],
        from_text: bool,
        prompt: Sequence[int] = (),
    ) -> None:
        self.reference, self.job, self.script = reference, job, script
        self.from_text, self.prompt = from_text, tuple(prompt)
        self.notes: list[str] = []

    def run(self) -> Transcription:
        """Which window is the last shows only once the audio has run out."""
        done, left = self._pass(0 if self.job.settings.chunking == "none" else None)
        if left and done.windows:
            done, left = self._pass(len(done.windows) - 1)
        if left:
            raise InputError(
                f"{left} tokens of the output do not fit in the windows that these settings cut "
                f"from {self.job.audio.name}. Is it the same audio, and the same chunking?"
            )
        return done

    def _pass(self, last: int | None) -> tuple[Transcription, int]:
        transcription, left = _transcription(self.job, self.reference), self.script
        self.notes = []

        def answer(requests: Sequence[Request]) -> list[Decoded | None]:
            nonlocal left
            (request,) = requests
            if request.window and not left:
                return [None]
            pulse()
            decoded, taken = self._window(request, left, request.window == last)
            left = left[taken:]
            return [decoded]

        drive([transcription.requests()], answer)
        return transcription, len(left)

    def _window(self, request: Request, script: list[int], last: bool) -> tuple[Decoded, int]:
        self._require_prompt(request)
        layout, cap = request.vocabulary.layout, request.cap
        roomy = replace(request, cap=POSITIONS - len(request.prompt) + 1) if last else request
        search = Guided(roomy, script, self.from_text, last)
        (found,) = self.reference.run([search])
        tokens, taken = found.tokens, search.taken
        if script[taken : taken + 1] == [layout.eot]:  # padding after a window that hit the cap
            taken += 1
        if len(tokens) > cap:
            self.notes.append(
                f"The output has {len(tokens)} tokens where these settings allow {cap}: the "
                "engine had a higher max_new_tokens, or spelled the text with fewer ids."
            )
        decoded = self.reference.force(request, tokens, evidence=Evidence.REPLAYED)
        if decoded.steps and np.isinf(decoded.steps.after.logprob[len(request.forced) :]).any():
            self.notes.append(
                f"These settings forbid a token of the output in window {request.window}. Either "
                "the engine had other settings, or it spelled the text with other ids."
            )
        if self.from_text:  # what a window leaves unclosed is heard again in the next
            keep = request.settings.keep_unclosed_text and request.settings.chunking != "sequential"
            pieces, _ = segments.split(tokens, request.frames, layout, keep)
            closed = sum(len(piece.tokens) for piece in pieces)
            taken -= sum(token < layout.eot for token in tokens[closed:])
        return decoded, taken

    def _require_prompt(self, request: Request) -> None:
        if self.prompt and not request.window and request.prompt[: len(self.prompt)] != self.prompt:
            sent, built = (
                "".join(map(request.vocabulary.label, ids)) for ids in (self.prompt, request.prompt)
            )
            raise InputError(
                f"The ids begin with the prompt {sent}, but these settings build {built}. "
                "Give the language, task or decoder_prompt that the engine had."
            )
