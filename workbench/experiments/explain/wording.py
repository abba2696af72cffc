"""The words of an explanation. They are a function of the log and of its verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms import Symptom
from workbench.analysis.thresholds import NOTABLE_RATE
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
from workbench.sentences import Sentence, joined
from workbench.settings import Settings, plain, spell
from workbench.settings.privacy import is_private

_GATES = {
    "compression_ratio_threshold": "compression ratio",
    "log_prob_threshold": "log-probability",
    "entropy_threshold": "entropy",
    "seeks_by_last_timestamp": "last timestamp",
}
_CAVEATS = {
    "audio": "It cannot be known whether both runs heard the same audio.",
    "weights": "It cannot be known whether both runs had the same weights.",
    "untimed": "{B} was told to write no timestamps, so it is left out.",
    "excerpt": "The cause was looked for from {start} to {end}, where the fault is.",
    "precision": "{Side} ran in {ran}. The experiments used {nearest}, the nearest format here.",
    "lacking": "{reason}",
    "unconfirmed": "{run} could not be tried on the real engine: {reason}.",
    "emulated": "{engine} itself was not run here. What is said of it rests on emulation.",
    "interrupted": "This was interrupted, and holds only what was known by then.",
}
_REAL = {
    REMOVED: "{A} with the cause changed",
    RESTORED: "{B} with {a}'s value of the cause",
    TOP_FIX: "{A} with the first fix",
}
_AGAINST_MODEL = {
    "unclear": "The model cannot make out this speech even when it is levelled and cut at pauses.",
    "prefers": "The model scores the right words lower than the wrong ones.",
}
_LONGEST_VALUE = 24  # characters; a sentence names a longer one and does not spell it
INTERRUPTED = Sentence("The search was interrupted before it reached a verdict.")


def listed(items: Sequence[str], last: str = "and") -> str:
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def named(names: Sequence[str]) -> str:
    return listed([f"`{name}`" for name in names])


def with_values(settings: Settings | None, names: Sequence[str]) -> str:
    """Prompts are named and never quoted, and neither is a long list of ids."""

    def shown(name: str) -> str:
        value = plain(getattr(settings, name))
        hidden = is_private(name, value) or len(spell(value)) > _LONGEST_VALUE
        return f"{name}={'…' if hidden else spell(value)}"

    return named([shown(name) for name in names])


def capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]


def nothing_to_explain(
    sought: Symptom | None, swapped: bool, found: Inspection, pair: bool
) -> list[str]:
    if sought:
        return [Sentence("The run does not show {noun}.", noun=sought.noun), found.scope]
    if not pair:
        # With remarks, or with many doubtful words, "nothing" would say too much.
        doubtful = found.estimate is not None and found.estimate.rate >= NOTABLE_RATE
        headline = "No gross fault was found." if found or doubtful else "Nothing found."
        return [Sentence(headline), found.scope]
    other = "{B} has one: give the failing run first." if swapped else "{B} has the same text."
    return [Sentence("{A} has no failure to explain."), Sentence(other), found.scope]


def caveats(log: Log) -> list[str]:
    """Of a log in which nothing was run yet."""
    return [Sentence(_CAVEATS[kind], **values) for kind, values in log.caveats]


def script_heading(changed: Sequence[str], symptom: Symptom) -> str:
    if changed:
        return f"With {', '.join(changed)} changed (expected: it no longer {symptom.state})"
    return f"As it is (expected: it {symptom.state})"


@dataclass(frozen=True)
class Wording:
    """In a template, `{a}` is the failing run and `{b}` the good one.

    `{A}`, `{B}` and `{Noun}` are the forms that open a sentence.
    """

    log: Log
    symptom: Symptom
    setups: Sequence[Setup]

    def say(self, template: str, **values: object) -> Sentence:
        noun, state = self.symptom.noun, self.symptom.state
        known = {"noun": noun, "Noun": capitalised(noun), "state": state, **self._names}
        return Sentence(template, **known | values)

    @property
    def _names(self) -> dict[str, str]:
        """One run needs no name, and two go by their engines if those differ."""
        if len(self.setups) == 1:
            return {"a": "the run", "A": "The run"}
        a, b = (setup.runtime for setup in self.setups)
        if a == b:
            a, b = Sentence("{A}"), Sentence("{B}")
        return {"a": a, "A": a, "b": b, "B": b}

    def _side(self, side: str) -> dict[str, str]:
        return {"side": self._names[side.lower()], "Side": self._names[side]}

    def summary(self, verdict: Verdict) -> list[str]:
        """The first sentence is the headline."""
        log, sentences = self.log, list(self._grounds(verdict))
        if log.knife_edge and verdict.ground not in ("not reproduced", "interrupted"):
            if verdict.kind == "setting":
                edge = self.say("This clip also sits on a knife edge: the least change can end it.")
                sentences += [edge, self._steadiness()]
            else:
                edge = self.say("This clip sits on a knife edge: the least change can end {noun}.")
                sentences = [edge, self._steadiness(), *sentences]
        if verdict.kind == "setting" and not log.count("A", SWAPPED, "clip").hits:
            sentences += self._swapped_weights()
        if verdict.kind == "setting" and len(verdict.proofs[0].outcomes) < FIRST:
            sentences.append(self.say("So few copies cannot rule out chance."))
        return sentences

    def from_config_files(self, verdict: Verdict) -> list[str]:
        """For each setting of the cause that nobody passed, the file and the key that gave it."""
        configured = self.setups[0].configured
        return [
            self.say("That was not passed. The model's {what}", what=str(configured[name]))
            for name in verdict.cause
            if name in configured
        ]

    def _grounds(self, verdict: Verdict) -> Iterator[str]:
        tell = {
            "not reproduced": self._not_reproduced,
            "knife edge": self._knife_edge,
            "both fail": self._both_fail,
            "lucky": self._lucky,
            "no remedy": self._no_remedy,
            "weights": self._weights,
            "together": self._weights,
            "lucky weights": self._weights,
            "remedy": self._remedy,
            "contradicted": self._contradicted,
            "one way": self._one_way,
            "both ways": self._both_ways,
            "retry": self._retry,
        }
        if verdict.ground in tell:
            yield from tell[verdict.ground](verdict)
        elif verdict.ground == "interrupted":
            yield INTERRUPTED
        else:
            yield self.say("No setting in which the two runs differ accounts for {noun}.")

    def _steadiness(self) -> str:
        return self.say(
            "Of {fails.of} copies of the clip that are delayed by a few milliseconds, {a} {state} "
            "on {hits}.",
            fails=(fails := self.log.count("A", "as is", "copies")),
            hits=f"only {fails.hits}" if fails.hits else "none",
        )

    def _on_copies(self, fails: Count | None = None) -> str:
        fails = fails or self.log.count("A", "as is", "copies")
        return self.say("{A} {state} on {fails} slightly altered copies of the clip.", fails=fails)

    def _not_reproduced(self, verdict: Verdict) -> Iterator[str]:
        lost = next(match for match in self.log.matches if match.grade == "none")
        if any(kind == "excerpt" for kind, _ in self.log.caveats):
            yield self.say("Decoded alone, this stretch has another text, so no cause is named.")
            yield self.grade(lost).message
            yield self.say("Cut the stretch out, and diagnose it as a clip of its own.")
            return
        yield self.say("The stated settings do not give this text, so no cause can be named.")
        yield self.grade(lost).message
        yield self.say(
            "Look for other weights, other settings than those stated, or an engine bug."
        )

    def _knife_edge(self, verdict: Verdict) -> Iterator[str]:
        yield self.say(
            "So no setting is to blame. If another precision or padding ends it, that is luck."
        )
        if caught := self.log.rejection:
            yield self.say(
                "What {a} lacks is a retry: {who} again at a higher temperature when an attempt "
                "fails the test of its {gate}.",
                who=self.say(
                    "{b} decodes"
                    if self.log.b_fails is False
                    else "by default, faster-whisper and openai-whisper decode"
                ),
                gate=_GATES[caught.gate],
            )
            yield from self._with_retry()

    def _both_fail(self, verdict: Verdict) -> Iterator[str]:
        yield self.say("Both runs fail alike, so {noun} comes from the model and this audio.")
        yield self._on_copies()
        fails = self.log.count("B", "first attempt", "copies")
        yield self.say("So does {b}'s first attempt, on {fails}.", fails=fails)
        yield self._tried()

    def _lucky(self, verdict: Verdict) -> Iterator[str]:
        yield self.say("No setting explains the difference: {b} escapes {noun} by luck.")
        yield self.say(
            "Of the slightly altered copies of the clip on which {a} {state}, {b} does too on "
            "{fails}.",
            fails=self.log.count("B", "as is", "failing copies"),
        )

    def _no_remedy(self, verdict: Verdict) -> Iterator[str]:
        if verdict.kind == "model":
            yield self.say("{Noun} comes from the model and this audio.")
            yield self.say(_AGAINST_MODEL[self.log.against_model or ""])
        else:
            yield self.say("No setting that was tried accounts for {noun}.")
        yield self._on_copies()
        yield self._tried()
        if verdict.kind != "model":
            yield self.say("That does not prove the model to be at fault.")

    def _tried(self) -> str:
        names = dict.fromkeys(name for fix in self.log.remedies or () for name in fix.settings)
        if not names:
            return self.say("The engine has no setting to try against it.")
        return self.say(
            "These were tried, and none was shown to be the cause: {names}.",
            names=named(list(names)),
        )

    def _weights(self, verdict: Verdict) -> Iterator[str]:
        headlines = {
            "weights": "{Noun} comes from the weights, and not from a setting.",
            "together": "It takes {b}'s weights and {b}'s settings together to end {noun}.",
            "lucky weights": "{B}'s weights escape {noun} by luck.",
        }
        yield self.say(headlines[verdict.ground])
        yield self._on_copies()
        yield from self._swapped_weights()

    def _swapped_weights(self) -> Iterator[str]:
        if self.log.find("B", SWAPPED, "copies"):
            ours, theirs = (self.log.count(side, SWAPPED, "copies") for side in "AB")
            yield self.say("The two runs have other weights.")
            yield self.say("With {b}'s settings, {a}'s weights fail on {n} copies.", n=ours)
            yield self.say("With {a}'s settings, {b}'s weights fail on {n}.", n=theirs)

    def _remedy(self, verdict: Verdict) -> Iterator[str]:
        settings = self.setups[0].settings
        causes = listed([with_values(settings, names) for names in verdict.sets], "or")
        if len(verdict.sets) == 1 and verdict.proofs[0].tier == SUSPECT:
            yield self.say("{Noun} comes from {causes}.", causes=causes)
        else:
            yield self.say("{A} {state} because it has {causes}.", causes=causes)
        yield self._on_copies(verdict.proofs[0].failed_before)
        for proof in verdict.proofs:
            change = with_values(proof.settings, proof.names)
            yield self.say("With {change}, it does on {fails}.", change=change, fails=proof.fails)
        if self.log.b_fails:
            yield self.say("{B} fails alike, so the two have that in common.")

    def _contradicted(self, verdict: Verdict) -> Iterator[str]:
        seen = next(each for each in self.log.observations if each.contradicts)
        engine = self.setups["AB".index(seen.side)].engine.title
        yield self.say("No cause of {noun} holds on real {engine}.", engine=engine)
        yield self.say("In emulation it comes from {cause}.", cause=named(verdict.sets[0]))
        if seen.run == REMOVED:
            yield self.say("But with that changed, the real engine still {state}.")
        else:
            yield self.say("But with {a}'s value, the real engine does not fail.")

    def _one_way(self, verdict: Verdict) -> Iterator[str]:
        yield self.say(
            "{B}'s value of {cause} ends {noun}, but is not proved to be the cause.",
            cause=named(verdict.sets[0]),
        )
        yield self.say(
            "With {a}'s value, {b} {state} on only {fails} slightly altered copies of the clip.",
            fails=self.log.count("B", "given", "failing copies"),
        )

    def _both_ways(self, verdict: Verdict) -> Iterator[str]:
        worst = verdict.proofs[-1]
        values = "values" if len(verdict.cause) > 1 else "value"
        yield self.say("{Noun} comes from {cause}.", cause=named(verdict.cause))
        if len(verdict.sets) > 1:
            sets = "; ".join(map(named, verdict.sets))
            yield self.say("Any one of these from {b} is enough to end it: {sets}.", sets=sets)
        elif len(verdict.cause) > 1:
            yield self.say("It takes these together to end it; fewer are not enough.")
        yield self._on_copies(worst.failed_before)
        yield self.say("With {b}'s {values}, it does on {fails}.", values=values, fails=worst.fails)
        back = self.log.count("B", "given", "failing copies")
        yield self.say(
            "With {a}'s {values}, {b} {state} too, on {back.hits} of those {back.of} copies{clip}.",
            values=values,
            back=back,
            clip=""
            if self.log.count("B", "given", "clip").hits
            else ", but not on the clip itself",
        )

    def _retry(self, verdict: Verdict) -> Iterator[str]:
        caught, draws = self.log.rejection, self.log.count("B", "as is", "seeds")
        assert caught is not None
        yield self.say("Both first attempts have {noun}, and only {b} retries its way out.")
        yield self.say(
            "{B} {ran}, rejects the attempt for its {gate}, and samples again.",
            ran=f"runs on to {caught.tokens} tokens" if caught.capped else "decodes to the end",
            gate=_GATES[caught.gate],
        )
        yield self.say("That ends {noun} with {seeds} random seeds.", seeds=draws.others)
        if len(self.setups[0].settings.temperature) == 1:
            yield self.say("{A} never retries.")
        else:
            yield self.say("{A}'s retries did not end it.")
        if self.log.b_failed_gates:
            yield self.say("Every attempt of {b} was rejected, and it kept the best one.")
        yield from self._with_retry()

    def _with_retry(self) -> Iterator[str]:
        caught = self.log.rejection
        assert caught is not None
        if "max_new_tokens" in caught.needs:
            yield self.say(
                "At {a}'s cap of {cap} tokens, the text is too short to fail that test.",
                cap=self.setups[0].settings.max_new_tokens,
            )
        if caught.cause and not caught.retried:
            fails = self.log.count("A", "given", "clip").hits
            yield self.say(
                "Such a retry takes {cause}. In one try, it {did} {noun}.",
                cause=named(caught.cause),
                did="did not end" if fails else "ended",
            )
        elif caught.cause:
            yield self.say(
                "With such a retry ({cause}), {a} escapes {noun} with {seeds} random seeds.",
                cause=named(caught.cause),
                seeds=self.log.count("A", "given", "seeds").others,
            )

    def warned(self, kinds: Sequence[str]) -> str:
        return self.say("`check` warns of this without decoding: {kinds}.", kinds=", ".join(kinds))

    def better_text(self, a: int | None, b: int | None, source: str | None, weak: bool) -> str:
        """From the errors of each text. `weak` says that they were counted by the same model."""
        if a is None or b is None or source is None:
            return self.say("The audio cannot tell which text is right. Only a reference would.")
        verdict = "Neither text is better"
        if a != b:
            verdict = "{A}'s text is the better one" if a < b else "{B}'s text is the better one"
        said = self.say(
            verdict + ": against {source}, {a} has {ours} errors and {b} has {theirs}.",
            source=source,
            ours=a,
            theirs=b,
        )
        return (
            joined([said, "The same model listened, so that is weak evidence."]) if weak else said
        )

    def caveats(self) -> list[str]:
        def worded(kind: str, side: str = "A", run: str = REMOVED, **values: object) -> str:
            if kind == "untimed":  # that run is not among the set-ups
                return Sentence(_CAVEATS[kind])
            return self.say(_CAVEATS[kind], run=self.say(_REAL[run]), **self._side(side), **values)

        return [worded(kind, **values) for kind, values in self.log.caveats]

    def grade(self, match: Match) -> Grade:
        gap = None if match.gap == math.inf else match.gap
        templates = {
            "exact": "The reference decoder repeats {side} token for token{forced}.",
            "precision": "The reference decoder repeats {side} but for the rounding of {format}.",
            "symptom": "The reference decoder has the same outcome as {side}, in other tokens.",
            "none": "The reference decoder does not repeat {side}.",
        }
        opening = self.say(
            templates[match.grade],
            forced=", following its random draws" if match.forced else "",
            format=match.precision,
            **self._side(match.side),
        )
        return Grade(match.side, match.grade, joined([opening, *_parting(match)]), match.step, gap)

    def experiments(self, verdict: Verdict) -> Iterator[Experiment]:
        """Those that bear on the verdict."""
        log = self.log
        steady = log.find("A", "as is", "copies")
        for seen in log.observations:
            over = {"clip": "the clip", "seeds": "seeds"}.get(seen.over, "perturbed copies")
            if seen.side == "A" and seen.run == "as is":
                if seen.over == "twins":
                    over = "copies with faint noise"
                elif seen is steady[-1]:
                    over = "copies delayed by 1 to 10 ms"
                else:
                    continue
                yield Experiment(self.say("{A} as it is"), seen.fails, over, seen.evidence)
            elif description := self._description(seen, verdict):
                if seen.against and seen.over == "copies" and not seen.cures:
                    description = joined([description, "(not beyond chance)"])
                yield Experiment(description, seen.fails, over, seen.evidence)

    def _description(self, seen: Observation, verdict: Verdict) -> str | None:
        names = named(seen.names)
        if seen.run == "given" and seen.side == "B":
            last = self.log.find("B", "given", "clip")[-1]
            return self.say("{B} with {a}'s {n}", n=names) if seen.names == last.names else None
        if seen.run == "given" and seen.over != "copies":
            return self.say("{A} with a retry ({n})", n=names)
        if seen.run == "given":
            shown = seen.names in verdict.sets or len(seen.names) == 1
            return self.say("{A} with {b}'s {n}", n=names) if shown else None
        if seen.run == "remedy":
            return self.say("{A} with {change}", change=with_values(seen.settings, seen.names))
        if seen.run == SWAPPED and seen.side == "A":
            return self.say("{A}'s weights with {b}'s settings")
        if seen.run == SWAPPED:
            return self.say("{B}'s weights with {a}'s settings")
        if seen.run == "first attempt":
            return self.say("{B}'s first attempt")
        if seen.run == "precision":
            values = {"format": seen.names[0], **self._side(seen.side)}
            return self.say("{Side}'s first attempt in {format}", **values)
        if seen.run in _REAL:
            return self.say(_REAL[seen.run])
        return None if seen.over == "clip" else self.say("{B} as it is")


def _parting(match: Match) -> Iterator[str]:
    """Where the reference leaves the run."""
    if match.step is not None:
        where = f"step {match.step}"
        if match.window:
            where += f" of window {match.window}"
        if match.gap is None:
            yield f"They part at {where}."
        elif match.gap == math.inf:
            yield f"They part at {where}, where the stated settings forbid the engine's token."
        else:
            yield f"They part at {where}, between tokens {match.gap:.2g} apart in log-probability."
    if match.mismatch:
        yield f"{capitalised(match.mismatch)}."
