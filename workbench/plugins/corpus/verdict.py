"""A sweep in sentences: why a setting ranks first, what is still wrong, and what was checked."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.plugins.corpus.ranking import (
    QUALITY,
    SAME_TIME,
    all_timed,
    best_no_slower,
    common_rows,
)
from workbench.plugins.corpus.rows import WORD_ERRORS, flagged

MEASURES = {
    "error_rate": "error rate",
    "harmed_rate": "share of clips with a harmful finding",
    "loop_rate": "share of clips that loop",
}


def counted(count: int, noun: str) -> str:
    """As in "1 clip" and "1,200 clips"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def verdict(rows: pd.DataFrame, ranking: pd.DataFrame) -> str:
    ranked = ranking.dropna(subset="clips")
    return " ".join([*_first(rows, ranked), *_time(ranked), *_findings(rows, ranked)])


def _baseline(ranked: pd.DataFrame) -> pd.Series:
    return ranked[ranked["baseline"].astype(bool)].iloc[0]


def deciding(ranked: pd.DataFrame) -> str | None:
    """The column that puts the first setting above the baseline, or the baseline above the next."""
    best = ranked.iloc[0]
    rival = ranked.iloc[min(1, len(ranked) - 1)] if best["baseline"] else _baseline(ranked)
    return next((key for key in QUALITY if pd.notna(best[key]) and best[key] != rival[key]), None)


def _first(rows: pd.DataFrame, ranked: pd.DataFrame) -> Iterator[str]:
    name, best, base = str(ranked.index[0]), ranked.iloc[0], _baseline(ranked)
    if len(ranked) == 1:
        if pd.notna(best["error_rate"]):
            yield f"The error rate is {best['error_rate']:.1%}."
    elif (rows[rows["error"].isna()].groupby("item")["text"].nunique() == 1).all():
        yield "Every setting gives the same text on every clip."
    elif best["baseline"]:
        yield f"No setting ranks above the baseline, {name}."
    elif (reason := deciding(ranked)) is None:
        same = "findings" if pd.isna(best["error_rate"]) else "errors and findings"
        why = "it is faster" if all_timed(ranked) else "it takes fewer decoder steps"
        yield f"{name} ranks first only because {why}. In {same}, it ties with the baseline."
    elif reason == "empty_with_text":
        yield (
            f"{name} ranks first. It writes text for {best[reason]} of the clips whose reference "
            f"is empty, and the baseline for {base[reason]}."
        )
    else:
        yield (
            f"{name} ranks first. Its {MEASURES[reason]} is {best[reason]:.1%}, and the "
            f"baseline's is {base[reason]:.1%}."
        )
        if not best[f"{reason.removesuffix('_rate')}_change_high"] < 0:
            yield f"With {counted(best['clips'], 'clip')}, that could be chance."


def _time(ranked: pd.DataFrame) -> Iterator[str]:
    name, best = str(ranked.index[0]), ranked.iloc[0]
    if len(ranked) == 1 and pd.notna(best["rtf"]):
        yield f"Decoding takes {best['rtf']:.2g} s for each second of audio."
    if best["baseline"] or pd.isna(ratio := best["relative_time"]):
        return
    if abs(ratio - 1) <= SAME_TIME:
        yield f"{name} is no slower than the baseline."
    elif ratio < 1:
        yield f"{name} is no slower than the baseline: it takes {ratio:.2f}× the time."
    else:
        yield f"It takes {ratio:.2f}× the baseline's time."
        quick = ranked.loc[best_no_slower(ranked)]
        if quick["baseline"]:
            yield f"The best setting that is no slower is the baseline itself, {quick.name}."
        else:
            facts = f"{quick['relative_time']:.2f}× the time"
            if pd.notna(quick["error_rate"]):
                facts = f"an error rate of {quick['error_rate']:.1%} in {facts}"
            yield f"The best setting that is no slower is {quick.name}, with {facts}."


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
    words = "The texts were checked for loops and other visible faults"
    if scored:
        words += ", and against the references"
    if 0 < scored < total:
        words += f" ({scored} of {total} rows)"
    if not heard:
        return f"{words}. They were not checked against the audio."
    if heard == total:
        return f"{words}. They had a quick check against the audio; inspect --audio finds more."
    return (
        f"{words}. Only {heard} of {total} rows were checked against the audio, so the others "
        "can have fewer findings. Sweep into a new folder to check them all."
    )
