"""What a model heard in a recording, kept so that a text can be held against it with no model."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Passage:
    """A stretch of speech, and the words heard in it."""

    start: float  # seconds into the recording
    end: float
    # "screened": these are the run's own words, which raised no doubt. "together": it was levelled
    # and heard with its neighbours. "alone": a doubt made the model hear it by itself.
    heard: str
    words: tuple[tuple[float, float, str], ...]  # each one's moment, log-probability and text
    language: str | None = None  # in which the words are
    language_probability: float | None = None
    clear: bool = True  # false if the model could not make it out
    faint: bool = False  # far below the recording's loudest speech, as talk in the background is


@dataclass(frozen=True)
class Support:
    """How well the audio supports some words of a text that were not heard in it."""

    character: int
    text: str
    # For each word, its log-probability with the audio minus that with silence, a token.
    dependence: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Hearing:
    """What was heard in the audio when a text was checked against it."""

    model: str
    voice: tuple[tuple[float, float], ...]  # where a voice detector hears speech, once levelled
    passages: tuple[Passage, ...]
    support: tuple[Support, ...] = ()

    @property
    def screened(self) -> bool:
        """Whether any of it was only screened, and not listened to again."""
        return any(passage.heard == "screened" for passage in self.passages)

    def voiced(self, start: float, end: float) -> float:
        """Seconds of speech between two moments."""
        return sum(max(0.0, min(end, stop) - max(start, begin)) for begin, stop in self.voice)
