"""`triage`: the suspect rows among predictions that an engine has already made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from workbench.analysis.findings import Finding
from workbench.analysis.screening import loops_in
from workbench.checkpoints import Checkpoint
from workbench.checkpoints.hub import folder_of
from workbench.display import Displayable
from workbench.experiments.sweeping.manifest import Clip, read_rows
from workbench.experiments.sweeping.patterns import TokenCounts, cut_at_one_length, patterns
from workbench.experiments.sweeping.ranking import pooled
from workbench.experiments.sweeping.rows import COUNTS, SCORES, clip_name
from workbench.experiments.sweeping.spreadsheet import write_csv
from workbench.experiments.sweeping.suspects import REASONS, judge
from workbench.files import PathLike
from workbench.languages import language_code

_GRAVITY = {reason: place for place, reason in enumerate(REASONS)}


@dataclass(frozen=True, eq=False, repr=False)
class Triage(Displayable):
    """`rows` has every row of the manifest, most suspect first. All of it is text-only."""

    rows: pd.DataFrame
    patterns: tuple[Finding, ...]

    @property
    def suspects(self) -> pd.DataFrame:
        return self.rows[self.rows["findings"] != ""]

    @property
    def scores(self) -> dict[str, float | None]:
        """WER and CER over the rows that have a reference, their parts, and the rows left out."""
        rows, counted = self.rows, self.rows[self.rows["error_rate"].notna()]
        rates = {"wer": "word", "cer": "character"}
        scores = {name: pooled(rows[rows["unit"] == unit]) for name, unit in rates.items()}
        return {
            **{name: None if pd.isna(rate) else rate for name, rate in scores.items()},
            **{name: int(counted[name].sum()) if len(counted) else None for name in COUNTS},
            "empty_references": int(rows["length"].eq(0).sum()),
        }

    def save(self, path: PathLike) -> Path:
        """Write `rows` as CSV."""
        return write_csv(self.rows, path)

    def __repr__(self) -> str:
        named = ", ".join(pattern.kind for pattern in self.patterns) or "none"
        return f"<Triage: {len(self.suspects)} of {len(self.rows)} rows suspect; patterns: {named}>"


def triage(
    manifest: PathLike | pd.DataFrame,
    *,
    language: str | None = None,
    model: str | Path | None = None,
    fold_chinese: bool = False,
) -> Triage:
    """Rank the suspect rows of a manifest with predictions, and name what they have in common.

    No audio is read and nothing is decoded. `language` is for rows that name none. `model` lends
    its tokenizer, to find a token cap exactly.
    """
    clips = read_rows(manifest, "prediction", language and language_code(language))
    tokens = None if model is None else _token_counts(model)
    rows = _judged(clips, fold_chinese)
    found = list(patterns(rows, fold_chinese))
    if cut := cut_at_one_length(rows, tokens):
        found.insert(0, cut[0])
        listed = rows.loc[cut[1], "findings"]
        rows.loc[cut[1], "findings"] = [_in_order({*kinds.split(), "cut"}) for kinds in listed]
        rows.loc[listed.index[listed == ""], "message"] = "It stops at the length where many do."
    gravity = [_GRAVITY.get(kinds.partition(" ")[0], len(_GRAVITY)) for kinds in rows["findings"]]
    order = ["gravity", "error_rate", "written"]
    rows = rows.assign(gravity=gravity).sort_values(order, ascending=[True, False, False])
    return Triage(rows.drop(columns=["gravity", "written"]), tuple(found))


def _in_order(reasons: set[str]) -> str:
    return " ".join(sorted(reasons, key=_GRAVITY.__getitem__))


def _judged(clips: Sequence[Clip], fold_chinese: bool) -> pd.DataFrame:
    loops = loops_in(clip.prediction or "" for clip in clips)
    # People do repeat themselves, and the reference shows when.
    spoken = loops_in(clip.text or "" for clip in clips if clip.prediction in loops)
    rows = []
    for clip in clips:
        text = clip.prediction or ""
        loop, real = loops.get(text), spoken.get(clip.text or "")
        row = judge(
            clip, None if loop and real and loop.count <= real.count else loop, fold_chinese
        )
        findings = _in_order(set(row["reasons"]))
        message = row["reasons"].get(findings.partition(" ")[0])
        facts = (clip.line, clip_name(clip), findings, message, text, clip.text, clip.language)
        rows.append((*facts, *map(row.get, SCORES), row["written"]))
    names = ["line", "clip", "findings", "message", "text", "reference", "language"]
    frame = pd.DataFrame(rows, columns=[*names, *SCORES, "written"], dtype=object)
    types = dict.fromkeys(COUNTS, "Int64") | {"error_rate": float, "line": int, "written": int}
    return frame.astype(types)


def _token_counts(model: str | Path) -> TokenCounts:
    vocabulary = Checkpoint(folder_of(str(model), weights=False)).vocabulary
    # Whisper begins with a space, except in the scripts that have none.
    return lambda texts: [len(vocabulary.encode(f" {t}" if t < "\u0e00" else t)) for t in texts]
