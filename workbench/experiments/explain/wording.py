"""The words of an explanation. They are a function of the log and of its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from workbench.analysis.symptoms import Symptom
from workbench.experiments.explain.result import Count, Experiment, Grade
from workbench.experiments.explain.verdict import MOST, Log, Match, Observation, Verdict
from workbench.settings import Settings

_GATES = {"compression_ratio_threshold": "compression", "log_prob_threshold": "log-probability"}
_CAVEATS = {
    "audio": "It cannot be known whether both runs heard the same audio.",
    "weights": "It cannot be known whether both runs had the same weights.",
    "untimed": "B was told to write no timestamps, so it is left out.",
    "excerpt": "Only {start:.1f} to {end:.1f} s was decoded again.",
    "precision": "{side} ran in {ran}; the nearest here is {nearest}.",
    "lacking": "{reason}",
    "unconfirmed": "{run} was not confirmed on the real engine: {reason}.",
    "emulated": "{engine} was not run here: for {sides}, the verdict rests on emulation.",
    "interrupted": "Interrupted: this holds only what was known by then.",
}
_REAL = {
    "cause removed": "A with the cause changed",
    "cause restored": "B with the cause as in A",
    "top fix": "A with the top fix",
}
JUDGEMENTS = {
    "fails": "It still {state}.",
    "silent": "It writes nothing here.",
    "empty": "The output is empty.",
    "instead": "It {state} instead.",
    "lost": "Most of the text is gone: {length} characters, against {known}.",
    "loop gone": "The text ends by itself, with no finding.",
    "gone": "The symptom is gone.",
    "short": " It is less than half as long as B's.",
    "real": "It fails on the real engine.",
}
GUARD = "the loop guard"
GUARD_HOW = "One file around your `generate` call. It decodes only the looping items again."


def named(names: Sequence[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def caveats(log: Log) -> list[str]:
    def worded(kind: str, run: str = "", **values: object) -> str:
        return _CAVEATS[kind].format(run=_REAL.get(run), **values)

    return [worded(kind, **values) for kind, values in log.caveats]


def nothing_to_explain(swapped: bool) -> list[str]:
    return ["A has no failure to explain.", *["B has one: give the failing run first."] * swapped]


def script_heading(changed: Sequence[str], symptom: Symptom) -> str:
    if changed:
        return f"With {', '.join(changed)} changed (expected: clean)"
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
    for seen in log.observations:
        over = {"clip": "the clip", "seeds": "seeds"}.get(seen.over, "perturbed copies")
        if (seen.side, seen.run, seen.over) == ("A", "as is", "copies"):
            kinds = ("copies with faint noise", "copies also delayed by 1 to 4 ms")
            for first, kind in enumerate(kinds):
                if some := seen.outcomes[first::2]:
                    yield Experiment("A as it is", Count(sum(some), len(some)), kind, seen.evidence)
        elif description := _description(seen, verdict, cause):
            yield Experiment(description, seen.fails, over, seen.evidence)


def _description(seen: Observation, verdict: Verdict, cause: Sequence[str]) -> str | None:
    if seen.run == "given" and seen.side == "B":
        return f"B with A's {named(seen.names)}" if seen.names == cause else None
    if seen.run == "given":
        holds = seen.names in verdict.sets or seen.over == "seeds"
        luck = "" if holds else ", which cures the clip by luck"
        return f"A with B's {named(seen.names)}{luck}" if holds or len(seen.names) == 1 else None
    if seen.run == "first attempt":
        return "B with no retry" if verdict.kind == "rescued" else "B's first attempt"
    if seen.run == "precision":
        return f"{seen.side}'s first attempt in {seen.names[0]}"
    return _REAL.get(seen.run) or (None if seen.over == "clip" else "B as it is")


def summary(log: Log, verdict: Verdict, symptom: Symptom, a: Settings) -> list[str]:
    sentences = _sentences(log, verdict, symptom, a)
    for seen in log.observations:
        if seen.run in _REAL and seen.outcomes[0] != (seen.side == "B"):
            engine = seen.evidence.removeprefix("measured on ")
            sentences.append(f"But real {engine} disagrees on {_REAL[seen.run]}.")
    return sentences


def _sentences(log: Log, verdict: Verdict, symptom: Symptom, a: Settings) -> list[str]:
    noun, state, ground = symptom.noun, symptom.state, verdict.ground
    steady = log.count("A", "as is", "copies")
    copies = "slightly perturbed copies of the clip"
    if ground == "not reproduced":
        lost = next(match for match in log.matches if match.grade == "none")
        return [
            "No setting accounts for this.",
            grade(lost).message,
            "That points at other weights, other settings than those stated, or an engine bug.",
        ]
    if ground == "knife edge":
        return [
            f"No setting is to blame for {noun}: any small nudge flips it.",
            f"With nothing changed, A {state} in only {steady} {copies}, so a change that ends it "
            "here may be luck.",
        ]
    if ground == "both fail":
        return [
            f"Both sides fail alike, so {noun} comes from the model and this audio, not from a "
            "setting in which they differ.",
            f"A {state} in {steady} {copies}, and B's first attempt in "
            f"{log.count('B', 'first attempt', 'copies')}.",
        ]
    if ground == "lucky":
        return [
            "No setting explains the difference: B is clean by luck.",
            f"Under B's settings too, the run {state} in "
            f"{log.count('B', 'as is', 'failing copies')} {copies}.",
        ]
    if ground == "no remedy":
        what = (
            "No standard setting ends"
            if log.remedies
            else "The engine has no setting to try against"
        )
        return [
            f"{what} {noun}, so it comes from the model and this audio.",
            f"A {state} in {steady} {copies}.",
        ]
    if ground == "remedy":
        cures = [
            f
            for f in log.remedies or ()
            if f.outcome == "cure" and f.cures and f.cures.share >= MOST
        ]
        return [
            f"{noun.capitalize()} depends on {named(verdict.cause)}.",
            f"A {state} in {steady} {copies}.",
            "With no good run to go by, the usual settings were tried. Each of these ends it: "
            + "; ".join(f"`{fix.name}` ({fix.cures} copies)" for fix in cures)
            + ".",
        ]
    if ground == "one way":
        return [
            f"B's {named(verdict.sets[0])} cures A, but the proof holds one way only: B with A's "
            f"value {state} in just {log.count('B', 'given', 'failing copies')} perturbed copies."
        ]
    if ground == "both ways":
        return _both_ways(log, verdict, symptom)
    if ground == "retry":
        return _retry(log, symptom, a)
    if ground == "interrupted":
        return ["The search was interrupted before it reached a verdict."]
    return ["No setting in which the runs differ accounts for it."]


def _both_ways(log: Log, verdict: Verdict, symptom: Symptom) -> list[str]:
    tried = log.find("A", "given", "failing copies")
    worst = max((o.fails for o in tried if o.names in verdict.sets), key=lambda count: count.hits)
    cured, back = Count(worst.of - worst.hits, worst.of), log.count("B", "given", "failing copies")
    if len(verdict.sets) > 1:
        sets = "; ".join(map(named, verdict.sets))
        give = f"Any one of these from B is enough to make A clean: {sets}. "
        give += "Give B all of A's values"
    elif len(verdict.cause) > 1:
        give = "Give A these values from B together and it is clean, while fewer are not enough; "
        give += "give B A's values"
    else:
        give = "Give A this one value from B and it is clean; give B A's value"
    elsewhere = "" if log.count("B", "given", "clip").hits else ", though not on the clip itself"
    held = (
        f"That holds in {cured}"
        if cured == back
        else f"The cure holds in {cured}, and the reverse in {back},"
    )
    total = log.count("A", "as is", "copies").of
    some = f" (those of {total} on which A fails)" * (back.of != total)
    return [
        f"{symptom.noun.capitalize()} comes from {named(verdict.cause)}.",
        f"{give} and it {symptom.state}{elsewhere}.",
        f"{held} slightly perturbed copies of the clip{some}.",
    ]


def _retry(log: Log, symptom: Symptom, a: Settings) -> list[str]:
    caught = log.rejection
    assert caught is not None
    of_b, of_a = log.count("B", "as is", "seeds"), log.count("A", "given", "seeds")
    length = f"let it run to {caught.tokens} tokens, where" if caught.capped else "ended it, then"
    own = "A has no retry." if len(a.temperature) == 1 else "A's retries did not."
    sentences = [
        f"Both sides {'loop' if symptom.state == 'loops' else 'fail'} on the first attempt, "
        "and only B recovers.",
        f"B {length} the {_GATES[caught.gate]} gate caught it, and sampled again, which ends clean "
        f"in {of_b.of - of_b.hits} of {of_b.of} seeds; {own}",
    ]
    if "max_new_tokens" in caught.needs:
        sentences.append(f"At A's cap of {a.max_new_tokens} tokens that gate would not fire.")
    if caught.cause:
        ends = f"{of_a.of - of_a.hits} of {of_a.of}"
        sentences.append(f"Given B's {named(caught.cause)}, A ends clean in {ends} seeds.")
    return sentences
