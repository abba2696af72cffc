"""Rows and runs of text, ready for a template to lay out."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.analysis.comparison import Side
from workbench.analysis.symptoms import Finding
from workbench.text.characters import Label
from workbench.traces import Scores, Trace
from workbench.views.focus import Focus, faults_in, missing_words

SHOWN_CANDIDATES = 4
_MOST_FAULTS = 3
_CONTEXT = 70  # characters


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
    loop: bool  # or any other harmful finding lies in it
    differs: bool
    missing: str = ""  # what was heard just before it, and is not in the text


def _by_place(missing: Iterable[tuple[int, str]]) -> dict[int, str]:
    """Two stretches of speech can be missing at one place of the text."""
    joined: dict[int, str] = {}
    for place, words in missing:
        joined[place] = f"{joined[place]} … {words}" if place in joined else words
    return joined


def stretches(
    trace: Trace, findings: Sequence[Finding], sides: Sequence[Side] = ()
) -> list[MarkedText]:
    """The transcript, cut wherever a finding or a difference begins or ends."""
    placed = [(f.character, f) for f in findings if f.character is not None and f.harms_text]
    faults = [(at, at + (finding.length or 0)) for at, finding in placed]
    missing = _by_place((at, words) for at, finding in placed if (words := missing_words(finding)))
    text = trace.text
    marks = np.zeros((len(text) + 1, 2), bool)
    for column, spans in enumerate((faults, [(side.start, side.end) for side in sides])):
        for start, end in spans:
            marks[start:end, column] = True
    cuts = {
        0,
        len(text),
        *missing,
        *(np.flatnonzero(np.diff(marks, axis=0).any(axis=1)) + 1).tolist(),
    }
    found = [
        MarkedText(
            text[start:end], bool(marks[start, 0]), bool(marks[start, 1]), missing.get(start, "")
        )
        for start, end in itertools.pairwise([*sorted(cuts), len(text)])
    ]
    return [stretch for stretch in found if stretch.text or stretch.missing]


def shortened(whole: Sequence[MarkedText]) -> list[MarkedText]:
    """The first faults of a transcript with a few words around each, or else its opening."""
    faulty = [i for i, stretch in enumerate(whole) if stretch.loop or stretch.missing]
    kept = whole[: faulty[_MOST_FAULTS]] if len(faulty) > _MOST_FAULTS else whole
    cut = [replace(s, text=elided(s.text), missing=elided(s.missing), differs=False) for s in kept]
    if len(kept) < len(whole):
        cut.append(MarkedText(" …", False, False))
    return cut


def elided(text: str) -> str:
    """Without the middle of a long text. No word is cut."""
    if len(text) <= 3 * _CONTEXT:
        return text
    head, tail = text[:_CONTEXT], text[-_CONTEXT:]
    return f"{re.sub(r' [^ ]{0,15}$', '', head)} … {re.sub(r'^[^ ]{0,15} ', '', tail)}"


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


def token_cells(focus: Focus, findings: Sequence[Finding] = ()) -> Iterator[dict[str, Any]]:
    """An attempt as running text: for each step, what to print and what is known of it."""
    eot, steps = focus.spelling.layout.eot, focus.attempt.steps
    faults = faults_in(focus, findings)
    missing = _by_place(fault.missing for fault in faults if fault.missing)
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
            "missing": missing.get(step),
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
