"""Fixes: each one run, judged, priced, and written for the user's engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from workbench.audio import Audio
from workbench.backends.declaration import Route
from workbench.experiments.explaining.explanation import Count, Fix
from workbench.experiments.explaining.judging import judge
from workbench.experiments.explaining.lab import Outcome, evidence_of
from workbench.experiments.explaining.pricing import Bystander, bundled_bystanders, harms, variant
from workbench.experiments.explaining.target import Target
from workbench.settings import Settings, spell
from workbench.standalone import loop_guard

GUARD = "the loop guard"
_COPIES = 4  # of the failing ones, for each fix


class Fixing:
    def __init__(self, target: Target, failing: Sequence[Audio], expected: str | None) -> None:
        self.target, self.lab, self.expected = target, target.lab, expected
        self.failing = failing[:_COPIES]
        (self.broken,) = self.lab.run([(target.settings, self.lab.clip)], whole=True)

    def tried(self, candidates: Sequence[Settings]) -> dict[Settings, Fix]:
        """Each candidate that the engine supports, run on the clip; the cures on copies too."""
        lab, target = self.lab, self.target
        usable = [s for s in dict.fromkeys(candidates) if target.changed(s) and target.supports(s)]
        outcomes = dict(zip(usable, lab.run((s, lab.clip) for s in usable), strict=True))
        fixes = {settings: self._fix(settings, outcome) for settings, outcome in outcomes.items()}
        cures = [settings for settings, fix in fixes.items() if fix.outcome == "cure"]
        lab.on_copies(cures, self.failing)  # in one batch
        for settings in cures if self.failing else ():
            on_copies = lab.run((lab.reseeded(settings, copy), copy) for copy in self.failing)
            fixes[settings] = replace(fixes[settings], cures=self._cured(on_copies))
        return fixes

    def _cured(self, outcomes: Sequence[Outcome]) -> Count:
        verdicts = [
            judge(self.lab, o, self.broken, self.expected, probe=False)[0] for o in outcomes
        ]
        return Count(verdicts.count("cure"), len(verdicts))

    def _fix(self, settings: Settings, outcome: Outcome) -> Fix:
        target, backend = self.target, self.target.backend
        verdict, reason = judge(self.lab, outcome, self.broken, self.expected)
        options, change = target.options(settings), target.change(settings)
        return Fix(
            name=", ".join(f"{name}={spell(value)}" for name, value in options.items()),
            settings=options,
            outcome=verdict,
            judgement=reason,
            text=outcome.trace.text,
            cures=None,
            route=str(target.route(settings)),
            how=tuple(f"{name}: {backend.support(name, target.profile).how}" for name in options),
            rebuild=backend.needs_rebuild(change),
            cost=round(outcome.rows / self.broken.rows, 2) if outcome.whole else None,
            harm=None,
            harm_to_repeats=None,
            snippet=backend.snippet(change) if verdict == "cure" else None,
            evidence=evidence_of(settings),
        )

    def priced(
        self, fixes: dict[Settings, Fix], trusted: Settings, others: Sequence[Bystander]
    ) -> list[Fix]:
        """The fixes, with the harm that each cure does to other clips."""
        cures = [settings for settings, fix in fixes.items() if fix.outcome == "cure"]
        ordinary, repeats = bundled_bystanders()
        groups = (others or ordinary, [repeats])
        rises = harms(self.lab, self.target.settings, trusted, cures, groups) if cures else []
        for settings, (harm, to_repeats) in zip(cures, rises, strict=True):
            fixes[settings] = replace(fixes[settings], harm=harm, harm_to_repeats=to_repeats)
        return list(fixes.values()) + self._guard(groups)

    def _guard(self, groups: Sequence[Sequence[Bystander]]) -> list[Fix]:
        """The loop guard as a fix, if the engine takes it and it sees this loop."""
        lab, before = self.lab, self.target.settings
        snippet = self.target.backend.guard(self.target.change(before))
        if lab.symptom.kind != "loop" or not snippet or not _guard_sees(self.broken):
            return []
        retries = [before.replace(**retry) for retry in loop_guard.RETRIES]

        def guarded(audio: Audio) -> tuple[Settings, Outcome, int]:
            (outcome,) = lab.run([(before, audio)], whole=audio is lab.clip)
            settings, rows = before, outcome.rows
            for retry in retries if outcome.fails else ():
                (again,) = lab.run([(retry, audio)], whole=True)
                rows += again.rows
                capped = _capped(again)
                if not _guard_sees(again) and (settings is before or not capped):
                    settings, outcome = retry, again
                    if not capped:
                        break
            return settings, outcome, rows

        lab.run(
            ((retry, audio) for audio in (lab.clip, *self.failing) for retry in retries), whole=True
        )
        settings, outcome, rows = guarded(lab.clip)
        plain = [lab.run((variant(before, c) for c in clips), whole=True) for clips in groups]
        untouched = [not any(map(_guard_sees, outcomes)) for outcomes in plain]
        fix = replace(
            self._fix(settings, outcome),
            name=GUARD,
            cures=self._cured([guarded(copy)[1] for copy in self.failing])
            if self.failing
            else None,
            route=str(Route.HOST),
            how=("One file around your `generate` call. It decodes only the looping items again.",),
            cost=round(rows / self.broken.rows, 2),
            harm=0.0 if untouched[0] else None,
            harm_to_repeats=0.0 if untouched[1] else None,
            snippet=snippet,
        )
        return [fix]


def _capped(outcome: Outcome) -> bool:
    return any(attempt.stop == "cap" for _, _, attempt in outcome.trace.kept())


def _guard_sees(outcome: Outcome) -> bool:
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
