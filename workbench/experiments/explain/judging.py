"""Whether a change cures a failure or only hides it, judged by what was really said."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.analysis.symptoms import SYMPTOMS, Expected, findings_of
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.experiments.explain.result import Count, Fix
from workbench.experiments.explain.trials import Trial, Trials
from workbench.sentences import Sentence
from workbench.settings import Settings
from workbench.text.scoring import Errors, error_counts
from workbench.text.words import size, spoken_words
from workbench.traces import Evidence, Trace
from workbench.traces.hearing import Hearing

_MADE_OUT = 0.8  # of the speech must be clear, for a second listening to stand for a reference
_SLOWEST = 0.5  # words for each second of voice; talk has 2 to 3
_LONG_ENOUGH = 4  # seconds of voice, below which it may be a cough or a door
CLOSE = 0.1  # error rates that differ by less, on one clip, are as good as each other
_LEAST_KEPT = 0.25  # of the good run's text, which can hold inventions of its own
BY_LUCK = Sentence("This works by luck: delaying the audio a few milliseconds works too.")


@dataclass(frozen=True)
class Yardstick:
    """What was really said, as far as it is known."""

    text: str | None = None  # None if the model cannot make it out, and there is no reference
    source: str | None = None  # in words
    language: str | None = None
    voiced: float = 0.0  # seconds

    @classmethod
    def of(cls, expected: Expected, hearing: Hearing | None, language: str | None) -> Yardstick:
        voiced = sum(end - start for start, end in hearing.voice) if hearing else 0.0
        if expected.reference:
            return cls(expected.reference, "the reference", expected.language, voiced)
        if hearing is None:
            return cls()
        clear = [passage for passage in hearing.passages if passage.clear and passage.words]
        if not clear or sum(hearing.voiced(p.start, p.end) for p in clear) < _MADE_OUT * voiced:
            return cls(voiced=voiced)
        text = "".join(word[2] for passage in clear for word in passage.words)
        return cls(text, "a second listening", clear[0].language or language, voiced)

    def errors(self, text: str) -> Errors | None:
        if self.text is None:
            return None
        errors = error_counts(self.text, text, self.language, fold_chinese=True)
        return errors if errors.length else None

    def right(self, text: str) -> Count | None:
        """How many of the words that were said `text` has."""
        if (errors := self.errors(text)) is None:
            return None
        return Count(errors.length - errors.substitutions - errors.deletions, errors.length)

    @property
    def is_silent(self) -> bool:
        """By every witness: the voice detector alone misses singing and radio speech."""
        return not self.text and self.voiced < _LONG_ENOUGH

    def is_too_little(self, text: str) -> bool:
        """Even where no word can be made out, the amount of speech is known."""
        return self.voiced > _LONG_ENOUGH and size(spoken_words(text)) < _SLOWEST * self.voiced


class Judge:
    def __init__(
        self, trials: Trials, failing: Settings, yardstick: Yardstick, good_text: str | None
    ) -> None:
        self.trials, self.yardstick, self.good_text = trials, yardstick, good_text
        self.broken = trials.on_clip(failing, whole=True)
        self.before = self.kinds(self.broken.trace)

    def kinds(self, run: Trace, support: bool = True) -> tuple[str, ...]:
        """Of the run's harmful findings. Wrong words count apart, since every text has some."""
        found = findings_of(self.trials.heard(run, support), self.trials.expected)
        harmful = (f.kind for f in found if f.harms_text and f.kind != WordErrors.kind)
        return tuple(dict.fromkeys(harmful))

    def scored(self, fix: Fix, text: str) -> Fix:
        """`fix` with this text, and with how right that is."""
        if (errors := self.yardstick.errors(text)) is None:
            return replace(fix, text=text)
        return replace(
            fix,
            text=text,
            right=self.yardstick.right(text),
            error_rate=round(errors.rate or 0, 3),
            judged_against=self.yardstick.source,
        )

    def cured(self, outcomes: Sequence[Trial]) -> Count | None:
        verdicts = [self.assess(outcome, probe=False)[0] for outcome in outcomes]
        return Count(verdicts.count("cure"), len(verdicts)) if verdicts else None

    def assess(self, fixed: Trial, probe: bool = True) -> tuple[str, Sentence]:
        """One of "cure", "mask" and "fails", and why. `probe` allows more passes of the model."""
        symptom, run = self.trials.symptom, fixed.trace
        if fixed.fails:
            return "fails", Sentence("It still {state}.", state=symptom.state)
        if not run.text:
            if self.good_text == "" or (symptom.unspoken and self.yardstick.is_silent):
                return "cure", Sentence("With this change nothing is written here.")
            return "mask", Sentence("The output is empty.")
        hidden = symptom.mask(
            run, self.broken.trace, lambda: self._dependence(run) if probe else None
        )
        if hidden:
            return "mask", Sentence("{reason}", reason=hidden)
        kinds = self.kinds(run, probe)
        new = [SYMPTOMS[kind].state for kind in kinds if kind not in self.before]
        if new and not self._gains(run.text):
            return "mask", Sentence("It {state} instead.", state=new[0])
        if loss := self._loss(run.text):
            return "mask", loss
        if symptom.kind in kinds:
            less = "With this change it is much better, but still {state} somewhere."
            return "cure", Sentence(less, state=symptom.state)
        if new:
            traded = "With this change {noun} is gone, but the run {state}."
            return "cure", Sentence(traded, noun=symptom.noun, state=new[0])
        return "cure", Sentence("With this change {noun} is gone.", noun=symptom.noun)

    def _gains(self, text: str) -> bool:
        """Whether `text` has fewer errors than the failing run's, and more right words."""
        yardstick, broken = self.yardstick, self.broken.trace.text
        old, new = yardstick.errors(broken), yardstick.errors(text)
        was, now = yardstick.right(broken), yardstick.right(text)
        return bool(old and new and was and now and new.total < old.total and now.hits > was.hits)

    def _loss(self, text: str) -> Sentence | None:
        """How `text` has lost much of what was said, if it has."""
        yardstick = self.yardstick
        was, now = yardstick.right(self.broken.trace.text), yardstick.right(text)
        if was and now and was.share - now.share > 2 * CLOSE:
            lost = "It has {now} words right against {source}, where the failing run has {was}."
            return Sentence(lost, now=now, was=was.hits, source=yardstick.source)
        if yardstick.text is None and yardstick.is_too_little(text):
            little = "It writes far too little for {seconds:.0f} s of speech."
            return Sentence(little, seconds=yardstick.voiced)
        if len(text) < _LEAST_KEPT * (known := len(self.good_text or "")):
            gone = "Most of the text is gone: {length} characters, where the good run has {known}."
            return Sentence(gone, length=len(text), known=known)
        return None

    def _dependence(self, run: Trace) -> np.ndarray | None:
        if len(run.windows) != 1 or run.settings is None:
            return None
        reference = self.trials.reference
        request = next(reference.transcription(self.trials.clip, run.settings).requests())
        return reference.steps(request, run.tokens, Evidence.EMULATED, True).audio_dependence
