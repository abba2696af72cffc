"""The experiments that tell which difference between two runs matters. They go into a `Log`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from workbench.analysis.positions import shared_length
from workbench.analysis.symptoms.base import Remedy
from workbench.audio import Audio
from workbench.backends.check import check
from workbench.backends.setup import Setup
from workbench.errors import WorkbenchError
from workbench.experiments.causes import FIRST, Names, changed, given, moves, smallest_sets
from workbench.experiments.explain.trials import RunUnderTest, Trial, Trials, first_attempt
from workbench.experiments.explain.verdict import (
    Log,
    Match,
    Observation,
    Rejection,
    is_nudge,
    is_rule,
)
from workbench.settings import Settings, differences
from workbench.traces import Trace

_FEWEST = 4  # copies, none of which fails, that show a knife edge: by chance, 1 in 16 at most
_MORE = 4  # copies that are drawn at a time, while a test is close


@dataclass
class CauseSearch:
    trials: Trials
    log: Log
    compared: tuple[Settings, Settings] | None = None  # what stood for A and B in the search

    a: Settings | None = None  # those with which the copies were first tried

    @property
    def failing(self) -> list[Audio]:
        """The delayed copies on which A fails too."""
        outcomes = self.log.steadiness
        return [copy for copy, fails in zip(self.trials.copies, outcomes, strict=False) if fails]

    @property
    def _failing_twins(self) -> list[Audio]:
        seen = self.log.find("A", "as is", "twins")
        outcomes = seen[-1].outcomes if seen else ()
        return [twin for twin, fails in zip(self.trials.twins, outcomes, strict=True) if fails]

    def observe(
        self, side: str, run: str, over: str, settings: Settings, names: Names = ()
    ) -> Observation:
        trials = self.trials
        audio = {"copies": trials.copies, "twins": trials.twins}
        if over == "failing copies":
            audio[over] = [*self.failing, *self._failing_twins]
        done: Sequence[Trial]
        if over in audio:
            (done,) = trials.on_copies([settings], audio[over])
        else:
            done = trials.over_seeds(settings)[0] if over == "seeds" else [trials.on_clip(settings)]
        outcomes = tuple(trial.fails for trial in done)
        seen = Observation(side, run, over, outcomes, trials.evidence(settings), names)
        self.log.observations.append(seen)
        return seen

    def side(self, name: str, run: Trace, setup: Setup) -> RunUnderTest:
        """Grades the run, and settles the settings that stand for it in experiments."""
        ran = setup.settings
        exact = ran.replace(word_timestamps=False, compute_type="float32", seed=ran.seed or 0)
        if exact.language is None and run.language and not exact.multilingual:
            exact = exact.replace(language=run.language)  # as detected; a copy must not drift
        nearest = "float32"
        if ran.compute_type != "float32":
            nearest = setup.engine.nearest_precision(ran.compute_type, setup.device)
        if nearest != "float32":
            owner = self.trials.owners.setdefault(nearest, setup)
            if owner.engine is not setup.engine:  # one name for two ways to round
                nearest = "float32"
        self.log.matches.append(self._match(name, run, exact, setup))
        if nearest != ran.compute_type:
            values = {"side": name, "ran": ran.compute_type, "nearest": nearest}
            self.log.caveats.append(("precision", values))
        # An emulated format has nothing to add to a run that float32 gives token for token.
        settled = self.log.matches[-1].grade == "exact" and not setup.engine.kernels
        if nearest == "float32" or settled:
            return RunUnderTest(name, run, setup, exact)
        quantised = exact.replace(compute_type=nearest)
        seen = self.observe(name, "precision", "clip", first_attempt(quantised), (nearest,))
        # Precision enters the search only if it changes the outcome: it costs the shared batch.
        same = self.trials.fails(first_attempt(exact)) == list(seen.outcomes)
        return RunUnderTest(name, run, setup, exact if same else quantised)

    def _match(self, side: str, run: Trace, settings: Settings, setup: Setup) -> Match:
        """If the reference cannot stand in for a run, experiments on it prove nothing."""
        from workbench.experiments.fidelity import first_departure, reproduce, tie_of

        trials, excerpt, precision = self.trials, self.trials.excerpt, setup.settings.compute_type
        tie = tie_of(precision, setup.engine)
        if excerpt.window is None and not run.emulated:
            result = reproduce(replace(run, settings=settings), trials.clip, trials.reference)
            if not (result.departures or result.mismatch):
                return Match(side, "exact", forced=bool(result.sampled))
            parting = Match(side, "none", mismatch=result.mismatch)
            if result.departures:
                worst = max(result.departures, key=lambda departure: departure.gap)
                parting = replace(parting, step=worst.step, window=worst.window, gap=worst.gap)
            if result.is_within(tie) or self._kernels_repeat(run, settings, precision):
                return replace(parting, grade="precision", precision=precision)
        else:
            again = trials.on_clip(settings, whole=True).trace
            ours, theirs, nearest = again.tokens, run.tokens, None
            if excerpt.window is not None and run.windows and again.windows:
                nearest = min(run.windows, key=lambda window: abs(window.start - excerpt.start))
                ours, theirs = (list(w.attempts[0].tokens) for w in (again.windows[0], nearest))
            if ours == theirs:
                return Match(side, "exact")
            parting = Match(side, "none", shared_length(ours, theirs))
            if nearest:
                local = excerpt.localised(settings)
                found = first_departure(nearest.attempts[0], trials.clip, local, trials.reference)
                parting = replace(parting, gap=found.gap if found else None)
                if found and found.gap <= tie:
                    return replace(parting, grade="precision", precision=precision)
            elif self._kernels_repeat(run, settings, precision):
                return replace(parting, grade="precision", precision=precision)
        failed = side == "A" or bool(self.log.b_fails)
        alike = trials.fails(settings) == [failed]
        if not alike and settings.applies("seed"):
            alike = failed in [trial.fails for trial in trials.over_seeds(settings)[0]]
        return replace(parting, grade="symptom") if alike else parting

    def _kernels_repeat(self, run: Trace, settings: Settings, precision: str) -> bool:
        """Whether the engine's arithmetic, real or emulated, gives the run's first attempt.

        It can part from float32 by more than a tie: on some CPUs int8 overflows.
        """
        if precision not in self.trials.owners or not run.windows:
            return False
        quantised = first_attempt(settings.replace(compute_type=precision))
        again = self.trials.on_clip(quantised, whole=True).trace
        ours, theirs = ([w.attempts[0].tokens for w in each.windows[:1]] for each in (again, run))
        return ours == theirs

    def perturb(self, a: Settings) -> None:
        """How steadily A fails. Copies are drawn until that is clear, up to the usual number."""
        trials, self.a = self.trials, a

        def outcomes(count: int) -> set[bool]:
            trials.draw(min(count, trials.usual))
            return {trial.fails for trial in trials.on_copies([a], trials.copies)[0]}

        if True in outcomes(_FEWEST) and False in outcomes(FIRST):
            outcomes(trials.usual)
        self.observe("A", "as is", "copies", a)

    def rates(self, a: Settings, variants: Sequence[Observation]) -> list[Observation]:
        """Holds each variant's rate of failure against that of `a`, on the same copies.

        On a knife edge, any change to what the model computes is one more nudge, and only delayed
        copies can prove it. A rule is no nudge, so it may be proved on twins too.
        """
        seen = [] if self.log.too_rare else self._on_more_and_more(a, variants)
        # The further copies may only now have shown the knife edge.
        if self.log.knife_edge and not any(each.cures for each in seen):
            rules = [each for each in variants if each.names and all(map(is_rule, each.names))]
            seen = self._on_twins(a, rules) if rules else []
        self.log.observations += seen
        by_settings = {each.settings: each for each in seen}
        return [by_settings.get(each.settings, each) for each in variants]

    def _on_more_and_more(self, a: Settings, variants: Sequence[Observation]) -> list[Observation]:
        """More copies are drawn only while no variant has passed and one still may."""
        trials, most = self.trials, self.trials.most_copies
        undecided, decided = list(variants), []
        while undecided:
            seen = self._against(a, undecided, trials.copies)
            decided += [o for o in seen if moves(o.against, o.outcomes) is not None]
            undecided = [o for o in seen if moves(o.against, o.outcomes) is None]
            before = seen[0].failed_before
            hopeless = before.of >= most or self.log.too_rare
            if hopeless or not undecided or any(each.cures for each in decided):
                break
            trials.draw(min(most, before.of + _MORE))
            assert self.a is not None
            self.observe("A", "as is", "copies", self.a)
        return [*decided, *undecided]

    def _on_twins(self, a: Settings, rules: Sequence[Observation]) -> list[Observation]:
        trials = self.trials
        if not trials.twins:
            assert self.a is not None
            trials.draw_twins()
            self.observe("A", "as is", "twins", self.a)
        seen = self._against(a, rules, [*trials.copies, *trials.twins])
        return [replace(each, twins=len(trials.twins)) for each in seen]

    def _against(
        self, a: Settings, variants: Sequence[Observation], copies: Sequence[Audio]
    ) -> list[Observation]:
        settings = [each.settings or a for each in variants]
        done = self.trials.on_copies([a, *settings], copies)
        before, *afters = (tuple(trial.fails for trial in trials) for trials in done)
        pairs = zip(variants, afters, strict=True)
        return [replace(each, outcomes=after, against=before) for each, after in pairs]

    def variant(self, run: str, settings: Settings, names: Names, tier: int = 0) -> Observation:
        """One for `rates` to fill in."""
        evidence = self.trials.evidence(settings)
        return Observation("A", run, "copies", (), evidence, names, settings=settings, tier=tier)

    def between(self, a: Settings, b: Settings) -> None:
        trials, log, as_it_ran = self.trials, self.log, b
        if log.knife_edge:  # any other rounding or padding is just one more nudge
            b = given(b, a, filter(is_nudge, changed(a, b)))
        first_a, first_b = first_attempt(a), first_attempt(b)
        if log.b_fails:
            self.observe("B", "first attempt", "copies", first_attempt(as_it_ran))
        else:
            a_fails, b_fails = trials.fails(first_a, first_b)
            if a_fails and b_fails:
                retried = trials.fails(first_attempt(as_it_ran))[0]
                found = len(b.temperature) > 1 and self.rescue(a, b, retried)
            elif a_fails:
                found, b = self._differences(first_a, first_b), first_b
            else:  # it is a retry that goes wrong
                found = self._differences(a, b)
            if not found and not log.knife_edge:
                self.observe("B", "as is", "clip", b)
                self.observe("B", "as is", "failing copies", b)
        log.searched = True

    def _differences(self, a: Settings, b: Settings) -> bool:
        trials, names = self.trials, changed(a, b, inert=False)
        has_text = bool(trials.on_clip(b).trace.text)  # then to write nothing is no cure
        seen: dict[Names, Observation] = {}

        def work(sets: Sequence[Names]) -> list[bool]:
            done = trials.run((given(a, b, each), trials.clip) for each in sets)
            cured = [not t.fails and bool(t.trace.text or not has_text) for t in done]
            hopeful = [
                each for each, ok in zip(sets, cured, strict=True) if ok and each not in seen
            ]
            variants = [self.variant("given", given(a, b, each), each) for each in hopeful]
            seen.update(zip(hopeful, self.rates(a, variants), strict=True))
            return [each in seen and seen[each].cures for each in sets]

        sets = smallest_sets(names, work)
        # If the failure does not come back, B has something else that also cures it.
        while sets:
            cause = tuple(name for name in names if any(name in each for each in sets))
            on_clip, back = (
                self.observe("B", "given", over, given(b, a, cause), cause).fails
                for over in ("clip", "failing copies")
            )
            rest = tuple(name for name in names if name not in cause)
            if (on_clip.hits and back.share >= 0.5) or not (more := smallest_sets(rest, work)):
                break
            sets += more
        self.compared = a, b
        return bool(sets)

    def rescue(self, a: Settings, b: Settings, retried: bool) -> bool:
        """The first attempt fails under both. Would the ladder of `b` save it?

        `retried` says whether a good run really took that way.
        """
        trials, first = self.trials, first_attempt(b)
        run = trials.on_clip(first, whole=True).trace
        finding = trials.symptom.first(trials.heard(run), trials.expected)
        attempt = run.windows[(finding and finding.window) or 0].attempts[0]
        if not (gates := attempt.rejected_by[:1]):
            return False

        def rejects(sets: Sequence[Names]) -> list[bool]:
            wanted = ((first_attempt(given(a, b, (*gates, *each))), trials.clip) for each in sets)
            done = trials.run(wanted, whole=True)
            return [any(w.attempts[0].rejected_by for w in t.trace.windows) for t in done]

        # The gate may see the failure only at B's cap, or with more of B's settings.
        rest = tuple(d.name for d in differences(a, b) if d.group != "fallback" and not d.inert)
        simple = [each for each in ((), ("max_new_tokens",)) if rejects([each])[0]]
        needs = (simple or smallest_sets(rest, rejects) or [()])[0]
        cause = tuple(name for name in changed(a, b) if name in ("temperature", *gates, *needs))
        if retried:
            # The draws of any precision are as good as another's, and the reference batches them.
            exact = b.replace(compute_type="float32")
            seeded = exact if trials.fails(first_attempt(exact))[0] else b
            trials.over_seeds(seeded, given(a, b, cause))  # in one batch
            self.observe("B", "as is", "seeds", seeded)
        if cause:  # with no good run to account for, it is one more fix, and one draw will do
            self.observe("A", "given", "seeds" if retried else "clip", given(a, b, cause), cause)
        capped, tokens = attempt.stop == "cap", len(attempt.tokens)
        protected = given(a, b, cause)
        self.log.rejection = Rejection(gates[0], tokens, capped, needs, cause, protected, retried)
        return True


# What an engine does when it retries, and a cap at which its gate can see a loop.
RETRY: Remedy = {
    "temperature": (0, 0.2, 0.4, 0.6, 0.8, 1),
    "compression_ratio_threshold": 2.4,
    "log_prob_threshold": -1.0,
}
_NO_TASK: Remedy = {"always_task_tokens": False}
_AGAINST_WARNINGS: tuple[Remedy, ...] = (
    {"vocabulary": None},
    _NO_TASK,
    {"decoder_prompt": None},
    {"padding": "waveform"},
    {"clip_timestamps": ()},
)
# A narrow search makes no failure, and a language is a remedy only where another one is heard.
_ABOVE_SUSPICION = ("language", "beam_size", "best_of", "seed", "compute_type")


def applied(settings: Settings, remedies: Iterable[Remedy]) -> list[Settings]:
    """Each remedy that changes anything. A user's own ladder of temperatures stays."""
    retries = len(settings.temperature) > 1
    found = (settings.replace(**r) for r in remedies if not (retries and "temperature" in r))
    return [each for each in found if changed(settings, each, inert=False)]


def own_choices(side: RunUnderTest) -> tuple[Settings, Names]:
    """The profile's defaults, and the settings in which the user or the model's files depart."""
    defaults, ours = side.setup.official_settings, side.settings
    spared = list(_ABOVE_SUSPICION)
    if ours.temperature[0] == 0:
        spared.append("temperature")
    names = tuple(name for name in changed(ours, defaults, inert=False) if name not in spared)
    return defaults, names


def suspects(side: RunUnderTest) -> list[Settings]:
    """The run with each of the user's own choices undone, and `mended`."""
    defaults, names = own_choices(side)
    return [*(given(side.settings, defaults, [name]) for name in names), *mended(side)]


def mended(side: RunUnderTest) -> list[Settings]:
    """The run without each fault that `check` sees in it."""
    ours = side.settings
    if not (warned := warnings_of(side, ours)):
        return []
    remedies = list(_AGAINST_WARNINGS)
    if "english-only-prompt" in warned and not side.supports(ours.replace(**_NO_TASK)):
        # An engine that has no switch for the task tokens is given the whole prompt.
        untimed = "<|notimestamps|>" if ours.without_timestamps else ""
        remedies.append({"decoder_prompt": f"<|startoftranscript|>{untimed}"})
    return [each for each in applied(ours, remedies) if warnings_of(side, each) < warned]


def warnings_of(side: RunUnderTest, settings: Settings) -> set[str]:
    """The kinds of harmful fault that `check` finds in these settings."""
    options = {each.name: each.b for each in differences(Settings(), settings)}
    options.pop("max_new_tokens", None)  # a cap that ran did fit
    try:
        return {
            finding.kind for finding in check(side.setup.model, **options) if finding.harms_text
        }
    except WorkbenchError:
        return set()
