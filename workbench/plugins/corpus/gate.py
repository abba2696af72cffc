"""Two sweeps of one corpus, clip against clip: did it get worse?"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.analysis.symptoms.fallback import Fallback
from workbench.errors import InputError
from workbench.plugins.corpus import noise
from workbench.plugins.corpus.folder import BAD
from workbench.plugins.corpus.intervals import rate_change, share_change
from workbench.plugins.corpus.plan import scoring_language
from workbench.plugins.corpus.ranking import pooled
from workbench.plugins.corpus.rows import faults, flagged
from workbench.plugins.corpus.spreadsheets import as_json
from workbench.plugins.corpus.sweep import Sweep
from workbench.plugins.corpus.verbs import CorpusResult
from workbench.plugins.corpus.verdict import counted
from workbench.settings import differences, spell
from workbench.settings.kinds import Number
from workbench.text.scoring import error_counts

_PLAIN_TO_SEE = [kind for kind, symptom in SYMPTOMS.items() if symptom.plain_to_see]


@dataclass(frozen=True, eq=False, repr=False)
class SweepChange(CorpusResult):
    """How a new sweep differs from an old one. All figures are in points."""

    measure: str  # "error rate", or with no references a share of clips with findings
    old: float
    new: float
    low: float | None  # the 95% interval of the change on other such audio; one clip gives none
    high: float | None
    tolerance: float
    clips: pd.DataFrame  # a row for each clip that both decoded; the most worsened come first
    failed: tuple[str, ...]  # clips that the old sweep decoded, and the new one could not
    notes: tuple[str, ...]
    reasons: tuple[str, ...] = ()  # why it is `worse`, in sentences
    max_error_rate: float | None = None
    over_limit: bool = False  # the new error rate is above `max_error_rate`

    @property
    def change(self) -> float:
        return self.new - self.old

    @property
    def worse(self) -> bool:
        """A rise beyond the tolerance and the noise, a rate over the limit, or a failed clip."""
        return bool(self.reasons)

    @property
    def worsened(self) -> pd.DataFrame:
        """The clips that have more errors, or a new harmful finding."""
        return self.clips[(self.clips["more_errors"] > 0) | (self.clips["new_findings"] != "")]

    @property
    def verdict(self) -> str:
        where = f"on {counted(len(self.clips), 'clip')}"
        words = f"The {self.measure} stays at {self.old:.1f}% {where}."
        if self.change:
            words = f"The {self.measure} goes from {self.old:.1f}% to {self.new:.1f}% {where}."
        if self.worse:
            headline = "Over the limit." if self.over_limit else "Worse."
            return " ".join([headline, words, *self.reasons])
        if _exceeds(self.change, self.tolerance):
            return f"Not worse. {words} Near-ties and sampled retries can account for that much."
        if self.change > 0:
            return f"Within the tolerance of {self.tolerance:g} points. {words}"
        return f"{'Better' if self.high is not None and self.high < 0 else 'Not worse'}. {words}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "change": self.change,
            "low": self.low,
            "high": self.high,
            "worse": self.worse,
            "tolerance": self.tolerance,
            "max_error_rate": self.max_error_rate,
            "measure": self.measure,
            "old": self.old,
            "new": self.new,
            "verdict": self.verdict,
            "clips": len(self.clips),
            "worsened": as_json(self.worsened),
            "failed": list(self.failed),
            "notes": list(self.notes),
            "reasons": list(self.reasons),
        }

    def __repr__(self) -> str:
        return f"<{self.verdict}>"


def _exceeds(value: float, limit: float) -> bool:
    return round(value, 9) > limit


def compare_sweeps(
    old: Sweep, new: Sweep, tolerance: float = 0, max_error_rate: float | None = None
) -> SweepChange:
    """Settings are paired by their labels, and the answer is that of the one that fares worst."""
    tolerance = Number(0).check("tolerance", tolerance)
    if max_error_rate is not None:
        max_error_rate = Number(0).check("max_error_rate", max_error_rate)
    if (old.baseline == BAD) != (new.baseline == BAD):
        raise InputError(
            f"The {'old' if old.baseline == BAD else 'new'} folder holds a bisection, whose first "
            "setting is the bad side. Compare two sweeps."
        )
    before, after = (
        list(sweep.rows.loc[sweep.rows["error"].isna(), "setting"].unique()) for sweep in (old, new)
    )
    shared = [label for label in before if label in set(new.rows["setting"])]
    changes = []
    for a, b in [(label, label) for label in shared] or [(old.baseline, new.baseline)]:
        notes = []
        if len(shared) > 1:
            notes.append(f"Of the {len(shared)} settings in both sweeps, {b} fares worst.")
        elif max(len(before), len(after)) > 1:
            notes.append(f"This compares {a} in the old sweep with {b} in the new.")
        changes.append(_change(old, new, (a, b), tolerance, max_error_rate, notes))
    return max(changes, key=lambda each: (each.worse, each.change))


def _change(
    old: Sweep,
    new: Sweep,
    labels: tuple[str, str],
    tolerance: float,
    limit: float | None,
    notes: list[str],
) -> SweepChange:
    all_new = _rows(new, labels[1])
    before, after, failed = _in_both(_rows(old, labels[0]), all_new, notes)
    language = scoring_language(new.variants) or scoring_language(old.variants)
    clips = _paired(before, after, language, old.fold_chinese or new.fold_chinese)
    if changed := int((before["reference"].fillna("\0") != after["reference"].fillna("\0")).sum()):
        notes.append(
            f"The reference differs for {counted(changed, 'clip')}. The new one scores both texts."
        )
    measure, rates, interval = _measured(clips, notes)
    # Clips that all change alike give an interval of no width, which would claim too much.
    if rates[0] != rates[1] and _exceeds(interval[1] - interval[0], 0):
        notes.append(
            f"On other audio of this kind, expect a change of {interval[0]:+.1f} to "
            f"{interval[1]:+.1f} points (95% interval)."
        )
    reasons = [*_more_errors(clips, tolerance), *_more_findings(clips, tolerance)]
    # The error rate can hide these. Whisper's normalisers drop a loop of "uh" or "[Music]", and a
    # cap that cuts every clip short also cuts an old loop's insertions.
    reasons = reasons or list(_more_plain_faults(clips, tolerance))
    if failed:
        reasons.append(
            f"The new sweep fails on {counted(len(failed), 'clip')} that the old decoded."
        )
    over_limit = [] if limit is None else _over_limit(all_new, clips, limit)
    notes += _what_ran(old, new, labels, (before["evidence"], after["evidence"]))
    low, high = (None if math.isnan(end) else end for end in interval)
    clips = clips.sort_values("more_errors", ascending=False, kind="stable")
    return SweepChange(
        measure,
        *rates,
        low=low,
        high=high,
        tolerance=tolerance,
        clips=clips,
        failed=failed,
        notes=tuple(notes),
        reasons=(*reasons, *over_limit),
        max_error_rate=limit,
        over_limit=bool(over_limit),
    )


def _in_both(
    before: pd.DataFrame, after: pd.DataFrame, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[str, ...]]:
    """The rows of the clips that both sweeps decoded, and why the new one failed on others."""
    both = before.index.intersection(after.index, sort=False)
    if both.empty:
        raise InputError(
            "The two sweeps have no clip in common. Clips are paired by their paths as the "
            f"manifests give them, such as {before['clip'].iloc[0]} and {after['clip'].iloc[0]}."
        )
    for name, rows in (("old", before), ("new", after)):
        if alone := len(rows) - len(both):
            notes.append(f"Left out: {counted(alone, 'clip')} that only the {name} sweep has.")
    before, after = before.loc[both], after.loc[both]
    failed = after.loc[before["error"].isna() & after["error"].notna()]
    decoded = before["error"].isna() & after["error"].isna()
    if unread := int(before["error"].notna().sum()):
        notes.append(f"Left out: {counted(unread, 'clip')} that the old sweep could not decode.")
    if not decoded.any():
        reason = pd.concat([after["error"], before["error"]]).dropna().iloc[0]
        raise InputError(f"No clip was decoded in both sweeps. {reason}")
    failures = tuple(f"{row.clip}: {row.error}" for row in failed.itertuples())
    return before[decoded], after[decoded], failures


def _measured(
    clips: pd.DataFrame, notes: list[str]
) -> tuple[str, tuple[float, float], tuple[float, float]]:
    """The measure's name, its old and new values, and the interval of its change, in points."""
    scored = clips[clips["length"] > 0]
    if len(scored):
        measure = "error rate"
        a, b, lengths = (scored[c].to_numpy(float) for c in ("old_errors", "new_errors", "length"))
        _, low, high = rate_change(a, b, lengths)
        if unscored := len(clips) - len(scored):
            notes.append(
                f"The error rate leaves out {counted(unscored, 'clip')} with no reference text."
            )
    else:
        measure = "share of clips with a harmful finding"
        if not clips["heard_alike"].all():
            measure = "share of clips that loop or are cut short"
        a, b = (clips[column].to_numpy() for column in ("old_harmed", "new_harmed"))
        lengths = np.ones(len(clips))
        _, low, high = share_change(a, b)
        notes.append("There are no references, so wrong words are not counted.")
        if not clips["heard"].all():
            notes.append(
                "Not every text was checked against its audio, so lost speech can be missed."
            )
    old, new = (100 * float(errors.sum() / lengths.sum()) for errors in (a, b))
    return measure, (old, new), (100 * low + 0.0, 100 * high + 0.0)  # never -0.0


def _more_errors(clips: pd.DataFrame, tolerance: float) -> list[str]:
    """The error rate leaves out text where nothing was said. A second look counts that too."""
    if not (length := clips["length"].sum()):
        return []

    def reasons(among: pd.DataFrame) -> list[str]:
        if not _exceeds(100 * among["more_errors"].sum() / length, tolerance):
            return []
        return list(noise.errors_beyond_noise(among))

    if found := reasons(clips[clips["length"] > 0]):
        return found[:2]
    if found := reasons(clips[clips["reference"].notna()]):
        return ["There is more text on the clips whose reference is empty.", found[0]]
    return []


def _more_findings(clips: pd.DataFrame, tolerance: float) -> Iterator[str]:
    """On the clips that no error rate speaks for."""
    if clips["length"].any():
        clips = clips[clips["reference"].isna()]
    if clips.empty:
        return
    old, new = int(clips["old_harmed"].sum()), int(clips["new_harmed"].sum())
    allowed = noise.findings_allowed(old, len(clips))
    if new - old > allowed and _exceeds(100 * (new - old) / len(clips), tolerance):
        where = f"Of {counted(len(clips), 'clip')} with no reference text"
        yield f"{where}, those with a harmful finding go from {old} to {new}."
        return
    yield from _more_plain_faults(clips, tolerance)


def _more_plain_faults(clips: pd.DataFrame, tolerance: float) -> Iterator[str]:
    """No near-tie excuses these, and another finding in the same clip must not hide them."""
    for kind in _PLAIN_TO_SEE:
        old, new = (
            sum(kind in kinds.split() for kinds in clips[f"{side}_kinds"])
            for side in ("old", "new")
        )
        if _exceeds(100 * (new - old) / len(clips), tolerance):
            yield f"The clips with the finding “{kind}” go from {old} to {new}."


def _over_limit(rows: pd.DataFrame, paired: pd.DataFrame, limit: float) -> list[str]:
    """All the new sweep's clips count, whether the old one has them or not."""
    rate = 100 * pooled(rows)
    if len(rows) == len(paired) and (length := paired["length"].sum()):
        rate = 100 * paired.loc[paired["length"] > 0, "new_errors"].sum() / length
    if math.isnan(rate):
        raise InputError("A limit on the error rate needs references, and the new sweep has none.")
    if not _exceeds(rate, limit):
        return []
    return [f"The new sweep's error rate, {rate:.1f}%, is above the limit of {limit:g}%."]


def _rows(sweep: Sweep, label: str) -> pd.DataFrame:
    """By the clip's name, which a manifest can repeat. An unreadable clip has no setting."""
    rows = sweep.rows[sweep.rows["setting"].eq(label) | sweep.rows["setting"].isna()]
    return rows.set_axis(pd.MultiIndex.from_arrays([rows["clip"], rows.groupby("clip").cumcount()]))


def _paired(
    before: pd.DataFrame, after: pd.DataFrame, language: str | None, fold: bool
) -> pd.DataFrame:
    """Both texts are scored afresh, so that a changed reference is no change in the engine."""
    lines = []
    for a, b in zip(before.itertuples(), after.itertuples(), strict=True):
        reference = a.reference if b.reference is None else b.reference
        spoken = b.language or a.language or language
        line = {"clip": b.clip, "length": 0, "old_errors": 0, "new_errors": 0}
        heard = ["audio" in row.checked.split() for row in (a, b)]
        # Only what both sweeps looked for, and in the same way, can have changed.
        kinds = set(a.kinds_checked.split()) & set(b.kinds_checked.split())
        if heard[0] != heard[1]:
            kinds &= set(_PLAIN_TO_SEE)
        for name, row in (("old", a), ("new", b)):
            found = [kind for kind in faults(row.findings) if kind in kinds]
            harmed = bool(row.harmed and set(found) - {Fallback.kind})
            if reference is not None:
                errors = error_counts(reference, row.text, spoken, fold_chinese=fold)
                line |= {"length": errors.length, f"{name}_errors": errors.total}
                harmed |= bool(errors.total and not errors.length)
            line |= {f"{name}_harmed": harmed, f"{name}_text": row.text}
            line[f"{name}_kinds"] = " ".join(found)
        fresh = [kind for kind in line["new_kinds"].split() if kind not in a.findings.split()]
        line["more_errors"] = line["new_errors"] - line["old_errors"]
        line["new_findings"] = " ".join(fresh) if line["new_harmed"] else ""
        line |= {"reference": reference, "heard": all(heard), "heard_alike": heard[0] == heard[1]}
        lines.append(line)
    return pd.DataFrame(lines).assign(old_sampled=flagged(before, Fallback.kind))


def _what_ran(
    old: Sweep, new: Sweep, labels: tuple[str, str], evidence: tuple[pd.Series, pd.Series]
) -> list[str]:
    kinds = [" and ".join(column.unique()) for column in evidence]
    notes = [f"The old texts are {kinds[0]}, and the new ones {kinds[1]}."]
    notes = [f"All texts are {kinds[0]}."] if kinds[0] == kinds[1] else notes
    a, b = (
        next((v.setup for v in sweep.variants if v.label == label), None)
        for sweep, label in zip((old, new), labels, strict=True)
    )
    if a is None or b is None:
        return [*notes, "A folder has no sweep.json, so what changed in the set-up is not known."]
    values = [("backend", a.title, b.title), ("model", a.model, b.model)]
    values += [(d.name, d.a, d.b) for d in differences(a.settings, b.settings) if not d.inert]
    if listed := [f"{name} {spell(x)} → {spell(y)}" for name, x, y in values if x != y]:
        more = f", and {len(listed) - 6} more" if len(listed) > 6 else ""
        notes.append(f"What changed: {'; '.join(listed[:6])}{more}.")
    return notes
