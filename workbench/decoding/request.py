"""One decode of one window: the question, and the answer of whatever decodes it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from workbench.decoding.dialects import varies_with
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
    left: int | None = None  # frames from the window's start to the end of the audio, if known

    def __post_init__(self) -> None:
        object.__setattr__(self, "prompt", attempt_prompt(self))

    @property
    def padded(self) -> int:
        return attention_block(self.settings)

    @property
    def draws(self) -> bool:
        return is_random(self)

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

    def chosen(self, eot: int) -> tuple[int, ...]:
        """The token of every step, end-of-text included."""
        return (*self.tokens, eot) if self.stop == "eot" else self.tokens


@varies_with("context_by_attempt")
def attempt_prompt(request: Request) -> tuple[int, ...]:
    """Every attempt at a window has the window's prompt."""
    return request.prompt


@varies_with("beam_draws")
def is_random(request: Request) -> bool:
    """Whether the tokens depend on random numbers."""
    return request.temperature > 0


@varies_with("attends_to_padding")
def attention_block(settings: Settings) -> int:
    """The multiple up to which attention to the audio also falls on empty steps; 0 for none."""
    return 0
