"""`explain`: settles what is to be explained, has it investigated, and gathers the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from workbench.analysis.findings import clock, located
from workbench.analysis.inspection import Inspection
from workbench.analysis.positions import shared_length
from workbench.analysis.symptoms import (
    Expected,
    Finding,
    Predicate,
    Symptom,
    chosen_symptom,
    findings_of,
)
from workbench.analysis.symptoms.channels import ChannelsCancel
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.audio import Audio, AudioSource, read_audio
from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.experiments.explain import prices, wording
from workbench.experiments.explain.fixes import shortlist
from workbench.experiments.explain.investigation import Investigation
from workbench.experiments.explain.judging import Yardstick
from workbench.experiments.explain.one_channel import on_one_channel
from workbench.experiments.explain.result import Culprit, Explanation, Fix
from workbench.experiments.explain.search import warnings_of
from workbench.experiments.explain.trials import SHORT, Excerpt, RunUnderTest, Trials
from workbench.experiments.explain.verdict import Log, Verdict, decide
from workbench.experiments.explain.whole import WholeRecording
from workbench.experiments.explain.wording import Wording
from workbench.experiments.inspect import ReferenceText, heard, inspect, reference_text
from workbench.files import PathLike
from workbench.listening.checking import with_support
from workbench.sentences import Private, Sentence
from workbench.settings import DECLARATIONS, plain
from workbench.settings.kinds import Number
from workbench.settings.privacy import spelled
from workbench.text.scripts import quoted
from workbench.text.words import words_of
from workbench.traces import Trace, as_trace, recording_of, required_recording

_BETTER = 0.7  # of A's amount of a symptom; a good run with more fails too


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
    reference: ReferenceText | None = None,
    on_verdict: Callable[[str], object] | None = None,
    time_limit: float | None = None,
) -> Explanation:
    """Name the setting behind a failure, prove it both ways, and list fixes for `bad`'s engine.

    `symptom` is a kind of finding, or a function that is true of a failing trace; by default it
    is `bad`'s gravest finding, or with none, the difference between the two texts. Without
    `good`, remedies are searched instead. `good` may come from other weights.
    `audio` and `model` are needed only if the traces' own are no longer where they were.
    Each fix's text is held against `reference`, what was really said, or else against the audio.
    Fixes are priced on `others`, clips that are fine, with their texts if it is a mapping.
    `copies` is the usual number of perturbed copies: fewer are drawn where the answer is clear,
    and up to twice as many where it is close. Fewer than 6 cannot rule out chance.
    `on_verdict` is given the headline as soon as it is known, before the fixes are.
    The first fix is then run on the whole recording. For a long one, `time_limit` says about how
    many seconds that may take, and the fix's `whole` says how much was covered.

    An interrupt returns what is known so far, with `complete` false.
    """
    bad, good = as_trace(bad), None if good is None else as_trace(good)
    copies = Number(1, 64, whole=True).check("copies", copies)
    time_limit = checked_time_limit(time_limit)
    log = Log(None, caveats=_doubts(bad, good))
    runs = [bad, good] if good else [bad]
    if not isinstance(symptom, str | None) or symptom != Differs.kind:
        chosen_symptom(symptom, bad, Expected())  # an unknown name is refused before any work
    expected = Expected(reference_text(reference), good=good)
    model = model or next((run.model.name for run in runs if run.model), None)
    if recording := next(filter(None, (recording_of(run, audio) for run in runs)), None):
        Setup.of_trace(bad, model, device).require_weights_of(bad)
        bad = _listened(bad, recording, model, device)
    findings = inspect(bad, reference=expected.reference, model=None, device=device)
    judged = _beside(good, bad, recording, model, device) if good else None
    expected = replace(expected, good=judged)
    sought = _sought(symptom, bad, expected)
    if sought is None or not sought.amount(bad, expected):
        swapped = bool(judged and symptom is None and chosen_symptom(None, judged, Expected()))
        summary = wording.nothing_to_explain(sought, swapped, findings, bool(good))
        kind, caveats = sought.kind if sought else "none", wording.caveats(log)
        return Explanation(
            bad, good, kind, "no-failure", summary=summary, caveats=caveats, findings=findings
        )
    if judged and sought.shows(judged, expected) and not sought.first(judged, expected):
        log.caveats.append(("untimed", {}))
        good = judged = None
    runs = [bad, good] if good else [bad]
    recording = required_recording(*runs, given=audio)
    setups = _setups(runs, model, device)
    paths = [others] if isinstance(others, str | Path) else others
    texts = others if isinstance(others, Mapping) else {}
    clips = [prices.ControlClip(read_audio(path), texts.get(path)) for path in paths]

    finding = _finding(sought, bad, expected, findings)
    if isinstance(sought, ChannelsCancel) and recording.one_channel:
        why = Explanation(bad, None, sought.kind, findings=findings, finding=finding)
        return on_one_channel(why, setups[0], recording, replace(expected, good=None))
    excerpt = Excerpt.around(None if sought.needs_whole else finding, recording, bad, good)
    trials = Trials(setups[0], excerpt, sought, expected, copies)
    _prepare(trials, log, bad, judged)
    yardstick = Yardstick.of(trials.expected, trials.hearing, bad.language)
    log.against_model = _against_model(finding, trials, yardstick)
    whole = WholeRecording(bad, recording, trials, expected, time_limit)
    work = Investigation(whole, log, finding, yardstick)

    def decided() -> None:
        if on_verdict:
            on_verdict(Wording(log, sought, setups).summary(decide(log))[0])

    try:
        work.run(runs, setups, prices.ordinary(clips), decided)
        whole.hear_all()
    except KeyboardInterrupt:
        log.caveats.append(("interrupted", {}))
    if whole.heard and whole.heard is not bad:  # that finds what the text alone does not show
        bad = whole.heard
        findings = inspect(bad, reference=expected.reference, model=None, device=device)
        finding = _finding(sought, bad, expected, findings, like=finding)
    why = Explanation(bad, good, sought.kind, findings=findings, finding=finding)
    return _concluded(why, work, setups)


def checked_time_limit(seconds: float | None) -> float | None:
    return None if seconds is None else Number(0, math.inf).check("time_limit", seconds)


def _doubts(bad: Trace, good: Trace | None) -> list[tuple[str, dict[str, object]]]:
    """Refuses runs that are known to differ in audio. Returns what cannot be known."""
    for run in filter(None, (bad, good)):
        if run.settings is None or run.backend is None:
            raise InputError(
                f"{run.title} is only a transcript. To explain it, give its audio, model, backend "
                "and settings: to `replay` in Python, or as flags on the command line. "
                "`diagnose` needs only the audio and the model."
            )
    if good is None:
        return []
    audio = bad.audio.same_as(good.audio) if bad.audio and good.audio else None
    if audio is False and bad.audio and good.audio:
        names = " and ".join(f"{a.name} ({a.seconds:.2f} s)" for a in (bad.audio, good.audio))
        raise InputError(
            f"The runs are on different audio: {names}. "
            "No setting can be blamed for a difference then."
        )
    known = {"audio": audio, "weights": _same_weights(bad, good)}
    return [(kind, {}) for kind, same in known.items() if same is None]


def _same_weights(a: Trace, b: Trace) -> bool | None:
    return a.model.same_as(b.model) if a.model and b.model else None


def _setups(runs: Sequence[Trace], model: str | Path | None, device: str) -> list[Setup]:
    """`model` says where A's weights are, and so B's, unless B is known to have others."""
    setups = []
    for run in runs:
        own = _same_weights(runs[0], run) is False
        setups.append(Setup.of_trace(run, None if own else model, device))
        setups[-1].require_weights_of(run)
    return setups


def _listened(run: Trace, audio: Audio, model: str | Path | None, device: str) -> Trace:
    """With all of its audio heard; but of a long run with a finding, an excerpt is enough."""
    if run.hearing and not run.hearing.screened:
        return run
    if audio.seconds > SHORT and any(finding.harms_text for finding in findings_of(run)):
        return run
    return heard(run, audio, model, device=device)


def _beside(
    good: Trace, bad: Trace, audio: Audio | None, model: str | Path | None, device: str
) -> Trace:
    """B, held against what was heard for A, so that both are judged by one yardstick."""
    from workbench.backends.emulation import replaying_reference

    if not (audio and bad.hearing) or bad.hearing.screened:
        return good
    reference = replaying_reference(Setup.of_trace(bad, model, device).checkpoint, device)
    return with_support(replace(good, hearing=bad.hearing), audio, reference)


def _sought(given: str | Predicate | None, bad: Trace, expected: Expected) -> Symptom | None:
    """Wrong words are explained as such only where B has clearly fewer."""
    good = expected.good
    differs = Differs(bad.text, good.text) if good and good.text != bad.text else None
    if isinstance(given, str) and given == Differs.kind:
        return differs
    found = chosen_symptom(given, bad, expected)
    if given is not None or good is None:
        return found
    if found is None:
        return None if chosen_symptom(None, good, Expected()) else differs
    alike = found.amount(good, expected) > _BETTER * found.amount(bad, expected)
    return differs if differs and alike and found.kind == WordErrors.kind else found


def _finding(
    sought: Symptom,
    bad: Trace,
    expected: Expected,
    findings: Inspection,
    like: Finding | None = None,
) -> Finding | None:
    """The first of its kind; or the one at the place of `like`, which was found with less."""
    listed = [f for f in findings if f.kind == sought.kind and f.harms_text]
    if like:
        return next((f for f in listed if f.meets(like)), like)
    return listed[0] if listed else sought.first(bad, expected)


def _prepare(trials: Trials, log: Log, bad: Trace, good: Trace | None) -> None:
    """Settles what the trials are held against, and how much of the symptom counts as failing."""
    symptom, expected, excerpt = trials.symptom, trials.expected, trials.excerpt
    ours = symptom.amount(bad, expected)
    limit = symptom.cured_at * ours
    if good:
        theirs = symptom.amount(good, expected)
        log.b_fails = theirs > _BETTER * ours
        limit = limit if log.b_fails or theirs <= limit else (ours + theirs) / 2
        kept = [attempt for _, window, attempt in good.kept() if len(window.attempts) > 1]
        log.b_failed_gates = any(attempt.rejected_by for attempt in kept)
    assert bad.settings is not None
    cut_off = bad.settings.chunking == "none" and excerpt.audio.seconds > bad.settings.chunk_length
    if excerpt.window is None:
        trials.limit, trials.hearing = limit, bad.hearing
        if bad.hearing and not cut_off:
            return
    else:
        log.caveats.append(("excerpt", {"start": clock(excerpt.start), "end": clock(excerpt.end)}))
        trials.expected = Expected()  # a reference is of the whole recording
    trials.listen(bad)


def _against_model(finding: Finding | None, trials: Trials, yardstick: Yardstick) -> str | None:
    """Evidence that the weights fail on this audio, which no remedy's failure would be."""
    faults = [each["fault"] for each in finding.details.get("stretches", ())] if finding else []
    if faults and 2 * faults.count("model") > len(faults):
        return "prefers"
    passages = trials.hearing.passages if trials.hearing else ()
    unclear = sum(p.end - p.start for p in passages if not p.clear)
    return "unclear" if yardstick.voiced > 1 and unclear > yardstick.voiced / 2 else None


def _concluded(why: Explanation, work: Investigation, setups: Sequence[Setup]) -> Explanation:
    log, symptom, verdict = work.log, work.trials.symptom, decide(work.log)
    tried: list[Fix] = work.fixes.all if work.fixes else []
    fixes = shortlist(tried, verdict.cause)
    rejected = [fix for fix in tried if fix.outcome != "cure"]
    words = Wording(log, symptom, setups)
    summary = words.summary(verdict)
    if work.fixes and (kinds := _warnings_ended(work.fixes.side, verdict)):
        summary.append(words.warned(kinds))
    summary += words.from_config_files(verdict)
    if why.good and isinstance(symptom, Differs):
        errors = [work.yardstick.errors(run.text) for run in (why.bad, why.good)]
        whole = work.trials.excerpt.window is None
        a, b = (each.total if each and whole else None for each in errors)
        weak = not work.trials.expected.reference
        summary.append(words.better_text(a, b, work.yardstick.source, weak))
        if a is not None and b is not None and a < b:  # to write B's text would be no fix
            fixes, rejected = [], []
    return replace(
        why,
        verdict=verdict.kind,
        cause=verdict.cause,
        alternatives=verdict.sets if verdict.cause and len(verdict.sets) > 1 else (),
        culprits=_culprits(setups[0], verdict, log),
        summary=summary,
        grades=list(map(words.grade, log.matches)),
        experiments=list(words.experiments(verdict)),
        mechanism=symptom.mechanism(why.bad, why.finding) if why.finding else None,
        fixes=fixes,
        rejected=rejected,
        caveats=words.caveats(),
        advice=work.advice if fixes or rejected else [],
        script=work.script,
        complete=("interrupted", {}) not in log.caveats,
    )


def _warnings_ended(side: RunUnderTest, verdict: Verdict) -> list[str]:
    if verdict.kind != "setting":
        return []
    mended = verdict.proofs[0].settings or side.settings
    gone = warnings_of(side, side.settings) - warnings_of(side, mended)
    return sorted(gone)


def _culprits(setup: Setup, verdict: Verdict, log: Log) -> tuple[Culprit, ...]:
    ours = setup.settings

    def culprit(name: str) -> Culprit:
        sources = [proof.settings for proof in verdict.proofs if name in proof.names]
        other = sources[0] if sources else log.rejection and log.rejection.protected
        values = (spelled(name, plain(getattr(settings, name))) for settings in (ours, other))
        meaning = DECLARATIONS[name].help
        if stated := setup.configured.get(name):
            meaning += f" It comes from {stated.key} in the model's {stated.file}."
        return Culprit(name, next(values), next(values), meaning)

    return tuple(map(culprit, verdict.cause))


class Differs(Symptom):
    """A run has it in so far as its text is nearer to A's than to B's."""

    kind = "difference"
    state = "keeps its own wording"
    noun = "the difference in the text"
    cured_at, needs_whole = 0.25, True

    def __init__(self, a: str, b: str) -> None:
        self.a, self.b = a, b
        self.by_word = _keys(a) != _keys(b)  # else only case, marks or script differ

    def distance(self, one: str, other: str) -> int:
        if self.by_word:
            return Levenshtein.distance(_keys(one), _keys(other))
        return Levenshtein.distance(one, other)

    def amount(self, run: Trace, expected: Expected) -> float:
        nearer = self.distance(run.text, self.b) - self.distance(run.text, self.a)
        return self.distance(self.a, self.b) + nearer

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if not self.amount(run, expected):
            return
        text, other = run.text, self.b
        start = shared_length(text, other)
        start = next((w.start for w in words_of(text) if w.start <= start <= w.end), start)
        tail = shared_length(text[start:][::-1], other[start:][::-1])
        ours, theirs = text[start : len(text) - tail], other[start : len(other) - tail]
        message = Sentence(
            "{A} has {ours} where {B} has {theirs}.",
            ours=Private(quoted(ours)),
            theirs=Private(quoted(theirs)),
        )
        found = located(run, self.kind, message, characters=(start, start + len(ours)))
        yield replace(found, message=message)


def _keys(text: str) -> Sequence[str]:
    return [word.key for word in words_of(text)]
