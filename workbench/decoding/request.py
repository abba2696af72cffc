"""One decode of one window: the question, and the answer of whatever decodes it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench.settings import Settings
from workbench.traces import Steps
from workbench.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Request:
    settings: Settings
    vocabulary: Vocabulary
    mel: np.ndarray
    frames: int  # of the mel, those that hold audio
    prompt: tuple[int, ...]
    forced: tuple[int, ...] = ()  # what the output must begin with
    cap: int = 224
    temperature: float = 0.0
    window: int = 0
    attempt: int = 0
    start: float = 0.0  # seconds into the recording

    @property
    def uses_beams(self) -> bool:
        return self.temperature == 0 and self.settings.beam_size > 1


@dataclass(frozen=True, eq=False)
class Decoded:
    tokens: tuple[int, ...]  # forced ones included, end-of-text not
    stop: str
    logprob: float | None  # summed over the free steps, end-of-text included
    no_speech_prob: float | None = None
    steps: Steps | None = None
    beams: np.ndarray | None = None
