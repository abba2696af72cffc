"""Two runs side by side: where their texts part, and which parting matters."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from workbench.analysis.findings import clock
from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.positions import Place, place_of, seconds_of_characters, shared_length
from workbench.analysis.symptoms import Finding
from workbench.analysis.symptoms.loop import Loop
from workbench.analysis.text_differences import TextDifference, text_differences
from workbench.display import Displayable
from workbench.sentences import Private, Sentence
from workbench.settings import Difference, differences, plain
from workbench.text.quoting import quoted
from workbench.text.scripts import UNSPACED
from workbench.text.words import matches
from workbench.traces import Trace

_UNIT = re.compile(f"\\s*(?:[^\\W{UNSPACED}]+|\\S)")  # a word, a Chinese character or a mark
_REJOIN = 3  # fewer equal units than this in a row are chance, not the texts rejoining


@dataclass(frozen=True)
class Candidate:
    """A token that could have been chosen."""

    token: int
    label: str
    probability: float
    chosen: bool


@dataclass(frozen=True)
class Side:
    """One run's part of a parting: `text` is its characters `start` up to `end`."""

    start: int
    end: int
    text: str
    place: Place | None = None  # the step at which it begins, or an earlier timestamp that differs
    candidates: tuple[Candidate, ...] = ()  # after the rules
    overruled_by: str | None = None  # the rule that changed the winner there
    loops: bool = False  # whether a loop lies in it


@dataclass(frozen=True)
class Parting:
    """A stretch in which the texts differ.

    Its role says how it stands to a loop, and not how grave it is: "leads-to-loop", "harmless"
    (they agree again afterwards, and before any loop),
    "after-loop", or "ending" (they never agree again, and neither loops).
    """

    a: Side
    b: Side
    role: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayable):
    """Two runs, aligned."""

    a: Trace
    b: Trace
    findings_a: tuple[Finding, ...]
    findings_b: tuple[Finding, ...]
    settings: tuple[Difference, ...]  # those that differ
    partings: tuple[Parting, ...]  # each stretch in which the texts differ
    first_character: int | None  # None if the texts are the same
    first_step: int | None  # of the first token that differs; None if none does, or unknown
    caveats: tuple[str, ...]  # known differences in audio or model
    differences: tuple[TextDifference, ...]  # what each difference is, gravest first
    inspections: tuple[Inspection, Inspection]  # the findings again, with what was checked

    @property
    def deciding(self) -> Parting | None:
        """The parting that leads into a loop, if one does."""
        return next((p for p in self.partings if p.role == "leads-to-loop"), None)

    @property
    def verdict(self) -> list[str]:
        """The outcome in plain words, most important sentence first."""
        ours, theirs = self.inspections
        states = Sentence(
            "{A} ({a}) {ours}; {B} ({b}) {theirs}.",
            a=_title(self.a),
            ours=ours.state,
            b=_title(self.b),
            theirs=theirs.state,
        )
        sentences: list[str] = [states]
        if self.first_character is None:
            sentences.append(Sentence("The two texts are the same."))
            sentences += [difference.message for difference in self.differences]
        elif (deciding := self.deciding) is None:
            gravest, *others = self.differences
            sentences.append(gravest.message)
            if more := sum(difference.kind != "cosmetic" for difference in others):
                ways = "way" if more == 1 else "ways"
                sentences.append(Sentence(f"They differ in {more} more {ways}."))
        else:
            if deciding is not self.partings[0]:
                first = f"The texts first differ at character {self.partings[0].a.start}, "
                sentences.append(Sentence(first + "but they agree again afterwards."))
            sentences.append(_leads_into_loop(deciding, self.a, self.b))
        if place := _timestamp_parting(self.a, self.b, self.partings):
            sentences.append(_parts_at_timestamp(self.a, self.b, place))
        return sentences

    def to_dict(self) -> dict[str, Any]:
        same = self.first_character is None and self.first_step is None
        first = {"character": self.first_character, "step": self.first_step}
        return {
            "verdict": " ".join(self.verdict),
            "first_difference": None if same else first,
            "settings": {
                d.name: {"a": plain(d.a), "b": plain(d.b), "inert": d.inert} for d in self.settings
            },
            "differences": [asdict(difference) for difference in self.differences],
            "checked": {
                "a": list(self.inspections[0].checked),
                "b": list(self.inspections[1].checked),
            },
            "partings": [asdict(parting) for parting in self.partings],
            "findings": {
                "a": [finding.to_dict() for finding in self.findings_a],
                "b": [finding.to_dict() for finding in self.findings_b],
            },
            "evidence": {"a": self.a.evidence, "b": self.b.evidence},
            "caveats": list(self.caveats),
        }

    def __repr__(self) -> str:
        return f"<Comparison: {' '.join(self.verdict)}>"


def _title(run: Trace) -> str | Private:
    return run.title if run.backend else Private(run.title, instead="a transcript")


def _leads_into_loop(parting: Parting, a: Trace, b: Trace) -> Sentence:
    def written(side: Side) -> str | Private:
        return Private(quoted(side.text, 24)) if side.text.strip() else "nothing"

    name, side, run = ("{A}", parting.a, a) if parting.a.loops else ("{B}", parting.b, b)
    place = f"character {side.start}"
    if len(run.segments) > 1 and (seconds := seconds_of_characters(run, side.start, side.end)):
        place = f"{clock(seconds[0])}, {place}"
    return Sentence(
        "The difference that leads into the loop begins at {place} of {name}{step}: "
        "{A} writes {a}, and {B} writes {b}.",
        place=place,
        name=Sentence(name),
        step=f" (step {side.place.step})" if side.place else "",
        a=written(parting.a),
        b=written(parting.b),
    )


def _timestamp_parting(a: Trace, b: Trace, partings: Sequence[Parting]) -> Place | None:
    """Where both runs write timestamps, the step at which one of those differs before any word.

    From there on the two have different histories, so a later word tells little of the engines.
    """
    if a.spelling is None or b.spelling is None or a.spelling.layout != b.spelling.layout:
        return None
    layout = a.spelling.layout
    words = next((p.a.place for p in partings[:1]), None)
    for index, (ours, theirs) in enumerate(zip(a.windows, b.windows, strict=False)):
        if not (ours.attempt and theirs.attempt) or ours.start != theirs.start:
            return None
        one, two = ours.attempt.chosen(layout.eot), theirs.attempt.chosen(layout.eot)
        step = shared_length(one, two)
        if step == min(len(one), len(two)):
            continue
        timed = all(max(tokens) >= layout.first_timestamp for tokens in (one, two))
        stamped = max(one[step], two[step]) >= layout.first_timestamp
        if not (timed and stamped) or (words and words < Place(index, step)):
            return None
        if not words or words.window == index or not _open_alike(a, b, index + 1):
            return Place(index, step)
    return None


def _open_alike(a: Trace, b: Trace, window: int) -> bool:
    """Whether both runs begin this window at one time and with one prompt, whatever went before."""
    ours, theirs = (
        [(w.start, w.prompt) for w in run.windows[window : window + 1]] for run in (a, b)
    )
    return ours == theirs


def _parts_at_timestamp(a: Trace, b: Trace, place: Place) -> Sentence:
    def written(run: Trace) -> str | Private:
        attempt, spelling = run.windows[place.window].attempt, run.spelling
        assert attempt is not None and spelling is not None
        token = attempt.chosen(spelling.layout.eot)[place.step]
        label = spelling.label(token)
        return label if token >= spelling.layout.eot else Private(quoted(label))

    window = f" of window {place.window}" if len(a.windows) > 1 else ""
    return Sentence(
        "The runs first part at a timestamp, in step {step}: {A} writes {a}, and {B} writes {b}.",
        step=f"{place.step}{window}",
        a=written(a),
        b=written(b),
    )


def mismatches(a: Trace, b: Trace) -> list[str]:
    """Ways in which two runs are known not to share their audio or model."""
    found: list[str] = []
    if a.audio and b.audio and a.audio.same_as(b.audio) is False:
        one, two = (Private(f"{info.name} ({info.seconds:.2f} s)") for info in (a.audio, b.audio))
        found.append(Sentence("The runs are on different audio: {a} and {b}.", a=one, b=two))
    if a.model and b.model and a.model.same_as(b.model) is False:
        one, two = Private(a.model.name), Private(b.model.name)
        found.append(Sentence("The runs use different models: {a} and {b}.", a=one, b=two))
    return found


def compare(
    a: Trace, b: Trace, inspections: tuple[Inspection, Inspection] | None = None
) -> Comparison:
    inspections = inspections or (inspected(a), inspected(b))
    found_a, found_b = map(tuple, inspections)
    character = None if a.text == b.text else shared_length(a.text, b.text)
    step = None
    if a.windows and b.windows and a.tokens != b.tokens:
        step = shared_length(a.tokens, b.tokens)
    settings = differences(a.settings, b.settings) if a.settings and b.settings else []
    texts = _AlignedText(a, found_a), _AlignedText(b, found_b)
    partings = _partings(*texts)
    if partings and (place := _timestamp_parting(a, b, partings)):
        first, *rest = partings
        ours = texts[0].with_candidates(replace(first.a, place=place), 0)
        theirs = texts[1].with_candidates(replace(first.b, place=place), 0)
        partings = (Parting(ours, theirs, first.role), *rest)
    return Comparison(
        a,
        b,
        found_a,
        found_b,
        tuple(settings),
        partings,
        character,
        step,
        tuple(mismatches(a, b)),
        tuple(text_differences(a, b)),
        inspections,
    )


class _AlignedText:
    """One side's text, in the units that are aligned."""

    def __init__(self, trace: Trace, findings: tuple[Finding, ...]) -> None:
        self.trace, self.text = trace, trace.text
        units = list(_UNIT.finditer(self.text))
        self.units = [match[0] for match in units]
        self.starts = [match.start() for match in units] + [len(self.text)]
        # For each loop, where it stops being something that could have been said.
        self.loops = [
            (f.character + f.details["period"], f.character + (f.length or 0))
            for f in findings
            if f.kind == Loop.kind and f.character is not None
        ]

    def side(self, first: int, last: int, shared: int) -> Side:
        start, end = self.starts[first] + shared, self.starts[last]
        loops = any(start < stop and begin < end for begin, stop in self.loops)
        return Side(start, end, self.text[start:end], place_of(self.trace, start), loops=loops)

    def onward(self, side: Side) -> tuple[int, ...]:
        """The tokens chosen from the side's place on."""
        attempt = self.trace.windows[side.place.window].attempt if side.place else None
        if not (side.place and attempt and self.trace.spelling):
            return ()
        return tuple(attempt.chosen(self.trace.spelling.layout.eot)[side.place.step :])

    def with_candidates(self, side: Side, skipped: int) -> Side:
        if side.place:
            side = replace(side, place=Place(side.place.window, side.place.step + skipped))
        attempt = self.trace.windows[side.place.window].attempt if side.place else None
        if not (side.place and attempt and attempt.steps and self.trace.spelling):
            return side
        steps, step, spelling = attempt.steps, side.place.step, self.trace.spelling
        chosen = attempt.chosen(spelling.layout.eot)[step]
        top = dict(zip(steps.after.ids[step].tolist(), steps.after.logprobs[step], strict=True))
        top.setdefault(chosen, steps.after.logprob[step])  # sampling can reach far down
        candidates = tuple(
            Candidate(token, spelling.label(token), math.exp(logprob), token == chosen)
            for token, logprob in top.items()
            if logprob > -math.inf
        )
        rule = -1 if steps.overruled_by is None else steps.overruled_by[step]
        return replace(
            side, candidates=candidates, overruled_by=steps.rules[rule] if rule >= 0 else None
        )


def _partings(a: _AlignedText, b: _AlignedText) -> tuple[Parting, ...]:
    ends = len(a.units), len(b.units)
    # The common opening is fixed first, or an aligner might match it further on in a loop.
    lead = shared_length(a.units, b.units)
    blocks = [*matches(a.units[lead:], b.units[lead:]), (ends[0] - lead, ends[1] - lead, 0)]
    agreed = [
        (lead + i, lead + j, size)
        for i, j, size in blocks
        if size >= _REJOIN or (lead + i + size, lead + j + size) == ends
    ]
    partings, i, j, looped = [], lead, lead, False
    for next_i, next_j, size in agreed:
        if (next_i, next_j) != (i, j):
            texts = [a.text[a.starts[i] : a.starts[next_i]], b.text[b.starts[j] : b.starts[next_j]]]
            # Point at the token that differs, not at a shared space before it.
            shared = int(all(text.startswith(" ") for text in texts))
            one, two = a.side(i, next_i, shared), b.side(j, next_j, shared)
            role = "after-loop" if looped else "harmless" if size else "ending"
            if one.loops or two.loops:
                role, looped = "leads-to-loop", True
            # Two words can open with the same tokens. The choice that matters comes after those.
            ahead = a.onward(one), b.onward(two)
            same = shared_length(*ahead)
            same = same if same < min(map(len, ahead)) else 0
            partings.append(
                Parting(a.with_candidates(one, same), b.with_candidates(two, same), role)
            )
        i, j = next_i + size, next_j + size
    return tuple(partings)
