"""What a fix costs: how often it fails on copies of the clip, and its harm to other audio."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from workbench.audio import BUNDLED_FOLDER, RATE, Audio, bundled, read_audio
from workbench.backends.base import Route
from workbench.experiments.explain.fixes import FixSearch, fights_repeats, shortlist
from workbench.experiments.explain.result import Fix
from workbench.experiments.explain.trials import Excerpt, Trial, Trials
from workbench.sentences import Sentence
from workbench.settings import Settings
from workbench.standalone import loop_guard
from workbench.text.scoring import error_counts
from workbench.traces import Trace

_REFRAIN = "We moved the meeting to the small room.", 4.1, 6.3  # and where one-talker says it
_OPENING = "The ferry leaves the harbour at seven,", 0.0, 2.25
_MIDDLE = "and it never waits for anyone.", 2.4, 4.05
_COPIES = 4  # of the failing ones, for each fix
_UNRELIABLE = "It works on the clip, but on only {cures} slightly altered copies that fail."
_GUARD = Sentence("the loop guard")
_GUARD_HOW = "The guard is one file around your `generate` call. It decodes again only what loops."


@dataclass(frozen=True)
class ControlClip:
    audio: Audio
    text: str | None  # None: what the good run's settings, or else the bad one's, give
    language: str | None = None  # None: the bad run's


@dataclass(frozen=True)
class Controls:
    clips: tuple[ControlClip, ...] = ()
    what: str = ""

    @property
    def title(self) -> str | None:
        seconds = sum(clip.audio.seconds for clip in self.clips)
        return f"{seconds:.0f} s of {self.what}" if self.clips else None


def ordinary(others: Sequence[ControlClip]) -> Controls:
    """Only the user's own audio can tell what a fix does to theirs."""
    return Controls(tuple(others), "your other recordings")


@cache
def repeats() -> Controls:
    """Words and a whole phrase that are really said again. A penalty acts alike in any language."""
    words, talker = _bundled("real-repeats"), _bundled("one-talker").audio.samples
    opening, middle, refrain = (
        (text, np.pad(talker[round(start * RATE) : round(end * RATE)], (0, RATE // 3)))
        for text, start, end in (_OPENING, _MIDDLE, _REFRAIN)
    )
    parts = [opening, refrain, middle, refrain, (words.text or "", words.audio.samples), refrain]
    audio = Audio(np.concatenate([samples for _, samples in parts]))
    clip = ControlClip(audio, " ".join(text for text, _ in parts), words.language)
    return Controls((clip,), "bundled English in which words really repeat")


@cache
def _bundled(name: str) -> ControlClip:
    with (BUNDLED_FOLDER / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        row = next(
            r for r in csv.DictReader(stream, delimiter="\t") if r["path"] == bundled(name).name
        )
    return ControlClip(read_audio(bundled(name)), row["text"], row["language"])


def decoded(trials: Trials, variants: Sequence[Settings], controls: Controls) -> list[list[Trial]]:
    """For each variant, its run of each clip."""

    def on(settings: Settings, clip: ControlClip) -> tuple[Settings, Audio]:
        # A prefix or a list of clips belongs to the failing recording alone.
        language = clip.language or settings.language
        return settings.replace(prefix=None, clip_timestamps=(), language=language), clip.audio

    done = trials.run((on(s, clip) for clip in controls.clips for s in variants), whole=True)
    return [done[index :: len(variants)] for index in range(len(variants))]


def harms(
    trials: Trials,
    before: Settings,
    trusted: Settings,
    changes: Sequence[Settings],
    controls: Controls,
) -> list[float | None]:
    """For each change, how many points the error rate rises."""
    if not changes:
        return []
    untold = any(clip.text is None for clip in controls.clips)
    truth, old, *new = decoded(trials, [trusted if untold else before, before, *changes], controls)

    def rate(runs: Sequence[Trial]) -> float | None:
        counts = [
            error_counts(
                known.trace.text if clip.text is None else clip.text,
                run.trace.text,
                clip.language or before.language,
                fold_chinese=True,
            )
            for clip, known, run in zip(controls.clips, truth, runs, strict=True)
        ]
        length = sum(count.length for count in counts)
        return 100 * sum(count.total for count in counts) / length if length else None

    base = rate(old)
    return [None if base is None else round((rate(runs) or 0) - base, 1) for runs in new]


def price(
    fixes: FixSearch,
    failing: Sequence[Audio],
    cause: Sequence[str],
    trusted: Settings,
    ordinary: Controls,
) -> None:
    """Tries the cures that will be shown on copies, and measures their harm to other audio."""
    trials, before, failing = fixes.trials, fixes.side.settings, failing[:_COPIES]
    while True:  # a price can only lower a fix, so one that is behind without it stays there
        leading = shortlist(fixes.all, cause, hopeful=True)
        some = [fixes.settings_of(fix) for fix in leading if not fix.on_retry]
        if not (some := [each for each in some if each not in fixes.priced]):
            return
        fixes.priced.update(some)
        rises = harms(trials, before, trusted, some, ordinary)
        for each, rise, done in zip(some, rises, trials.on_copies(some, failing), strict=True):
            cures = fixes.judge.cured(done)
            fix = fixes.update(fixes.found[each], cures=cures, harm=rise, harm_on=ordinary.title)
            fixes.found[each] = _unless_unreliable(fix)
        penalties = [each for each in some if fights_repeats(fixes.found[each])]
        if penalties:
            rises = harms(trials, before, trusted, penalties, repeats())
            for each, rise in zip(penalties, rises, strict=True):
                title = repeats().title
                fixes.update(fixes.found[each], harm_to_repeats=rise, harm_to_repeats_on=title)


def _unless_unreliable(fix: Fix) -> Fix:
    if fix.outcome == "cure" and fix.cures and 2 * fix.cures.hits < fix.cures.of:
        return replace(fix, outcome="mask", judgement=Sentence(_UNRELIABLE, cures=fix.cures))
    return fix


def guard(fixes: FixSearch, failing: Sequence[Audio], ordinary: Controls) -> list[Fix]:
    """The loop guard as a fix, if the engine takes it and it sees this loop."""
    trials, side, broken = fixes.trials, fixes.side, fixes.judge.broken
    failing = failing[:_COPIES]
    snippet = side.setup.engine.guard(side.adjustment(side.settings).change)
    if not trials.symptom.guarded or not snippet or not _guard_sees(broken):
        return []

    def harm(controls: Controls) -> float | None:
        """It leaves alone whatever it sees no loop in."""
        (plain,) = decoded(trials, [side.settings], controls)
        return 0.0 if plain and not any(map(_guard_sees, plain)) else None

    first_retry = side.settings.replace(**loop_guard.RETRIES[0])
    trials.run(((first_retry, audio) for audio in (trials.clip, *failing)), whole=True)
    settings, outcome, rows = guarded(trials, side.settings, trials.clip)
    fix = replace(
        fixes.described(settings, outcome),
        name=_GUARD,
        cures=fixes.judge.cured([guarded(trials, side.settings, copy)[1] for copy in failing]),
        route=str(Route.HOST),
        how=(_GUARD_HOW,),
        cost=round(rows / broken.rows, 2),
        harm=harm(ordinary),
        harm_on=ordinary.title,
        harm_to_repeats=harm(repeats()),
        harm_to_repeats_on=repeats().title,
        snippet=snippet,
        on_retry=True,
    )
    return [_unless_unreliable(fix)]


def guarded(trials: Trials, before: Settings, audio: Audio) -> tuple[Settings, Trial, int]:
    """The settings whose text the guard keeps, that run, and the rows that all its runs cost."""
    (outcome,) = trials.run([(before, audio)], whole=audio not in trials.copies)
    settings, rows = before, outcome.rows
    for changes in loop_guard.RETRIES if outcome.fails or _guard_sees(outcome) else ():
        retry = before.replace(**changes)
        (again,) = trials.run([(retry, audio)], whole=True)
        rows += again.rows
        if not _guard_sees(again) and (settings is before or not _capped(again)):
            settings, outcome = retry, again
            if not _capped(again):
                break
    return settings, outcome, rows


def guarded_run(trials: Trials, before: Settings, run: Trace, recording: Audio) -> Trace:
    """`run` as the guard would leave it: each window in which it sees a loop is decoded again."""
    windows, segments = list(run.windows), list(run.segments)
    for index, window, attempt in run.kept():
        if loop_guard.find_loop(attempt.tokens, attempt.stop == "cap"):
            alone = Excerpt.between(window.start, window.end, index, recording, run)
            again = alone.placed(guarded(trials, alone.localised(before), alone.audio)[1].trace)
            windows[index] = again.windows[0]
            segments = [each for each in segments if each.window != index]
            segments += [replace(each, window=index) for each in again.segments]
    segments.sort(key=lambda segment: segment.window or 0)
    return replace(run, windows=tuple(windows), segments=tuple(segments))


def _capped(outcome: Trial) -> bool:
    return any(attempt.stop == "cap" for _, _, attempt in outcome.trace.kept())


def _guard_sees(outcome: Trial) -> bool:
    return any(loop_guard.find_loop(a.tokens, a.stop == "cap") for _, _, a in outcome.trace.kept())
