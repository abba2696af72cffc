"""Drives `ModelRunnerCpp`, as in tensorrt_llm/runtime/model_runner_cpp.py at 0.17.0 and 1.3.0rc5.

The runner decodes one window once. Windows, prompts and retries are `Transcription`'s.
"""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from workbench.backends import stopwatch
from workbench.backends.base import EngineOutput, Job
from workbench.backends.emulation import completed
from workbench.backends.trtllm.directory import EngineDirectory
from workbench.backends.trtllm.profiles import WITHOUT_PROCESSORS
from workbench.checkpoints.description import Description
from workbench.decoding.prompts import POSITIONS
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import PROCESSORS, Edit
from workbench.decoding.scores import log_norm
from workbench.decoding.transcription import Detector, Transcription, drive
from workbench.errors import EngineError, InputError, WorkbenchError
from workbench.progress import bar, pulse
from workbench.settings import Settings
from workbench.standalone.capture import (
    TRTLLM_PENALTIES,
    LogitsTap,
    installs_processors,
    on_stream,
    runner_attempts,
)
from workbench.traces.loading import read_steps
from workbench.vocabulary import Layout

_SCORES = {"output_log_probs": True, "output_cum_log_probs": True}  # one needs the other


def imported(module: str) -> Any:
    # Given no cross_attention_masks, the engine warns at every step (collabora/WhisperLive#405).
    os.environ.setdefault("TLLM_LOG_LEVEL", "ERROR")
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise EngineError(
            f"Cannot import {module}: {error}. Install tensorrt_llm on a machine with an NVIDIA "
            "GPU, or leave out engine_dir to emulate the engine."
        ) from None


@contextlib.contextmanager
def failures(doing: str) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except Exception as error:  # its bindings raise anything from AssertionError to TypeError
        raise EngineError(f"TensorRT-LLM failed {doing}: {error or repr(error)}") from error


class Engine:
    """A loaded runner. Where it can, one post-processor records and applies what it is handed."""

    def __init__(self, kind: Any, folder: Path, beams: int, stamp: object) -> None:
        self.tap, self.edits, self.prompt = LogitsTap(), list[Edit](), 0
        self.tapped = installs_processors(kind)
        newer: dict[str, Any] = {}
        if self.tapped:
            newer["logits_processor_map"] = {LogitsTap.NAME: self.tap.processor(self._edit)}
        if "cross_kv_cache_fraction" in inspect.signature(kind.from_dir).parameters:
            newer["cross_kv_cache_fraction"] = 0.5  # required where it exists
        with failures(f"to load {folder}"):
            self.runner = kind.from_dir(
                engine_dir=str(folder),
                is_enc_dec=True,
                max_batch_size=1,
                max_input_len=3000,
                max_output_len=POSITIONS,  # only early releases read it
                max_beam_width=beams,
                kv_cache_free_gpu_memory_fraction=0.5,  # the reference may want the GPU too
                **newer,
            )
        self.tap.size = self.runner.vocab_size

    def _edit(self, req_id: int, logits: Any, token_ids: Any, stream: int, client: Any) -> None:
        with on_stream(logits, stream):
            for beam, history in enumerate(token_ids if self.edits else ()):
                row = np.array(logits[0, beam, : self.tap.size].float().cpu().numpy())
                for edit in self.edits:
                    edit(row, history[self.prompt :])
                logits[0, beam, : self.tap.size] = torch.from_numpy(row).to(logits)

    def generate(
        self, mel: np.ndarray, prompt: Sequence[int], edits: list[Edit], **options: Any
    ) -> tuple[Any, dict[str, Any]]:
        pulse()
        self.edits, self.prompt = edits, len(prompt)
        # The encoder halves the frames, and the example makes their number even.
        features = torch.from_numpy(np.pad(mel, ((0, 0), (0, mel.shape[1] % 2))).T.copy())
        prompts = [torch.tensor(prompt, dtype=torch.int32)]
        device = "cuda" if torch.cuda.is_available() else "cpu"
        options |= {
            "encoder_input_features": [features.to(device, self.runner.dtype)],
            "encoder_output_lengths": [len(features) // 2],
            "pad_id": options["end_id"],
            "return_dict": True,
        }
        with failures("to decode"):
            if self.tapped:
                outputs, attempts = self.tap.generate(self.runner.generate, prompts, options)
                return outputs, attempts[0]
            outputs = self.runner.generate(prompts, **options)
            return outputs, runner_attempts(outputs, prompts, options)[0]

    def next_logits(self, mel: np.ndarray, prompt: Sequence[int], layout: Layout) -> np.ndarray:
        """The raw row that follows `prompt`, from a request for one token."""
        rows: list[np.ndarray] = []
        keep = [lambda row, _: rows.append(row.copy())]
        self.generate(mel, prompt, [*keep], max_new_tokens=1, end_id=layout.eot)
        if not rows:
            raise EngineError("TensorRT-LLM did not call the logits post-processor.")
        return rows[0]

    def detect(self, mel: np.ndarray, layout: Layout) -> tuple[str, float]:
        """One token, with the other special ones banned. This needs no logits."""
        banned = [[token] for token in (layout.eot, *layout.control_tokens, layout.no_timestamps)]
        options = {"max_new_tokens": 1, "end_id": layout.eot, "bad_words_list": [banned]}
        outputs, attempt = self.generate(mel, [layout.sot], [], **options, **_SCORES)
        if (language := layout.language_of(attempt["tokens"])) is None:
            raise InputError("The engine names no language for this audio. Give one.")
        return language, float(np.exp(float(outputs["cum_log_probs"][0, 0])))

    def answer(self, request: Request) -> Decoded:
        settings, layout = request.settings, request.vocabulary.layout
        draws = settings.best_of if request.temperature and settings.top_k != 1 else 1
        found = max(
            (self._decode(request, draw) for draw in range(draws)),
            key=lambda d: (d.logprob or 0) / max(1, len(d.tokens)) ** settings.length_penalty,
        )
        if settings.no_speech_threshold is None or layout.sot not in request.prompt:
            return found
        opening = request.prompt[: request.prompt.index(layout.sot) + 1]
        row = self.next_logits(request.mel, opening, layout)
        return replace(found, no_speech_prob=float(np.exp(row[layout.no_speech] - log_norm(row))))

    def _decode(self, request: Request, draw: int) -> Decoded:
        edits = [edit for rule in PROCESSORS.values() if (edit := rule(request))]
        options = sampling_options(request, draw) | runner_options(request)
        if scored := request.uses_beams or (not self.tapped and _reads_scores(request.settings)):
            options |= _SCORES
        outputs, attempt = self.generate(request.mel, request.prompt, edits, **options)
        steps, logprob = read_steps(attempt["steps"]), None
        if steps:
            logprob = float(steps.after.logprob.sum())
        elif scored:  # only under beams does it count end-of-text
            logprob = float(outputs["cum_log_probs"][0, 0])
        return Decoded(tuple(attempt["tokens"]), attempt["stop"], logprob, steps=steps)


def runner_options(request: Request) -> dict[str, Any]:
    settings, vocabulary = request.settings, request.vocabulary
    options = {"max_new_tokens": request.cap, "end_id": vocabulary.layout.eot}
    options |= {name: getattr(settings, name) for name in TRTLLM_PENALTIES}
    if settings.no_repeat_ngram_size:  # 0 is rejected
        options["no_repeat_ngram_size"] = settings.no_repeat_ngram_size
    if ids := vocabulary.suppressed(settings.suppress_tokens):
        return options | {"bad_words_list": [[[token] for token in ids]]}
    return options


def sampling_options(request: Request, draw: int) -> dict[str, Any]:
    settings = request.settings
    if request.uses_beams:
        return {"num_beams": settings.beam_size, "length_penalty": settings.length_penalty}
    if not request.temperature:
        return {"num_beams": 1}
    stream = (
        None if settings.seed is None else (settings.seed, request.window, request.attempt, draw)
    )
    return {
        "num_beams": 1,
        "temperature": request.temperature,
        "random_seed": int(np.random.default_rng(stream).integers(2**31)),
        **({"top_k": settings.top_k} if settings.top_k else {"top_p": 1.0}),
    }


_loaded = lru_cache(maxsize=1)(Engine)


def _runner_class() -> Any:
    """NVIDIA/TensorRT-LLM#15918 removed it, with the rest of the engine backend."""
    if not hasattr(runtime := imported("tensorrt_llm.runtime"), "ModelRunnerCpp"):
        raise EngineError(
            f"TensorRT-LLM {imported('tensorrt_llm').__version__} has no ModelRunnerCpp, so it "
            "cannot run a built engine. Use the release that built the engine. Or use the profile "
            "pytorch, with a Hugging Face checkpoint as engine_dir."
        )
    return runtime.ModelRunnerCpp


def record(job: Job) -> EngineOutput:
    directory = EngineDirectory(job.options["engine_dir"])
    _require_built_for(job, directory)
    kind = _runner_class()
    if not installs_processors(kind):
        job = replace(job, profile=WITHOUT_PROCESSORS.get(job.profile, job.profile))
        job.backend.require_available(job.settings, job.profile)
    stamp = [file.stat().st_mtime_ns for file in sorted(directory.folder.glob("*coder/*"))]
    engine = _loaded(kind, directory.folder.resolve(), job.settings.beam_size, tuple(stamp))
    job = replace(job, settings=job.settings.replace(compute_type=directory.compute_type))

    def answer(_: Transcription, request: Request) -> Decoded:
        _require_room(request, directory.description)
        return engine.answer(request)

    run = transcribed(job, lambda mel: engine.detect(mel, job.checkpoint.layout), answer, engine)
    if not engine.tapped:
        run.notes.append("This release of TensorRT-LLM offers no way to get its logits.")
        if _reads_scores(job.settings):
            run.notes.append("Without beams, its score of an attempt leaves out end-of-text.")
    elif job.settings.applies("patience"):
        run.notes.append("With beams, the engine's logits cannot be traced to one hypothesis.")
    run.notes.append(f"The engine was built with {directory.decoder['version']}.")
    return replace(run, profile=job.profile)


def transcribed(
    job: Job,
    detect: Detector,
    answer: Callable[[Transcription, Request], Decoded],
    engine: Engine | None = None,
) -> EngineOutput:
    settings, checkpoint = job.settings, job.checkpoint
    vocabulary = checkpoint.vocabulary_named(settings.vocabulary)
    # The mel and the windows are host code that any deployment has too, so they are timed.
    with bar("TensorRT-LLM", job.audio.seconds, "s") as progress, stopwatch.running(engine):
        transcription = Transcription(job.audio, settings, vocabulary, checkpoint.mel_bins, detect)

        def answers(requests: Sequence[Request]) -> list[Decoded]:
            progress.update(max(0, requests[0].start - progress.n))
            return [answer(transcription, request) for request in requests]

        drive([transcription.requests()], answers)
    windows, notes = completed(job, settings, transcription.windows)
    if job.replay and not notes:
        notes.append("What the engine did not give is replayed on our reference decoder.")
    packages = ("tensorrt_llm", "torch")
    return EngineOutput(settings, vocabulary, windows, transcription.segments, packages, notes)


def _reads_scores(settings: Settings) -> bool:
    ranks = settings.best_of > 1 and settings.applies("best_of")
    return ranks or settings.log_prob_threshold is not None


def _require_room(request: Request, built: Description) -> None:
    prompt, room = len(request.prompt), built.prompt_room
    length, flags = prompt + request.cap, f"--max_input_len {prompt}"
    if length > built.longest_sequence:
        crowded = f" and {flags}" if room and not room.fitting(prompt) else ""
        raise InputError(
            f"A prompt of {prompt} tokens and max_new_tokens={request.cap} need {length} "
            f"positions; the engine was built with max_seq_len {built.longest_sequence}. Lower "
            f"the cap, or rebuild the decoder with --max_seq_len {min(length, POSITIONS)}{crowded}."
        )
    if room and not room.fitting(prompt):
        raise InputError(
            f"The prompt has {prompt} tokens, and the engine was built for {room}. Shorten it, or "
            f"rebuild the decoder with {flags}."
        )


def _require_built_for(job: Job, directory: EngineDirectory) -> None:
    """What depends on this one engine. What holds for all of them is in the profiles."""
    settings, built = job.settings, directory.description
    if missing := directory.missing_engines():
        raise InputError(f"The engine directory is incomplete: {missing[0]} is missing or empty.")
    if unlike := built.unlike(job.checkpoint.description):
        raise InputError(f"The engine was not built from this model: {unlike}.")
    if settings.beam_size > (built.widest_beam or 1):
        raise InputError(
            f"beam_size={settings.beam_size}, but the engine was built with max_beam_width "
            f"{built.widest_beam}. Lower it, or rebuild the decoder."
        )
    if max(settings.suppress_tokens, default=0) >= built.size:
        raise InputError(f"suppress_tokens has an id beyond the engine's last, {built.size - 1}.")
