"""The tables of a corpus as text, the same for a terminal and a page."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.plugins.corpus.bisect.result import fall
from workbench.plugins.corpus.ranking import rate_column
from workbench.plugins.corpus.rows import faults
from workbench.text.quoting import quoted

if TYPE_CHECKING:
    from workbench.plugins.corpus.bisect.result import Bisection, Share
    from workbench.plugins.corpus.gate import SweepChange
    from workbench.plugins.corpus.sweep import Sweep
    from workbench.plugins.corpus.triage import Triage

MISSING = "–"


@dataclass(frozen=True)
class TextTable:
    columns: dict[str, list[str]]
    words: tuple[str, ...]  # the columns that are not numbers

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def lines(self) -> list[str]:
        padded = []
        for name, cells in self.columns.items():
            width, pad = (
                max(map(len, [name, *cells])),
                str.ljust if name in self.words else str.rjust,
            )
            padded.append([pad(cell, width) for cell in [name, *cells]])
        return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def percent(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{100 * value:.1f}%"


def count(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{value:,.0f}"


def change(line: pd.Series, measure: str) -> str:
    """In points, with its interval, and a star where that leaves out zero."""
    ends = ("", "_low", "_high")
    value, low, high = (100 * line[f"{measure}_change{end}"] + 0.0 for end in ends)  # not -0.0
    if pd.isna(value):
        return "baseline" if line["baseline"] is True else MISSING
    if pd.isna(low):
        return f"{value:+.1f}"
    return f"{'*' if low > 0 or high < 0 else ''}{value:+.1f} [{low:+.1f}, {high:+.1f}]"


def _filled(columns: dict[str, list[str]], words: tuple[str, ...]) -> TextTable:
    said = {name: cells for name, cells in columns.items() if set(cells) - {MISSING, "baseline"}}
    return TextTable(said or {name: [] for name in columns}, words)


def ranking(sweep: Sweep) -> TextTable:
    ranked = sweep.ranking
    lines = [line for _, line in ranked.iterrows()]
    columns = {
        "setting": list(ranked.index),
        "WER": list(map(percent, ranked["wer"])),
        "CER": list(map(percent, ranked["cer"])),
        "error change": [change(line, "error") for line in lines],
        "loops": list(map(percent, ranked["loop_rate"])),
        "loop change": [change(line, "loop") for line in lines],
        "cost": [MISSING if pd.isna(c) else f"{c:.2f}×" for c in ranked["relative_cost"]],
        "evidence": list(ranked["evidence"].fillna("failed")),
    }
    return _filled(columns, ("setting", "evidence"))


def breakdown(sweep: Sweep) -> TextTable:
    ranked = sweep.ranking
    columns = {"setting": list(ranked.index)}
    for name in ("substitutions", "deletions", "insertions"):
        columns[name] = list(map(count, ranked[name]))
    for kind in SYMPTOMS:
        if (rates := ranked[rate_column(kind)]).any():
            columns[kind] = list(map(percent, rates))
    if ranked["empty_references"].any():
        pairs = zip(ranked["empty_with_text"], ranked["empty_references"], strict=True)
        columns["text on empty references"] = [f"{count(a)} of {count(b)}" for a, b in pairs]
    columns["steps a clip"] = list(map(count, ranked["cost"]))
    if ranked["failed"].any():
        columns["failed"] = list(map(count, ranked["failed"]))
    return _filled(columns, ("setting",))


def legend(sweep: Sweep) -> list[str]:
    line = sweep.ranking.loc[sweep.baseline]
    models = " and ".join(dict.fromkeys(str(variant.setup.model) for variant in sweep.variants))
    models = models or "a model that the folder does not record"
    lines = [f"Compared on {line['clips']} of {len(sweep.clips)} clips, with {models}."]
    if line["empty_references"]:
        lines[0] += f" Empty references ({line['empty_references']}) are left out of error rates."
    if pd.notna(line["cer"]):
        state = "are" if sweep.fold_chinese else "are not"
        lines[0] += f" Traditional Chinese characters {state} folded into simplified ones."
        if pd.notna(line["wer"]):
            lines[0] += " The order and the error change pool words and characters."
    if sweep.scope not in sweep.verdict:
        lines.append(sweep.scope)
    if len(sweep.ranking) > 1:
        lines.append(
            f"Changes are in points from {sweep.baseline}, with paired 95% intervals; * marks one "
            "that leaves out zero. Cost is decoder steps × hypotheses, retries included."
        )
    return lines


def worst(sweep: Sweep, most: int) -> TextTable:
    rows = sweep.worst.head(most)
    columns = {
        "row": list(map(str, rows.index)),
        "clip": list(rows["clip"]),
        "setting": list(rows["setting"]),
        "errors": list(map(percent, rows["error_rate"])),
        "finding": [message or MISSING for message in rows["message"]],
        "text": [quoted(text, 120) for text in rows["text"]],
    }
    return _filled(columns, ("clip", "setting", "finding", "text"))


def failures(sweep: Sweep, most: int) -> TextTable:
    rows = sweep.rows[sweep.rows["error"].notna()].drop_duplicates(["item", "error"]).head(most)
    return TextTable({"clip": list(rows["clip"]), "why": list(rows["error"])}, ("clip", "why"))


def overview(triage: Triage) -> list[str]:
    lines = [f"{len(triage.suspects):,} of {len(triage.rows):,} rows are suspect (text-only)."]
    scores = triage.scores
    if rates := [
        f"{n.upper()} {percent(scores[n])}" for n in ("wer", "cer") if scores[n] is not None
    ]:
        parts = [f"{count(scores[n])} {n}" for n in ("substitutions", "deletions", "insertions")]
        lines.append(f"{', '.join(rates)}: {', '.join(parts)}.")
    if empty := scores["empty_references"]:
        lines.append(f"Empty references ({count(empty)}) are left out of error rates.")
    return lines


def suspects(triage: Triage, most: int) -> TextTable:
    rows = triage.suspects.head(most)
    columns = {
        "line": list(map(str, rows["line"])),
        "clip": list(rows["clip"]),
        "errors": list(map(percent, rows["error_rate"])),
        "findings": list(rows["findings"]),
        "why": list(rows["message"]),
    }
    return _filled(columns, ("clip", "findings", "why"))


def _interval(share: Share) -> str:
    """A step that changes no clip has an interval of no width, which would claim too much."""
    if share.low is None or share.clips.empty:
        return MISSING
    return f"{share.low:.1f} to {share.high:.1f}"


def closes(share: Share) -> str:
    return fall(share.before, share.after)


def step_name(share: Share) -> str:
    if share.kind == "other":
        return f"{share.name} ({len(share.settings)})"
    return f"{share.name}, only together" if share.together else share.name


def waterfall(found: Bisection) -> TextTable:
    rows, rate = found.sweep.rows, found.measure
    ends = [
        (name, "", "", f"{value:.1f}%", "", rows.loc[rows["setting"] == side, "evidence"].iloc[0])
        for name, side, value in zip(
            found.names, ("bad", "good"), (found.bad, found.good), strict=True
        )
    ]
    steps = [
        (
            f"  {step_name(s)}",
            closes(s),
            _interval(s),
            f"{s.after:.1f}%",
            str(len(s.clips)),
            s.evidence,
        )
        for s in found.shares
    ]
    names = ("step", "closes", "95% interval", rate, "clips", "evidence")
    columns = zip(ends[0], *steps, ends[1], strict=True)
    return TextTable(dict(zip(names, map(list, columns), strict=True)), ("step", "evidence"))


def clip_change(clip: Any) -> str:
    """What a step does to one of its clips."""
    kinds = [", ".join(faults(each)) for each in (clip.findings_before, clip.findings_after)]
    if not clip.length:
        return " → ".join(each or "no finding" for each in kinds)
    rates = (percent(errors / clip.length) for errors in (clip.errors_before, clip.errors_after))
    return " → ".join(rates) + (f" (before: {kinds[0]})" if kinds[0] else "")


def worsened(change: SweepChange, most: int) -> TextTable:
    clips = list(change.worsened.head(most).itertuples())
    columns = {"clip": [clip.clip for clip in clips]}
    for side in ("old", "new") if any(clip.length for clip in clips) else ():
        errors = (
            getattr(clip, f"{side}_errors") / clip.length if clip.length else None for clip in clips
        )
        columns[side] = list(map(percent, errors))
    if any(clip.new_findings for clip in clips):
        columns["new findings"] = [clip.new_findings or MISSING for clip in clips]
    columns["new text"] = [quoted(clip.new_text, 50) for clip in clips]
    return TextTable(columns, ("clip", "new findings", "new text"))
