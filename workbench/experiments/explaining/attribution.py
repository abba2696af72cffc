"""The verdict: which of the differences between two runs decides the outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.audio import Audio
from workbench.experiments.explaining.causes import Names, smallest_sets
from workbench.experiments.explaining.explanation import Count, Experiment, Explanation
from workbench.experiments.explaining.lab import Lab, evidence_of, first_attempt, given
from workbench.settings import Settings, differences

_MOST = 0.75  # of the failing copies must be cured, for a flip to be more than luck
_GATES = {"compression_ratio_threshold": "compression", "log_prob_threshold": "log-probability"}


def named(names: Sequence[str], joiner: str = "and") -> str:
    quoted = [f"`{name}`" for name in names]
    return f" {joiner} ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


@dataclass
class Attribution:
    """Writes the verdict, its sentences and its experiments into `result` as they become known."""

    lab: Lab
    result: Explanation
    a: Settings
    failing: list[Audio] = field(default_factory=list)  # the copies on which A fails too
    suggested: list[Settings] = field(default_factory=list)  # A, with what cures it from B
    forward: Settings | None = None  # A, given the cause from B
    backward: Settings | None = None  # B, given the cause from A

    def record(self, description: str, count: Count, over: str, *settings: Settings) -> None:
        self.result.experiments.append(Experiment(description, count, over, evidence_of(*settings)))

    def conclude(self, verdict: str, *sentences: str, cause: Names = ()) -> None:
        self.result.verdict, self.result.cause = verdict, cause
        self.result.summary[:] = sentences

    def is_fragile(self) -> bool:
        """Whether the failure is gone from nearly all copies that sound the same."""
        lab = self.lab
        outcomes = lab.run((lab.reseeded(self.a, copy), copy) for copy in lab.copies)
        self.failing = [c for c, outcome in zip(lab.copies, outcomes, strict=True) if outcome.fails]
        count = Count(len(self.failing), len(lab.copies))
        for first, over in enumerate(
            ("copies with faint noise", "copies also delayed by 1 to 4 ms")
        ):
            if some := outcomes[first::2]:
                self.record(
                    "A as it is", Count(sum(o.fails for o in some), len(some)), over, self.a
                )
        fragile = count.share <= 1 - _MOST
        if fragile:
            self.conclude(
                "fragile",
                f"No setting is to blame for {lab.symptom.noun}: any small nudge flips it.",
                f"With nothing changed, A {lab.symptom.state} in only {count} slightly perturbed "
                "copies of the clip, so a change that ends it here may be luck.",
            )
        return fragile

    def both_fail(self, b: Settings) -> None:
        (count,) = self.lab.on_copies([first_attempt(b)], self.lab.copies)
        self.record("B's first attempt", count, "perturbed copies", b)
        self.conclude(
            "model",
            f"Both sides fail alike, so {self.lab.symptom.noun} comes from the model and this "
            "audio, not from a setting in which they differ.",
            f"A {self.lab.symptom.state} in {len(self.failing)} of {count.of} slightly perturbed "
            f"copies of the clip, and B's first attempt in {count}.",
        )

    def between(self, b: Settings) -> None:
        """A fails and B does not."""
        first_a, first_b = first_attempt(self.a), first_attempt(b)
        a_fails, b_fails = self.lab.fails(first_a, first_b)
        if not a_fails:  # it is a retry that goes wrong
            self._search(self.a, b)
        elif not b_fails:
            self._search(first_a, first_b)
        elif len(b.temperature) > 1:
            self._rescue(b)
        else:
            self._lucky(b)

    def _lucky(self, b: Settings) -> None:
        (count,) = self.lab.on_copies([b], self.failing)
        self.record("B as it is", count, "perturbed copies", b)
        if 0 < count.hits < count.of or (count.hits and self.lab.fails(b) == [False]):
            self.conclude(
                "fragile",
                "No setting explains the difference: B is clean by luck.",
                f"Under B's settings too, the run {self.lab.symptom.state} in {count} slightly "
                "perturbed copies of the clip.",
            )
        else:
            self.conclude("unexplained", "No setting in which the runs differ accounts for it.")

    def _search(self, a: Settings, b: Settings) -> None:
        lab, symptom = self.lab, self.lab.symptom
        names = tuple(
            d.name for d in differences(a, b) if not d.inert and d.name != "context_cap_budget"
        )
        counts: dict[Names, Count] = {}
        has_text = bool(lab.run([(b, lab.clip)])[0].trace.text)  # then to write nothing is no cure

        def cures(sets: Sequence[Names]) -> list[bool]:
            outcomes = lab.run((given(a, b, names), lab.clip) for names in sets)
            failed = [o.fails or (has_text and not o.trace.text) for o in outcomes]
            hopeful = [names for names, fails in zip(sets, failed, strict=True) if not fails]
            on_copies = lab.on_copies([given(a, b, names) for names in hopeful], self.failing)
            counts.update(zip(hopeful, on_copies, strict=True))
            return [names in hopeful and 1 - counts[names].share >= _MOST for names in sets]

        def returns(cause: Names) -> tuple[bool, Count]:
            back = given(b, a, cause)
            return lab.fails(back)[0], lab.on_copies([back], self.failing)[0]

        sets = smallest_sets(names, cures)
        # If the failure does not come back, B has something else that also cures it.
        while sets:
            cause = tuple(name for name in names if any(name in found for found in sets))
            on_clip, back = returns(cause)
            rest = tuple(name for name in names if name not in cause)
            if (on_clip and back.share >= 0.5) or not (more := smallest_sets(rest, cures)):
                break
            sets += more
        for found, count in counts.items():
            if found in sets or len(found) == 1:
                luck = "" if found in sets else ", which cures the clip by luck"
                self.record(
                    f"A with B's {named(found)}{luck}",
                    count,
                    "perturbed copies",
                    given(a, b, found),
                )
        if not sets:
            return self._lucky(b)
        self.record(f"B with A's {named(cause)}", Count(on_clip, 1), "the clip", given(b, a, cause))
        self.record(f"B with A's {named(cause)}", back, "perturbed copies", given(b, a, cause))
        sets.sort(key=lambda found: counts[found].hits)
        self.suggested = [given(self.a, b, found) for found in sets]
        if not on_clip and back.share < 0.5:
            return self.conclude(
                "unexplained",
                f"B's {named(sets[0])} cures A, but the proof holds one way only: "
                f"B with A's value {symptom.state} in just {back} perturbed copies.",
            )
        self.forward, self.backward = given(a, b, sets[0]), given(b, a, cause)
        worst = max((counts[found] for found in sets), key=lambda count: count.hits)
        cured = Count(worst.of - worst.hits, worst.of)
        if len(sets) > 1:
            self.result.alternatives = tuple(sets)
            give = (
                f"Any one of these from B is enough to make A clean: {'; '.join(map(named, sets))}."
            )
            give += f" Give B all of A's values and it {symptom.state}"
        elif len(cause) > 1:
            give = (
                "Give A these values from B together and it is clean, while fewer are not enough; "
            )
            give += f"give B A's values and it {symptom.state}"
        else:
            give = (
                "Give A this one value from B and it is clean; give B A's value and it "
                f"{symptom.state}"
            )
        held = (
            f"That holds in {cured}"
            if cured == back
            else f"The cure holds in {cured}, and the reverse in {back},"
        )
        return self.conclude(
            "setting",
            f"{symptom.noun.capitalize()} comes from {named(cause)}.",
            f"{give}{'' if on_clip else ', though not on the clip itself'}.",
            f"{held} slightly perturbed copies of the clip"
            + (
                "."
                if back.of == len(lab.copies)
                else f" (those of {len(lab.copies)} on which A fails)."
            ),
            cause=cause,
        )

    def _rescue(self, b: Settings) -> None:
        """Both first attempts fail, and B's ladder saves it."""
        lab, a, symptom = self.lab, self.a, self.lab.symptom
        (outcome,) = lab.run([(first_attempt(b), lab.clip)], whole=True)
        finding = symptom.finding(outcome.trace)
        attempt = outcome.trace.windows[(finding and finding.window) or 0].attempts[0]
        if not attempt.rejected_by:
            return self._lucky(b)
        gates = attempt.rejected_by[:1]

        def rejects(sets: Sequence[Names]) -> list[bool]:
            runs = lab.run(
                ((first_attempt(given(a, b, (*gates, *s))), lab.clip) for s in sets), whole=True
            )
            return [any(w.attempts[0].rejected_by for w in run.trace.windows) for run in runs]

        # The gate may see the failure only at B's cap, or with more of B's settings.
        rest = tuple(d.name for d in differences(a, b) if d.group != "fallback" and not d.inert)
        simple = [s for s in ((), ("max_new_tokens",)) if rejects([s])[0]]
        extra = (simple or smallest_sets(rest, rejects) or [()])[0]
        cause = tuple(
            d.name for d in differences(a, b) if d.name in ("temperature", *gates, *extra)
        )
        self.forward, self.backward = given(a, b, cause), first_attempt(b)
        self.suggested = [self.forward]
        (firsts,) = lab.on_copies([first_attempt(b)], lab.copies)
        self.record("B with no retry", firsts, "perturbed copies", b)
        # The draws of any precision are as good as another's, and the reference batches them.
        exact = b.replace(compute_type="float32")
        seeded = exact if lab.fails(first_attempt(exact))[0] else b
        of_b, of_a = lab.over_seeds(seeded, self.forward)
        self.record("B as it is", of_b, "seeds", seeded)
        if cause:
            self.record(f"A with B's {named(cause)}", of_a, "seeds", self.forward)
        length = (
            f"let it run to {len(attempt.tokens)} tokens, where"
            if attempt.stop == "cap"
            else "ended it, then"
        )
        sentences = [
            f"Both sides {'loop' if symptom.kind == 'loop' else 'fail'} on the first attempt, and "
            "only B recovers.",
            f"B {length} the {_GATES[gates[0]]} gate caught it, and sampled again, which ends "
            "clean in "
            f"{of_b.of - of_b.hits} of {of_b.of} seeds; "
            + ("A has no retry." if len(a.temperature) == 1 else "A's retries did not."),
        ]
        if "max_new_tokens" in extra:
            sentences.append(f"At A's cap of {a.max_new_tokens} tokens that gate would not fire.")
        if cause:
            sentences.append(
                f"Given B's {named(cause)}, A ends clean in {of_a.of - of_a.hits} of {of_a.of} "
                "seeds."
            )
        return self.conclude("rescued", *sentences, cause=cause)
