"""Two sweeps of one corpus, clip against clip: did it get worse?"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.errors import InputError
from workbench.plugins.corpus.intervals import rate_change, share_change
from workbench.plugins.corpus.rows import faults
from workbench.plugins.corpus.spreadsheets import as_json
from workbench.plugins.corpus.sweep import Sweep
from workbench.plugins.corpus.verbs import CorpusResult
from workbench.plugins.corpus.verdict import counted
from workbench.settings import differences, spell
from workbench.settings.kinds import Number
from workbench.text.scoring import error_counts

_PLAIN_TO_SEE = {kind for kind, symptom in SYMPTOMS.items() if symptom.plain_to_see}


@dataclass(frozen=True, eq=False, repr=False)
class SweepChange(CorpusResult):
    """How a new sweep differs from an old one. All figures are in points."""

    measure: str  # "error rate", or with no references a share of clips with findings
    old: float
    new: float
    low: float | None  # the paired 95% interval of the change; one clip gives none
    high: float | None
    tolerance: float
    clips: pd.DataFrame  # a row for each clip that both decoded; the most worsened come first
    failed: tuple[str, ...]  # clips that the old sweep decoded, and the new one could not
    notes: tuple[str, ...]

    @property
    def change(self) -> float:
        return self.new - self.old

    @property
    def worse(self) -> bool:
        """A rise beyond the tolerance that is not chance, or a clip that no longer decodes."""
        return bool(self.failed) or (self._beyond and self.low is not None and self.low > 0)

    @property
    def _beyond(self) -> bool:
        return round(self.change, 9) > self.tolerance

    @property
    def worsened(self) -> pd.DataFrame:
        """The clips that have more errors, or a new harmful finding."""
        return self.clips[(self.clips["more_errors"] > 0) | (self.clips["new_findings"] != "")]

    @property
    def verdict(self) -> str:
        where = f"on {counted(len(self.clips), 'clip')}"
        if not self.change:
            words = f"The {self.measure} stays at {self.old:.1f}% {where}."
        else:
            words = f"The {self.measure} goes from {self.old:.1f}% to {self.new:.1f}% {where}: "
            words += f"{self.change:+.1f} points"
            words += (
                "." if self.low is None else f" (95% interval {self.low:+.1f} to {self.high:+.1f})."
            )
        if self.failed:
            return f"Worse: the new sweep fails on {len(self.failed)} of the clips. {words}"
        if self.worse:
            return f"Worse. {words} The tolerance is {self.tolerance:g}."
        if self._beyond:
            doubt = "One clip cannot tell that from" if self.low is None else "That could be"
            return f"Not shown to be worse. {words} {doubt} chance; more clips would tell."
        if self.change > 0:
            return f"Within the tolerance of {self.tolerance:g}. {words}"
        return f"{'Better' if self.high is not None and self.high < 0 else 'Not worse'}. {words}"

    def to_dict(self) -> dict[str, Any]:
        plain = ("change", "low", "high", "worse", "tolerance", "measure", "old", "new", "verdict")
        lists = {"failed": list(self.failed), "notes": list(self.notes)}
        counts = {"clips": len(self.clips), "worsened": as_json(self.worsened)}
        return {name: getattr(self, name) for name in plain} | counts | lists

    def __repr__(self) -> str:
        return f"<{self.verdict}>"


def compare_sweeps(old: Sweep, new: Sweep, tolerance: float = 0) -> SweepChange:
    """Settings are paired by their labels, and the answer is that of the one that fares worst."""
    tolerance = Number(0).check("tolerance", tolerance)
    before, after = (
        list(sweep.rows.loc[sweep.rows["error"].isna(), "setting"].unique()) for sweep in (old, new)
    )
    shared = [label for label in before if label in set(new.rows["setting"])]
    pairs = [(label, label) for label in shared] or [(old.baseline, new.baseline)]
    notes = []
    if len(pairs) > 1:
        notes.append(f"Of the {len(pairs)} settings in both sweeps, this one fares worst: {{new}}.")
    elif max(len(before), len(after)) > 1:
        notes.append("Compared: {old} in the old sweep, and {new} in the new.")
    changes = [
        _change(old, new, (a, b), tolerance, [note.format(old=a, new=b) for note in notes])
        for a, b in pairs
    ]
    return max(changes, key=lambda each: (each.worse, each.change))


def _change(
    old: Sweep, new: Sweep, labels: tuple[str, str], tolerance: float, notes: list[str]
) -> SweepChange:
    before, after = _rows(old, labels[0]), _rows(new, labels[1])
    both = before.index.intersection(after.index, sort=False)
    if both.empty:
        raise InputError(
            "The two sweeps have no clip in common. Clips are paired by their paths as the "
            f"manifests give them, such as {before['clip'].iloc[0]} and {after['clip'].iloc[0]}."
        )
    for name, rows in (("old", before), ("new", after)):
        if alone := len(rows) - len(both):
            notes.append(f"Left out: {alone} of the clips, which only the {name} sweep has.")
    before, after = before.loc[both], after.loc[both]
    failed = after.loc[before["error"].isna() & after["error"].notna()]
    decoded = before["error"].isna() & after["error"].isna()
    if unread := int(before["error"].notna().sum()):
        notes.append(f"Left out: {unread} of the clips, which the old sweep could not decode.")
    if not decoded.any():
        reason = pd.concat([after["error"], before["error"]]).dropna().iloc[0]
        raise InputError(f"No clip was decoded in both sweeps. {reason}")
    before, after = before[decoded], after[decoded]

    alike = all(
        ("audio" in a) == ("audio" in b)
        for a, b in zip(before["checked"], after["checked"], strict=True)
    )
    language = _language(new, labels[1]) or _language(old, labels[0])
    clips = _paired(before, after, language, old.fold_chinese or new.fold_chinese, alike)
    if changed := int((before["reference"].fillna("\0") != after["reference"].fillna("\0")).sum()):
        notes.append(
            f"The references of {changed} of the clips differ; the newest score both sides."
        )
    scored = clips[clips["length"] > 0]
    if len(scored):
        measure = "error rate"
        a, b, lengths = (scored[c].to_numpy(float) for c in ("old_errors", "new_errors", "length"))
        _, low, high = rate_change(a, b, lengths)
        if unscored := len(clips) - len(scored):
            notes.append(
                f"The error rate leaves out {unscored} of the clips: they have no reference text."
            )
    else:
        measure = (
            f"share of clips {'with a harmful finding' if alike else 'that loop or are cut short'}"
        )
        a, b, lengths = (
            clips["old_harmed"].to_numpy(),
            clips["new_harmed"].to_numpy(),
            np.ones(len(clips)),
        )
        _, low, high = share_change(a, b)
        heard = alike and all("audio" in ways for ways in after["checked"])
        notes.append(
            "There are no references, so wrong words do not count. The texts were "
            f"{'screened' if heard else 'not all checked'} against the audio."
        )
    notes += _what_ran(old, new, labels, (before["evidence"], after["evidence"]))
    return SweepChange(
        measure,
        100 * float(a.sum() / lengths.sum()),
        100 * float(b.sum() / lengths.sum()),
        None if math.isnan(low) else 100 * low,
        None if math.isnan(high) else 100 * high,
        tolerance,
        clips.sort_values("more_errors", ascending=False, kind="stable"),
        tuple(f"{row.clip}: {row.error}" for row in failed.itertuples()),
        tuple(notes),
    )


def _rows(sweep: Sweep, label: str) -> pd.DataFrame:
    """By the clip's name, which a manifest can repeat. An unreadable clip has no setting."""
    rows = sweep.rows[sweep.rows["setting"].eq(label) | sweep.rows["setting"].isna()]
    return rows.set_axis(pd.MultiIndex.from_arrays([rows["clip"], rows.groupby("clip").cumcount()]))


def _language(sweep: Sweep, label: str) -> str | None:
    """The one that the sweep scored by, where a clip names none."""
    chosen = (v for v in sweep.variants if v.label == label and "language" not in v.changes)
    return next((variant.setup.options.get("language") for variant in chosen), None)


def _paired(
    before: pd.DataFrame, after: pd.DataFrame, language: str | None, fold: bool, alike: bool
) -> pd.DataFrame:
    """Both texts are scored afresh, so that a changed reference is no change in the engine."""
    lines = []
    for a, b in zip(before.itertuples(), after.itertuples(), strict=True):
        reference = a.reference if b.reference is None else b.reference
        spoken = b.language or a.language or language
        line = {"clip": b.clip, "length": 0, "old_errors": 0, "new_errors": 0}
        for name, row in (("old", a), ("new", b)):
            if reference is not None:
                errors = error_counts(reference, row.text, spoken, fold_chinese=fold)
                line |= {"length": errors.length, f"{name}_errors": errors.total}
            harmed = row.harmed if alike else _PLAIN_TO_SEE & set(faults(row.findings))
            line |= {f"{name}_harmed": bool(harmed), f"{name}_text": row.text}
        fresh = [k for k in faults(b.findings) if k not in a.findings.split()]
        fresh = [kind for kind in fresh if line["new_harmed"] and (alike or kind in _PLAIN_TO_SEE)]
        line |= {"more_errors": line["new_errors"] - line["old_errors"]}
        lines.append(line | {"new_findings": " ".join(fresh), "reference": reference})
    return pd.DataFrame(lines)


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
        return [*notes, "A folder of release d9bfec7 does not record its set-up."]
    values = [("backend", a.title, b.title), ("model", a.model, b.model)]
    values += [(d.name, d.a, d.b) for d in differences(a.settings, b.settings) if not d.inert]
    if listed := [f"{name} {spell(x)} → {spell(y)}" for name, x, y in values if x != y]:
        more = f", and {len(listed) - 6} more" if len(listed) > 6 else ""
        notes.append(f"What changed: {'; '.join(listed[:6])}{more}.")
    return notes
