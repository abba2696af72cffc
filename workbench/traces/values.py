"""A trace: windows, their attempts, and each attempt's steps. Plain data throughout."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from workbench.audio import Audio
from workbench.display import Displayable
from workbench.errors import InputError
from workbench.files import PathLike, replacing
from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import DECLARATIONS, Settings
from workbench.traces import archive
from workbench.traces.hearing import Hearing
from workbench.vocabulary import Spelling

CANDIDATES = 8  # tokens kept of each step


class Evidence(str, Enum):
    """Where numbers come from, strongest first."""

    MEASURED = "measured"
    REPLAYED = "replayed"
    EMULATED = "emulated"
    TEXT_ONLY = "text-only"

    def __str__(self) -> str:
        return self.value

    @property
    def meaning(self) -> str:
        return {
            "measured": "tokens and numbers from the real engine",
            "replayed": "the engine's tokens, with numbers from the reference forced along them",
            "emulated": "the reference decoder under that engine's rules",
            "text-only": "a transcript, with no numbers",
        }[self.value]


@dataclass(frozen=True, eq=False)
class Scores:
    """One distribution a step, reduced to what is shown. Each array has a row a step.

    A token that a rule masked has the logit and log-probability -inf.
    """

    evidence: Evidence
    ids: np.ndarray  # [steps, 8], best first
    logits: np.ndarray  # [steps, 8]
    log_norm: np.ndarray  # a logit minus this is a log-probability
    logprob: np.ndarray  # of the chosen token
    entropy: np.ndarray  # in nats, over the whole vocabulary
    eot_logprob: np.ndarray  # of end-of-text
    eot_rank: np.ndarray  # 1 is the winner; 0 means masked

    @property
    def logprobs(self) -> np.ndarray:
        """Of the candidates, [steps, 8]."""
        return self.logits - self.log_norm[:, None]

    @property
    def margin(self) -> np.ndarray:
        """The winner's logit minus the runner-up's."""
        return self.logits[:, 0] - self.logits[:, 1]

    def arrays(self) -> dict[str, np.ndarray]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "evidence"}


@dataclass(frozen=True, eq=False)
class Steps:
    """The numbers of an attempt: a row for each token, and one for end-of-text if it came.

    What is not known is None. All but `after` come from the model that `before` names as its
    evidence.
    """

    after: Scores  # after the rules, before temperature
    before: Scores | None = None  # the model's own scores
    rules: tuple[str, ...] = ()  # the names that the next two index
    moved_by: np.ndarray | None = None  # [steps, 8]: the rule that moved a candidate, or -1
    overruled_by: np.ndarray | None = None  # the rule that changed the winner, or -1
    attention: np.ndarray | None = None  # where it peaks, in seconds into the window
    audio_dependence: np.ndarray | None = None  # log-probability with audio minus with silence
    # The model's own guess at the language, and its probability. `Hearing` saves what comes of it.
    spoken: tuple[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Attempt:
    """One decode of a window at one temperature."""

    tokens: tuple[int, ...]  # without end-of-text
    stop: str  # "eot", "cap", "audio end" at a timestamp, or "unknown" if a server does not say
    temperature: float = 0.0
    forced: int = 0  # leading tokens that a prefix dictated
    avg_logprob: float | None = None  # as the gate tests it
    compression_ratio: float | None = None  # bytes of text ÷ bytes after zlib
    no_speech_prob: float | None = None  # Whisper's own probability of silence
    rejected_by: tuple[str, ...] = ()  # the gates, by setting name
    steps: Steps | None = None  # None if no numbers were recorded
    beams: np.ndarray | None = None  # [steps, beam_size, (parent, token, score)]; NaN if unused

    def chosen(self, eot: int) -> tuple[int, ...]:
        """The token of every step."""
        return (*self.tokens, eot) if self.stop == "eot" else self.tokens


@dataclass(frozen=True, eq=False)
class Window:
    """Up to 30 s of audio, and every attempt at it."""

    start: float  # seconds into the recording
    end: float
    frames: int  # mel frames that hold audio; the rest are padding
    prompt: tuple[int, ...]  # the ids that the decoder was given
    attempts: tuple[Attempt, ...]  # in the order tried
    kept: int | None  # the index of the attempt that stands; None if dropped as silence
    mel: np.ndarray | None = None  # what the encoder was given, [bins, frames], float16
    speech: float | None = None  # seconds of speech that a voice-activity detector hears

    @property
    def seconds(self) -> float:
        """Seconds of audio, which is less than `end - start` if silence was filtered out."""
        return self.frames / FRAMES_PER_SECOND

    @property
    def attempt(self) -> Attempt | None:
        """The attempt that was kept."""
        return None if self.kept is None else self.attempts[self.kept]


@dataclass(frozen=True)
class Segment:
    """A piece of the text."""

    start: float | None  # seconds into the recording; None if it is not timed
    end: float | None
    text: str
    window: int | None = None  # the index of the window that wrote it
    words: tuple[tuple[float, float, str], ...] = ()  # start, end, word
    # What another tool's transcript says of it. A trace has these in its windows.
    tokens: tuple[int, ...] | None = None
    avg_logprob: float | None = None
    no_speech_prob: float | None = None
    cue: int | None = field(default=None, compare=False)  # its number in a subtitle file


# The first format's reader refuses these in a segment, so they are saved under a key of their own.
SEGMENT_NUMBERS = ("tokens", "avg_logprob", "no_speech_prob")


@dataclass(frozen=True)
class AudioInfo:
    """Which recording was decoded."""

    name: str
    seconds: float
    sha256: str | None = None  # of the 16 kHz float32 samples
    file_sha256: str | None = None
    path: str | None = None  # where it was when it was traced
    channels_cancel: bool = False  # in the mix to mono, which is what a run decodes

    @classmethod
    def of(cls, audio: Audio) -> AudioInfo:
        cancel = audio.one_channel is not None
        return cls(audio.name, audio.seconds, audio.sha256, audio.file_sha256, audio.path, cancel)

    def same_as(self, other: AudioInfo) -> bool | None:
        """None when it cannot be known."""
        # Two FFmpeg builds can decode one file differently, so either hash is enough.
        pairs = [(self.sha256, other.sha256), (self.file_sha256, other.file_sha256)]
        known = [a == b for a, b in pairs if a and b]
        return any(known) if known else None


# How far quantising can move a row's peak. The worst is ggml's q4_1 and q5_1, at five roundings to
# float16 of 0.05 % each.
_QUANTISED_PEAKS = 0.0025


@dataclass(frozen=True)
class ModelInfo:
    """Which weights ran."""

    name: str  # as the user gave it
    vocabulary_size: int | None = None
    mel_bins: int | None = None
    fingerprint: str | None = None  # of the weights; to compare two, use `same_as`
    sketch: str | None = field(default=None, repr=False)  # a sample of them, for `same_as`

    def same_as(self, other: ModelInfo) -> bool | None:
        """Whether the weights are one model's, in any format. None when it cannot be known.

        A trace from before 0.3.0 knows only the layer norms, and takes a merged LoRA for its base.
        """
        if not (self.fingerprint and other.fingerprint):
            return None
        if self.fingerprint.split("-")[0] != other.fingerprint.split("-")[0]:
            return False
        if not (self.sketch and other.sketch):
            return True
        if "~" not in self.sketch + other.sketch:  # neither is quantised
            return self.sketch == other.sketch
        try:
            ours, theirs = (
                np.frombuffer(base64.b64decode(sketch), "<f2").astype(np.float32)
                for sketch in (self.sketch, other.sketch)
            )
            return np.allclose(ours, theirs, rtol=_QUANTISED_PEAKS, atol=1e-5)
        except ValueError:  # a damaged trace
            return None


@dataclass(frozen=True)
class Override:
    """What `branch` imposed on a run: a token that was forced, or tokens that were banned."""

    step: int
    tokens: tuple[int, ...]
    labels: str  # of those tokens, which the trace may have no other way to spell
    banned: bool
    onward: bool = False  # the ban holds at every later step too

    @property
    def description(self) -> str:
        done = "banned" if self.banned else "forced"
        return f"{self.labels} {done} {'from' if self.onward else 'at'} step {self.step}"


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Displayable):
    """One run. A plain transcript is a trace too: it has segments and nothing else."""

    segments: tuple[Segment, ...]  # the text, in timed pieces
    windows: tuple[Window, ...] = ()  # none for a transcript
    spelling: Spelling | None = None  # turns ids into text
    backend: str | None = None  # None for a transcript
    profile: str | None = None
    emulated: bool = False  # the reference decoder ran in place of the engine
    options: Mapping[str, Any] = field(default_factory=dict)  # the settings that were asked for
    settings: Settings | None = None  # the settings that were in force
    model: ModelInfo | None = None
    audio: AudioInfo | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # of the libraries that ran
    notes: tuple[str, ...] = ()  # the backend's remarks
    name: str | None = None  # of the transcript's file
    recording: Audio | None = None  # at hand in the process that made the trace; never saved
    hearing: Hearing | None = None  # None if the text was not checked against the audio
    stated_language: str | None = None  # the code that a transcript's file gives
    overrides: tuple[Override, ...] = ()  # of a branch, in the order that they were made

    @cached_property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def tokens(self) -> list[int]:
        """The ids that the kept attempts generated, without end-of-text."""
        return [token for _, _, attempt in self.kept() for token in attempt.tokens]

    @property
    def language(self) -> str | None:
        """The language in the first prompt, given or detected; or that a transcript states."""
        if not self.windows or self.spelling is None:
            return self.stated_language
        return self.spelling.layout.language_of(self.windows[0].prompt)

    @property
    def evidence(self) -> Evidence:
        """The weakest evidence behind the token probabilities of the kept attempts."""
        if self.emulated:
            return Evidence.EMULATED
        attempts = [window.attempt or window.attempts[-1] for window in self.windows]
        labels = [a.steps.after.evidence if a.steps else Evidence.TEXT_ONLY for a in attempts]
        if not labels:  # a real engine can find nothing to decode
            return Evidence.MEASURED if self.backend and not self.segments else Evidence.TEXT_ONLY
        return max(labels, key=list(Evidence).index)

    @property
    def title(self) -> str:
        """The backend and its profile, or the file's name."""
        if self.backend is None:
            return self.name or "transcript"
        return f"{self.backend} {self.profile}" if self.profile else self.backend

    def kept(self) -> Iterator[tuple[int, Window, Attempt]]:
        """Each window that was not dropped: its index, itself and its kept attempt."""
        for index, window in enumerate(self.windows):
            if window.attempt is not None:
                yield index, window, window.attempt

    def token_ids(self) -> set[int]:
        """Every id that occurs: in a prompt, an attempt, a beam or a list of candidates."""
        ids: set[int] = set()
        for window in self.windows:
            ids.update(window.prompt)
            for attempt in window.attempts:
                ids.update(attempt.tokens)
                if attempt.beams is not None:
                    tokens = attempt.beams[..., 1]
                    ids.update(tokens[np.isfinite(tokens)].astype(int).tolist())
                for scores in (attempt.steps.after, attempt.steps.before) if attempt.steps else ():
                    ids.update(np.unique(scores.ids).tolist() if scores else ())
        return ids

    def save(self, path: PathLike) -> Path:
        """Write the trace to one file, which `load` reads back."""
        with replacing(path) as stream:
            archive.write(_record(self), stream)
        return Path(path).expanduser()

    def __repr__(self) -> str:
        text = self.text if len(self.text) <= 60 else f"{self.text[:40]}…{self.text[-15:]}"
        return f"<Trace {self.title}, {self.evidence}, {len(self.tokens)} tokens: {text!r}>"


def attempt_index(trace: Trace, window: int, attempt: int | None) -> int:
    """Without `attempt`, the one that was kept, or the last if the window was dropped."""
    if trace.spelling is None or not trace.windows:
        raise InputError(f"{trace.title} has no steps to show: it is a transcript, or empty.")
    if window not in range(len(trace.windows)):
        raise InputError(
            f"There is no window {window!r}; they go from 0 to {len(trace.windows) - 1}."
        )
    last, kept = len(trace.windows[window].attempts) - 1, trace.windows[window].kept
    if attempt is None:
        return last if kept is None else kept
    if attempt not in range(last + 1):
        raise InputError(f"Window {window} has no attempt {attempt!r}; they go from 0 to {last}.")
    return attempt


def nearest_window(trace: Trace, seconds: float) -> int:
    """The window that holds this moment, or else the one that starts closest to it."""

    def distance(index: int) -> tuple[bool, float]:
        window = trace.windows[index]
        return not window.start <= seconds < window.end, abs(window.start - seconds)

    return min(range(len(trace.windows)), key=distance)


def _record(trace: Trace) -> archive.Record:
    as_they_are = ("backend", "profile", "emulated", "options", "versions", "name", "notes")
    cues = [segment.cue for segment in trace.segments]
    numbers = [_fields(segment, numbers=True) for segment in trace.segments]
    return {
        **{name: getattr(trace, name) for name in as_they_are},
        "hearing": trace.hearing and dataclasses.asdict(trace.hearing),
        "stated_language": trace.stated_language,
        "overrides": [dataclasses.asdict(override) for override in trace.overrides],
        "settings": trace.settings and _settings_entry(trace.settings),
        "model": trace.model and {k: v for k, v in vars(trace.model).items() if k != "sketch"},
        "model_sketch": trace.model and trace.model.sketch,  # an older release refuses it there
        "audio": trace.audio and _audio_entry(trace.audio),
        "segments": [_fields(segment, numbers=False) for segment in trace.segments],
        "segment_numbers": numbers if any(numbers) else None,
        "cues": cues if any(cues) else None,
        "windows": [_window_entry(window) for window in trace.windows],
        "vocabulary": trace.spelling and _spelling_entry(trace, trace.spelling),
    }


def _fields(segment: Segment, numbers: bool) -> dict[str, Any]:
    if numbers:
        return {k: v for k, v in vars(segment).items() if k in SEGMENT_NUMBERS and v is not None}
    return {k: v for k, v in vars(segment).items() if k not in (*SEGMENT_NUMBERS, "cue")}


def _audio_entry(audio: AudioInfo) -> dict[str, Any]:
    """An older release refuses `channels_cancel`, so that is written only if it is true."""
    return {key: value for key, value in vars(audio).items() if value is not False}


def _settings_entry(settings: Settings) -> dict[str, Any]:
    """An older release refuses a setting that it does not know, so those are written if used."""
    return {
        name: value
        for name, value in settings.to_dict().items()
        if not DECLARATIONS[name].newer or getattr(settings, name) != getattr(Settings, name)
    }


def _window_entry(window: Window) -> dict[str, Any]:
    attempts = [vars(a) | {"steps": a.steps and _steps_entry(a.steps)} for a in window.attempts]
    return vars(window) | {"attempts": attempts}


def _steps_entry(steps: Steps) -> dict[str, Any]:
    saved = {name: value for name, value in vars(steps).items() if name != "spoken"}
    return saved | {"after": vars(steps.after), "before": steps.before and vars(steps.before)}


def _spelling_entry(trace: Trace, spelling: Spelling) -> dict[str, Any]:
    used = sorted(token for token in trace.token_ids() if token < spelling.layout.eot)
    pieces = {token: spelling.pieces[token].hex() for token in used}
    return dataclasses.asdict(spelling.layout) | {"pieces": pieces}
