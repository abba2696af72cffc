"""The words of an explanation. They are a function of the log and of its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from workbench.analysis.symptoms import Symptom
from workbench.backends.setup import Setup
from workbench.experiments.causes import FIRST
from workbench.experiments.explain.result import Count, Experiment, Grade
from workbench.experiments.explain.verdict import (
    REMOVED,
    RESTORED,
    SUSPECT,
    SWAPPED,
    TOP_FIX,
    Log,
    Match,
    Observation,
    Verdict,
)
from workbench.settings import Settings, plain, spell

_GATES = {"compression_ratio_threshold": "compression", "log_prob_threshold": "log-probability"}
_GATES |= {"entropy_threshold": "entropy", "seeks_by_last_timestamp": "last-timestamp"}
_CAVEATS = {
    "audio": "It cannot be known whether both runs heard the same audio.",
    "weights": "It cannot be known whether both runs had the same weights.",
    "untimed": "B was told to write no timestamps, so it is left out.",
    "excerpt": "Only {start:.1f} to {end:.1f} s was decoded again.",
    "precision": "{side} ran in {ran}; for the experiments, the nearest here is {nearest}.",
    "lacking": "{reason}",
    "unconfirmed": "{run} was not confirmed on the real engine: {reason}.",
    "emulated": "{engine} was not run here: for {sides}, the verdict rests on emulation.",
    "interrupted": "Interrupted: this holds only what was known by then.",
}
_REAL = {
    REMOVED: "A with the cause changed",
    RESTORED: "B with the cause as in A",
    TOP_FIX: "A with the top fix",
}
JUDGEMENTS = {
    "fails": "No change: it {state}.",
    "silent": "It writes nothing here.",
    "empty": "The output is empty.",
    "instead": "It {state} instead.",
    "lost": "Most of the text is gone: {length} characters, against {known}.",
    "worse": "It loses right text: {now} against {source}, where the failing run has {was}.",
    "little": "It writes far too little for {seconds:.0f} s of speech.",
    "luck": "It ends here, as it does with a delay of a few milliseconds: that is no protection.",
    "less": "It is much better, but still {state} somewhere.",
    "but": "The symptom is gone, but the run {state}.",
    "gone": "The symptom is gone, and the text has no finding against the audio.",
    "real": "It fails on the real engine.",
}
_PROMPTS = ("initial_prompt", "prefix", "hotwords", "decoder_prompt", "vocabulary")
_COPIES = "slightly perturbed copies of the clip"
_AGAINST_MODEL = {
    "unclear": "Levelled, cut at its pauses and heard again, it still cannot make out the speech.",
    "prefers": "Forced through the model, the right words score below the wrong ones.",
}
INTERRUPTED = "The search was interrupted before it reached a verdict."
GUARD = "the loop guard"
GUARD_HOW = "One file around your `generate` call. It decodes only the looping items again."


def named(names: Sequence[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def caveats(log: Log) -> list[str]:
    def worded(kind: str, run: str = "", **values: object) -> str:
        return _CAVEATS[kind].format(run=_REAL.get(run), **values)

    return [worded(kind, **values) for kind, values in log.caveats]


def nothing_to_explain(sought: Symptom | None, swapped: bool, scope: str, pair: bool) -> list[str]:
    if sought:
        return [f"The run does not show {sought.noun}.", scope]
    if not pair:
        return ["Nothing found.", scope]
    other = "B has one: give the failing run first." if swapped else "B has the same text."
    return ["A has no failure to explain.", other, scope]


def warned(kinds: Sequence[str]) -> str:
    return f"`check` warns of it without decoding anything: {', '.join(kinds)}."


def supported(a: int | None, b: int | None, source: str | None) -> str:
    """Which of two texts is the better one, from the errors of each."""
    if a is None or b is None or source is None:
        return "The audio cannot tell which text is right. Only a reference would."
    own = "" if source == "the reference" else " That is A's model too, so it is weak evidence."
    if a == b:
        return f"Neither text is better: each has {a} errors against {source}.{own}"
    better = "A" if a < b else "B"
    return f"{better}'s text is the better one: against {source} A has {a} errors, and B {b}.{own}"


def script_heading(changed: Sequence[str], symptom: Symptom) -> str:
    if changed:
        return f"With {', '.join(changed)} changed (expected: it no longer {symptom.state})"
    return f"As it is (expected: it {symptom.state})"


def grade(match: Match) -> Grade:
    side, gap = match.side, match.gap
    where = f" of window {match.window}" * bool(match.window)
    parting = match.mismatch or f"it parts at step {match.step}{where}"
    if gap == math.inf:
        parting, gap = f"{parting}, where the stated settings forbid the engine's token", None
    elif gap is not None:
        parting += f", where it prefers another token by {gap:.2g} in log-probability"
    forced = ", with its sampled attempts forced" * match.forced
    message = {
        "exact": f"reproduces {side} token for token{forced}",
        "precision": f"reproduces {side} within the precision of {match.precision}: {parting}",
        "symptom": f"has {side}'s outcome but not its tokens: {parting}",
        "none": f"does not reproduce {side}: {parting}",
    }[match.grade]
    return Grade(side, match.grade, f"The reference {message}.", match.step, gap)


def experiments(log: Log, verdict: Verdict) -> Iterator[Experiment]:
    """Those that bear on the verdict."""
    cause = next((o.names for o in reversed(log.find("B", "given", "clip"))), ())
    steady = log.find("A", "as is", "copies")
    for seen in log.observations:
        over = {"clip": "the clip", "seeds": "seeds"}.get(seen.over, "perturbed copies")
        if steady and seen is steady[0]:
            kinds = ("copies with faint noise", "copies also delayed by 1 to 4 ms")
            for first, kind in enumerate(kinds):
                if some := log.steadiness[first::2]:
                    yield Experiment("A as it is", Count(sum(some), len(some)), kind, seen.evidence)
        elif seen not in steady and (description := _description(seen, verdict, cause)):
            yield Experiment(description, seen.fails, over, seen.evidence)


def _description(seen: Observation, verdict: Verdict, cause: Sequence[str]) -> str | None:
    luck = ", which cures the clip but not beyond chance" * (bool(seen.against) and not seen.cures)
    if seen.run == "given" and seen.side == "B":
        return f"B with A's {named(seen.names)}" if seen.names == cause else None
    if seen.run == "given" and seen.over == "seeds":
        return f"A with a retry: {named(seen.names)}"
    if seen.run == "given":
        shown = seen.names in verdict.sets or len(seen.names) == 1
        return f"A with B's {named(seen.names)}{luck}" if shown else None
    if seen.run == "remedy":
        return f"A with {assignments(seen.settings, seen.names)}{luck}"
    if seen.run == SWAPPED:
        return f"{seen.side}'s weights with {'B' if seen.side == 'A' else 'A'}'s settings"
    if seen.run == "first attempt":
        return "B's first attempt"
    if seen.run == "precision":
        return f"{seen.side}'s first attempt in {seen.names[0]}"
    return _REAL.get(seen.run) or (None if seen.over == "clip" else "B as it is")


def assignments(settings: Settings | None, names: Sequence[str]) -> str:
    """Prompts are named and never quoted, and neither is a long list of ids."""

    def shown(name: str) -> str:
        value = plain(getattr(settings, name))
        private = name in _PROMPTS and value is not None
        return f"{name}={'…' if private or len(spell(value)) > 24 else spell(value)}"

    return named(list(map(shown, names)))


def summary(log: Log, verdict: Verdict, symptom: Symptom, a: Setup) -> list[str]:
    """The first sentence is the headline."""
    sentences = _sentences(log, verdict, symptom, a)
    if log.knife_edge and verdict.ground not in ("not reproduced", "interrupted"):
        edge = f"This clip sits on a knife edge: a small nudge is enough to end {symptom.noun}"
        if verdict.kind == "setting":
            cause = sentences.pop(0)
            edge += f". But {cause[0].lower()}{cause[1:-1]}"
        sentences = [f"{edge}.", _steadiness(log, symptom), *sentences]
    if verdict.kind == "setting" and not log.count("A", SWAPPED, "clip").hits:
        sentences += _of_weights(log, symptom)
    if verdict.kind == "setting" and len(log.steadiness) < FIRST:
        sentences.append("So few copies cannot rule out chance.")
    return sentences


def _steadiness(log: Log, symptom: Symptom) -> str:
    noisy, delayed = (Count(sum(s), len(s)) for s in (log.steadiness[::2], log.steadiness[1::2]))
    return (
        f"With nothing changed, A {symptom.state} in {noisy} copies with faint noise, and in "
        f"{delayed} that are also delayed by 1 to 4 ms."
    )


def _sentences(log: Log, verdict: Verdict, symptom: Symptom, a: Setup) -> list[str]:
    noun, state, ground = symptom.noun, symptom.state, verdict.ground
    steady = f"A {state} in {log.count('A', 'as is', 'copies')} {_COPIES}"
    if ground == "not reproduced":
        lost = next(match for match in log.matches if match.grade == "none")
        return [
            "No setting accounts for this.",
            grade(lost).message,
            "That points at other weights, other settings than those stated, or an engine bug.",
        ]
    if ground == "knife edge":
        luck = "So no setting is to blame: whatever ends it here, such as another precision or "
        return [f"{luck}padding, may be luck.", *_protection(log, symptom, a)]
    if ground == "both fail":
        return [
            f"Both sides fail alike and no remedy helps, so {noun} comes from the model and this "
            "audio.",
            f"{steady}, and B's first attempt in {log.count('B', 'first attempt', 'copies')}.",
            _tried(log),
        ]
    if ground == "lucky":
        return [
            f"No setting explains the difference: B escapes {noun} by luck.",
            f"Under B's settings too, the run {state} in "
            f"{log.count('B', 'as is', 'failing copies')} {_COPIES}.",
        ]
    if ground == "no remedy" and verdict.kind == "model":
        because = _AGAINST_MODEL[log.against_model or ""]
        first = f"{noun.capitalize()} comes from the model and this audio."
        return [first, because, f"{steady}.", _tried(log)]
    if ground == "no remedy":
        first = f"No setting that was tried accounts for {noun}."
        return [first, f"{steady}.", _tried(log), "That is no proof against the model."]
    if ground in ("weights", "together", "lucky weights"):
        first = {
            "weights": f"{noun.capitalize()} comes from the weights, and not from a setting.",
            "together": f"It takes B's weights and B's settings together to end {noun}.",
            "lucky weights": f"B's weights escape {noun} by luck.",
        }[ground]
        return [first, f"{steady}.", *_of_weights(log, symptom)]
    if ground == "remedy":
        each = (f"{assignments(p.settings, p.names)}, in {p.fails}" for p in verdict.proofs)
        causes = " or ".join(map(named, verdict.sets))
        sole = len(verdict.sets) == 1 and verdict.proofs[0].tier == SUSPECT
        return [
            f"{noun.capitalize()} {'comes from' if sole else 'depends on'} {causes}.",
            f"{'Pooled, ' * log.knife_edge}{steady}; with {'; with '.join(each)}.",
            *["B fails alike, so the two have that in common."] * bool(log.b_fails),
        ]
    if ground == "contradicted":
        seen = next(o for o in log.observations if o.contradicts)
        return [
            f"No cause of {noun} holds on {seen.evidence.replace('measured on', 'real')}.",
            f"In emulation it comes from {named(verdict.sets[0])}, but the engine disagrees on "
            f"{_REAL[seen.run]}.",
        ]
    if ground == "one way":
        return [
            f"B's {named(verdict.sets[0])} cures A, but the proof holds one way only: B with A's "
            f"value {state} in just {log.count('B', 'given', 'failing copies')} perturbed copies."
        ]
    if ground == "both ways":
        return _both_ways(log, verdict, symptom)
    if ground == "retry":
        return _retry(log, symptom, a.settings)
    if ground == "interrupted":
        return [INTERRUPTED]
    return ["No setting in which the runs differ accounts for it."]


def _tried(log: Log) -> str:
    names = dict.fromkeys(name for fix in log.remedies or () for name in fix.settings)
    if not names:
        return "The engine has no setting to try against it."
    return f"Other values were tried for {named(list(names))}."


def _of_weights(log: Log, symptom: Symptom) -> list[str]:
    if not log.find("B", SWAPPED, "copies"):
        return []
    ours, theirs = (log.count(side, SWAPPED, "copies") for side in "AB")
    return [
        f"The two have other weights. With B's settings, A's weights fail in {ours} copies; with "
        f"A's settings, B's weights fail in {theirs}."
    ]


def _both_ways(log: Log, verdict: Verdict, symptom: Symptom) -> list[str]:
    worst, back = verdict.proofs[-1], log.count("B", "given", "failing copies")
    if len(verdict.sets) > 1:
        sets = "; ".join(map(named, verdict.sets))
        give = f"Any one of these from B is enough to end it: {sets}. Give B all of A's values"
    elif len(verdict.cause) > 1:
        give = "Give A these values from B together and it ends, while fewer are not enough; "
        give += "give B A's values"
    else:
        give = "Give A this one value from B and it ends; give B A's value"
    elsewhere = "" if log.count("B", "given", "clip").hits else ", though not on the clip itself"
    return [
        f"{symptom.noun.capitalize()} comes from {named(verdict.cause)}.",
        f"{give} and it {symptom.state}{elsewhere}.",
        f"A fails in {worst.failed_before} {_COPIES}, and with the change in {worst.fails}. "
        f"B, changed back, fails in {back} of those on which A does.",
    ]


def _retry(log: Log, symptom: Symptom, a: Settings) -> list[str]:
    caught, of_b = log.rejection, log.count("B", "as is", "seeds")
    assert caught is not None
    length = f"let it run to {caught.tokens} tokens, where" if caught.capped else "ended it, then"
    own = "A has no retry." if len(a.temperature) == 1 else "A's retries did not."
    kept = ["Every attempt of B failed a gate, and the best was kept."] * log.b_failed_gates
    return [
        f"Both sides {'loop' if symptom.state == 'loops' else 'fail'} on the first attempt, "
        "and only B retries its way out.",
        f"B {length} the {_GATES[caught.gate]} gate caught it, and sampled again, which ends "
        f"{symptom.noun} in {of_b.of - of_b.hits} of {of_b.of} seeds; {own}",
        *kept,
        *_with_retry(log, symptom, a),
    ]


def _protection(log: Log, symptom: Symptom, a: Setup) -> list[str]:
    """What another engine has against bad luck, and this one lacks."""
    if log.rejection is None:
        return []
    who = "B has" if log.b_fails is False else "faster-whisper and openai-whisper have by default"
    gate = _GATES[log.rejection.gate]
    return [
        f"What A lacks is a protection that {who}: a retry at a higher temperature, when the "
        f"{gate} gate rejects the first attempt.",
        *_with_retry(log, symptom, a.settings),
    ]


def _with_retry(log: Log, symptom: Symptom, a: Settings) -> Iterator[str]:
    caught, of_a = log.rejection, log.count("A", "given", "seeds")
    assert caught is not None
    if "max_new_tokens" in caught.needs:
        yield f"At A's cap of {a.max_new_tokens} tokens that gate would not fire."
    if caught.cause:
        ends = f"{of_a.of - of_a.hits} of {of_a.of}"
        yield f"Given {named(caught.cause)}, A escapes {symptom.noun} in {ends} seeds."
