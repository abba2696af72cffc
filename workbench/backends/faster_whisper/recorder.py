"""Watches a `WhisperModel` while faster-whisper's own code runs, and changes nothing it decides."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import ctranslate2
import numpy as np

from workbench.audio import RATE
from workbench.decoding import fallback
from workbench.decoding.request import Decoded, Request
from workbench.decoding.scores import summarise
from workbench.decoding.speech import Track
from workbench.mel import FRAMES_PER_SECOND, HOP
from workbench.progress import pulse
from workbench.settings import Settings
from workbench.traces import Attempt, Evidence, Segment, Steps, Window
from workbench.vocabulary import Vocabulary


@dataclass(eq=False)
class Seen:
    """One window: what CTranslate2 was asked, and each answer."""

    request: Request  # its start is on the track, which the voice-activity filter has shortened
    attempts: list[Attempt] = field(default_factory=list)

    def window(self, track: Track) -> Window:
        request = self.request
        return Window(
            start=track.in_recording(request.start),
            end=track.in_recording(request.start + request.frames / FRAMES_PER_SECOND, is_end=True),
            frames=request.frames,
            prompt=request.prompt,
            attempts=tuple(self.attempts),
            kept=fallback.kept(self.attempts, request.settings),
            mel=request.mel.astype(np.float16),
        )


class _Proxy:
    """Stands where `target` stood. The methods given replace its own."""

    def __init__(self, target: Any, **methods: Any) -> None:
        vars(self).update(methods, _target=target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return vars(self)["call"](*arguments, **options)


class Recorder:
    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        self.settings, self.vocabulary = settings, vocabulary
        self.seen: list[Seen] = []
        self.segments: list[Segment] = []
        self._places: list[tuple[float, int]] = []  # start and frames of the windows being decoded
        self._mels: list[np.ndarray] = []
        self._open: list[Seen] = []

    @contextlib.contextmanager
    def watching(self, model: Any, pipeline: Any = None) -> Iterator[None]:
        """Record calls of `model.transcribe`, or of `pipeline.transcribe` if one is given."""
        engine, extractor = model.model, model.feature_extractor
        self._engine = engine
        model.model = _Proxy(engine, encode=self._encode, generate=self._generate)
        if pipeline is None:
            model.feature_extractor = _Proxy(extractor, call=self._watched_mel(extractor))
        else:
            pipeline.forward = self._watched_batch(pipeline.forward)
        try:
            yield
        finally:
            model.model, model.feature_extractor = engine, extractor
            if pipeline is not None:
                del pipeline.forward

    def note(self, segments: Iterable[Any]) -> Iterator[Any]:
        """Pass on faster-whisper's segments, noting the window that each came from."""
        for segment in segments:
            # Segment.seek is the window's start in frames; the batched pipeline rounds it down.
            window = min(
                range(len(self.seen) - len(self._open), len(self.seen)),
                key=lambda i: abs(self.seen[i].request.start * FRAMES_PER_SECOND - segment.seek),
            )
            words = tuple((float(w.start), float(w.end), w.word) for w in segment.words or ())
            start, end = round(float(segment.start), 2), round(float(segment.end), 2)
            if segment.text.strip():
                self.segments.append(Segment(start, end, segment.text, window, words))
            yield segment

    def _watched_mel(self, extractor: Any) -> Any:
        """A window's position is no argument of any call. It shows only in how the mel is cut."""
        places = self._places

        class Watched(np.ndarray):
            def __getitem__(self, key: Any) -> Any:
                part = np.asarray(self)[key]
                if isinstance(key, tuple) and key[0] == slice(None):
                    places[:] = [(key[1].start / FRAMES_PER_SECOND, part.shape[1])]
                return part

        return lambda *arguments, **options: extractor(*arguments, **options).view(Watched)

    def _watched_batch(self, forward: Any) -> Any:
        def watched(features: Any, tokenizer: Any, chunks: Any, options: Any) -> Any:
            self._places[:] = [
                (c["offset"], min(round(c["duration"] * RATE) // HOP, features.shape[-1]))
                for c in chunks
            ]
            return forward(features, tokenizer, chunks, options)

        return watched

    def _encode(self, features: Any, **options: Any) -> Any:
        self._mels, self._open = list(np.array(features)), []
        return self._engine.encode(features, **options)

    def _generate(self, encoded: Any, prompts: list[list[int]], **options: Any) -> Any:
        pulse()
        # Under beam search CTranslate2 returns empty views in place of logits.
        measured = options["beam_size"] == 1
        results = self._engine.generate(encoded, prompts, return_logits_vocab=measured, **options)
        if not self._open:
            windows = zip(prompts, self._mels, self._places, strict=True)
            self._open = [Seen(self._request(*window, options["max_length"])) for window in windows]
            self.seen += self._open
        samples = options.get("sampling_topk", 1) != 1
        for seen, result in zip(self._open, results, strict=True):
            temperature = options["sampling_temperature"] if samples else 0.0
            request = replace(seen.request, temperature=float(temperature))
            seen.attempts.append(fallback.judge(request, _decoded(request, result, measured)))
        return results

    def _request(
        self, fed: list[int], mel: np.ndarray, place: tuple[float, int], max_length: int
    ) -> Request:
        layout = self.vocabulary.layout
        end = fed.index(layout.sot)  # whatever follows the task tokens is a prefix
        while end < len(fed) and layout.sot <= fed[end] <= layout.no_timestamps:
            end += 1
        prompt, forced = tuple(fed[:end]), tuple(fed[end:])
        cap = min(max_length // 2, max_length - end + 1)
        start, frames = place
        return Request(
            self.settings, self.vocabulary, mel, frames, prompt, forced, cap, start=float(start)
        )


def _decoded(request: Request, result: Any, measured: bool) -> Decoded:
    tokens, eot = tuple(result.sequences_ids[0]), request.vocabulary.layout.eot
    stop = "cap" if len(tokens) >= request.cap else "eot"
    steps = None
    if measured:
        rows = [_on_host(view) for view in result.logits[0]]
        chosen = (*tokens, eot) if stop == "eot" else tokens
        steps = Steps(summarise(rows, chosen, eot, Evidence.MEASURED))
    # With no tokens the score was divided by zero, and faster-whisper's gates see NaN.
    logprob = None
    if tokens or request.settings.length_penalty == 0:
        logprob = result.scores[0] * len(tokens) ** request.settings.length_penalty
    return Decoded(tokens, stop, logprob, result.no_speech_prob, steps)


def _on_host(view: Any) -> np.ndarray:
    if view.dtype != ctranslate2.DataType.float32:
        view = view.to(ctranslate2.DataType.float32)
    if view.device != "cpu":
        view = view.to_device(ctranslate2.Device.cpu)
    return np.asarray(view).ravel()
