"""`Symptom`: a kind of failure, judged on a run and on what is expected of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar

import numpy as np

from workbench.analysis.findings import Finding, characters_of
from workbench.text.scoring import Scored, score
from workbench.traces import Trace
from workbench.vocabulary import Spelling


@dataclass(frozen=True, eq=False)
class Expected:
    """What a run is held against, beside its own shape. What is not known is None."""

    reference: str | None = None  # what was really said
    language: str | None = None
    seconds: float | None = None  # of a clip that is known to hold speech
    spoken: bool = False  # whether there is speech, though no reference says what
    fold_chinese: bool = True
    good: Trace | None = None  # another run of the same audio, which is taken to be fine
    _scored: dict[str, Scored] = field(default_factory=dict, init=False, repr=False)

    def scored(self, text: str) -> Scored:
        """`text` against the reference, normalised once for all the symptoms that ask."""
        if text not in self._scored:
            self._scored[text] = score(self.reference, text, self.language, self.fold_chinese)
        return self._scored[text]


Remedy = Mapping[str, Any]  # settings to change together
TIMESTAMPS: Remedy = {"decoder_prompt": None, "without_timestamps": False, "timestamp_rules": True}
NO_TIMESTAMPS: Remedy = {"without_timestamps": True}
NO_PROMPT: Remedy = {"initial_prompt": None, "hotwords": None}
NO_PENALTIES: Remedy = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
NO_CONTEXT: Remedy = {"condition_on_previous_text": False}
SUPPRESSION: Remedy = {"suppress_tokens": (-1,)}
LEVELLING: Remedy = {"level_audio": True}
PADDINGS: tuple[Remedy, ...] = ({"padding": "waveform"}, {"padding": "mel"})
SILENCERS: tuple[Remedy, ...] = ({"vad_filter": True}, {"no_speech_threshold": 0.6})
NO_SILENCERS: tuple[Remedy, ...] = ({"vad_filter": False}, {"no_speech_threshold": None})
# The last resort for any symptom. Each goes both ways, since a cure of one is a cause of another.
STANDARD_REMEDIES: tuple[Remedy, ...] = (
    *(SUPPRESSION, *PADDINGS, {"beam_size": 2}, NO_PROMPT, NO_PENALTIES, NO_CONTEXT),
    *(TIMESTAMPS, NO_TIMESTAMPS, *SILENCERS, *NO_SILENCERS, LEVELLING, {"chunking": "sequential"}),
)


class Mark(Enum):
    """How plots and pages show a kind of finding. The value is its label in a legend."""

    MISSING = "missing from the text"  # `details["heard"]` has the words, if any were heard
    UNSPOKEN = "not in the audio"
    DOUBTED = "could not be confirmed"
    LANGUAGE = "another language"
    REPEATED = "loop"  # every attempt has its own, so a view of an attempt finds them itself
    CUT_OFF = "cut off"  # the ending of an attempt already says so


@dataclass(frozen=True)
class Mend:
    """What `repair` should do about a finding: take text out, put words in, or move segments."""

    characters: tuple[int, int] = (0, 0)  # to take out; for `words`, the place at which they go
    # False where the text is only doubted: it then goes only if other words are heard there well.
    is_shown: bool = True
    words: Sequence[tuple[float, float, str]] = ()  # each one's start, end and text
    times: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # by segment

    @classmethod
    def taking_out(cls, finding: Finding, is_shown: bool = True) -> Mend | None:
        characters = characters_of(finding)
        return cls(characters, is_shown) if characters and finding.length else None


class Symptom:
    """One kind of failure: how to see it, its words, what may end it, and what only hides it."""

    kind: str
    rank: int  # the gravest kinds have the lowest
    state: str  # what a run with it does, as in "A loops"
    needs = "text"  # or "audio", or "reference": without that, it is never found
    noun = ""  # as in "the loop comes from padding"
    # Set these if a text alone can show it, and `triage` will look for it.
    of_rows = ""  # completes "3 of 40 outputs …"
    pattern: tuple[float, str] | None = None  # from this share of rows on, what to look at
    mark: Mark | None = None  # None for a kind that is only shaded in the text
    # Every release finds it alike, with or without listening, so the gate may always compare it.
    plain_to_see = False
    remedies: Sequence[Remedy] = ()  # worth trying before the standard ones; one can be the cause
    last_resorts: Sequence[Remedy] = ()  # larger changes, tried with the standard ones
    treatments: Sequence[Remedy] = ()  # these fight it whatever its cause, so they name none
    cured_at = 1 / 3  # of the failing run's `amount`
    unspoken = False  # it is text that nobody said, so no text at all is a cure
    yields_to: tuple[str, ...] = ()  # kinds that, found at the same place, are the same fault
    explains_all = False  # every other fault of such a run follows from it
    raises_doubt = False  # the screen listens again where this shows
    guarded = False  # the loop guard is a fix for it
    reads_steps = False  # it needs every step's numbers
    needs_whole = False  # it cannot be judged on an excerpt of a long recording
    reads_support = False  # it needs to know what unheard words owe to the audio

    def find(self, run: Trace, expected: Expected) -> Iterable[Finding]:
        raise NotImplementedError

    def first(self, run: Trace, expected: Expected) -> Finding | None:
        return next(iter(self.find(run, expected)), None)

    def shows(self, run: Trace, expected: Expected) -> bool:
        """Whether this run fails in this way at all."""
        return self.first(run, expected) is not None

    def amount(self, run: Trace, expected: Expected) -> float:
        """How much of it a run has, in any unit, for a kind that can shrink without ending."""
        return float(self.shows(run, expected))

    def is_part_of(self, finding: Finding, other: Finding) -> bool:
        """Whether `other`, of a kind in `yields_to`, is the same fault."""
        return other.meets(finding)

    def causes_loop(self, run: Trace, finding: Finding) -> bool:
        """Whether a loop in the same run may be no more than an effect of this."""
        return False

    def remedies_for(self, run: Trace, finding: Finding | None) -> Sequence[Remedy]:
        """`remedies`, with those that depend on what was found."""
        return self.remedies

    def among(self, texts: Collection[str]) -> Collection[str]:
        """Those of many texts that are worth a `find`."""
        return texts

    def in_triage(self, finding: Finding) -> str | None:
        """The name that `triage` gives a finding; None if it is too slight to list."""
        return self.kind

    def settled(self, tokens: Sequence[int], spelling: Spelling) -> bool:
        """Whether an attempt that begins so has the symptom, however it goes on."""
        return False

    def mask(self, fixed: Trace, broken: Trace, dependence: Dependence) -> str | None:
        """How a run that no longer shows the symptom merely hides it, if it does."""
        return None

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        """How to mend a transcript that was held against its audio; None leaves it as it is."""
        return None

    def mechanism(self, run: Trace, finding: Finding) -> Mechanism | None:
        return None


Dependence = Callable[[], np.ndarray | None]  # how much each token of a run owes to the audio


@dataclass(frozen=True)
class Mechanism:
    """How a loop was entered, and why it was never left."""

    step: int  # at which the first repeat begins
    token: str
    probability: float
    eot_probability: float  # of end-of-text at that step
    eot_rank: int
    rounds: tuple[float, ...]  # the probability of each whole repeat, given those before it
    message: str
    evidence: str


SYMPTOMS: dict[str, Symptom] = {}  # gravest first
_Declared = TypeVar("_Declared", bound=type[Symptom])


def register(declared: _Declared) -> _Declared:
    symptom = declared()
    symptom.noun = symptom.noun or f"the {symptom.kind} finding"
    known = sorted([*SYMPTOMS.values(), symptom], key=lambda each: each.rank)
    SYMPTOMS.clear()
    SYMPTOMS.update({each.kind: each for each in known})
    return declared


def seconds_of(findings: Iterable[Finding]) -> float:
    """How long these stretches of audio last together, counting at least one second for each."""
    harmful = (finding for finding in findings if finding.harms_text)
    return sum(max(1.0, (f.until or 0) - (f.seconds or 0)) for f in harmful)
