"""The tables of a corpus as text, the same for a terminal and a page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.plugins.corpus.bisect.result import fall
from workbench.plugins.corpus.ranking import all_timed, rate_column
from workbench.plugins.corpus.rows import WORD_ERRORS, faults, looked_for
from workbench.plugins.corpus.verdict import counted
from workbench.text.quoting import quoted
from workbench.text.words import gaps, words_of
from workbench.traces import Evidence

if TYPE_CHECKING:
    from workbench.plugins.corpus.bisect.result import Bisection, CorpusFix, Share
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


def _figures(values: pd.Series, form: str) -> list[str]:
    return [MISSING if pd.isna(value) else form.format(value) for value in values]


def ranking(sweep: Sweep) -> TextTable:
    """Only the columns that say something about this sweep."""
    ranked = sweep.ranking
    lines = [line for _, line in ranked.iterrows()]
    columns = {
        "setting": list(ranked.index),
        "WER": list(map(percent, ranked["wer"])),
        "CER": list(map(percent, ranked["cer"])),
        "error change": [change(line, "error") for line in lines],
    }
    if ranked["harmed_rate"].any():
        columns["harmed"] = list(map(percent, ranked["harmed_rate"]))
        if ranked["error_rate"].isna().all():
            columns["change"] = [change(line, "harmed") for line in lines]
    if ranked["loop_rate"].any():
        columns["loops"] = list(map(percent, ranked["loop_rate"]))
    columns["RTF"] = _figures(ranked["rtf"], "{:.3f}")
    columns["p95"] = _figures(ranked["p95_seconds"], "{:.2f} s")
    if len(ranked) > 1 and all_timed(ranked):
        columns["time"] = _figures(ranked["relative_time"], "{:.2f}×")
    elif len(ranked) > 1:
        columns["steps"] = _figures(ranked["relative_cost"], "{:.2f}×")
    columns["evidence"] = list(ranked["evidence"].fillna("failed"))
    return _filled(columns, ("setting", "evidence"))


def breakdown(sweep: Sweep) -> TextTable:
    ranked = sweep.ranking
    columns = {"setting": list(ranked.index)}
    for name in ("substitutions", "deletions", "insertions"):
        columns[name] = list(map(count, ranked[name]))
    for kind in SYMPTOMS:
        if kind != WORD_ERRORS and (rates := ranked[rate_column(kind)]).any():
            columns[kind] = list(map(percent, rates))
    if ranked["empty_references"].any():
        pairs = zip(ranked["empty_with_text"], ranked["empty_references"], strict=True)
        columns["text on empty references"] = [f"{count(a)} of {count(b)}" for a, b in pairs]
    columns["steps a clip"] = list(map(count, ranked["cost"]))
    if ranked["failed"].any():
        columns["failed"] = list(map(count, ranked["failed"]))
    return _filled(columns, ("setting",))


def unchecked(sweep: Sweep) -> list[str]:
    """The kinds that a sweep can find, and that some rows were never checked for."""
    rows = sweep.rows[sweep.rows["error"].isna()]
    kinds = (kind for kind, symptom in SYMPTOMS.items() if symptom.needs != "reference")
    return [kind for kind in kinds if not looked_for(rows, kind).all()]


def legend(sweep: Sweep) -> list[str]:
    line = sweep.ranking.loc[sweep.baseline]
    models = " and ".join(dict.fromkeys(str(variant.setup.model) for variant in sweep.variants))
    clips = counted(len(sweep.clips), "clip")
    if line["clips"] < len(sweep.clips):
        clips = f"{line['clips']} of {clips}"
    lines = [f"Run on {clips}, with {models or 'a model that the folder does not record'}."]
    if empty := line["empty_references"]:
        lines[0] += f" Error rates leave out {counted(empty, 'clip')} whose reference is empty."
    if pd.notna(line["cer"]):
        state = "count as" if sweep.fold_chinese else "do not count as"
        lines.append(f"Traditional Chinese characters {state} their simplified forms.")
        if pd.notna(line["wer"]):
            lines.append("The order and the error change count words and characters together.")
    if sweep.scope not in sweep.verdict:
        lines.append(sweep.scope)
    if kinds := unchecked(sweep):
        lines.append(f"Not every row was checked for: {', '.join(kinds)}.")
    return [*lines, *_meanings(sweep)]


def _meanings(sweep: Sweep) -> Iterator[str]:
    shown, rows = ranking(sweep).columns, sweep.rows
    if shown.keys() & {"error change", "change"}:
        yield "change: points from the baseline, [95% interval]; * where that leaves out zero."
    if "harmed" in shown:
        yield "harmed: clips with a loop, lost speech or another finding that harms the text."
    if "RTF" in shown:
        yield "RTF: decoding time over audio time. p95: 95% of the clips are decoded within this."
        yield f"Timed on {sweep.hardware}, one clip at a time."
    if "steps" in shown:
        yield "steps: decoder steps × beams, against the baseline's. This is not time."
    if (rows["evidence"].eq(Evidence.MEASURED) & rows["decode_seconds"].isna()).any():
        yield "Some rows were stored without a time. Sweep into a new folder to time them."
    if "time" not in shown and rows["hardware"].nunique() > 1:
        yield "The settings were not timed on the same hardware, so their times do not compare."


def worst(sweep: Sweep, most: int) -> TextTable:
    """A row with nothing wrong is none of the worst."""
    rows = sweep.worst[sweep.worst["findings"] != ""].head(most)
    texts = {
        name: [MISSING if pd.isna(text) else quoted(text, 120) for text in rows[name]]
        for name in ("text", "reference")
    }
    columns = {
        "row": list(map(str, rows.index)),
        "clip": list(rows["clip"]),
        "setting": list(rows["setting"]),
        "errors": list(map(percent, rows["error_rate"])),
        "finding": [row.message if faults(row.findings) else MISSING for row in rows.itertuples()],
        **texts,
    }
    return _filled(columns, ("clip", "setting", "finding", *texts))


def failures(sweep: Sweep, most: int) -> TextTable:
    rows = sweep.rows[sweep.rows["error"].notna()].drop_duplicates(["item", "error"]).head(most)
    return TextTable({"clip": list(rows["clip"]), "why": list(rows["error"])}, ("clip", "why"))


def overview(triage: Triage) -> list[str]:
    lines = [
        f"{len(triage.suspects):,} of {len(triage.rows):,} rows are suspect, by their text alone."
    ]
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


def price(fix: CorpusFix) -> str:
    worse = "No clip gets worse."
    if fix.worsened:
        worse = f"It makes {counted(fix.worsened, 'clip')} worse."
    words = f"It closes {fall(fix.rate + fix.closes, fix.rate)} points, to {fix.rate:.1f}%"
    steps = f" It takes {fix.cost:.2f}× the decoder steps." if fix.cost else ""
    return f"{words} ({fix.evidence}). {worse}{steps}"


def differing(text: str, other: str) -> list[tuple[str, bool]]:
    """All of `text` in pieces, each with whether it is words that `other` lacks there."""
    words, pieces, done = words_of(text), [], 0
    for gap in gaps([word.key for word in words], [word.key for word in words_of(other)]):
        if gap.a:
            start, end = words[gap.a[0]].start, words[gap.a[-1]].end
            pieces += [(text[done:start], False), (text[start:end], True)]
            done = end
    return [*pieces, (text[done:], False)]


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
    stretches = [_largest_change(clip.old_text, clip.new_text) for clip in clips]
    columns["old words"] = [old for old, _ in stretches]
    columns["new words"] = [new for _, new in stretches]
    return TextTable(columns, ("clip", "new findings", "old words", "new words"))


def _largest_change(old: str, new: str) -> tuple[str, str]:
    """The longest stretch in which two texts differ, as each has it."""
    a, b = words_of(old), words_of(new)
    found = gaps([word.key for word in a], [word.key for word in b])
    if not found:
        return quoted(old, 30), quoted(new, 30)
    gap = max(found, key=lambda each: len(each.a) + len(each.b))
    before = quoted(old[a[gap.a[0]].start : a[gap.a[-1]].end], 30) if gap.a else MISSING
    after = quoted(new[b[gap.b[0]].start : b[gap.b[-1]].end], 30) if gap.b else MISSING
    return before, after
