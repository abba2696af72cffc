"""What a fix costs: how often it fails on copies of the clip, and its harm to other audio."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from workbench.analysis.symptoms import findings_of
from workbench.audio import BUNDLED_FOLDER, RATE, Audio, bundled, read_audio
from workbench.backends.base import Route
from workbench.experiments.explain.fixes import FixSearch, ranked
from workbench.experiments.explain.result import Fix
from workbench.experiments.explain.trials import Excerpt, Trial, Trials
from workbench.sentences import Sentence
from workbench.settings import DECLARATIONS, Settings
from workbench.standalone import loop_guard
from workbench.text.scoring import error_counts
from workbench.traces import Trace

_REFRAIN = "We moved the meeting to the small room.", 4.1, 6.3  # and where one-talker says it
_OPENING = "The ferry leaves the harbour at seven,", 0.0, 2.25
_MIDDLE = "and it never waits for anyone.", 2.4, 4.05
_OWN_WINDOWS = 2
_COPIES = 4  # of the failing ones, for each fix
_LEADING = 2  # fixes that are tried on copies and priced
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


def ordinary(others: Sequence[ControlClip], bad: Trace, audio: Audio, excerpt: Excerpt) -> Controls:
    """The user's own audio. Failing that, a bundled clip, if it is in the same language."""
    if others:
        return Controls(tuple(others), "your other recordings")
    if excerpt.window is not None:
        flagged = {finding.window for finding in findings_of(bad)}
        end = excerpt.start + excerpt.audio.seconds
        fine = [
            audio.samples[round(window.start * RATE) : round(window.end * RATE)]
            for index, window, attempt in bad.kept()
            if index not in flagged and attempt.tokens
            if window.end <= excerpt.start or window.start >= end
        ]
        if clips := tuple(ControlClip(Audio(samples), None) for samples in fine[:_OWN_WINDOWS]):
            return Controls(clips, "other parts of this recording")
    passages = bad.hearing.passages if bad.hearing else ()
    spoken = next((p.language for p in passages if p.clear and p.language), bad.language)
    if (spoken or "en") != "en":
        return Controls()
    return Controls((_bundled("one-talker"),), "bundled English speech")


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
    return Controls((clip,), "English that repeats words and a phrase")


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
    """Tries the cures that can lead on copies, and measures their harm to other audio."""
    trials, found, before = fixes.trials, fixes.found, fixes.side.settings
    failing = failing[:_COPIES]
    fixes.guards = _guard(fixes, failing, ordinary)
    cures = [settings for settings, fix in found.items() if fix.outcome == "cure"]

    def price_repeats(some: Sequence[Settings]) -> None:
        for each, rise in zip(some, harms(trials, before, trusted, some, repeats()), strict=True):
            title = repeats().title
            found[each] = replace(found[each], harm_to_repeats=rise, harm_to_repeats_on=title)

    # Rules share the one encoding of that clip, so they are priced wherever they stand.
    price_repeats([settings for settings in cures if _is_rule(found[settings])])
    while True:  # a price can only lower a fix, so one that is behind without it stays there
        leading = ranked(fixes.all, cause, hopeful=True)[:_LEADING]
        if not (some := [s for s in cures if any(found[s] is fix for fix in leading)]):
            return
        rises = harms(trials, before, trusted, some, ordinary)
        for each, rise, done in zip(some, rises, trials.on_copies(some, failing), strict=True):
            cured = fixes.judge.cured(done)
            found[each] = replace(found[each], cures=cured, harm=rise, harm_on=ordinary.title)
        price_repeats(some)
        cures = [settings for settings in cures if settings not in some]


def _is_rule(fix: Fix) -> bool:
    return all(DECLARATIONS[name].group == "rules" for name in fix.settings)


def _guard(fixes: FixSearch, failing: Sequence[Audio], ordinary: Controls) -> list[Fix]:
    """The loop guard as a fix, if the engine takes it and it sees this loop."""
    trials, side, broken = fixes.trials, fixes.side, fixes.judge.broken
    snippet = side.setup.engine.guard(side.adjustment(side.settings).change)
    if not trials.symptom.guarded or not snippet or not _guard_sees(broken):
        return []

    def harm(controls: Controls) -> float | None:
        """It leaves alone whatever it sees no loop in."""
        (plain,) = decoded(trials, [side.settings], controls)
        return 0.0 if plain and not any(map(_guard_sees, plain)) else None

    first_retry = side.settings.replace(**loop_guard.RETRIES[0])
    trials.run(((first_retry, audio) for audio in (trials.clip, *failing)), whole=True)
    settings, outcome, rows = _guarded(trials, side.settings, trials.clip)
    fix = replace(
        fixes.described(settings, outcome),
        name=_GUARD,
        cures=fixes.judge.cured([_guarded(trials, side.settings, copy)[1] for copy in failing]),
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
    return [fix]


def _guarded(trials: Trials, before: Settings, audio: Audio) -> tuple[Settings, Trial, int]:
    """The settings whose text the guard keeps, that run, and the rows that all its runs cost."""
    (outcome,) = trials.run([(before, audio)], whole=audio is trials.clip)
    settings, rows = before, outcome.rows
    for changes in loop_guard.RETRIES if outcome.fails else ():
        retry = before.replace(**changes)
        (again,) = trials.run([(retry, audio)], whole=True)
        rows += again.rows
        if not _guard_sees(again) and (settings is before or not _capped(again)):
            settings, outcome = retry, again
            if not _capped(again):
                break
    return settings, outcome, rows


def _capped(outcome: Trial) -> bool:
    return any(attempt.stop == "cap" for _, _, attempt in outcome.trace.kept())


def _guard_sees(outcome: Trial) -> bool:
    return any(loop_guard.find_loop(a.tokens, a.stop == "cap") for _, _, a in outcome.trace.kept())
