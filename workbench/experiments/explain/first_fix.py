"""Which fix comes first: it must hold on the real engine, and on the whole recording."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from workbench.analysis.symptoms import SYMPTOMS, Expected, Finding
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.backends.trace import run_setup
from workbench.errors import WorkbenchError
from workbench.experiments.explain.fixes import FixSearch, shortlist
from workbench.experiments.explain.judging import CLOSE
from workbench.experiments.explain.prices import guarded_run
from workbench.experiments.explain.result import Fix, some_of
from workbench.experiments.explain.search import applied
from workbench.experiments.explain.trials import Excerpt, Trials
from workbench.experiments.explain.verdict import MOST
from workbench.experiments.explain.whole import WholeRecording, WholeRun, besides, elsewhere
from workbench.experiments.explain.wording import named
from workbench.sentences import Private, Sentence, joined
from workbench.settings import Settings
from workbench.traces import Trace

_MOST_RUNS = 3  # of a long recording, by fixes that then turn out not to hold
_FAILS_FOR_REAL = Sentence("It works in emulation, but fails on the real engine.")
_HARMS = Sentence("It ends this fault, but does more harm than good.")
_ONLY_ALONE = Sentence("It works on the excerpt alone, but not within the whole recording.")
_NOT_RUN = Sentence("It works on the excerpt, but so did others that then failed on the whole.")
_REPAIR = "`workbench repair` can mend such places in the transcript itself."


@dataclass
class FirstFix:
    fixes: FixSearch
    recording: WholeRecording
    finding: Finding | None
    cause: Sequence[str]
    # A fix on the real engine: the clip's run and whether it fails. None if that cannot be had.
    for_real: Callable[[Settings], tuple[Trace, bool] | None]
    price: Callable[[], None]  # of those fixes that have come to be shown
    runs: dict[str, WholeRun] = field(default_factory=dict)  # by the fix's name
    settled: set[str] = field(default_factory=set)  # the names of those that were tried as first

    @property
    def top(self) -> Fix | None:
        return next(iter(shortlist(self.fixes.all, self.cause)), None)

    def on_clip(self) -> None:
        """A short recording is the clip, so every cure has been run on all of it."""
        for fix in self.fixes.all:
            if fix.outcome == "cure":
                run = self.fixes.trials.on_clip(self.fixes.settings_of(fix), whole=True).trace
                self._judged(fix, self.recording.of_clip(run, fix.evidence))

    def settle(self, more: bool = True) -> None:
        """Until the best fix holds, or none is left."""
        while (top := self.top) and top.name not in self.settled:
            self.settled.add(top.name)
            if self.recording.is_long and len(self.runs) >= _MOST_RUNS:
                self.fixes.update(top, outcome="mask", judgement=_NOT_RUN)
                continue
            self._try(top)
            self.price()
        if more and top and self.recording.is_long and self.runs[top.name].left:
            self._end_more(top)

    def _try(self, fix: Fix) -> Fix:
        fixes = self.fixes
        real = None if fix.on_retry else self.for_real(fixes.settings_of(fix))
        if real:
            run, fails = real
            evidence = f"measured on {fixes.side.setup.engine.title}"
            if fails:
                return fixes.update(
                    fix, evidence=evidence, outcome="fails", judgement=_FAILS_FOR_REAL
                )
            scored = fixes.judge.scored(fix, run.text)
            fix = fixes.update(fix, **vars(scored) | {"evidence": evidence})
            if not self.recording.is_long:
                return self._judged(fix, self.recording.of_clip(run, evidence))
        if not self.recording.is_long:
            return fix
        try:
            whole = self.recording.of(lambda span: self._decoded(fix, span, bool(real)))
        except WorkbenchError as error:
            reason = Sentence("It fails on the whole recording: {error}", error=Private(str(error)))
            return fixes.update(fix, outcome="fails", judgement=reason)
        return self._judged(fix, whole)

    def _decoded(self, fix: Fix, span: Excerpt, for_real: bool) -> tuple[Trace, str]:
        side, settings = self.fixes.side, self.fixes.settings_of(fix)
        if fix.on_retry:
            bad, audio = span.part_of(side.run), self.recording.recording
            return guarded_run(self.fixes.trials, side.settings, bad, audio), "emulated"
        if for_real:
            return span.placed(side.for_real(settings, span)), fix.evidence
        setup = side.setup.emulating(span.localised(settings.replace(compute_type="float32")))
        return span.placed(run_setup(setup, span.audio, replay=False, listen=False)), "emulated"

    def _judged(self, fix: Fix, run: WholeRun) -> Fix:
        """A fault of times or marks may be worth some words, so its fix only moves down."""
        symptom, whole = self.fixes.trials.symptom, run.whole
        self.runs[fix.name] = run
        of_words = symptom.mark is not None or symptom.kind == WordErrors.kind
        if run.is_worse and of_words:
            reason = joined([_HARMS, whole.message])
            return self.fixes.update(fix, whole=whole, outcome="mask", judgement=reason)
        stays = len(besides(self.finding, whole.left)) < len(whole.left)
        if self.recording.is_long and stays and run.change >= 0:
            return self.fixes.update(fix, whole=whole, outcome="mask", judgement=_ONLY_ALONE)
        return self.fixes.update(fix, whole=whole)

    def _end_more(self, top: Fix) -> None:
        """Looks for one change that also ends the gravest fault that `top` leaves elsewhere."""
        alone, fixes = self.runs[top.name], self.fixes
        if top.on_retry or alone.whole.covered < 1:
            return
        fault, settings = alone.left[0], fixes.settings_of(top)
        symptom = SYMPTOMS[fault.kind]
        excerpt = Excerpt.around(fault, self.recording.recording, alone.run, None)
        if symptom.needs_whole or excerpt.window is None:
            return
        remedies = applied(settings, symptom.remedies_for(alone.run, fault))
        candidates = [each for each in remedies if fixes.side.supports(each)]
        there = Trials(fixes.trials.setup, excerpt, symptom, Expected(), copies=0)
        there.listen(alone.run)
        if not candidates or there.fails(settings) != [True]:
            return
        ending = (each for each in candidates if there.fails(each) == [False])
        if (both := next((each for each in ending if fixes.tried([each])), None)) is None:
            return
        fix = self._try(fixes.found[both])
        self.settled.add(fix.name)
        if fix.outcome != "cure":
            return
        run = self.runs[fix.name]
        if run.change < alone.change and len(run.left) < len(alone.left):
            del fixes.found[settings]  # the same idea, and less of it
            self.price()
            self.settle(more=False)
        else:
            del fixes.found[both]

    def advice(self, undone: Settings | None, names: Sequence[str]) -> Iterator[str]:
        """`undone` is the failing run with the settings `names`, which are the cause, changed."""
        top = self.top
        if top is None:
            if self.fixes.trials.symptom.mark is not None:
                yield Sentence(_REPAIR)
            return
        if undone and (top.on_retry or not set(names) <= set(top.settings)):
            yield self._why_not(undone, named(names), top)
        if top.whole is None:
            return
        if ended := elsewhere(self.finding, top.whole.ended):
            yield Sentence("It also ends other faults. Without it, {some}.", some=some_of(ended))
        if left := besides(self.finding, top.whole.left):
            yield Sentence("Other faults stay as they were: {some}.", some=some_of(left))
            yield Sentence(_REPAIR)

    def _why_not(self, undone: Settings, cause: str, top: Fix) -> str:
        other = self.fixes.found.get(undone)
        if other is None:
            engine = self.fixes.side.setup.runtime
            return Sentence(
                "The cause itself, {cause}, cannot be undone on {engine}.",
                cause=cause,
                engine=engine,
            )
        if other.outcome != "cure":
            return Sentence(
                "Changing {cause} is not the fix. {why}", cause=cause, why=other.judgement
            )
        if other.cures and other.cures.share < MOST:
            why = f"works on only {other.cures} failing copies"
        elif (other.error_rate or 0) - (top.error_rate or 0) >= CLOSE:
            why = "leaves more errors"
        elif other.remains and not top.remains:
            why = f"the run then {SYMPTOMS[other.remains[0]].state}"
        elif other.whole and other.whole.worse:
            why = "makes another stretch worse"
        elif other.rebuild and not top.rebuild:
            why = "takes a rebuild of the engine"
        elif max(other.harm or 0, other.harm_to_repeats or 0) > 0:
            why = "harms other audio"
        elif top.on_retry:
            why = "changes every window, while the guard changes only those that loop"
        else:
            why = "is no better, and no easier to get"
        return Sentence("Changing {cause} ends it too, but {why}.", cause=cause, why=why)
