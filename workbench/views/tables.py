"""Rows and runs of text, ready for a template to lay out."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from workbench.analysis.comparison import Side
from workbench.analysis.evidence import word_table
from workbench.analysis.findings import Finding, characters_of
from workbench.analysis.positions import places, segment_starts
from workbench.analysis.symptoms import Mark, mark_of
from workbench.text.characters import Label
from workbench.text.quoting import elided
from workbench.traces import Scores, Trace
from workbench.views.focus import Focus, faults_in, is_of_times, missing_words, span_of

SHOWN_CANDIDATES = 4
_MOST_FAULTS = 3


def number(value: float | None, digits: int = 2) -> str:
    """A number for a table. One that is not known is a dash."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.{digits}f}" if math.isfinite(value) else "masked" if value < 0 else "∞"


def rule_name(rule: str) -> str:
    """Without the ids that a branch's ban lists."""
    return rule.partition(":")[0]


@dataclass(frozen=True)
class MarkedText:
    text: str
    faulty: bool = False  # a harmful finding is about it
    differs: bool = False  # from the other side
    missing: str = ""  # what was heard just before it, and is not in the text
    span: tuple[float, float] | None = None  # when that was heard
    unconfirmed: bool = False
    doubt: float = 0.0  # the chance that it is wrong, by the audio
    segment: int = 0


@lru_cache(maxsize=4)
def doubts(trace: Trace) -> np.ndarray | None:
    """For each character of the text, the chance that its word is wrong, by the audio.

    None unless all of it was listened to, by a model that is good enough to judge it.
    """
    table = word_table(trace)
    if table is None or table.estimate is None or table.estimate.listener_too_weak:
        return None
    found = np.zeros(len(trace.text))
    for row in table.rows:
        if row.characters:
            found[slice(*row.characters)] = round(row.doubt, 2)
    return found


def stretches(
    trace: Trace, findings: Sequence[Finding], sides: Sequence[Side] = ()
) -> list[MarkedText]:
    """The transcript, cut wherever a segment, a finding, a difference or a doubt begins or ends."""
    text = trace.text
    faulty, differs, unconfirmed = np.zeros((3, len(text) + 1), bool)
    missing: list[tuple[int, str, tuple[float, float] | None]] = []
    for finding in findings:
        if (characters := characters_of(finding)) is None:
            continue
        if mark_of(finding) is Mark.DOUBTED:
            unconfirmed[slice(*characters)] = True
        elif words := missing_words(finding):
            missing.append((characters[0], words, span_of(finding)))
        elif finding.harms_text and "stretches" not in finding.details:
            faulty[slice(*characters)] = True
    heard_at = {character for character, _, _ in missing}
    for wrong in (each for finding in findings for each in finding.details.get("stretches", ())):
        faulty[wrong["character"] : wrong["character"] + len(wrong["written"])] = True
        if not wrong["written"] and wrong["character"] not in heard_at:
            missing.append((wrong["character"], wrong["said"], None))
    for side in sides:
        differs[side.start : side.end] = True
    known = doubts(trace)
    doubt = np.zeros(len(text) + 1) if known is None else np.append(known, 0)
    segment = np.searchsorted(segment_starts(trace)[1:], np.arange(len(text) + 1), "right")

    changes = np.diff(np.stack([faulty, differs, unconfirmed, doubt, segment])).any(axis=0)
    cuts = {0, len(text), *(np.flatnonzero(changes) + 1).tolist()}
    cuts.update(min(character, len(text)) for character, _, _ in missing)
    missing.sort(key=lambda each: each[0])
    found = []
    for start, end in itertools.pairwise([*sorted(cuts), len(text)]):
        while missing and min(missing[0][0], len(text)) == start:
            _, words, span = missing.pop(0)
            found.append(MarkedText("", missing=words, span=span, segment=int(segment[start])))
        if start < end:
            found.append(
                MarkedText(
                    text[start:end],
                    faulty=bool(faulty[start]),
                    differs=bool(differs[start]),
                    unconfirmed=bool(unconfirmed[start]),
                    doubt=float(doubt[start]),
                    segment=int(segment[start]),
                )
            )
    return found


@dataclass(frozen=True)
class CueRow:
    number: int | None  # as in its file; None for speech that is missing between two cues
    start: float | None
    end: float | None
    parts: Sequence[MarkedText]
    findings: Sequence[Finding] = ()  # that begin here
    mistimed: bool = False


def cue_rows(
    trace: Trace, findings: Sequence[Finding], parts: Sequence[MarkedText]
) -> list[CueRow]:
    """A timed transcript, a row a cue."""
    beginning: dict[int, list[Finding]] = defaultdict(list)
    mistimed: set[int] = set()
    for finding in findings:
        if finding.segment is not None and not missing_words(finding):
            beginning[finding.segment].append(finding)
            if finding.harms_text and is_of_times(finding):
                mistimed.update(range(finding.segment, (finding.last_segment or 0) + 1))
    rows = []
    for index, same in itertools.groupby(parts, lambda part: part.segment):
        own, cue = list(same), trace.segments[index]
        worded = [place for place, part in enumerate(own) if part.text.strip()] or [len(own)]
        # Speech that was heard before the cue's first word or after its last has a row of its own.
        before = [part for part in own[: worded[0]] if part.span]
        after = [part for part in own[worded[-1] + 1 :] if part.span]
        within = [part for part in own if part not in (*before, *after)]
        rows += [CueRow(None, *part.span, [part]) for part in before if part.span]
        if within:
            numbered = index + 1 if cue.cue is None else cue.cue
            rows.append(
                CueRow(numbered, cue.start, cue.end, within, beginning[index], index in mistimed)
            )
        rows += [CueRow(None, *part.span, [part]) for part in after if part.span]
    return rows


def shortened(whole: Sequence[MarkedText]) -> list[MarkedText]:
    """The first faults of a transcript with a few words around each, or else its opening."""
    joined = [
        MarkedText(elided("".join(s.text for s in same)), faulty, False, elided(missing), span)
        for (faulty, missing, span), same in itertools.groupby(
            whole, lambda s: (s.faulty, s.missing, s.span)
        )
    ]
    faults = [index for index, each in enumerate(joined) if each.faulty or each.missing]
    if len(faults) > _MOST_FAULTS:
        return [*joined[: faults[_MOST_FAULTS]], MarkedText(" …")]
    return joined


def bracketed(parts: Iterable[MarkedText]) -> str:
    """For plain text: faults stand in ⟦ ⟧, and so does what is missing."""
    text = ""
    for part in parts:
        if part.missing:
            text = f"{text.rstrip()} ⟦missing: {part.missing}⟧ "
        shown = part.text.lstrip() if text.endswith("⟧ ") else part.text
        text += f"⟦{shown}⟧" if part.faulty and shown else shown
    return text.strip()


def candidates(focus: Focus, scores: Scores, step: int) -> list[tuple[Label, str]]:
    pairs = zip(scores.ids[step, :SHOWN_CANDIDATES].tolist(), scores.logits[step], strict=False)
    return [
        (focus.label(step, token), number(logit)) for token, logit in pairs if logit > -math.inf
    ]


def step_rows(focus: Focus) -> Iterator[dict[str, Any]]:
    steps = focus.attempt.steps
    for step, label in enumerate(focus.labels):
        row: dict[str, Any] = {name: values[step] for name, values in focus.signals.items()}
        row |= {"step": step, "token": label}
        row["in_loop"] = focus.in_loop(step)
        if steps:
            row["candidates"] = candidates(focus, steps.after, step)
            if steps.before and steps.overruled_by is not None and steps.overruled_by[step] >= 0:
                winner, _ = candidates(focus, steps.before, step)[0]
                row["overruled"] = (winner, rule_name(steps.rules[steps.overruled_by[step]]))
        yield row


@dataclass(frozen=True)
class CandidateRow:
    token: int
    label: Label
    logit: float
    probability: float
    chosen: bool
    rule: str | None  # the rule that moved it, in a list from before the rules


def candidate_list(focus: Focus, step: int, *, before: bool = False) -> list[CandidateRow]:
    """One step's top candidates. The chosen token is always there: sampling can reach far down."""
    steps, scores = focus.attempt.steps, focus.scores(before=before)
    if steps is None or scores is None:
        return []
    chosen, norm = focus.chosen[step], float(scores.log_norm[step])
    logits = dict(zip(scores.ids[step].tolist(), scores.logits[step].tolist(), strict=True))
    logits.setdefault(chosen, float(scores.logprob[step]) + norm)
    moved = steps.moved_by[step].tolist() if before and steps.moved_by is not None else []
    return [
        CandidateRow(
            token,
            focus.label(step, token),
            logit,
            math.exp(min(0, logit - norm)),
            token == chosen,
            rule_name(steps.rules[rule]) if rule is not None and rule >= 0 else None,
        )
        for (token, logit), rule in itertools.zip_longest(logits.items(), moved)
        if logit > -math.inf or token == chosen
    ]


def _words_by_step(
    focus: Focus, findings: Sequence[Finding]
) -> dict[int, tuple[float | None, bool]]:
    """For each step that wrote a word: its doubt, and whether it could not be confirmed."""
    if not focus.is_kept or focus.trace.hearing is None:
        return {}
    known, text, found = doubts(focus.trace), focus.trace.text, {}
    doubted = [characters_of(f) or (0, 0) for f in findings if mark_of(f) is Mark.DOUBTED]
    for at, place in enumerate(places(focus.trace)):
        if place and place.window == focus.window_index and text[at].isalnum():
            unconfirmed = any(start <= at < end for start, end in doubted)
            found[place.step] = None if known is None else float(known[at]), unconfirmed
    return found


def token_cells(focus: Focus, findings: Sequence[Finding] = ()) -> Iterator[dict[str, Any]]:
    """An attempt as running text: for each step, what to print and what is known of it."""
    eot, steps = focus.spelling.layout.eot, focus.attempt.steps
    faults = faults_in(focus, findings)
    missing = [(*fault.missing, fault.span) for fault in faults if fault.missing]
    words = _words_by_step(focus, findings)
    for step, (token, piece) in enumerate(zip(focus.chosen, focus.pieces, strict=True)):
        rule = -1 if steps is None or steps.overruled_by is None else steps.overruled_by[step]
        label = focus.labels[step]
        blank = not (piece.strip() or label.part)
        yield {
            "text": label.text if blank else piece,
            "special": token >= eot or blank,
            "split": bool(label.part),
            "loop": focus.in_loop(step),
            "fault": next((fault.kind for fault in faults if step in fault.steps), None),
            "missing": [(words, span) for at, words, span in missing if at == step],
            "doubt": words[step][0] if step in words else None,
            "unconfirmed": step in words and words[step][1],
            "probability": math.exp(min(0, steps.after.logprob[step])) if steps else None,
            "overruled": rule_name(steps.rules[rule]) if steps and rule >= 0 else None,
        }


def tooltip(focus: Focus, step: int, overruled: str | None) -> str:
    """A token's candidates after the rules, one a line."""
    listed, label = candidate_list(focus, step), focus.labels[step]
    lines = [
        f"step {step}: {label}, {label.tip}" if "bytes" in label.tip else f"step {step}: {label}"
    ]
    lines += [
        f"{c.probability:.3f}  {c.label}{'  ←' if c.chosen else ''}"
        for rank, c in enumerate(listed)
        if rank < SHOWN_CANDIDATES or c.chosen
    ]
    if overruled:
        lines.append(f"{overruled} overruled {candidate_list(focus, step, before=True)[0].label}")
    return "\n".join(lines if listed else [*lines, "no candidates were recorded"])
