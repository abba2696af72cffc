"""`explain`: the steps of an investigation, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.analysis.comparison import mismatches
from workbench.analysis.symptoms import Expected, Predicate, chosen_symptom
from workbench.analysis.symptoms.base import STANDARD_REMEDIES, Remedy
from workbench.audio import AudioSource, read_audio
from workbench.backends.setup import Setup
from workbench.checkpoints.hub import repository
from workbench.errors import InputError, WorkbenchError
from workbench.experiments.causes import changed, given
from workbench.experiments.explain import wording
from workbench.experiments.explain.fixes import ControlClip, FixSearch, ranked
from workbench.experiments.explain.result import Explanation, Fix
from workbench.experiments.explain.search import CauseSearch
from workbench.experiments.explain.side import Side
from workbench.experiments.explain.trials import Excerpt, Trials, first_attempt
from workbench.experiments.explain.verdict import Log, Observation, decide, is_fragile
from workbench.files import PathLike
from workbench.progress import Bar, bar
from workbench.settings import Settings
from workbench.settings.kinds import Number
from workbench.traces import Trace, as_trace
from workbench.traces.recordings import required_recording


def explain(
    bad: Trace | PathLike,
    good: Trace | PathLike | None = None,
    *,
    symptom: str | Predicate | None = None,
    audio: AudioSource | None = None,
    model: str | Path | None = None,
    others: Sequence[PathLike] | Mapping[PathLike, str] = (),
    copies: int = 8,
    device: str = "auto",
) -> Explanation:
    """Name the setting behind a failure, prove it both ways, and list fixes for `bad`'s engine.

    `symptom` is a kind of finding, or a function that is true of a failing trace; by default
    it is `bad`'s gravest finding. Without `good`, the usual remedies are searched instead.
    `audio` and `model` are needed only if the traces' own are no longer where they were.
    Fixes are priced on `others`, clips that are fine, with their texts if it is a mapping; by
    default on the bundled ones. `copies` is the number of perturbed copies, and of seeds.

    An interrupt returns what is known so far, with `complete` false.
    """
    bad, good = as_trace(bad), None if good is None else as_trace(good)
    copies = Number(1, 64, whole=True).check("copies", copies)
    log, expected = Log(None, caveats=_doubts(bad, good)), Expected(good=good)
    sought = chosen_symptom(symptom, bad, expected)
    if sought is None or not sought.shows(bad, expected):
        swapped = bool(good and symptom is None and chosen_symptom(None, good, Expected()))
        summary, kind = wording.nothing_to_explain(swapped), sought.kind if sought else "none"
        return Explanation(
            bad, good, kind, "no-failure", summary=summary, caveats=wording.caveats(log)
        )
    if good and sought.shows(good, expected) and not sought.first(good, expected):
        log.caveats.append(("untimed", {}))
        good = None
    log.b_fails = sought.shows(good, expected) if good else None

    runs = [bad, good] if good else [bad]
    recording = required_recording(*runs, given=audio)
    model = model or next((run.model.name for run in runs if run.model), None)
    setups = [Setup.of_trace(run, model, device) for run in runs]
    setups[0].require_weights_of(*runs)
    paths = [others] if isinstance(others, str | Path) else others
    texts = others if isinstance(others, Mapping) else {}
    controls = [ControlClip(read_audio(path), texts.get(path)) for path in paths]
    finding = sought.first(bad, expected)
    excerpt = Excerpt.around(finding, recording, bad, good)
    if excerpt.window is not None:
        span = {"start": excerpt.start, "end": excerpt.start + excerpt.audio.seconds}
        log.caveats.append(("excerpt", span))
    work = _Investigation(Trials(setups[0], excerpt, sought, expected, copies), log, controls)
    try:
        with bar("Reproducing the runs", 5, "stages") as progress:
            work.run(runs, setups, progress)
    except KeyboardInterrupt:
        log.caveats.append(("interrupted", {}))
    verdict = decide(log)
    return Explanation(
        bad,
        good,
        sought.kind,
        verdict.kind,
        verdict.cause,
        alternatives=verdict.sets if verdict.cause and len(verdict.sets) > 1 else (),
        summary=wording.summary(log, verdict, sought, setups[0].settings),
        grades=list(map(wording.grade, log.matches)),
        experiments=list(wording.experiments(log, verdict)),
        mechanism=sought.mechanism(bad, finding) if finding else None,
        fixes=ranked(work.fixes, verdict.cause),
        rejected=[fix for fix in work.fixes if fix.outcome != "cure"],
        caveats=wording.caveats(log),
        script=work.script,
        complete=("interrupted", {}) not in log.caveats,
    )


def _doubts(bad: Trace, good: Trace | None) -> list[tuple[str, dict[str, object]]]:
    """Refuses runs that are known to differ in audio or model. Returns what cannot be known."""
    for run in filter(None, (bad, good)):
        if run.settings is None or run.backend is None:
            raise InputError(
                f"{run.title} is only a transcript. To explain it, give its audio, model, backend "
                "and settings: to `replay` in Python, or as flags on the command line."
            )
    if good is None:
        return []
    if found := mismatches(bad, good):
        raise InputError(f"{' '.join(found)} No setting can be blamed for a difference then.")
    known = {
        "audio": bad.audio and good.audio and bad.audio.same_as(good.audio),
        "weights": bad.model and good.model and bad.model.same_as(good.model),
    }
    return [(kind, {}) for kind, same in known.items() if not same]


class _Investigation:
    def __init__(self, trials: Trials, log: Log, controls: list[ControlClip]) -> None:
        self.trials, self.log, self.controls = trials, log, controls
        self.search = CauseSearch(trials, log)
        self.fixes: list[Fix] = []
        self.script: str | None = None

    def run(self, runs: Sequence[Trace], setups: Sequence[Setup], progress: Bar) -> None:
        log, search = self.log, self.search
        a, *others = map(search.side, "AB", runs, setups)
        b = others[0] if others else None
        if log.matches[0].grade == "none":
            return
        progress.update(description="Perturbing the clip")
        search.perturb(a.settings)
        progress.update(description="Searching the settings")
        if b and log.matches[1].grade != "none" and not is_fragile(log):
            search.between(a.settings, b.settings)
        progress.update(description="Trying fixes")
        self._fix(a, b)
        progress.update(description="Confirming")
        self._confirm(a, b)
        progress.update()

    def _fix(self, a: Side, b: Side | None) -> None:
        trials, symptom, settings = self.trials, self.trials.symptom, a.settings
        trusted = None if self.log.b_fails else b
        text = trusted.run.text if trusted and trials.excerpt.window is None else None
        search = FixSearch(a, trials, self.search.failing, text)

        def applied(remedies: Sequence[Remedy]) -> list[Settings]:
            retries = len(settings.temperature) > 1  # then the user's own ladder stays
            return [settings.replace(**r) for r in remedies if not (retries and "temperature" in r)]

        usual = list(STANDARD_REMEDIES)
        if len(a.run.windows) > 1 or trials.clip.seconds > settings.chunk_length:
            usual += [{"condition_on_previous_text": False}, {"chunking": "sequential"}]
        standard, verdict = applied([*usual, *symptom.remedies]), decide(self.log)
        sets = [verdict.cause] if verdict.kind == "rescued" else verdict.sets
        suggested = [given(settings, b.settings, names) for names in sets] if b else []
        tried = search.tried([*suggested, *standard, *applied(symptom.treatments)])
        self.fixes = list(tried.values())
        self.log.remedies = [tried[each] for each in dict.fromkeys(standard) if each in tried]
        self.fixes = search.priced(tried, (trusted or a).settings, self.controls)
        engine, profile = a.setup.engine, a.setup.profile
        for after in (a.change(each).after for each in suggested if not a.supports(each)):
            for name in engine.lacks(after, profile):
                self.log.caveats.append(
                    ("lacking", {"reason": engine.why_not(name, after, profile)})
                )

    def _flips(self, a: Side, b: Side | None) -> tuple[Settings | None, Settings | None]:
        """A without the cause, and B with it."""
        verdict = decide(self.log)
        if verdict.ground == "retry" and b:
            return given(a.settings, b.settings, verdict.cause), first_attempt(b.settings)
        if verdict.ground == "both ways" and self.search.compared:
            ours, theirs = self.search.compared
            return given(ours, theirs, verdict.sets[0]), given(theirs, ours, verdict.cause)
        if verdict.ground == "remedy":
            fix = next(
                f
                for f in self.log.remedies or ()
                if tuple(f.settings) in verdict.sets and f.outcome == "cure"
            )
            return a.with_options(fix.settings), None
        return None, None

    def _confirm(self, a: Side, b: Side | None) -> None:
        """Repeats the deciding flips and the top fix on each real engine that is here."""
        log, (removed, restored) = self.log, self._flips(a, b)
        top = next(iter(ranked(self.fixes, decide(log).cause)), None)
        fixed = a.with_options(top.settings) if top else None
        checks = [("cause removed", a, removed), ("cause restored", b, restored)]
        checks += [("top fix", a, fixed)] if fixed != removed else []
        for run, side, settings in checks:
            if side is None or settings is None or not side.present:
                continue
            if (seen := self._for_real(run, side, settings)) and top and settings == fixed:
                failed = {"outcome": "fails", "judgement": wording.JUDGEMENTS["real"]}
                self.fixes[self.fixes.index(top)] = (
                    replace(top, evidence=seen.evidence, **failed)  # type: ignore[arg-type]
                    if seen.outcomes[0]
                    else replace(top, evidence=f"{top.evidence}; cure {seen.evidence}")
                )
        absent: dict[str, list[str]] = {}
        for side in (a, b):
            if side and not side.present:
                absent.setdefault(side.setup.engine.title, []).append(side.name)
        for engine, sides in absent.items():
            log.caveats.append(("emulated", {"engine": engine, "sides": " and ".join(sides)}))
        if not a.present:
            wanted = [each for each in (a.settings, removed, fixed) if each and a.supports(each)]
            headed = {
                wording.script_heading(changed(a.settings, each), self.trials.symptom): a.change(
                    each
                )
                for each in wanted
            }
            self.script = a.setup.engine.confirmation(headed, _hub_name(str(a.setup.model)))

    def _for_real(self, run: str, side: Side, settings: Settings) -> Observation | None:
        trials, title = self.trials, side.setup.engine.title
        try:
            if not side.supports(settings):
                raise InputError(f"{title} has no way to set it")
            fails = trials.symptom.shows(side.for_real(settings, trials), trials.expected)
        except WorkbenchError as error:
            self.log.caveats.append(("unconfirmed", {"run": run, "reason": str(error).rstrip(".")}))
            return None
        seen = Observation(side.name, run, "clip", (fails,), f"measured on {title}")
        self.log.observations.append(seen)
        return seen


def _hub_name(model: str) -> str:
    try:
        return repository(model)
    except InputError:  # a folder
        return model
