"""From rows to one line a setting, best first, with its paired changes from the baseline."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS
from workbench.analysis.symptoms.loop import Loop
from workbench.errors import InputError, unknown
from workbench.plugins.corpus import intervals
from workbench.plugins.corpus.intervals import rate_change, share_change
from workbench.plugins.corpus.rows import COUNTS, flagged, looked_for

QUALITY = ("error_rate", "harmed_rate", "loop_rate", "empty_with_text")  # in the order of ranking
SAME_TIME = 0.05  # two timings of one set-up differ by about this share


def common_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Settings are compared on the clips that all of them decoded, so a failure is no advantage."""
    decoded = rows[rows["error"].isna()]
    if decoded.empty:
        raise InputError("None of these rows was decoded.")
    counts = decoded.groupby("item")["setting"].transform("size")
    common = decoded[counts == decoded["setting"].nunique()].sort_values("item", kind="stable")
    if common.empty:
        raise InputError("No clip was decoded under every setting, so they cannot be compared.")
    return common


def rank(rows: pd.DataFrame, baseline: str) -> pd.DataFrame:
    failed = rows.loc[rows["error"].notna(), "setting"].value_counts()
    by_setting = dict(list(common_rows(rows).groupby("setting", sort=False)))
    if baseline not in by_setting:
        raise unknown("baseline", baseline, by_setting)
    lines = [
        {"setting": name, "failed": int(failed.get(name, 0))}
        | _line(own)
        | _against(own, by_setting[baseline], name == baseline)
        for name, own in by_setting.items()
    ]
    lines += [
        {"setting": name, "failed": n} for name, n in failed.items() if name not in by_setting
    ]
    lines.sort(key=lambda line: line["setting"] != baseline)  # it wins a tie
    ranking = pd.DataFrame(lines)
    ranking = ranking.assign(tie=_tie_breaker(ranking)).sort_values(
        [*QUALITY, "tie"], kind="stable"
    )
    ranking = ranking.drop(columns="tie").set_index("setting")
    whole = ["clips", *COUNTS, "empty_references", "empty_with_text"]
    return ranking.astype(dict.fromkeys(whole, "Int64"))


def all_timed(ranking: pd.DataFrame) -> bool:
    """Whether every setting that decoded has a time that can be held against the baseline's."""
    return bool(ranking.dropna(subset="clips")["relative_time"].notna().all())


def _tie_breaker(ranking: pd.DataFrame) -> pd.Series:
    if not all_timed(ranking):
        return ranking["cost"]
    times = ranking["relative_time"]
    return times.where((times - 1).abs() > SAME_TIME, 1)


def best_no_slower(ranking: pd.DataFrame) -> str | None:
    """The best setting that takes no longer than the baseline, which may be the baseline."""
    quick = ranking.index[ranking["relative_time"] <= 1 + SAME_TIME]
    return str(quick[0]) if len(quick) else None


def _errors(rows: pd.DataFrame) -> np.ndarray:
    return rows[list(COUNTS[:3])].to_numpy(float, na_value=np.nan).sum(axis=1)


def scored(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["error_rate"].notna()]


def pooled(rows: pd.DataFrame) -> float:
    """All errors over all reference units: long clips count for more, as on the leaderboard."""
    rows = scored(rows)
    return float(_errors(rows).sum() / rows["length"].sum()) if len(rows) else math.nan


def rate_column(kind: str) -> str:
    return f"{kind.replace('-', '_')}_rate"


def _share(rows: pd.DataFrame, kind: str) -> float:
    """Among the rows that were checked for this kind. It is 0 only if that is all of them."""
    if SYMPTOMS[kind].needs == "reference":
        rows = rows[rows["length"].notna()]
    found = flagged(rows[looked_for(rows, kind)], kind)
    if found.any():
        return float(found.mean())
    return 0.0 if 0 < len(found) == len(rows) else math.nan


def _line(rows: pd.DataFrame) -> dict[str, Any]:
    empty, counted = rows[rows["length"].eq(0).fillna(False)], scored(rows)
    _, low, high = intervals.share(flagged(rows, Loop.kind))
    return {
        "evidence": " and ".join(rows["evidence"].unique()),
        "clips": len(rows),
        "error_rate": pooled(rows),
        "wer": pooled(rows[rows["unit"] == "word"]),
        "cer": pooled(rows[rows["unit"] == "character"]),
        **{name: counted[name].sum() if len(counted) else None for name in COUNTS},
        "empty_references": len(empty),
        "empty_with_text": int(empty["text"].astype(bool).sum()),
        "harmed_rate": float(rows["harmed"].mean()),
        **{rate_column(kind): _share(rows, kind) for kind in SYMPTOMS},
        "loop_rate_low": low,
        "loop_rate_high": high,
        "cost": rows["cost"].to_numpy(float, na_value=np.nan).mean(),
        **_times(rows),
    }


def _seconds(rows: pd.DataFrame) -> np.ndarray:
    return rows["decode_seconds"].to_numpy(float, na_value=np.nan)


def _times(rows: pd.DataFrame) -> dict[str, float]:
    """They are missing unless every clip was timed: a part of the clips would not compare."""
    taken, audio = _seconds(rows), float(rows["seconds"].sum())
    return {
        "decode_seconds": float(taken.sum()),
        "rtf": float(taken.sum()) / audio if audio else math.nan,
        "p95_seconds": float(np.percentile(taken, 95)),
    }


def _against(rows: pd.DataFrame, base: pd.DataFrame, is_base: bool) -> dict[str, Any]:
    lengths = scored(rows)["length"].to_numpy(float)
    changes = {
        "error": rate_change(_errors(scored(base)), _errors(scored(rows)), lengths),
        "loop": share_change(flagged(base, Loop.kind), flagged(rows, Loop.kind)),
        "harmed": share_change(base["harmed"].to_numpy(bool), rows["harmed"].to_numpy(bool)),
    }
    line: dict[str, Any] = {"baseline": is_base}
    for name, interval in changes.items():
        names = (f"{name}_change", f"{name}_change_low", f"{name}_change_high")
        line |= dict.fromkeys(names, math.nan) if is_base else zip(names, interval, strict=True)
    cost, base_cost = (r["cost"].to_numpy(float, na_value=np.nan).sum() for r in (rows, base))
    line["relative_cost"] = cost / base_cost if base_cost else math.nan
    names = ("relative_time", "relative_time_low", "relative_time_high")
    return line | dict(zip(names, _relative_time(rows, base), strict=True))


def _relative_time(rows: pd.DataFrame, base: pd.DataFrame) -> intervals.Interval:
    """A clip's two times compare only if they were taken on the same hardware."""
    ours, theirs = _seconds(rows), _seconds(base)
    if np.isnan(ours + theirs).any() or list(rows["hardware"]) != list(base["hardware"]):
        return math.nan, math.nan, math.nan
    change, low, high = rate_change(theirs, ours, theirs)
    return 1 + change, 1 + low, 1 + high
