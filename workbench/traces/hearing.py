"""What a model heard in a recording, kept so that a text can be held against it with no model."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.traces.spans import covered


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
    # For each word, its log-probability with the audio minus that with silence. Empty if unknown.
    dependence: tuple[float, ...] = ()


@dataclass(frozen=True)
class Support:
    """How well the audio supports some words of a text, when they are forced through the model."""

    character: int
    text: str
    # For each word, its log-probability with the audio minus that with silence, a token.
    dependence: tuple[float, ...]
    logprobs: tuple[float, ...] = ()  # for each word, with the audio, a token. Empty if unknown
    moments: tuple[float, ...] = ()  # for each word, the second that the model attends to


@dataclass(frozen=True, eq=False)
class Hearing:
    """What was heard in the audio when a text was checked against it."""

    model: str
    # Where a voice detector hears speech, or the model makes out words that depend on the audio.
    voice: tuple[tuple[float, float], ...]
    passages: tuple[Passage, ...]
    support: tuple[Support, ...] = ()
    sound: tuple[tuple[float, float], ...] = ()  # as loud as speech, and no voice to the detector
    span: tuple[float, float] | None = None  # if only this part of the recording was listened to

    @property
    def screened(self) -> bool:
        """Whether any of it was only screened, and not listened to again."""
        return any(passage.heard == "screened" for passage in self.passages)

    def voiced(self, start: float, end: float) -> float:
        """Seconds of speech between two moments."""
        return covered(self.voice, start, end)
