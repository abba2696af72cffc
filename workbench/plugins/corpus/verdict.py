"""A sweep in sentences: why a setting ranks first, what is still wrong, and what was checked."""

from __future__ import annotations

import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.plugins.corpus.ranking import ORDER, common_rows
from workbench.plugins.corpus.rows import WORD_ERRORS, flagged

_RATES = {
    "error_rate": "its error rate",
    "harmed_rate": "its share of clips with a harmful finding",
    "loop_rate": "its loop rate",
}


def counted(count: int, noun: str) -> str:
    """As in "1 clip" and "1,200 clips"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def verdict(rows: pd.DataFrame, ranking: pd.DataFrame) -> str:
    ranked = ranking.dropna(subset="clips")
    return " ".join(filter(None, [_first(rows, ranked), *_findings(rows, ranked)]))


def _first(rows: pd.DataFrame, ranked: pd.DataFrame) -> str:
    name, best = str(ranked.index[0]), ranked.iloc[0]
    base = ranked[ranked["baseline"].astype(bool)].iloc[0]
    if len(ranked) == 1:
        rate = best["error_rate"]
        return "" if pd.isna(rate) else f"The error rate is {100 * rate:.1f}%."
    if (rows[rows["error"].isna()].groupby("item")["text"].nunique() == 1).all():
        return "Every setting gives the same text on every clip."
    if best["baseline"]:
        return f"No setting ranks above the baseline, {name}."
    reason = next(key for key in ORDER if pd.notna(best[key]) and best[key] != base[key])
    if reason == "cost":
        same = "findings" if pd.isna(best["error_rate"]) else "error rate and in findings"
        price = f" ({best['relative_cost']:.2f}×)" if pd.notna(best["relative_cost"]) else ""
        return f"{name} ranks first by its cost alone{price}: it ties with the baseline in {same}."
    if reason == "empty_with_text":
        return (
            f"{name} ranks first: it writes text for {best[reason]} of the clips whose reference "
            f"is empty, and the baseline for {base[reason]}."
        )
    measure = reason.removesuffix("_rate")
    change, low, high = (100 * best[f"{measure}_change{end}"] for end in ("", "_low", "_high"))
    words = f"{name} ranks first: {_RATES[reason]} is {change:+.1f} points from the baseline's"
    if pd.isna(low):
        return f"{words}, on one clip."
    doubt = "" if high < 0 else ", which could be chance"
    return f"{words} (95% interval {low:+.1f} to {high:+.1f}){doubt}."


def _counts(rows: pd.DataFrame) -> dict[str, int]:
    counts = {kind: int(flagged(rows, kind).sum()) for kind in SYMPTOMS if kind != WORD_ERRORS}
    return {kind: count for kind, count in counts.items() if count}


def _findings(rows: pd.DataFrame, ranked: pd.DataFrame) -> list[str]:
    """Those of the first setting and of the baseline, and the kinds that only others have."""
    common = common_rows(rows)
    counts = {name: _counts(common[common["setting"] == name]) for name in ranked.index}
    first, base = ranked.index[0], ranked.index[ranked["baseline"].astype(bool)][0]
    clips = int(ranked["clips"].iloc[0])

    def listed(name: str) -> str:
        found = ", ".join(f"{kind} in {count}" for kind, count in counts[name].items())
        return f"{found} of {counted(clips, 'clip')}" if found else "none"

    if not any(counts.values()):
        wrong = " but word errors" if ranked["word_errors_rate"].any() else ""
        return [f"No findings{wrong}.", scope(rows)]
    if all(own == counts[first] for own in counts.values()):
        where = " under every setting" if len(counts) > 1 else ""
        return [f"Findings{where}: {listed(first)}."]
    parts = [f"Findings under {first}: {listed(first)}."]
    if base != first:
        parts.append(f"Under the baseline: {listed(base)}.")
    told = {*counts[first], *counts[base]}
    if rest := [k for k in SYMPTOMS if k not in told and any(k in c for c in counts.values())]:
        parts.append(f"Under other settings: {', '.join(rest)}.")
    return parts


def _checked_counts(rows: pd.DataFrame) -> tuple[dict[str, int], int]:
    ways = [row.split() for row in rows.loc[rows["error"].isna(), "checked"]]
    return {w: sum(w in own for own in ways) for w in ("text", "audio", "reference")}, len(ways)


def checked(rows: pd.DataFrame) -> tuple[str, ...]:
    counts, total = _checked_counts(rows)
    return tuple(way for way, count in counts.items() if count == total)


def scope(rows: pd.DataFrame) -> str:
    counts, total = _checked_counts(rows)
    heard, scored = counts["audio"], counts["reference"]
    words = "The texts were checked by their shape"
    if scored:
        words += " and against the references"
    if 0 < scored < total:
        words += f" ({scored} of {total} rows)"
    if not heard:
        return f"{words}, and not against the audio."
    if heard == total:
        return f"{words}, and screened against the audio, which finds less than inspect --audio."
    return (
        f"{words}. Only {heard} of {total} rows were screened against the audio, so the others "
        "can have fewer findings; sweep into a new folder to screen them all."
    )
