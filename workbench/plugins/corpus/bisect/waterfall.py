"""From an investigation to the levels between the two sides, and the share of each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.experiments.causes import Names
from workbench.plugins.corpus.bisect.investigation import CorpusTrials, GapInvestigation
from workbench.plugins.corpus.bisect.result import (
    OTHER,
    UNEXPLAINED,
    UNREPRODUCED,
    Share,
    change_in_words,
)
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import table
from workbench.plugins.corpus.sweep import Sweep


@dataclass(frozen=True, eq=False)
class _Level:
    errors: np.ndarray
    column: int  # the variant whose texts stand for it


def steps_between(found: GapInvestigation, searched: bool) -> tuple[Sweep, list[Share]]:
    pair, trials = found.pair, found.trials
    if not searched:
        return _swept([pair.own, pair.donor], trials), []
    taken: list[Names] = [sum(found.steps[:count], ()) for count in range(len(found.steps) + 1)]
    start = pair.mix((), found.real)
    same = all(start.digests(each) == pair.own.digests(each) for each in pair.languages)
    variants = [pair.own]
    if pair.own.predicted or not same:
        variants.append(replace(start, label="bad, run here" if found.real else "bad, emulated"))
    first = len(variants) - 1
    for number, (step, names) in enumerate(zip(found.steps, taken[1:], strict=True), 1):
        label = f"step {number}: {change_in_words(pair.values(step))}"
        variants.append(replace(pair.mix(names, found.real), label=label))
    sweep = _swept([*variants, pair.donor], trials)

    levels = [_Level(found.level(names), first + index) for index, names in enumerate(taken)]
    bad, good = _Level(found.bad, 0), _Level(found.good, len(variants))
    evidence = "measured" if found.real else "emulated"

    def share(name: str, kind: str, before: _Level, after: _Level, **facts: Any) -> Share:
        rates = trials.points(before.errors), trials.points(after.errors)
        interval = trials.closed(before.errors, after.errors)
        facts = {"together": False, "alone": None, "evidence": evidence} | facts
        clips = _clips(sweep, trials, before, after)
        return Share(name, kind, facts.pop("settings", {}), *rates, *interval, clips=clips, **facts)

    def between(a: _Level, b: _Level) -> str:
        ends = (sweep.rows["evidence"].iloc[level.column] for level in (a, b))
        return " against ".join(dict.fromkeys(map(str, ends)))

    shares = []
    if (bad.errors != levels[0].errors).any():
        ends = bad, levels[0]
        shares.append(share(UNREPRODUCED, "unexplained", *ends, evidence=between(*ends)))
    for index, step in enumerate(found.steps):
        values = pair.values(step)
        alone = trials.points(levels[0].errors - found.level(step)) if index else None
        facts: dict[str, Any] = {"settings": values, "together": len(step) > 1, "alone": alone}
        shares.append(
            share(change_in_words(values), "setting", levels[index], levels[index + 1], **facts)
        )
    last = levels[-1]
    rest = _Level(last.errors - found.left_to_other_settings(), last.column)
    if others := tuple(name for name in found.names if name not in found.cause):
        after, values = replace(rest, column=good.column), pair.values(others)
        shares.append(share(OTHER, "other", last, after, settings=values, evidence="emulated"))
    shares.append(share(UNEXPLAINED, "unexplained", rest, good, evidence=between(rest, good)))
    return sweep, shares


def _swept(variants: Sequence[Variant], trials: CorpusTrials) -> Sweep:
    results = trials.results(variants, trials.everywhere)
    rows, notes = table(trials.clips, results, variants, trials.language, trials.fold_chinese)
    baseline, decoded = variants[0].label, trials.work.decoded
    return Sweep(rows, baseline, notes, decoded, trials.fold_chinese, trials.clips, variants)


def _clips(sweep: Sweep, trials: CorpusTrials, before: _Level, after: _Level) -> pd.DataFrame:
    closed = before.errors - after.errors
    order = np.argsort(-np.abs(closed), kind="stable")[: np.count_nonzero(closed)]
    columns: dict[str, Any] = {"clip": sweep.rows["clip"].to_numpy()[order * len(sweep.variants)]}
    columns["closes"] = 100 * closed[order] / trials.lengths.sum()
    columns["length"] = trials.lengths[order] if trials.scored else None
    for name, level in (("before", before), ("after", after)):
        rows = order * len(sweep.variants) + level.column
        columns |= {f"errors_{name}": level.errors[order].astype(int), f"row_{name}": rows}
        for column in ("text", "findings"):
            columns[f"{column}_{name}"] = sweep.rows[column].fillna("").to_numpy()[rows]
    return pd.DataFrame(columns)
