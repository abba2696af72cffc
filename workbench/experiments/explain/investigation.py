"""The steps of an investigation, in order. Each writes what it sees into the `Log`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from workbench.analysis.symptoms import Finding
from workbench.analysis.symptoms.base import STANDARD_REMEDIES
from workbench.backends.setup import Setup, same_weights
from workbench.checkpoints.hub import repository
from workbench.errors import InputError, WorkbenchError
from workbench.experiments.causes import Names, changed, given, smallest_sets
from workbench.experiments.explain import wording
from workbench.experiments.explain.first_fix import FirstFix
from workbench.experiments.explain.fixes import FixSearch, shortlist
from workbench.experiments.explain.judging import Judge, Yardstick
from workbench.experiments.explain.prices import Controls, guard, price
from workbench.experiments.explain.search import (
    RETRY,
    CauseSearch,
    applied,
    mended,
    own_choices,
    suspects,
)
from workbench.experiments.explain.trials import RunUnderTest, Trials, first_attempt
from workbench.experiments.explain.verdict import (
    MOST,
    OWN,
    REMOVED,
    RESTORED,
    STANDARD,
    SUSPECT,
    SWAPPED,
    TOP_FIX,
    Log,
    Observation,
    decide,
    is_rule,
)
from workbench.experiments.explain.whole import WholeRecording
from workbench.progress import bar
from workbench.sentences import Private
from workbench.settings import Settings
from workbench.traces import Trace

_ADDED_STEPS = ("vad_filter", "level_audio")  # before the decoder, and off unless asked for


class Investigation:
    def __init__(
        self, recording: WholeRecording, log: Log, finding: Finding | None, yardstick: Yardstick
    ) -> None:
        self.recording, self.log, self.finding, self.yardstick = recording, log, finding, yardstick
        self.trials = recording.trials
        self.search = CauseSearch(self.trials, log)
        self.fixes: FixSearch | None = None
        self.advice: list[str] = []
        self.script: str | None = None

    def run(
        self,
        runs: Sequence[Trace],
        setups: Sequence[Setup],
        controls: Controls,
        decided: Callable[[], None],
    ) -> None:
        """`decided` is called once the cause is known, before the fixes are."""
        with bar("Reproducing the run", None, "trials") as progress:
            self.trials.counted = progress.update
            a = self.search.side("A", runs[0], setups[0])
            if self.log.matches[0].grade == "none":
                return
            progress.update(0, "Trying altered copies")
            self.search.perturb(a.settings)
            progress.update(0, "Searching the settings")
            b = self._good_side(a, runs[1], setups[1]) if len(runs) > 1 else None
            confirmation = Confirmation(self.search, a, b)
            fixes = self._find_cause(a, b)
            confirmation.of_cause()
            decided()
            progress.update(0, "Trying fixes")
            first = self._find_fixes(confirmation, fixes, controls)
        # A run of the whole recording draws its own bar.
        self.trials.counted = lambda count: None
        first.settle()
        self.advice = list(first.advice(*self._undone(a)))
        self.script = confirmation.script(fixes)

    def _find_cause(self, a: RunUnderTest, b: RunUnderTest | None) -> FixSearch:
        """Returns the fixes that were tried on the way."""
        log = self.log
        good_text = b.run.text if b and not (log.b_fails or self.recording.is_long) else None
        fixes = self.fixes = FixSearch(a, Judge(self.trials, a.settings, self.yardstick, good_text))
        if b and log.matches[-1].grade != "none":
            self.search.between(a.settings, b.settings)
        if log.b_fails is not False:
            self._search_remedies(a, fixes)
        absent = (side.setup.runtime for side in (a, b) if side and not side.present)
        log.caveats += [("emulated", {"engine": engine}) for engine in dict.fromkeys(absent)]
        return fixes

    def _find_fixes(
        self, confirmation: Confirmation, fixes: FixSearch, controls: Controls
    ) -> FirstFix:
        log, a, b = self.log, confirmation.a, confirmation.b
        if decide(log).ground == "knife edge" and log.b_fails is not False:
            self._protect(a.settings)
        self._more_fixes(a, b, fixes)
        cause, failing = decide(log).cause, self.search.failing
        if log.knife_edge:
            fixes.set_aside_nudges(cause)
        fixes.guards = guard(fixes, failing, controls)
        trusted = b if b and not log.b_fails else a

        def priced() -> None:
            price(fixes, failing, cause, trusted.settings, controls)

        first = FirstFix(fixes, self.recording, self.finding, cause, confirmation.of_fix, priced)
        if not self.recording.is_long:
            first.on_clip()
        priced()
        return first

    def _undone(self, a: RunUnderTest) -> tuple[Settings | None, Names]:
        """The failing run's settings with the cause changed, and the names of that cause."""
        verdict = decide(self.log)
        if verdict.kind == "rescued" and self.log.rejection:
            return self.log.rejection.protected, verdict.cause
        if verdict.kind != "setting" or not self.fixes:
            return None, ()
        # If several sets suffice, the first fix may be any one of them.
        tops = shortlist(self.fixes.all, verdict.cause)[:1]
        taken = (p for p in verdict.proofs for top in tops if set(p.names) <= set(top.settings))
        proof = next(taken, verdict.proofs[0])
        return given(a.settings, proof.settings or a.settings, proof.names), proof.names

    def _good_side(self, a: RunUnderTest, run: Trace, setup: Setup) -> RunUnderTest | None:
        """If B has other weights, its settings on A's weights stand for it, if they are as good."""
        trials, search = self.trials, self.search
        if same_weights(a.setup, setup):
            return search.side("B", run, setup)
        theirs = setup.settings.replace(word_timestamps=False, compute_type="float32")
        theirs = theirs.replace(seed=theirs.seed or 0, language=theirs.language or run.language)
        other = Trials(setup, trials.excerpt, trials.symptom, trials.expected, trials.usual)
        other.copies, other.shows = trials.copies, trials.shows  # type: ignore[method-assign]
        cured = not search.observe("A", SWAPPED, "clip", theirs).outcomes[0]
        search.rates(a.settings, [search.variant(SWAPPED, theirs, ())])
        for name, settings in ((SWAPPED, a.settings), ("as is", theirs)):
            outcomes = tuple(trial.fails for trial in other.on_copies([settings], trials.copies)[0])
            seen = Observation("B", name, "copies", outcomes, "emulated", (), self.log.steadiness)
            self.log.observations.append(seen)
        twin = replace(setup, model=a.setup.model, layout=a.setup.layout)
        return RunUnderTest("B", trials.on_clip(theirs).trace, twin, theirs) if cured else None

    def _own_remedies(self, a: RunUnderTest) -> list[Settings]:
        """An excerpt may be all in one language, so what was heard of the whole goes first."""
        all_heard = self.recording.is_long and a.run.hearing and not a.run.hearing.screened
        run = a.run if all_heard else self.trials.heard(a.run)
        return applied(a.settings, self.trials.symptom.remedies_for(run, self.finding))

    def _only_treats(self, a: Settings, remedy: Settings, tier: int) -> bool:
        """Whether a remedy adds a step, whose absence is not what makes the run fail.

        The lack of a voice filter is a cause of text over silence, and the lack of levelling one
        of lost quiet speech. Against other faults they help by giving the model other audio.
        """
        added = [name for name in _ADDED_STEPS if getattr(remedy, name) and not getattr(a, name)]
        if not added or tier == SUSPECT:
            return False
        if self.log.b_fails:
            return True
        symptom = self.trials.symptom
        own = {name for each in (*symptom.remedies, *symptom.last_resorts) for name in each}
        over_silence = added == ["vad_filter"] and self.yardstick.is_silent
        return not (own.issuperset(added) or over_silence)

    def _search_remedies(self, a: RunUnderTest, fixes: FixSearch) -> None:
        """With no good run to go by: tier after tier, until a remedy moves the rate of failure."""
        log, search = self.log, self.search

        def proved(candidates: Sequence[Settings], tier: int) -> bool:
            if log.too_rare:  # nothing else can be proved there
                candidates = [s for s in candidates if all(map(is_rule, changed(a.settings, s)))]
            cures = [
                s for s in fixes.tried(candidates) if not self._only_treats(a.settings, s, tier)
            ]
            best = fixes.best_of(cures)
            for some in (best, [s for s in cures if s not in best]):
                variants = [search.variant("remedy", s, changed(a.settings, s), tier) for s in some]
                if any(seen.cures for seen in search.rates(a.settings, variants)):
                    return True
            return False

        defaults, chosen = own_choices(a)

        def undone(sets: Sequence[Names]) -> list[bool]:
            variants = [given(a.settings, defaults, names) for names in sets]
            return [not fails for fails in self.trials.fails(*variants)]

        def together() -> list[Settings]:
            needed = smallest_sets(chosen, undone) if chosen[1:] and undone([chosen])[0] else []
            return [given(a.settings, defaults, names) for names in needed if names[1:]]

        def rounding() -> bool:
            """It is tried even where only a rebuild of the engine could change it."""
            exact = a.settings.replace(compute_type="float32")
            if exact == a.settings or log.knife_edge:
                return False
            variant = search.variant("remedy", exact, ("compute_type",), SUSPECT)
            return search.rates(a.settings, [variant])[0].cures

        found = (
            rounding()
            or proved(suspects(a), SUSPECT)
            or proved(together(), SUSPECT)
            or proved(self._own_remedies(a), OWN)
        )
        if not (found or log.knife_edge):
            last = applied(a.settings, [*STANDARD_REMEDIES, *self.trials.symptom.last_resorts])
            if not proved(last, STANDARD):
                proved(fixes.completed(), STANDARD)
        log.remedies = fixes.all

    def _protect(self, a: Settings) -> None:
        """Would the retry that other engines have save a clip on a knife edge?"""
        cap = max(a.max_new_tokens, Settings().max_new_tokens)
        protected = a.replace(**RETRY, max_new_tokens=cap)
        if len(a.temperature) == 1 and self.trials.fails(first_attempt(protected))[0]:
            self.search.rescue(a, protected, retried=False)

    def _more_fixes(self, a: RunUnderTest, b: RunUnderTest | None, fixes: FixSearch) -> None:
        log, symptom = self.log, self.trials.symptom
        verdict, suggested = decide(log), []
        if b and verdict.ground != "remedy":
            suggested = [given(a.settings, b.settings, names) for names in verdict.sets]
        if log.rejection:
            suggested.append(log.rejection.protected)
        for each in suggested:
            if refusal := a.adjustment(each).refusal:
                reason = Private(refusal, instead="The engine has no way to undo the cause.")
                log.caveats.append(("lacking", {"reason": reason}))
        treatments = applied(a.settings, symptom.treatments)
        if not self.search.failing:
            # With no failing copy, a cure cannot be told from luck. The mildest treatment will do.
            mildest = fixes.tried([*suggested, *treatments[:1]])
            if any(not fixes.found[each].remains for each in mildest):
                return
        undone = suspects(a) if log.knife_edge else mended(a)  # else the search has tried them
        cures = fixes.tried([*suggested, *undone, *self._own_remedies(a), *treatments])
        if not cures and verdict.kind != "setting" and symptom.kind != "difference":
            fixes.tried(applied(a.settings, STANDARD_REMEDIES))
        sure = verdict.proofs and verdict.proofs[0].fails.share <= 1 - MOST
        if not (sure and any(not fixes.found[each].remains for each in cures)):
            fixes.tried(applied(a.settings, symptom.last_resorts))
        fixes.completed()


_TRIES = 3  # if the engine refutes a cause, the next one is tried


@dataclass
class Confirmation:
    """The deciding experiments again on each real engine that is here, or a script for it."""

    search: CauseSearch
    a: RunUnderTest
    b: RunUnderTest | None
    real_runs: dict[tuple[str, Settings], Trace] = field(default_factory=dict)  # by side

    def flips(self) -> tuple[Settings | None, Settings | None]:
        """A without the cause, and B with it."""
        log = self.search.log
        verdict = decide(log)
        if verdict.ground == "retry" and self.b and log.rejection:
            return log.rejection.protected, first_attempt(self.b.settings)
        if verdict.kind != "setting":
            return None, None
        if verdict.ground == "both ways" and self.search.compared:
            ours, theirs = self.search.compared
            return verdict.proofs[0].settings, given(theirs, ours, verdict.cause)
        return verdict.proofs[0].settings, None

    def of_cause(self) -> None:
        for _ in range(_TRIES):
            removed, restored = self.flips()
            seen = self._for_real(REMOVED, self.a, removed)
            if not (seen and seen.contradicts and decide(self.search.log).kind == "setting"):
                self._for_real(RESTORED, self.b, restored)
                return

    def of_fix(self, settings: Settings) -> tuple[Trace, bool] | None:
        """The real engine's run of the clip, and whether it fails."""
        seen = self._for_real(TOP_FIX, self.a, settings)
        return (self.real_runs["A", settings], seen.outcomes[0]) if seen else None

    def script(self, fixes: FixSearch) -> str | None:
        a = self.a
        if a.present:
            return None
        top = next(iter(shortlist(fixes.all, decide(self.search.log).cause)), None)
        wanted = (a.settings, self.flips()[0], top and fixes.settings_of(top))
        symptom = self.search.trials.symptom
        headed = {
            wording.script_heading(changed(a.settings, each), symptom): a.adjustment(each).change
            for each in wanted
            if each and a.supports(each)
        }
        return a.setup.engine.confirmation(headed, _hub_name(str(a.setup.model)))

    def _for_real(
        self, run: str, side: RunUnderTest | None, settings: Settings | None
    ) -> Observation | None:
        if side is None or settings is None or not side.present:
            return None
        trials, log, title = self.search.trials, self.search.log, side.setup.engine.title
        evidence = f"measured on {title}"
        for seen in log.observations:
            if (seen.side, seen.settings, seen.evidence) == (side.name, settings, evidence):
                return seen
        try:
            if not side.supports(settings):
                raise InputError(f"{title} has no way to set it")
            real = side.for_real(settings, trials.excerpt, trials.symptom.reads_steps)
        except WorkbenchError as error:
            reason = Private(str(error).rstrip("."))
            log.caveats.append(("unconfirmed", {"run": run, "reason": reason}))
            return None
        self.real_runs[side.name, settings] = real
        outcome, emulated = (trials.shows(real),), tuple(trials.fails(settings))
        # One draw of a sampled attempt refutes nothing, and one that is borne out needs no excuse.
        sampled = any(a.temperature for window in real.windows for a in window.attempts)
        if outcome == (run == RESTORED,) or (sampled and run == RESTORED):
            emulated = outcome
        names = changed(side.settings, settings)
        seen = Observation(side.name, run, "clip", outcome, evidence, names, emulated, settings)
        log.observations.append(seen)
        return seen


def _hub_name(model: str) -> str:
    try:
        return repository(model)
    except InputError:  # a folder
        return model
