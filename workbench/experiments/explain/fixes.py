"""Fixes: each one run, judged against the audio, priced, and written for the user's engine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from workbench.analysis.symptoms import SYMPTOMS, findings_of
from workbench.audio import Audio
from workbench.backends.base import Route
from workbench.experiments.causes import changed
from workbench.experiments.explain import prices
from workbench.experiments.explain.judging import Yardstick
from workbench.experiments.explain.result import Count, Fix
from workbench.experiments.explain.search import applied
from workbench.experiments.explain.trials import RunUnderTest, Trial, Trials
from workbench.experiments.explain.verdict import MOST, is_nudge
from workbench.experiments.explain.wording import GUARD, GUARD_HOW, JUDGEMENTS
from workbench.settings import DECLARATIONS, Settings, spell
from workbench.standalone import loop_guard
from workbench.traces import Evidence, Trace

_COPIES = 4  # of the failing ones, for each fix
_LEADING = 2  # fixes that are tried on copies and priced
_CLOSE = 0.1  # error rates that differ by less, on one clip, are as good as each other
_REPEATS = 0.5  # the weight of harm to repeats, which most speech has none of


class FixSearch:
    def __init__(
        self, side: RunUnderTest, trials: Trials, yardstick: Yardstick, expected: str | None
    ) -> None:
        """`expected` is the good run's text."""
        self.side, self.trials, self.yardstick, self.expected = side, trials, yardstick, expected
        self.broken = trials.on_clip(side.settings, whole=True)
        self.before = self._kinds(self.broken.trace)
        self.found: dict[Settings, Fix] = {}
        self.guards: list[Fix] = []

    @property
    def all(self) -> list[Fix]:
        return [*self.found.values(), *self.guards]

    def tried(self, candidates: Iterable[Settings]) -> list[Settings]:
        """Runs each candidate that the engine supports on the clip. Returns those that cure it."""
        trials, side = self.trials, self.side
        usable = [
            s for s in dict.fromkeys(candidates) if changed(side.settings, s) and side.supports(s)
        ]
        new = [settings for settings in usable if settings not in self.found]
        for settings, outcome in zip(new, trials.run((s, trials.clip) for s in new), strict=True):
            self.found[settings] = self._fix(settings, outcome)
        return [settings for settings in usable if self.found[settings].outcome == "cure"]

    def best_of(self, cures: Sequence[Settings]) -> list[Settings]:
        """Those whose text is about as right as that of any of them."""
        behind = _behind([self.found[settings].error_rate or 0 for settings in cures])
        return [settings for settings, steps in zip(cures, behind, strict=True) if not steps]

    def completed(self) -> list[Settings]:
        """If every try leaves a fault, the best one with that fault's remedies too."""
        if any(fix.outcome == "cure" and not fix.remains for fix in self.found.values()):
            return []
        old = self.yardstick.right(self.broken.trace.text)
        better = [
            (fix.right.hits, -(fix.error_rate or 0), -index, settings)
            for index, (settings, fix) in enumerate(self.found.items())
            if old and fix.right and fix.right.hits > old.hits and fix.remains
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
                self.found[settings] = replace(fix, outcome="mask", judgement=JUDGEMENTS["luck"])

    def _kinds(self, run: Trace, support: bool = True) -> tuple[str, ...]:
        """Wrong words are counted apart, since hardly any text has none."""
        found = findings_of(self.trials.heard(run, support), self.trials.expected)
        harmful = (f.kind for f in found if f.harms_text and f.kind != "word-errors")
        return tuple(dict.fromkeys(harmful))

    def assess(self, fixed: Trial, probe: bool = True) -> tuple[str, str]:
        """ "cure", "mask" or "fails", and why. `probe` may ask what the text owes to the audio."""
        symptom, yardstick, words = self.trials.symptom, self.yardstick, JUDGEMENTS
        run, broken = fixed.trace, self.broken.trace
        if fixed.fails:
            return "fails", words["fails"].format(state=symptom.state)
        if not run.text:
            silent = self.expected == "" or (symptom.unspoken and not yardstick.text)
            return ("cure", words["silent"]) if silent else ("mask", words["empty"])
        if hidden := symptom.mask(run, broken, lambda: self._dependence(run) if probe else None):
            return "mask", hidden
        old, new = yardstick.errors(broken.text), yardstick.errors(run.text)
        was, now = yardstick.right(broken.text), yardstick.right(run.text)
        gains = bool(old and new and was and now and new.total < old.total and now.hits > was.hits)
        kinds = self._kinds(run, probe)
        if (others := [kind for kind in kinds if kind not in self.before]) and not gains:
            return "mask", words["instead"].format(state=SYMPTOMS[others[0]].state)
        if was and now and was.share - now.share > 2 * _CLOSE:
            return "mask", words["worse"].format(now=now, was=was.hits, source=yardstick.source)
        if yardstick.text is None and yardstick.is_too_little(run.text):
            return "mask", words["little"].format(seconds=yardstick.voiced)
        # The good run's text can hold inventions of its own, so little of it is insisted on.
        if (length := len(run.text)) < (known := len(self.expected or "")) / 4:
            return "mask", words["lost"].format(length=length, known=known)
        if kinds:
            left = "less" if kinds[0] == symptom.kind else "but"
            return "cure", words[left].format(state=SYMPTOMS[kinds[0]].state)
        return "cure", words["gone"]

    def _dependence(self, run: Trace) -> np.ndarray | None:
        if len(run.windows) != 1 or run.settings is None:
            return None
        reference = self.trials.reference
        request = next(reference.transcription(self.trials.clip, run.settings).requests())
        return reference.steps(request, run.tokens, Evidence.EMULATED, True).audio_dependence

    def _cured(self, outcomes: Sequence[Trial]) -> Count | None:
        verdicts = [self.assess(o, probe=False)[0] for o in outcomes]
        return Count(verdicts.count("cure"), len(verdicts)) if verdicts else None

    def _fix(self, settings: Settings, outcome: Trial) -> Fix:
        side, backend, text = self.side, self.side.setup.engine, outcome.trace.text
        verdict, reason = self.assess(outcome)
        options, change = side.options(settings), side.change(settings)
        errors = self.yardstick.errors(text) if outcome.whole else None
        return Fix(
            name=", ".join(f"{name}={spell(value)}" for name, value in options.items()),
            settings=options,
            outcome=verdict,
            judgement=reason,
            text=text,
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
            right=self.yardstick.right(text) if errors else None,
            error_rate=round(errors.rate or 0, 3) if errors else None,
            judged_against=self.yardstick.source if errors else None,
            remains=self._kinds(outcome.trace, not outcome.fails) if outcome.whole else (),
        )

    def price(
        self,
        failing: Sequence[Audio],
        cause: Sequence[str],
        trusted: Settings,
        ordinary: prices.Controls,
    ) -> None:
        """Tries the cures that can lead on copies, and measures their harm to other audio."""
        trials, found, failing = self.trials, self.found, failing[:_COPIES]
        self.guards = self._guard(failing, ordinary)
        cures = [settings for settings, fix in found.items() if fix.outcome == "cure"]

        def repeats(some: Sequence[Settings]) -> None:
            controls = prices.repeats()
            rises = prices.harms(trials, self.side.settings, trusted, some, controls)
            for each, rise in zip(some, rises, strict=True):
                priced = {"harm_to_repeats": rise, "harm_to_repeats_on": controls.title}
                found[each] = replace(found[each], **priced)  # type: ignore[arg-type]

        # Rules share the one encoding of that clip, so they are priced wherever they stand.
        repeats([settings for settings in cures if _is_rule(found[settings])])
        while True:  # a price can only lower a fix, so one that is behind without it stays there
            leading = ranked(self.all, cause, hopeful=True)[:_LEADING]
            if not (some := [s for s in cures if any(found[s] is fix for fix in leading)]):
                return
            rises = prices.harms(trials, self.side.settings, trusted, some, ordinary)
            for each, rise, done in zip(some, rises, trials.on_copies(some, failing), strict=True):
                cured = self._cured(done)
                found[each] = replace(found[each], cures=cured, harm=rise, harm_on=ordinary.title)
            repeats(some)
            cures = [settings for settings in cures if settings not in some]

    def _guard(self, failing: Sequence[Audio], ordinary: prices.Controls) -> list[Fix]:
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

        def harm(controls: prices.Controls) -> float | None:
            """It leaves alone whatever it sees no loop in."""
            (plain,) = prices.decoded(trials, [before], controls)
            return 0.0 if plain and not any(map(_guard_sees, plain)) else None

        trials.run(((retries[0], audio) for audio in (trials.clip, *failing)), whole=True)
        settings, outcome, rows = guarded(trials.clip)
        fix = replace(
            self._fix(settings, outcome),
            name=GUARD,
            cures=self._cured([guarded(copy)[1] for copy in failing]),
            route=str(Route.HOST),
            how=(GUARD_HOW,),
            cost=round(rows / self.broken.rows, 2),
            harm=harm(ordinary),
            harm_on=ordinary.title,
            harm_to_repeats=harm(prices.repeats()),
            harm_to_repeats_on=prices.repeats().title,
            snippet=snippet,
            on_retry=True,
        )
        return [fix]


def _capped(outcome: Trial) -> bool:
    return any(attempt.stop == "cap" for _, _, attempt in outcome.trace.kept())


def _guard_sees(outcome: Trial) -> bool:
    return any(loop_guard.find_loop(a.tokens, a.stop == "cap") for _, _, a in outcome.trace.kept())


def _is_rule(fix: Fix) -> bool:
    return all(DECLARATIONS[name].group == "rules" for name in fix.settings)


def _behind(costs: Sequence[float]) -> list[int]:
    """How far each is behind the best of them, in steps that one clip can tell."""
    return [int((cost - min(costs)) / _CLOSE) for cost in costs]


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
        return lucky, untested, behind, bool(fix.remains), *ease, _cost(fix), round(fix.cost or 0)

    pairs = zip(cures, _behind(list(map(_cost, cures))), strict=True)
    return [fix for fix, _ in sorted(pairs, key=merit)]
