"""One decode of one window: the question, and the answer of whatever decodes it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import Settings
from workbench.traces import Steps
from workbench.vocabulary import Vocabulary

_TAIL = 5 * FRAMES_PER_SECOND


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
    left: int | None = None  # frames from the window's start to the end of the audio, if known

    def __post_init__(self) -> None:
        """A window records one prompt, so whoever asks for a hot attempt gets it cut here."""
        settings, layout = self.settings, self.vocabulary.layout
        if settings.context_by_attempt and layout.sot in self.prompt:
            hot = self.temperature > settings.prompt_reset_on_temperature
            if hot or (self.window and self.left is not None and self.left <= _TAIL):
                object.__setattr__(self, "prompt", self.prompt[self.prompt.index(layout.sot) :])

    @property
    def frames_left(self) -> float:
        whole = self.frames >= self.settings.chunk_length * FRAMES_PER_SECOND
        return self.left or (math.inf if whole else self.frames)

    @property
    def padded(self) -> bool:
        return self.settings.attends_to_padding

    @property
    def draws(self) -> bool:
        """Whether the tokens depend on random numbers."""
        return self.temperature > 0 or (self.uses_beams and self.settings.beam_draws)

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
    mean: float | None = None  # the log-probability that the gates test, if the search has its own
