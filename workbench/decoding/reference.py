"""The main loop, and `ReferenceDecoder`: a loaded model that answers requests, many at a time."""

from __future__ import annotations

import contextlib
import re
import warnings
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import torch

from workbench.audio import Audio
from workbench.checkpoints import Checkpoint
from workbench.decoding.forcing import forced_logits, forced_steps
from workbench.decoding.model import Cache, Encoding, Rounding, Whisper
from workbench.decoding.request import Decoded, Request
from workbench.decoding.scores import log_norm
from workbench.decoding.search import Search, as_if_found, ends_audio, search_for
from workbench.decoding.speed import ArrayCache, Lookahead, Row, Tokens, digest, seated, trim_heap
from workbench.decoding.transcription import Transcription
from workbench.errors import EngineError, InputError
from workbench.languages import CODES
from workbench.progress import pulse
from workbench.settings import Settings
from workbench.traces import Evidence, Steps

_SILENT_MEL = -1.5
_ENCODED_BYTES = 128 << 20  # 58 windows of tiny, 17 of large in float32
_BATCH_BYTES = 1 << 30  # of keys and values; only the part that a search reaches is touched
_RECENT_TEXTS = 16
_GPU_FAULT = re.compile("CUDA|CUBLAS|cuDNN|out of memory", re.IGNORECASE)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
Enough = Callable[[Search], bool]


def run_searches(
    model: Whisper,
    searches: Sequence[Search],
    encodings: Sequence[Encoding],
    enough: Enough | None,
    recent: Sequence[Tokens] = (),
) -> None:
    """Advance searches whose prompts have one length, each on its encoding, to their ends.

    Hypotheses with the same audio, prompt and tokens share a row of the batch. So variants
    decode their common prefix once, and part only where a rule changes the winner.
    """
    active = [pair for pair in zip(searches, encodings, strict=True) if pair[0].live]
    if not active:
        return

    def wanted() -> list[Row]:
        texts = ((e, s.request.prompt + tokens) for s, e in active for tokens, _ in s.live)
        return list(dict.fromkeys(texts))

    rows = wanted()
    length = max(len(search.request.prompt) + search.request.cap for search in searches)
    cache = Cache(model, [encoding for encoding, _ in rows], sum(s.width for s in searches), length)
    stream = Lookahead(model, cache, [tokens for _, tokens in rows], length, recent)
    while active:
        pulse()
        logits = stream.logits()
        place = {row: index for index, row in enumerate(rows)}
        for search, encoding in active:
            prompt = search.request.prompt
            search.advance([logits[place[encoding, prompt + tokens]] for tokens, _ in search.live])
            if enough and search.live and enough(search):
                search.abandon()
        active = [pair for pair in active if pair[0].live]
        rows = seated(wanted(), place)
        parents = [place[encoding, tokens[:-1]] for encoding, tokens in rows]
        stream.follow(parents, [tokens for _, tokens in rows])


def _or_on_the_cpu(
    work: Callable[Concatenate[ReferenceDecoder, _Arguments], _Result],
) -> Callable[Concatenate[ReferenceDecoder, _Arguments], _Result]:
    """An engine beside us can hold nine tenths of the GPU, so any allocation there may fail."""

    @wraps(work)
    def guarded(
        self: ReferenceDecoder, /, *given: _Arguments.args, **named: _Arguments.kwargs
    ) -> _Result:
        try:
            return work(self, *given, **named)
        except RuntimeError as error:
            on_gpu = isinstance(error, torch.cuda.OutOfMemoryError) or _GPU_FAULT.search(str(error))
            if self.device == "cpu" or isinstance(error, EngineError) or not on_gpu:
                raise
            reason = re.split(r"\. |\n", str(error))[0].rstrip(".")
        if not self.may_move:
            raise EngineError(f"The reference failed on {self.device}: {reason}. Try device cpu.")
        self.move_to_cpu()  # only now has the error let go of its tensors
        warnings.warn(f"The reference goes on on the CPU: {reason}.", stacklevel=2)
        return work(self, *given, **named)

    return guarded


class ReferenceDecoder:
    """On the device "auto" it starts on the GPU, and moves to the CPU for good if that fails."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str,
        dtype: torch.dtype,
        rounding: Rounding | None = None,
    ) -> None:
        self.rounding = rounding
        self.checkpoint, self.dtype, self.may_move = checkpoint, dtype, device == "auto"
        self.device = "cuda" if self.may_move else device
        self.encoded = ArrayCache(_ENCODED_BYTES)
        self._in_use: weakref.WeakValueDictionary[bytes, Encoding] = weakref.WeakValueDictionary()
        self._latest: Encoding | None = None  # held, because a window's attempts come one by one
        self._silence: Encoding | None = None  # held, because every window is compared with it
        # In 16 bits, several steps at once round otherwise, and a text would depend on the last.
        self._recent: deque[Tokens] = deque(maxlen=_RECENT_TEXTS if dtype == torch.float32 else 0)
        self._load()

    @_or_on_the_cpu
    @torch.inference_mode()
    def _load(self) -> None:
        if not hasattr(self, "model"):
            self.model = Whisper(self.checkpoint, self.device, self.dtype, self.rounding)

    def move_to_cpu(self) -> None:
        self.device = "cpu"
        self.forget()
        vars(self).pop("model", None)
        with contextlib.suppress(RuntimeError):  # a GPU that has failed can fail at this too
            torch.cuda.empty_cache()
        self._load()

    @torch.inference_mode()
    def encoding(self, mel: np.ndarray, padded: int = 0) -> Encoding:
        """The encoder runs once for each distinct mel. `padded` is `Request.padded`."""
        key = digest(mel) + str(padded).encode()
        if (encoding := self._in_use.get(key)) is None:
            trim_heap(every=3)
            encoded = self.encoded.computed(key, lambda: self.model.encode(mel, padded))
            encoding = self._in_use[key] = self.model.listen(encoded, padded)
        self._latest = encoding
        return encoding

    def forget(self) -> None:
        """Drop every cached encoding and text."""
        self._recent.clear()
        self.encoded.clear()
        self._latest = self._silence = None
        self._in_use.clear()

    @_or_on_the_cpu
    @torch.inference_mode()
    def logits(
        self, mel: np.ndarray, prompt: Sequence[int], chosen: Sequence[int], padded: int = 0
    ) -> np.ndarray:
        """For each token of `chosen`, the raw logits from which it was picked."""
        return np.stack(list(forced_logits(self.model, self.encoding(mel, padded), prompt, chosen)))

    def detect_language(self, mel: np.ndarray) -> tuple[str, float]:
        layout = self.checkpoint.layout
        row = self.logits(mel, [layout.sot], [0])[0, layout.sot + 1 : layout.translate]
        return CODES[row.argmax()], float(np.exp(row.max() - log_norm(row)))

    def no_speech_prob(
        self, mel: np.ndarray, prompt: tuple[int, ...], padded: int = 0
    ) -> float | None:
        """Read where the model expects it: right after start-of-transcript."""
        layout = self.checkpoint.layout
        if layout.sot not in prompt:
            return None
        row = self.logits(mel, prompt[: prompt.index(layout.sot) + 1], [0], padded)[0]
        return float(np.exp(row[layout.no_speech] - log_norm(row)))

    def decode(self, requests: Sequence[Request], enough: Enough | None = None) -> list[Decoded]:
        """Search for each request's tokens. `enough` can stop a search early."""
        for request in requests:
            self._require_known_ids(request)
        return self.run([search_for(request) for request in requests], enough)

    @_or_on_the_cpu
    @torch.inference_mode()
    def run(self, searches: Sequence[Search], enough: Enough | None = None) -> list[Decoded]:
        no_speech: dict[Search, float | None] = {}
        for batch in self._batches(searches):
            encodings = [self.encoding(s.request.mel, s.request.padded) for s in batch]
            run_searches(self.model, batch, encodings, enough, tuple(self._recent))
            known: dict[object, float | None] = {}
            for search, encoding in zip(batch, encodings, strict=True):
                if (key := (encoding, search.request.prompt)) not in known:
                    asked = search.request
                    known[key] = self.no_speech_prob(asked.mel, asked.prompt, asked.padded)
                no_speech[search] = known[key]
        found = [replace(s.result(), no_speech_prob=no_speech[s]) for s in searches]
        texts = (s.request.prompt + done.tokens for s, done in zip(searches, found, strict=True))
        self._recent.extend(text for text in texts if text not in self._recent)
        return found

    def _batches(self, searches: Sequence[Search]) -> Iterator[list[Search]]:
        """Groups whose openings have one length, and whose caches fit in the budget."""
        groups: dict[int, list[Search]] = defaultdict(list)
        for search in searches:
            groups[len(search.request.prompt) + len(search.request.forced)].append(search)
        position = 2 * len(self.model.decoder) * self.model.embedding[0].nbytes
        for group in groups.values():
            batch: list[Search] = []
            size = 0
            for search in group:
                request = search.request
                positions = search.width * (len(request.prompt) + request.cap)
                cost = position * (positions + request.mel.shape[1] // 2)
                if batch and size + cost > _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
                batch.append(search)
                size += cost
            yield batch

    def _require_known_ids(self, request: Request) -> None:
        size = len(self.model.embedding)
        lists = {"The prompt": request.prompt + request.forced}
        for where, ids in (lists | {"suppress_tokens": request.settings.suppress_tokens}).items():
            if ids and max(ids) >= size:
                raise InputError(f"{where} has the id {max(ids)}; the model's end at {size - 1}.")

    @_or_on_the_cpu
    @torch.inference_mode()
    def steps(
        self, request: Request, chosen: Sequence[int], evidence: Evidence, dependence: bool = False
    ) -> Steps:
        """The numbers of each step along `chosen`, which ends in end-of-text if the decode did."""
        encoding = self.encoding(request.mel, request.padded)
        steps = forced_steps(self.model, encoding, request, chosen, evidence)
        if not dependence or steps.before is None:
            return steps
        silence = request.mel.copy()
        silence[:, : None if request.settings.padding == "waveform" else request.frames] = (
            _SILENT_MEL
        )
        rows = self.logits(silence, request.prompt, chosen, request.padded)
        self._silence, self._latest = self._latest, encoding
        deaf = [row[token] - log_norm(row) for row, token in zip(rows, chosen, strict=True)]
        return replace(steps, audio_dependence=steps.before.logprob - np.array(deaf, np.float32))

    def with_steps(self, request: Request, decoded: Decoded, dependence: bool = False) -> Decoded:
        chosen = decoded.chosen(request.vocabulary.layout.eot)
        steps = self.steps(request, chosen, Evidence.EMULATED, dependence)
        return replace(decoded, steps=steps)

    def force(
        self,
        request: Request,
        tokens: tuple[int, ...],
        stop: str | None = None,
        evidence: Evidence = Evidence.EMULATED,
        dependence: bool = False,
    ) -> Decoded:
        """Answer a request with tokens that something else chose, scored by this model.

        There is no log-probability if a rule forbids one of them, or if none was free.
        """
        if stop is None and tokens and ends_audio(request, tokens[-1]):
            stop = "audio end"
        stop = stop or ("cap" if len(tokens) >= request.cap else "eot")
        chosen = Decoded(tokens, stop, None).chosen(request.vocabulary.layout.eot)
        steps = self.steps(request, chosen, evidence, dependence)
        free = steps.after.logprob[len(request.forced) :]
        logprob = float(free.sum()) if free.size and np.isfinite(free).all() else None
        no_speech = self.no_speech_prob(request.mel, request.prompt, request.padded)
        return as_if_found(
            request,
            Decoded(tokens, stop, logprob, no_speech, steps),
            lambda: self.logits(request.mel, request.prompt, chosen, request.padded),
        )

    def transcription(self, audio: Audio, settings: Settings) -> Transcription:
        if settings.word_timestamps:
            raise InputError("word_timestamps needs the real engine: the reference has no aligner.")
        vocabulary = self.checkpoint.vocabulary_named(settings.vocabulary)
        bins = self.checkpoint.mel_bins
        return Transcription(audio, settings, vocabulary, bins, self.detect_language)


_loaded = lru_cache(maxsize=2)(ReferenceDecoder)


def any_loaded() -> bool:
    return _loaded.cache_info().currsize > 0


def reference_for(
    checkpoint: Checkpoint,
    device: str,
    compute_type: str = "float32",
    rounding: Rounding | None = None,
) -> ReferenceDecoder:
    """The loaded model. The last two stay in memory."""
    if compute_type not in ("float32", "float16", "bfloat16"):
        raise InputError(
            f"The reference computes in float32, float16 or bfloat16, not {compute_type}. "
            "This engine's way to quantise is not emulated, so such a run needs the real engine."
        )
    if device == "auto" and not torch.cuda.is_available():
        device = "cpu"
    if device != "cpu" and not torch.cuda.is_available():
        raise InputError(f"The device is {device!r}, but this torch sees no CUDA device.")
    return _loaded(checkpoint, device, getattr(torch, compute_type), rounding)
