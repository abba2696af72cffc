"""Fixes: each one run, judged, priced, and written for the user's engine."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.analysis.symptoms import SYMPTOMS, findings_of
from workbench.audio import Audio, read_audio
from workbench.backends.base import Route
from workbench.clips import FOLDER, bundled
from workbench.experiments.causes import changed
from workbench.experiments.explain.result import Count, Fix
from workbench.experiments.explain.side import Side
from workbench.experiments.explain.trials import Trial, Trials
from workbench.experiments.explain.wording import GUARD, GUARD_HOW, JUDGEMENTS
from workbench.settings import Settings, spell
from workbench.standalone import loop_guard
from workbench.text.scoring import error_counts
from workbench.traces import Evidence, Trace

_ORDINARY, _REPEATS = ("one-talker",), "real-repeats"


@dataclass(frozen=True)
class ControlClip:
    audio: Audio
    text: str | None  # None: what the good run's settings, or else the bad one's, give
    language: str | None = None  # None: the bad run's


def bundled_controls() -> tuple[list[ControlClip], ControlClip]:
    """The ordinary clips, and the one in which words really repeat."""
    with (FOLDER / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        rows = {row["path"]: row for row in csv.DictReader(stream, delimiter="\t")}

    def clip(name: str) -> ControlClip:
        row = rows[bundled(name).name]
        return ControlClip(read_audio(bundled(name)), row["text"], row["language"])

    return [clip(name) for name in _ORDINARY], clip(_REPEATS)


def variant(settings: Settings, clip: ControlClip) -> tuple[Settings, Audio]:
    """A prefix or a list of clips belongs to the failing recording alone."""
    language = clip.language or settings.language
    return settings.replace(prefix=None, clip_timestamps=(), language=language), clip.audio


def harms(
    trials: Trials,
    before: Settings,
    trusted: Settings,
    changes: Sequence[Settings],
    groups: Sequence[Sequence[ControlClip]],
) -> list[list[float | None]]:
    """For each change and group of clips, how many points the error rate rises."""

    def text(settings: Settings, clip: ControlClip) -> str:
        return trials.run([variant(settings, clip)], whole=True)[0].trace.text

    def rate(settings: Settings, clips: Sequence[ControlClip]) -> float | None:
        counts = [
            error_counts(
                text(trusted, clip) if clip.text is None else clip.text,
                text(settings, clip),
                clip.language or before.language,
                fold_chinese=True,
            )
            for clip in clips
        ]
        length = sum(count.length for count in counts)
        return 100 * sum(count.total for count in counts) / length if length else None

    trials.run(
        (variant(s, clip) for clips in groups for clip in clips for s in (before, *changes)),
        whole=True,
    )

    def rise(change: Settings, clips: Sequence[ControlClip]) -> float | None:
        old, new = rate(before, clips), rate(change, clips)
        return None if old is None or new is None else round(new - old, 1)

    return [[rise(change, clips) for clips in groups] for change in changes]


_COPIES = 4  # of the failing ones, for each fix


class FixSearch:
    def __init__(
        self, side: Side, trials: Trials, failing: Sequence[Audio], expected: str | None
    ) -> None:
        """`expected` is the good run's text."""
        self.side, self.trials, self.expected = side, trials, expected
        self.failing = failing[:_COPIES]
        self.broken = trials.on_clip(side.settings, whole=True)

    def tried(self, candidates: Sequence[Settings]) -> dict[Settings, Fix]:
        """Each candidate that the engine supports, run on the clip; the cures on copies too."""
        trials, side = self.trials, self.side
        usable = [
            s for s in dict.fromkeys(candidates) if changed(side.settings, s) and side.supports(s)
        ]
        outcomes = dict(zip(usable, trials.run((s, trials.clip) for s in usable), strict=True))
        fixes = {settings: self._fix(settings, outcome) for settings, outcome in outcomes.items()}
        cures = [settings for settings, fix in fixes.items() if fix.outcome == "cure"]
        for settings, on_copies in zip(cures, trials.on_copies(cures, self.failing), strict=True):
            fixes[settings] = replace(
                fixes[settings], cures=self._cured(on_copies) if on_copies else None
            )
        return fixes

    def assess(self, fixed: Trial, probe: bool = True) -> tuple[str, str]:
        """ "cure", "mask" or "fails", and why. `probe` may ask what the text owes to the audio."""
        symptom, run, broken, words = (
            self.trials.symptom,
            fixed.trace,
            self.broken.trace,
            JUDGEMENTS,
        )
        if fixed.fails:
            return "fails", words["fails"].format(state=symptom.state)
        if not run.text:
            silent = self.expected == "" or symptom.unspoken
            return ("cure", words["silent"]) if silent else ("mask", words["empty"])
        if hidden := symptom.mask(run, broken, lambda: self._dependence(run) if probe else None):
            return "mask", hidden
        before = {finding.kind for finding in findings_of(broken)}
        for finding in findings_of(run):
            if finding.harms_text and finding.kind not in (*before, "no-speech"):
                return "mask", words["instead"].format(state=SYMPTOMS[finding.kind].state)
        # The good run's text can hold inventions of its own, so little of it is insisted on.
        length, known = len(run.text), len(self.expected or "")
        if length < known / 4:
            return "mask", words["lost"].format(length=length, known=known)
        gone = words.get(f"{symptom.kind} gone", words["gone"])
        return "cure", gone + words["short"] * (2 * length < known)

    def _dependence(self, run: Trace) -> np.ndarray | None:
        if len(run.windows) != 1 or run.settings is None:
            return None
        reference = self.trials.reference
        request = next(reference.transcription(self.trials.clip, run.settings).requests())
        return reference.steps(request, run.tokens, Evidence.EMULATED, True).audio_dependence

    def _cured(self, outcomes: Sequence[Trial]) -> Count:
        verdicts = [self.assess(o, probe=False)[0] for o in outcomes]
        return Count(verdicts.count("cure"), len(verdicts))

    def _fix(self, settings: Settings, outcome: Trial) -> Fix:
        side, backend = self.side, self.side.setup.engine
        verdict, reason = self.assess(outcome)
        options, change = side.options(settings), side.change(settings)
        return Fix(
            name=", ".join(f"{name}={spell(value)}" for name, value in options.items()),
            settings=options,
            outcome=verdict,
            judgement=reason,
            text=outcome.trace.text,
            cures=None,
            route=str(side.route(settings)),
            how=tuple(
                f"{name}: {backend.support(name, side.setup.profile).how}" for name in options
            ),
            rebuild=backend.needs_rebuild(change),
            cost=round(outcome.rows / self.broken.rows, 2) if outcome.whole else None,
            harm=None,
            harm_to_repeats=None,
            snippet=backend.snippet(change) if verdict == "cure" else None,
            evidence=self.trials.evidence(settings),
        )

    def priced(
        self, fixes: dict[Settings, Fix], trusted: Settings, others: Sequence[ControlClip]
    ) -> list[Fix]:
        """The fixes, with the harm that each cure does to other clips."""
        cures = [settings for settings, fix in fixes.items() if fix.outcome == "cure"]
        ordinary, repeats = bundled_controls()
        groups = (others or ordinary, [repeats])
        rises = harms(self.trials, self.side.settings, trusted, cures, groups) if cures else []
        for settings, (harm, to_repeats) in zip(cures, rises, strict=True):
            fixes[settings] = replace(fixes[settings], harm=harm, harm_to_repeats=to_repeats)
        return list(fixes.values()) + self._guard(groups)

    def _guard(self, groups: Sequence[Sequence[ControlClip]]) -> list[Fix]:
        """The loop guard as a fix, if the engine takes it and it sees this loop."""
        trials, before = self.trials, self.side.settings
        snippet = self.side.setup.engine.guard(self.side.change(before))
        if not trials.symptom.guarded or not snippet or not _guard_sees(self.broken):
            return []
        retries = [before.replace(**retry) for retry in loop_guard.RETRIES]

        def guarded(audio: Audio) -> tuple[Settings, Trial, int]:
            (outcome,) = trials.run([(before, audio)], whole=audio is trials.clip)
            settings, rows = before, outcome.rows
            for retry in retries if outcome.fails else ():
                (again,) = trials.run([(retry, audio)], whole=True)
                rows += again.rows
                capped = _capped(again)
                if not _guard_sees(again) and (settings is before or not capped):
                    settings, outcome = retry, again
                    if not capped:
                        break
            return settings, outcome, rows

        trials.run(
            ((retry, audio) for audio in (trials.clip, *self.failing) for retry in retries),
            whole=True,
        )
        settings, outcome, rows = guarded(trials.clip)
        plain = [trials.run((variant(before, c) for c in clips), whole=True) for clips in groups]
        untouched = [not any(map(_guard_sees, outcomes)) for outcomes in plain]
        fix = replace(
            self._fix(settings, outcome),
            name=GUARD,
            cures=self._cured([guarded(copy)[1] for copy in self.failing])
            if self.failing
            else None,
            route=str(Route.HOST),
            how=(GUARD_HOW,),
            cost=round(rows / self.broken.rows, 2),
            harm=0.0 if untouched[0] else None,
            harm_to_repeats=0.0 if untouched[1] else None,
            snippet=snippet,
        )
        return [fix]


def _capped(outcome: Trial) -> bool:
    return any(attempt.stop == "cap" for _, _, attempt in outcome.trace.kept())


def _guard_sees(outcome: Trial) -> bool:
    return any(loop_guard.find_loop(a.tokens, a.stop == "cap") for _, _, a in outcome.trace.kept())


def ranked(fixes: Sequence[Fix], cause: Sequence[str]) -> list[Fix]:
    """Reliable before lucky; then harmless, with no rebuild, aimed at the cause, easy and cheap."""

    def merit(fix: Fix) -> tuple[object, ...]:
        reliable = fix.cures is None or fix.cures.share >= 0.75
        harm = sum(max(0, points or 0) for points in (fix.harm, fix.harm_to_repeats))
        aimed = fix.name == GUARD or (bool(cause) and set(fix.settings) <= set(cause))
        route = list(Route).index(Route(fix.route))
        sampled = "temperature" in fix.settings
        return not reliable, harm, bool(fix.rebuild), sampled, not aimed, route, fix.cost or 0

    return sorted((fix for fix in fixes if fix.outcome == "cure"), key=merit)
