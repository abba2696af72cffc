"""Runs variants of one clip, many at a time and none twice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.analysis.findings.loop import token_loops
from workbench.audio import RATE, Audio
from workbench.backends.tracing import with_speech
from workbench.decoding.reference import Reference, drive
from workbench.decoding.request import Decoded, Request
from workbench.decoding.search import Search
from workbench.experiments.explaining.excerpt import Excerpt
from workbench.experiments.explaining.explanation import Count
from workbench.experiments.explaining.symptom import Symptom
from workbench.settings import Settings
from workbench.traces import AudioInfo, Trace

NOISE_DB = -50
_REFLECTED = 41  # samples, 2.6 ms: the most that the last mel frame mirrors past the end
_CHECK_EVERY = 8  # steps between looks for a loop


def perturbed(audio: Audio, index: int) -> Audio:
    """A copy that sounds the same: faint noise, and on every other one a delay of up to 4 ms."""
    samples = audio.samples
    noise = np.random.default_rng(index).standard_normal(len(samples), np.float32)
    delay = 0 if index % 2 else (index // 2 % 4 + 1) * RATE // 1000
    noisy = samples + noise * np.float32(max(samples.std(), 1e-4) * 10 ** (NOISE_DB / 20))
    copy = np.pad(noisy, (delay, 0))[: len(samples)]
    copy[-_REFLECTED:] = 0  # so that every `mel_tail` gives one mel, which is encoded once
    return Audio(copy, audio.name)


@dataclass(frozen=True, eq=False)
class Outcome:
    trace: Trace
    fails: bool
    rows: int  # decoder rows that it would cost by itself: one a hypothesis a step

    @property
    def whole(self) -> bool:
        """False if decoding stopped once the loop was certain."""
        return all(a.stop != "early" for window in self.trace.windows for a in window.attempts)


Variant = tuple[Settings, Audio]


class Lab:
    def __init__(
        self,
        reference: Reference,
        excerpt: Excerpt,
        symptom: Symptom,
        bad: Trace,
        copies: int,
        device: str,
    ) -> None:
        self.reference, self.excerpt, self.symptom, self.device = (
            reference,
            excerpt,
            symptom,
            device,
        )
        self.clip = excerpt.audio
        self.copies = [perturbed(self.clip, index + 1) for index in range(copies)]
        self._template = replace(bad, emulated=True, notes=(), recording=None)
        self._known: dict[Variant, Outcome] = {}

    def run(self, variants: Iterable[Variant], *, whole: bool = False) -> list[Outcome]:
        """Unless `whole` is set, a variant stops as soon as it is certain to loop."""
        wanted = list(variants)
        new = [
            v
            for v in dict.fromkeys(wanted)
            if v not in self._known or (whole and not self._known[v].whole)
        ]
        self._decode(new, stop_early=not whole and self.symptom.kind == "loop")
        # A loop in the tokens can still miss the text, if its window is dropped or heard again.
        self._decode([v for v in new if not (self._known[v].fails or self._known[v].whole)], False)
        return [self._known[variant] for variant in wanted]

    def fails(self, *settings: Settings) -> list[bool]:
        return [outcome.fails for outcome in self.run((s, self.clip) for s in settings)]

    def on_copies(self, settings: Sequence[Settings], copies: Sequence[Audio]) -> list[Count]:
        """For each of `settings`, how many of `copies` fail. Each copy has a seed of its own."""
        outcomes = self.run((self.reseeded(s, copy), copy) for copy in copies for s in settings)
        columns = (outcomes[index :: len(settings)] for index in range(len(settings)))
        return [Count(sum(outcome.fails for outcome in column), len(copies)) for column in columns]

    def reseeded(self, settings: Settings, copy: Audio) -> Settings:
        return (
            settings.replace(seed=self.copies.index(copy) + 1)
            if settings.applies("seed")
            else settings
        )

    def over_seeds(self, *settings: Settings) -> list[Count]:
        seeds = range(len(self.copies))
        self.run((s.replace(seed=seed), self.clip) for s in settings for seed in seeds)
        return [
            Count(sum(self.fails(*(s.replace(seed=n) for n in seeds))), len(seeds))
            for s in settings
        ]

    def _decode(self, variants: Sequence[Variant], stop_early: bool) -> None:
        own = {self.clip, *self.copies}
        runs = [
            # A Settings object of its own, by which the requests of this run are told apart.
            self.reference.transcription(
                audio, (self.excerpt.localised(s) if audio in own else s).replace()
            )
            for s, audio in variants
        ]
        rows: Counter[int] = Counter()

        def enough(search: Search) -> bool:
            request, (tokens, _) = search.request, search.live[0]
            rows[id(request.settings)] += len(search.live)
            decided = stop_early and search.width == 1 and len(request.settings.temperature) == 1
            return (
                decided
                and len(tokens) % _CHECK_EVERY == 0
                and bool(token_loops(tokens, request.vocabulary))
            )

        def answer(requests: Sequence[Request]) -> list[Decoded]:
            exact = [request for request in requests if request.settings.compute_type == "float32"]
            answers = dict(zip(exact, self.reference.decode(exact, enough), strict=True))
            for request in requests:
                if request not in answers:
                    answers[request] = self._quantised(request)
                    width = (
                        request.settings.best_of
                        if request.temperature
                        else request.settings.beam_size
                    )
                    rows[id(request.settings)] += width * len(answers[request].tokens)
                if self.symptom.predicate:  # it may read any signal
                    answers[request] = self.reference.with_steps(request, answers[request])
            return [answers[request] for request in requests]

        drive(runs, answer)
        for (settings, audio), run in zip(variants, runs, strict=True):
            windows = run.windows
            if self.symptom.kind in ("no-speech", "prompt-echo", None):
                windows = [with_speech(window, audio) for window in windows]
            trace = replace(
                self._template,
                segments=tuple(run.segments),
                windows=tuple(windows),
                spelling=run.vocabulary,
                settings=run.settings,
                audio=AudioInfo(audio.name, audio.seconds),
            )
            fails = self.symptom.shows(trace)
            if self.symptom.predicate is None:  # hundreds of spectrograms that nobody will see
                trace = replace(trace, windows=tuple(replace(w, mel=None) for w in windows))
            self._known[settings, audio] = Outcome(trace, fails, max(1, rows[id(run.settings)]))

    def _quantised(self, request: Request) -> Decoded:
        from workbench.backends.faster_whisper.answering import answer

        return answer(self.reference.checkpoint, self.device, request)


def evidence_of(*settings: Settings) -> str:
    """Where the lab's results for these settings come from."""
    exact = {s.compute_type == "float32" for s in settings}
    return " and ".join("emulated" if flag else "measured on CTranslate2" for flag in sorted(exact))


def first_attempt(settings: Settings) -> Settings:
    return settings.replace(temperature=settings.temperature[:1])


def given(settings: Settings, source: Settings, names: Iterable[str]) -> Settings:
    """`settings`, with these values from `source`."""
    values = {name: getattr(source, name) for name in names}
    if "max_new_tokens" in values:
        values["context_cap_budget"] = source.context_cap_budget
    return settings.replace(**values)
