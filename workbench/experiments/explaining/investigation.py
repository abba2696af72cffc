"""`explain`: the steps of an investigation, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.audio import AudioSource, read_audio
from workbench.backends.tracing import model_of
from workbench.checkpoints.hub import repository
from workbench.errors import InputError
from workbench.experiments.explaining import inputs, remedies
from workbench.experiments.explaining.attribution import Attribution, named
from workbench.experiments.explaining.excerpt import Excerpt
from workbench.experiments.explaining.explanation import Count, Experiment, Explanation, Fix
from workbench.experiments.explaining.fixing import Fixing, ranked
from workbench.experiments.explaining.grading import grade
from workbench.experiments.explaining.lab import Lab, first_attempt
from workbench.experiments.explaining.mechanism import mechanism
from workbench.experiments.explaining.pricing import Bystander
from workbench.experiments.explaining.symptom import Predicate, Symptom
from workbench.experiments.explaining.target import Target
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
    caveats = inputs.require_comparable(bad, good)
    looked_for = Symptom.of(symptom, bad, good)
    result = Explanation(bad, good, looked_for.name if looked_for else "none", caveats=caveats)
    if looked_for is None or not looked_for.shows(bad):
        result.verdict = "no-failure"
        result.summary = ["A has no failure to explain."]
        if good and Symptom.of(symptom, good, None) and symptom is None:
            result.summary.append("B has one: give the failing run first.")
        return result
    if good and looked_for.kind and looked_for.shows(good) and not looked_for.finding(good):
        caveats.append("B was told to write no timestamps, so it is left out.")
        good = result.good = None

    from workbench.decoding.reference import reference_for

    runs = [bad, good] if good else [bad]
    recording = required_recording(*runs, given=audio)
    name, checkpoint = model_of(runs, model)
    paths = [others] if isinstance(others, str | Path) else others
    texts = others if isinstance(others, Mapping) else {}
    bystanders = [Bystander(read_audio(path), texts.get(path)) for path in paths]
    finding = looked_for.finding(bad)
    result.mechanism = mechanism(bad, finding)
    result.summary = ["The search was interrupted before it reached a verdict."]
    excerpt = Excerpt.around(finding, recording, bad, good)
    try:
        with bar("Reproducing the runs", 5, "stages") as progress:
            lab = Lab(reference_for(checkpoint, device), excerpt, looked_for, bad, copies, device)
            _Investigation(lab, result, name, bystanders).run(progress)
    except KeyboardInterrupt:
        result.complete = False
        result.caveats.append("Interrupted: this holds only what was known by then.")
    return result


class _Investigation:
    def __init__(self, lab: Lab, result: Explanation, model: str, others: list[Bystander]) -> None:
        self.lab, self.result, self.model, self.others = lab, result, model, others
        if lab.excerpt.window is not None:
            end = lab.excerpt.start + lab.clip.seconds
            result.caveats.append(f"Only {lab.excerpt.start:.1f} to {end:.1f} s was decoded again.")
        self.a = self._target("A", result.bad)
        self.b = result.good and self._target("B", result.good)
        self.found = Attribution(lab, result, self.a.settings)

    def _target(self, side: str, run: Trace) -> Target:
        """Grades the run, and settles the settings that stand for it in experiments."""
        assert run.settings is not None
        exact = run.settings.replace(
            word_timestamps=False, compute_type="float32", seed=run.settings.seed or 0
        )
        if exact.language is None and run.language and not exact.multilingual:
            exact = exact.replace(language=run.language)  # as detected; a copy must not drift
        self.result.grades.append(grade(side, run, exact, self.lab))
        if run.settings.compute_type == "float32":
            return Target(run, exact, self.model, self.lab)
        from workbench.backends.faster_whisper.answering import nearest_precision

        nearest = nearest_precision(run.settings.compute_type, self.lab.device)
        if nearest != run.settings.compute_type:
            self.result.caveats.append(
                f"{side} ran in {run.settings.compute_type}; the nearest here is {nearest}."
            )
        # Precision enters the search only if it changes the outcome: it costs the shared batch.
        quantised = exact.replace(compute_type=nearest)
        outcomes = self.lab.fails(first_attempt(exact), first_attempt(quantised))
        if nearest != "float32":
            description = f"{side}'s first attempt in {nearest}"
            self.result.experiments.append(
                Experiment(
                    description, Count(outcomes[1], 1), "the clip", "measured on CTranslate2"
                )
            )
        return Target(run, exact if outcomes[0] == outcomes[1] else quantised, self.model, self.lab)

    def run(self, progress: Bar) -> None:
        result, found, b = self.result, self.found, self.b
        lost = [g for g in result.grades if g.grade == "none"]
        if lost:
            found.conclude(
                "unexplained",
                "No setting accounts for this.",
                lost[0].message,
                "That points at other weights, other settings than those stated, or an engine bug.",
            )
            if lost[0].side == "A":
                return
        progress.update(description="Perturbing the clip")
        conclusion = result.verdict, list(result.summary)
        fragile = found.is_fragile()
        progress.update(description="Searching the settings")
        if lost:
            found.conclude(conclusion[0], *conclusion[1])
        elif b and not fragile:
            attribute = found.both_fail if self.lab.symptom.shows(b.run) else found.between
            attribute(b.settings)
        progress.update(description="Trying fixes")
        self._fix(alone=b is None and not fragile)
        progress.update(description="Confirming")
        self._confirm()
        progress.update()

    def _fix(self, alone: bool) -> None:
        lab, result, a, b = self.lab, self.result, self.a.settings, self.b
        whole = lab.excerpt.window is None
        trusted = b if b and not lab.symptom.shows(b.run) else None
        fixing = Fixing(self.a, self.found.failing, trusted.run.text if trusted and whole else None)
        several = len(result.bad.windows) > 1 or lab.clip.seconds > a.chunk_length
        standard = remedies.standard(a, lab.symptom.kind, several)
        tried = fixing.tried(
            [*self.found.suggested, *standard, *remedies.treatments(a, lab.symptom.kind)]
        )
        self._list(list(tried.values()))
        if alone:
            self._conclude_alone({s: tried[s] for s in standard if s in tried})
        self._list(fixing.priced(tried, trusted.settings if trusted else a, self.others))
        for suggestion in self.found.suggested:
            if not self.a.supports(suggestion):
                change = self.a.change(suggestion)
                lacking = self.a.backend.lacks(change.after, self.a.profile)
                result.caveats += [
                    self.a.backend.why_not(n, change.after, self.a.profile) for n in lacking
                ]

    def _list(self, fixes: list[Fix]) -> None:
        self.result.fixes = ranked(fixes, self.result.cause)
        self.result.rejected = [fix for fix in fixes if fix.outcome != "cure"]

    def _conclude_alone(self, tried: dict[Settings, Fix]) -> None:
        symptom, found = self.lab.symptom, self.found
        cures = {
            s: f
            for s, f in tried.items()
            if f.outcome == "cure" and f.cures and f.cures.share >= 0.75
        }
        steady = (
            f"A {symptom.state} in {len(found.failing)} of {len(self.lab.copies)} slightly "
            "perturbed copies of the clip."
        )
        if not cures:
            what = (
                "No standard setting ends" if tried else "The engine has no setting to try against"
            )
            return found.conclude(
                "model",
                f"{what} {symptom.noun}, so it comes from the model and this audio.",
                steady,
            )
        sets = tuple(dict.fromkeys(tuple(fix.settings) for fix in cures.values()))
        cause = tuple(dict.fromkeys(name for names in sets for name in names))
        self.result.alternatives = sets if len(sets) > 1 else ()
        found.forward = next(iter(cures))
        changes = "; ".join(f"`{fix.name}` ({fix.cures} copies)" for fix in cures.values())
        return found.conclude(
            "setting",
            f"{symptom.noun.capitalize()} depends on {named(cause)}.",
            steady,
            "With no good run to go by, the usual settings were tried. Each of these ends it: "
            f"{changes}.",
            cause=cause,
        )

    def _confirm(self) -> None:
        """Repeats the deciding flips and the top fix on each real engine that is here."""
        result, found, a = self.result, self.found, self.a
        checks = [("A with the cause changed", a, found.forward, False)]
        checks += [("B with the cause as in A", self.b, found.backward, True)] if self.b else []
        top = result.fixes[0] if result.fixes else None
        fixed = a.with_options(top.settings) if top else None
        if fixed and fixed != found.forward:
            checks.append(("A with the top fix", a, fixed, False))
        for description, target, settings, expected in checks:
            if settings is None or not target.present:
                continue
            seen = target.fails_for_real(settings)
            if isinstance(seen, str):
                result.caveats.append(
                    f"{description} was not confirmed on the real engine: {seen}."
                )
                continue
            evidence = f"measured on {target.backend.title}"
            result.experiments.append(Experiment(description, Count(seen, 1), "the clip", evidence))
            if seen != expected:
                result.summary.append(
                    f"But real {target.backend.title} disagrees on {description}."
                )
            if settings == fixed and top:
                if seen:
                    result.fixes.pop(0)
                    result.rejected.append(
                        replace(
                            top,
                            outcome="fails",
                            judgement="It fails on the real engine.",
                            evidence=evidence,
                        )
                    )
                else:
                    result.fixes[0] = replace(top, evidence=f"{top.evidence}; cure {evidence}")
        absent: dict[str, list[str]] = {}
        for side, engine in (("A", a), ("B", self.b)):
            if engine and not engine.present:
                absent.setdefault(engine.backend.title, []).append(side)
        result.caveats += [
            f"{title} was not run here: for {' and '.join(sides)}, the verdict rests on emulation."
            for title, sides in absent.items()
        ]
        if not a.present:
            changes = {f"As it is (expected: it {self.lab.symptom.state})": a.settings}
            wanted = [found.forward, fixed]
            for settings in wanted:
                if settings and a.supports(settings):
                    changes[f"With {', '.join(a.changed(settings))} changed (expected: clean)"] = (
                        settings
                    )
            result.script = a.backend.confirmation(
                {h: a.change(s) for h, s in changes.items()}, _hub_name(self.model)
            )


def _hub_name(model: str) -> str:
    try:
        return repository(model)
    except InputError:  # a folder
        return model
