"""The audio that `explain` tries settings on, and what each try gave."""

from __future__ import annotations

import bisect
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.analysis.symptoms import Expected, Finding, Symptom
from workbench.audio import RATE, Audio
from workbench.backends.adjustment import Adjustment
from workbench.backends.setup import Setup
from workbench.backends.trace import run_setup
from workbench.decoding.voice import Levelled
from workbench.experiments.causes import FIRST, changed, given
from workbench.experiments.runner import Decoding, Settled, run_all
from workbench.listening.checking import with_hearing, with_support
from workbench.settings import Settings
from workbench.traces import Segment, Trace, Window
from workbench.traces.hearing import Hearing

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

SHORT = 65  # seconds; up to here the whole recording is cheap enough
_MOST_WINDOWS = 3
_SEEDS = 4


@dataclass(frozen=True, eq=False)
class Excerpt:
    audio: Audio
    window: int | None = None  # the bad run's window at which it starts; None if it is the whole
    start: float = 0.0
    context: tuple[int, ...] = ()  # the text so far, as a run that conditions on it had it

    @classmethod
    def around(
        cls, finding: Finding | None, audio: Audio, bad: Trace, good: Trace | None
    ) -> Excerpt:
        if audio.seconds <= SHORT or finding is None or not bad.windows:
            return cls(audio)
        first, since, until = finding.window, math.inf, 0.0
        if first is None:  # no window held it
            if finding.seconds is None:
                return cls(audio)
            since = finding.seconds
            first = max(0, sum(window.start <= since for window in bad.windows) - 1)
            until = min(finding.until or math.inf, since + SHORT / 2)
        last = min(finding.details.get("last_window", first), first + _MOST_WINDOWS - 1)
        start, end = min(bad.windows[first].start, since), max(bad.windows[last].end, until)
        return cls.between(start, end, first, audio, bad, good)

    @classmethod
    def between(
        cls, start: float, end: float, window: int, audio: Audio, *runs: Trace | None
    ) -> Excerpt:
        contexts = [
            _context(run, min(run.windows, key=lambda window: abs(window.start - start)))
            for run in runs
            if run and run.windows and run.settings and run.settings.condition_on_previous_text
        ]
        samples = audio.samples[round(start * RATE) : round(end * RATE)]
        return cls(Audio(samples, audio.name), window, start, next(filter(None, contexts), ()))

    @property
    def end(self) -> float:
        return self.start + self.audio.seconds

    def widened(self, seconds: float, audio: Audio, bad: Trace) -> Excerpt:
        """To about so many seconds of `audio`, cut where windows of the run begin."""
        starts = [window.start for window in bad.windows]
        earliest = min(self.start, audio.seconds - seconds)
        first = min(bisect.bisect_left(starts, earliest), len(starts) - 1)
        start = min(starts[first], self.start)
        end = min(start + seconds, audio.seconds)
        if end < starts[-1]:
            end = max(self.end, starts[bisect.bisect_right(starts, end) - 1])
        return Excerpt.between(start, end, first, audio, bad)

    def part_of(self, run: Trace) -> Trace:
        """The windows of a run of the whole recording that begin in it, and their text."""
        if self.window is None:
            return run
        inside = [i for i, w in enumerate(run.windows) if self.start <= w.start < self.end - 1]
        segments = (
            replace(segment, window=inside.index(segment.window))
            for segment in run.segments
            if segment.window in inside
        )
        windows = tuple(run.windows[index] for index in inside)
        return replace(run, segments=tuple(segments), windows=windows, hearing=None)

    def placed(self, run: Trace) -> Trace:
        """A run of its audio, timed as in the recording."""

        def later(seconds: float | None) -> float | None:
            return None if seconds is None else seconds + self.start

        if not self.start:
            return run
        segments = (
            replace(each, start=later(each.start), end=later(each.end), words=())
            for each in run.segments
        )
        windows = (
            replace(each, start=each.start + self.start, end=each.end + self.start)
            for each in run.windows
        )
        audio = run.audio and replace(run.audio, seconds=self.end)
        return replace(run, segments=tuple(segments), windows=tuple(windows), audio=audio)

    def localised(self, settings: Settings) -> Settings:
        """`settings`, for a run that begins in the middle of the recording."""
        if self.window is None:
            return settings
        settings = settings.replace(clip_timestamps=())
        if not self.window:
            return settings
        if settings.chunking == "sequential":
            carried = self.context if settings.condition_on_previous_text else None
            settings = settings.replace(initial_prompt=carried)
        return settings.replace(prefix=None)


def _context(run: Trace, window: Window) -> tuple[int, ...]:
    """The previous text in a window's prompt, without the hotwords that precede it."""
    assert run.spelling and run.settings
    layout, prompt = run.spelling.layout, window.prompt
    context = prompt[1 : prompt.index(layout.sot)] if layout.sot in prompt else ()
    if hotwords := run.settings.hotwords:
        spelled = f" {hotwords.strip()}"
        ends = (n for n in range(len(context) + 1) if run.spelling.decode(context[:n]) == spelled)
        context = context[next(ends, 0) :]
    return context


NOISE_DB = -50
_BELOW_QUIET_DB = -35  # else noise that is faint beside a loud voice would bury a quiet one
_REFLECTED = 41  # samples, 2.6 ms: the most that the last mel frame mirrors past the end


_DELAYS = RATE // 1000, RATE // 100  # samples: from 1 ms up to one frame of the spectrogram
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, however many are taken


def perturbed(audio: Audio, index: int, delayed: bool = True) -> Audio:
    """A copy that sounds the same: faint noise, and a delay of 1 to 10 ms that no other has.

    The delay makes it another throw of the dice. With noise alone it is hardly another clip.
    """
    samples = audio.samples
    noise = np.random.default_rng(index).standard_normal(len(samples), np.float32)
    least, most_delay = _DELAYS
    delay = least + round((index - 1) * _GOLDEN % 1 * (most_delay - least)) if delayed else 0
    usual = max(samples.std(), 1e-4) * 10 ** (NOISE_DB / 20)
    most = Levelled(samples).envelope() * 10 ** (_BELOW_QUIET_DB / 20)
    noisy = samples + noise * np.minimum(usual, most).astype(np.float32)
    copy = np.pad(noisy, (delay, 0))[: len(samples)]
    copy[-_REFLECTED:] = 0  # so that every `mel_tail` gives one mel, which is encoded once
    return Audio(copy, audio.name)


@dataclass(frozen=True, eq=False)
class Trial(Decoding):
    fails: bool = False


class Trials:
    """Runs settings on one clip and its copies, many at a time and none twice."""

    def __init__(
        self, setup: Setup, excerpt: Excerpt, symptom: Symptom, expected: Expected, copies: int
    ) -> None:
        self.setup, self.excerpt, self.symptom, self.expected = setup, excerpt, symptom, expected
        self.clip, self.usual = excerpt.audio, copies
        self.copies: list[Audio] = []  # delayed
        self.twins: list[Audio] = []  # with faint noise alone; drawn only on a knife edge
        self.counted: Callable[[int], object] = lambda count: None  # told of each batch of trials
        self.hearing: Hearing | None = None  # of the clip; its copies sound the same
        self.limit = 0.0  # the amount of the symptom above which a run fails
        # Whose kernels, real or emulated, compute each format but float32.
        self.owners: dict[str, Setup] = {}
        self._known: dict[tuple[Settings, Audio], Trial] = {}
        self._supported: dict[str, Hearing | None] = {}

    def draw(self, count: int) -> None:
        """Makes copies until there are so many."""
        self.copies += [perturbed(self.clip, index + 1) for index in range(len(self.copies), count)]

    def draw_twins(self) -> None:
        count = min(self.usual, FIRST)
        self.twins = self.twins or [
            perturbed(self.clip, n + 1, delayed=False) for n in range(count)
        ]

    def listen(self, run: Trace) -> None:
        """Hears the clip. `run` is of the whole recording, and says which language to expect."""
        text = Trace((Segment(None, None, self.excerpt.part_of(run).text),))
        model = str(self.setup.model)
        self.hearing = with_hearing(text, self.clip, self.reference, model, run.language).hearing

    @property
    def most_copies(self) -> int:
        """A user who asks for too few to rule out chance gets no more."""
        return self.usual if self.usual < FIRST else 2 * self.usual

    def heard(self, run: Trace, support: bool = False) -> Trace:
        """`run` with the clip's hearing. `support` also scores the words that are not in that."""
        run = replace(run, hearing=self.hearing)
        if self.hearing is None or not support:
            return run
        if run.text not in self._supported:
            self._supported[run.text] = with_support(run, self.clip, self.reference).hearing
        return replace(run, hearing=self._supported[run.text])

    def shows(self, run: Trace) -> bool:
        """Whether a run of the clip, or of a copy, counts as failing."""
        heard = self.heard(run, self.symptom.reads_support)
        return self.symptom.amount(heard, self.expected) > self.limit

    @property
    def reference(self) -> ReferenceDecoder:
        from workbench.decoding.reference import reference_for

        return reference_for(self.setup.checkpoint, self.setup.device)

    def run(self, wanted: Iterable[tuple[Settings, Audio]], *, whole: bool = False) -> list[Trial]:
        """Unless `whole` is set, a run stops as soon as it is certain to fail."""
        wanted, known = list(wanted), self._known
        new = [w for w in dict.fromkeys(wanted) if w not in known or (whole and not known[w].whole)]
        self._decode(new, None if whole else self.symptom.settled)
        # What the tokens settled can still miss the text, if its window is dropped or heard again.
        self._decode([w for w in new if not (known[w].fails or known[w].whole)], None)
        if new:
            self.counted(len(new))
        return [known[each] for each in wanted]

    def on_clip(self, settings: Settings, *, whole: bool = False) -> Trial:
        return self.run([(settings, self.clip)], whole=whole)[0]

    def fails(self, *settings: Settings) -> list[bool]:
        return [trial.fails for trial in self.run((s, self.clip) for s in settings)]

    def on_copies(self, settings: Sequence[Settings], copies: Sequence[Audio]) -> list[list[Trial]]:
        """For each of `settings`, a trial on each of `copies`. Each copy has a seed of its own."""
        done = self.run((self._reseeded(s, copy), copy) for copy in copies for s in settings)
        return [done[index :: len(settings)] for index in range(len(settings))]

    def _reseeded(self, settings: Settings, copy: Audio) -> Settings:
        seed = (self.twins if copy in self.twins else self.copies).index(copy) + 1
        return settings.replace(seed=seed) if settings.applies("seed") else settings

    def over_seeds(self, *settings: Settings) -> list[list[Trial]]:
        seeds = range(min(self.usual, _SEEDS))
        done = self.run((s.replace(seed=seed), self.clip) for seed in seeds for s in settings)
        return [done[index :: len(settings)] for index in range(len(settings))]

    def evidence(self, settings: Settings) -> str:
        """Where the results for these settings come from."""
        owner = self.owners.get(settings.compute_type)
        if owner and owner.engine.kernels:
            return f"measured on {owner.engine.kernels}"
        return "emulated"

    def _decode(self, wanted: Sequence[tuple[Settings, Audio]], settled: Settled | None) -> None:
        own, steps = {self.clip, *self.copies, *self.twins}, self.symptom.reads_steps
        runs = []
        for settings, audio in wanted:
            setup = self.owners.get(settings.compute_type, self.setup)
            local = self.excerpt.localised(settings) if audio in own else settings
            runs.append((setup.emulating(local), audio))
        done = run_all(runs, steps=steps, settled=settled, own_kernels=True)
        for key, decoding in zip(wanted, done, strict=True):
            trace, fails = decoding.trace, key[1] in own and self.shows(decoding.trace)
            if not steps:  # hundreds of spectrograms that nobody will see
                trace = replace(trace, windows=tuple(replace(w, mel=None) for w in trace.windows))
            self._known[key] = Trial(trace, decoding.rows, fails)


def first_attempt(settings: Settings) -> Settings:
    return settings.replace(temperature=settings.temperature[:1])


@dataclass(frozen=True)
class RunUnderTest:
    """One of the two runs: what its engine can take, and how that is run for real."""

    name: str  # "A" is the bad run and "B" the good one
    run: Trace
    setup: Setup
    settings: Settings  # that stand for it in experiments, which can be at another precision

    def adjustment(self, variant: Settings) -> Adjustment:
        """The same change, made to the settings that really ran."""
        names = changed(self.settings, variant)
        return Adjustment(self.setup, given(self.setup.settings, variant, names))

    def supports(self, variant: Settings) -> bool:
        return self.adjustment(variant).refusal is None

    def is_changed_by(self, variant: Settings) -> bool:
        """Not if it only frees a language that was detected, and fixed for the experiments."""
        return bool(self.adjustment(variant).names)

    @property
    def present(self) -> bool:
        """Whether the real engine may be run."""
        return self.setup.engine.can_run(self.setup.options, self.setup.profile)

    def for_real(self, variant: Settings, excerpt: Excerpt, replay: bool = False) -> Trace:
        engine = self.setup.engine
        settings = excerpt.localised(self.adjustment(variant).after)
        if excerpt.start and settings.language is None and not settings.multilingual:
            settings = settings.replace(language=variant.language)  # as detected at the start
        options = {k: v for k, v in self.setup.options.items() if k in engine.extras}
        options |= self.setup.options_for(settings)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the run itself has raised them
            setup = replace(self.setup.with_options(options), emulate=False).in_nearest_precision()
            return run_setup(setup, excerpt.audio, replay=replay, listen=False)
