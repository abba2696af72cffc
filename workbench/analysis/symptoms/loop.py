"""Text that feeds on itself: a loop, one that is carried across windows, and endless counting."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from workbench.analysis import thresholds
from workbench.analysis.agreement import agreement
from workbench.analysis.evidence import word_table
from workbench.analysis.findings import Finding, characters_of, located
from workbench.analysis.positions import (
    Place,
    is_whole,
    places,
    seconds_of_characters,
    segment_starts,
    shared_length,
    spelled,
)
from workbench.analysis.signals import repetition
from workbench.analysis.symptoms.base import (
    NO_CONTEXT,
    NO_PROMPT,
    PADDINGS,
    SUPPRESSION,
    Dependence,
    Expected,
    Mark,
    Mechanism,
    Mend,
    Symptom,
    register,
)
from workbench.analysis.symptoms.length import Truncated
from workbench.text.quoting import quoted
from workbench.text.repeats import Repeat, find_repeats, may_repeat
from workbench.text.words import letters, size, words_of
from workbench.traces import Trace
from workbench.traces.spans import covered
from workbench.vocabulary import Spelling

_SILENT_REPEATS = 20
_SAID = 0.8  # of a repeat's words must be heard again, for it to be real
_SAME_UNIT = 0.6  # of their letters: "know" is "no" misheard, and "go" is not
_NEVER_SAID = 10  # rounds; fewer can be a chorus that the listener does not make out
_ONE_ROUND = 10.0  # seconds around the start of a loop, in which its first round would be said
_TELLING = 6  # letters. Something like a shorter unit is heard anywhere, so it must be exact
_TAIL = 16  # tokens
_ENTRY = 3  # steps before a loop; one token's attention can be anywhere
_DEAF = 0.25  # nats a token that are owed to the audio; speech has over 1, and a loop about 0
_NUMBER = re.compile(r"(\d{1,9})(\D{1,40})?")
_LONGEST_COUNT = 30  # numbers; people count to ten or twenty
_COUNTED_ALOUD = 0.6  # of a count's words must be heard again, for it to be real


@dataclass(frozen=True)
class TokenLoop:
    """A loop within one attempt: steps `onset` up to `end`, in rounds of `period` tokens."""

    onset: int
    end: int
    period: int
    count: int
    unit: str


def token_loops(tokens: Sequence[int], spelling: Spelling, capped: bool = False) -> list[TokenLoop]:
    text, steps = spelled(tokens, spelling)
    loops = []
    for run in find_repeats(text, (len(text),) if capped else ()):
        end = steps[run.end] if run.end < len(steps) else len(tokens)
        onset, end = steps[run.start], max(end, steps[run.end - 1] + 1)
        loops.append(
            TokenLoop(onset, end, _period(tokens[onset:end], run.count), run.count, run.unit)
        )
    return loops or _invisible_loops(tokens, spelling)


def _period(tokens: Sequence[int], count: int) -> int:
    """Tokens a round. The first round is often spelled differently from the rest."""
    periods, _ = repetition(tokens, max(tokens) + 1)
    return int(periods[-1]) or max(1, round(len(tokens) / count))


def _invisible_loops(tokens: Sequence[int], spelling: Spelling) -> list[TokenLoop]:
    """A run of spaces or special tokens leaves no trace in the text."""
    blank = [not spelling.piece(token).strip() for token in tokens]
    if sum(blank) < _SILENT_REPEATS:
        return []
    periods, counts = repetition(tokens, max(tokens) + 1)
    last = len(counts) - 1 - int(counts[::-1].argmax())
    period, count = int(periods[last]), int(counts[last])
    onset = last + 1 - period * count
    if count < _SILENT_REPEATS or not all(blank[onset : last + 1]):
        return []
    unit = "".join(map(spelling.label, tokens[onset : onset + period]))
    return [TokenLoop(onset, last + 1, period, count, unit)]


@register
class Loop(Symptom):
    kind = "loop"
    raises_doubt = True
    rank = 20
    state = "loops"
    noun = "the loop"
    treatments = (
        *({"repetition_penalty": 1.1}, {"repetition_penalty": 1.3}, {"no_repeat_ngram_size": 3}),
        {"temperature": (0, 0.2, 0.4, 0.6, 0.8, 1), "compression_ratio_threshold": 2.4},
    )
    guarded = plain_to_see = True
    mark = Mark.REPEATED
    of_rows = "loop"
    pattern = 0.02, "Sweep padding and beam_size on those clips."
    # Four beams are the most that TensorRT-LLM takes without a rebuild.
    remedies = (SUPPRESSION, *PADDINGS, {"beam_size": 2}, {"beam_size": 4}, NO_PROMPT, NO_CONTEXT)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        written = list(_written_loops(run, expected))
        yield from written
        looping = {
            window
            for loop in written
            if loop.window is not None
            for window in range(loop.window, loop.details.get("last_window", loop.window) + 1)
        }
        for index, _, attempt in run.kept():
            if run.spelling and index not in looping:
                for loop in _invisible_loops(attempt.tokens, run.spelling):
                    what = f"{quoted(loop.unit)} repeats {loop.count} times, and writes no text."
                    details = {"unit": loop.unit, "count": loop.count, "token_period": loop.period}
                    yield located(
                        run, self.kind, what, window=index, step=loop.onset, details=details
                    )

    def among(self, texts: Collection[str]) -> Collection[str]:
        return may_repeat(texts)

    def settled(self, tokens: Sequence[int], spelling: Spelling) -> bool:
        return bool(token_loops(tokens, spelling))

    def mask(self, fixed: Trace, broken: Trace, dependence: Dependence) -> str | None:
        assert fixed.settings and broken.settings
        if any("cap" in found.details for found in Truncated().find(fixed, Expected())):
            if fixed.settings.max_new_tokens < broken.settings.max_new_tokens:
                return "A lower cap only cuts the loop short."
            return "The text no longer repeats exactly, but still runs into the cap."
        loop = self.first(broken, Expected())
        if len(fixed.text) < 0.4 * (before := (loop and loop.character) or 0):
            return f"Most of the text is gone: {len(fixed.text)} characters, against {before}."
        new = len(fixed.tokens) - shared_length(fixed.tokens, broken.tokens)
        if new >= _TAIL and (owed := dependence()) is not None and owed[-_TAIL:].mean() < _DEAF:
            return "The loop has become other text that owes nothing to the audio."
        return None

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        """The first round stays if it was said. The speech under the others is then missed."""
        if not (characters := characters_of(finding)):
            return None
        (start, end), unit = characters, finding.details["unit"]
        if _was_heard_near(run, unit, finding.seconds):
            start += len(unit)
        lasts = (finding.until or math.inf) - (finding.seconds or 0)
        is_too_fast = size(words_of(run.text[slice(*characters)])) > thresholds.FASTEST * lasts
        return Mend((start, end), is_shown=is_too_fast or finding.details["count"] >= _NEVER_SAID)

    def mechanism(self, run: Trace, finding: Finding) -> Mechanism | None:
        return _mechanism(run, finding)


def _written_loops(run: Trace, expected: Expected) -> Iterator[Finding]:
    """The loops that show in the text, which can go on from one window into the next."""
    text, where = run.text, places(run)
    ends = {place.window: i + 1 for i, place in enumerate(where) if place}
    caps = tuple(ends[i] for i, _, attempt in run.kept() if attempt.stop == "cap" and i in ends)
    for repeat in find_repeats(text, caps, segment_starts(run)):
        if expected.reference and _is_in_reference(repeat, expected.reference):
            continue
        span = repeat.start, repeat.end
        if run.hearing and agreement(text, run.hearing).share_heard(*span) > _SAID:
            continue
        what = f"{quoted(repeat.unit)} repeats {repeat.count:,} times"
        if repeat.slips:
            what += ", with small changes"
        details = {"unit": repeat.unit, "count": repeat.count, "period": len(repeat.unit)}
        details["end"] = repeat.end  # as released: a character, unlike any other kind's
        first, last = where[repeat.start], where[repeat.end - 1]
        if first and last:
            attempt = run.windows[first.window].attempt
            assert attempt is not None
            details["last_window"] = last.window
            if last.window == first.window:
                tokens = attempt.tokens[first.step : last.step + 1]
                details["token_period"] = _period(tokens, repeat.count)
            else:
                what += f", on into window {last.window}"
            details["reaches_cap"] = any(repeat.end <= cap <= repeat.end + 2 for cap in caps)
            if details["reaches_cap"]:
                what += ", until the token cap cuts it off"
        harms = bool(details.get("reaches_cap")) or not _may_be_a_chorus(run, repeat)
        if not harms:
            what += ". It may be a chorus: there is music, and the model cannot make out the words"
        yield located(
            run,
            Loop.kind,
            f"{what}.",
            characters=span,
            seconds=_when_attended(run, span, first) if first else None,
            harms_text=harms,
            details=details,
        )


def _may_be_a_chorus(run: Trace, repeat: Repeat) -> bool:
    """A few rounds among music, which a listener that is too weak has only failed to hear."""
    table = word_table(run)
    if table is None or repeat.count >= _NEVER_SAID or not table.listener_too_weak:
        return False
    rows = table.written_rows(repeat.start, repeat.end)
    if not rows or any(row.grade == "wrong" for row in rows):
        return False
    nearby = rows[0].seconds - thresholds.SAME_SONG, rows[-1].until + thresholds.SAME_SONG
    return covered(table.hearing.sound, *nearby) > thresholds.UNTOLD_VOICE


def _when_attended(run: Trace, span: tuple[int, int], place: Place) -> tuple[float, float] | None:
    """A segment can last a whole window. Attention tells where in it the loop is entered."""
    seconds, window = seconds_of_characters(run, *span), run.windows[place.window]
    steps = window.attempt and window.attempt.steps
    if not (seconds and steps and steps.attention is not None and place.step and is_whole(window)):
        return seconds
    before = steps.attention[max(0, place.step - _ENTRY) : place.step]
    return round(float(np.clip(window.start + np.median(before), *seconds)), 2), seconds[1]


def _was_heard_near(run: Trace, unit: str, seconds: float | None) -> bool:
    """Whether the second listening has about these words. With no time, anywhere will do."""
    words = (w for passage in run.hearing.passages for w in passage.words) if run.hearing else ()
    near = (text for at, _, text in words if seconds is None or abs(at - seconds) < _ONE_ROUND)
    ours, heard = letters(unit), letters("".join(near))
    if len(ours) < _TELLING:
        return ours in heard
    return fuzz.partial_ratio(ours, heard) >= 100 * _SAME_UNIT


def _is_in_reference(repeat: Repeat, reference: str) -> bool:
    """People do repeat themselves: is this unit, perhaps misheard, said at least as often?"""
    ours = letters(repeat.unit) or repeat.unit
    for said in find_repeats(reference):
        theirs = letters(said.unit) or said.unit
        # Several rounds are compared, since the two units can begin at different words.
        if (
            said.count >= repeat.count
            and Indel.normalized_similarity(ours * 3, theirs * 3) >= _SAME_UNIT
        ):
            return True
    return False


def _mechanism(run: Trace, finding: Finding) -> Mechanism | None:
    """None unless the loop lies within one attempt that has per-step numbers."""
    if finding.window is None or not run.spelling:
        return None
    attempt = run.windows[finding.window].attempt
    loops = token_loops(attempt.tokens, run.spelling, attempt.stop == "cap") if attempt else []
    if not (attempt and attempt.steps and loops):
        return None
    loop, scores = loops[0], attempt.steps.after
    # The first round may be real speech. The loop is entered where it is said a second time.
    step = min(loop.onset + loop.period, loop.end - 1)
    starts = range(step, loop.end - loop.period + 1, loop.period)
    rounds = tuple(float(np.exp(scores.logprob[at : at + loop.period].sum())) for at in starts)
    eot, rank = math.exp(scores.eot_logprob[step]), int(scores.eot_rank[step])
    message = f"The first repeat begins at step {step}. End-of-text "
    message += (
        f"had a probability of {eot:.2g} there, in place {rank}." if rank else "was masked there."
    )
    if len(rounds) > 2:
        trend = (
            "The repeats get likelier"
            if rounds[-1] > rounds[0]
            else "The repeats do not get likelier"
        )
        message += (
            f" {trend}: the first had a probability of {rounds[0]:.2g}, "
            f"the second {rounds[1]:.2g} and the last {rounds[-1]:.2g}."
        )
    label = run.spelling.labels(attempt.tokens)[step]
    chosen = math.exp(scores.logprob[step])
    return Mechanism(step, label, chosen, eot, rank, rounds, message, str(scores.evidence))


@register
class LoopCarried(Symptom):
    kind = "loop-carried"
    rank = 25
    state = "carries a loop from window to window"
    remedies = (NO_CONTEXT,)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if not (run.settings and run.settings.condition_on_previous_text) or len(run.windows) < 2:
            return
        reached = -1
        for found in Loop().find(run, expected):
            if found.window is None or found.seconds is None or found.window <= reached:
                continue
            unit, last = found.details["unit"], found.window
            while _inherits(run, last + 1, unit, found.details.get("last_window", last)):
                last += 1
            if last > found.window:
                reached = last
                yield _carried(run, found, last)


def _carried(run: Trace, loop: Finding, last: int) -> Finding:
    assert loop.window is not None and loop.seconds is not None
    unit, first = loop.details["unit"], loop.window
    later = f"window {last}" if last == first + 1 else f"windows {first + 1} to {last}"
    return located(
        run,
        LoopCarried.kind,
        f"the loop on {quoted(unit)} feeds itself. It began in window {first}, and "
        f"condition_on_previous_text put it in the prompt of {later}.",
        characters=characters_of(loop),
        seconds=(loop.seconds, run.windows[last].end),
        details={"unit": unit, "first_window": first, "last_window": last},
    )


def _inherits(trace: Trace, index: int, unit: str, unbroken_until: int) -> bool:
    """Whether this window was prompted with the unit, and repeats it."""
    if index >= len(trace.windows) or trace.spelling is None:
        return False
    window = trace.windows[index]
    if window.attempt is None:
        return False
    plain = letters if letters(unit) else lambda text: "".join(text.split())
    prompt, said = (plain(trace.spelling.decode(t)) for t in (window.prompt, window.attempt.tokens))
    key = plain(unit)
    return key in prompt and ((index <= unbroken_until and key in said) or 3 * key in said)


@register
class Counting(Symptom):
    kind = "counting"
    rank = 85
    state = "counts on and on"
    raises_doubt = True
    yields_to = ("invented",)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        numbers = list(_NUMBER.finditer(run.text))
        for _, some in itertools.groupby(enumerate(numbers), lambda n: int(n[1][1]) - n[0]):
            matches = [match for _, match in some]
            first, last = matches[0], matches[-1]
            span = first.start(), last.end(1)
            if len(matches) < _LONGEST_COUNT:
                continue
            if run.hearing and agreement(run.text, run.hearing).share_heard(*span) > _COUNTED_ALOUD:
                continue
            what = f"the text counts from {first[1]} to {last[1]}. "
            what += "People seldom count so far; Whisper does when it has lost the audio."
            details = {"count": len(matches)}
            yield located(run, self.kind, what, characters=span, harms_text=False, details=details)
