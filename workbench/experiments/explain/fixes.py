"""The search for fixes: each change is run on the clip, and those that cure it are ranked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from workbench.analysis.symptoms import SYMPTOMS
from workbench.backends.base import Route
from workbench.experiments.explain.judging import BY_LUCK, CLOSE, Judge
from workbench.experiments.explain.result import Fix
from workbench.experiments.explain.search import applied
from workbench.experiments.explain.trials import RunUnderTest, Trial
from workbench.experiments.explain.verdict import MOST, is_nudge
from workbench.settings import Settings
from workbench.settings.privacy import assignments

_MOST_SHOWN = 3
_PENALTIES = {"repetition_penalty", "no_repeat_ngram_size", "presence_penalty", "frequency_penalty"}
_REPEATS = 0.5  # the weight of harm to repeats, which most speech has none of


class FixSearch:
    def __init__(self, side: RunUnderTest, judge: Judge) -> None:
        self.side, self.judge, self.trials = side, judge, judge.trials
        self.found: dict[Settings, Fix] = {}
        self.guards: list[Fix] = []
        self.priced: set[Settings] = set()

    @property
    def all(self) -> list[Fix]:
        return [*self.found.values(), *self.guards]

    def settings_of(self, fix: Fix) -> Settings:
        """Those with which the experiments ran it. For the loop guard, those of its retry."""
        if fix.on_retry:
            return self.side.settings.replace(**fix.settings)
        return next(settings for settings, each in self.found.items() if each is fix)

    def update(self, fix: Fix, **changes: Any) -> Fix:
        new = replace(fix, **changes)
        if fix.on_retry:
            self.guards = [new]
        else:
            self.found[self.settings_of(fix)] = new
        return new

    def tried(self, candidates: Iterable[Settings]) -> list[Settings]:
        """Runs each candidate that the engine supports on the clip. Returns those that cure it."""
        trials, side = self.trials, self.side
        usable = [
            s for s in dict.fromkeys(candidates) if side.is_changed_by(s) and side.supports(s)
        ]
        new = [settings for settings in usable if settings not in self.found]
        for settings, outcome in zip(new, trials.run((s, trials.clip) for s in new), strict=True):
            self.found[settings] = self.described(settings, outcome)
        return [settings for settings in usable if self.found[settings].outcome == "cure"]

    def best_of(self, cures: Sequence[Settings]) -> list[Settings]:
        """Those whose text is about as right as that of any of them."""
        behind = _behind([self.found[settings].error_rate or 0 for settings in cures])
        return [settings for settings, steps in zip(cures, behind, strict=True) if not steps]

    def completed(self) -> list[Settings]:
        """If every try leaves a fault, the best one with that fault's remedies too."""
        if any(fix.outcome == "cure" and not fix.remains for fix in self.found.values()):
            return []
        old = self.judge.yardstick.right(self.judge.broken.trace.text)

        def helps(fix: Fix) -> bool:
            return fix.outcome == "cure" or bool(old and fix.right and fix.right.hits > old.hits)

        better = [
            (fix.right.hits if fix.right else 0, -(fix.error_rate or 0), -index, settings)
            for index, (settings, fix) in enumerate(self.found.items())
            if fix.remains and helps(fix)
        ]
        if not better:
            return []
        settings = max(better)[-1]
        run = self.trials.heard(self.trials.on_clip(settings).trace)
        kinds = self.found[settings].remains
        more = (r for kind in kinds for r in SYMPTOMS[kind].remedies_for(run, None))
        return self.tried(applied(settings, more))

    def set_aside_nudges(self, cause: Sequence[str]) -> None:
        """On a knife edge, another padding or precision is one more throw of the dice."""
        for settings, fix in self.found.items():
            nudges = all(is_nudge(name) and name not in cause for name in fix.settings)
            if fix.outcome == "cure" and nudges:
                self.found[settings] = replace(fix, outcome="mask", judgement=BY_LUCK)

    def described(self, settings: Settings, outcome: Trial) -> Fix:
        """What the clip gave with these settings, and how the user's engine gets them."""
        judge, adjustment = self.judge, self.side.adjustment(settings)
        verdict, reason = judge.assess(outcome)
        fix = Fix(
            name=assignments(adjustment.values),
            settings=adjustment.values,
            outcome=verdict,
            judgement=reason,
            text=outcome.trace.text,
            cures=None,
            route=str(adjustment.route),
            how=adjustment.how if verdict == "cure" else (),
            rebuild=adjustment.rebuild,
            cost=None,
            harm=None,
            harm_to_repeats=None,
            snippet=adjustment.snippet if verdict == "cure" else None,
            evidence=self.trials.evidence(settings),
        )
        if not outcome.whole:
            return fix
        return replace(
            judge.scored(fix, outcome.trace.text),
            cost=round(outcome.rows / judge.broken.rows, 2),
            remains=judge.kinds(outcome.trace, support=not outcome.fails),
        )


def _behind(costs: Sequence[float]) -> list[int]:
    """How far each is behind the best of them, in steps that one clip can tell."""
    return [int((cost - min(costs)) / CLOSE) for cost in costs]


def _cost(fix: Fix) -> float:
    """The error rate that it leaves on this clip, and that it adds elsewhere."""
    harm, to_repeats = (max(0, points or 0) / 100 for points in (fix.harm, fix.harm_to_repeats))
    return (fix.error_rate or 0) + harm + _REPEATS * to_repeats


def ranked(fixes: Iterable[Fix], cause: Sequence[str], hopeful: bool = False) -> list[Fix]:
    """The cures, best first. Unless `hopeful`, those that were not tried on copies come later."""
    cures = [fix for fix in fixes if fix.outcome == "cure"]
    tested = not hopeful and any(fix.cures for fix in cures)

    def merit(pair: tuple[Fix, int]) -> tuple[object, ...]:
        fix, behind = pair
        lucky = fix.cures is not None and fix.cures.share < MOST
        aimed = fix.on_retry or (bool(cause) and set(fix.settings) <= set(cause))
        route = list(Route).index(Route(fix.route))
        ease = not aimed, bool(fix.rebuild), "temperature" in fix.settings, route
        untested = tested and not fix.cures
        harms = bool(
            fix.whole and fix.whole.worse and (fix.whole.after or 0) > (fix.whole.before or 0)
        )
        return (
            harms,
            fix.whole is None,
            lucky,
            untested,
            behind,
            bool(fix.remains),
            *ease,
            _cost(fix),
            round(fix.cost or 0),
        )

    pairs = zip(cures, _behind(list(map(_cost, cures))), strict=True)
    return [fix for fix, _ in sorted(pairs, key=merit)]


def shortlist(fixes: Iterable[Fix], cause: Sequence[str], hopeful: bool = False) -> list[Fix]:
    """The best few cures, each another idea."""
    cures, chosen = ranked(fixes, cause, hopeful), list[Fix]()
    for fix in cures:
        is_new = not any(_idea(fix) & _idea(other) for other in chosen)
        if is_new and not any(_adds_nothing(fix, other) for other in cures):
            chosen.append(fix)
    return chosen[:_MOST_SHOWN]


def fights_repeats(fix: Fix) -> bool:
    """Whether it bans or penalises repeats, which people also make."""
    plain = Settings()
    return any(fix.settings[name] != getattr(plain, name) for name in _PENALTIES & {*fix.settings})


def _idea(fix: Fix) -> set[str]:
    if fix.on_retry:
        return {"the guard"}
    return {*fix.settings, *(_PENALTIES if fights_repeats(fix) else ())}


def _adds_nothing(fix: Fix, other: Fix) -> bool:
    """Whether `fix` is `other` with more settings, and no better for them."""
    if fix.on_retry or other.on_retry or len(fix.settings) <= len(other.settings):
        return False
    if any(
        name not in fix.settings or fix.settings[name] != v for name, v in other.settings.items()
    ):
        return False
    if fix.whole and other.whole:
        ends_more = len(fix.whole.left) < len(other.whole.left)
    else:
        ends_more = len(fix.remains) < len(other.remains)
    return not ends_more and (other.error_rate or 0) - (fix.error_rate or 0) < CLOSE
