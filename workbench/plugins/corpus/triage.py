"""`triage`: the suspect rows among predictions that an engine has already made."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS, Expected, Finding, Symptom
from workbench.checkpoints import Checkpoint
from workbench.checkpoints.hub import folder_of
from workbench.display import Displayable
from workbench.files import PathLike
from workbench.languages import language_code
from workbench.plugins.corpus.manifest import Clip, read_manifest
from workbench.plugins.corpus.patterns import TokenCounts, cut_at_one_length, patterns
from workbench.plugins.corpus.ranking import pooled
from workbench.plugins.corpus.rows import COUNTS, SCORES, clip_name, write_csv
from workbench.text.scripts import spaced
from workbench.traces import Segment, Trace


@dataclass(frozen=True, eq=False, repr=False)
class Triage(Displayable):
    """`rows` has every row of the manifest, most suspect first. All of it is text-only."""

    rows: pd.DataFrame
    patterns: tuple[Finding, ...]  # faults that many rows share
    notes: tuple[str, ...] = ()  # which column was taken for what

    @property
    def suspects(self) -> pd.DataFrame:
        """The rows with a finding."""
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
        """Write `rows` as CSV, or as TSV if the name ends so."""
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
    encoding: str | None = None,
) -> Triage:
    """Rank the suspect rows of a manifest with predictions, and name what they have in common.

    No audio is read and nothing is decoded. `language` is for rows that name none. `model` lends
    its tokenizer, to find a token cap exactly. `encoding` is the file's, if the detected one is
    wrong.
    """
    corpus = read_manifest(manifest, "prediction", language and language_code(language), encoding)
    tokens = None if model is None else _token_counts(model)
    rows, kinds = _judged(corpus.clips, fold_chinese)
    found = list(patterns(rows, kinds, fold_chinese))
    kinds |= {"cut": SYMPTOMS["cut"]}
    gravity = {name: symptom.rank for name, symptom in kinds.items()}
    if cut := cut_at_one_length(rows, tokens):
        found.insert(0, cut[0])
        listed = rows.loc[cut[1], "findings"]
        rows.loc[cut[1], "findings"] = [
            " ".join(sorted({*names.split(), "cut"}, key=gravity.__getitem__)) for names in listed
        ]
        rows.loc[listed.index[listed == ""], "message"] = "It stops at the length where many do."
    gravest = [gravity.get(names.partition(" ")[0], math.inf) for names in rows["findings"]]
    order = ["gravity", "error_rate", "written"]
    rows = rows.assign(gravity=gravest).sort_values(order, ascending=[True, False, False])
    return Triage(rows.drop(columns=["gravity", "written"]), tuple(found), corpus.notes)


def _judged(clips: Sequence[Clip], fold_chinese: bool) -> tuple[pd.DataFrame, dict[str, Symptom]]:
    """The rows, and the symptom behind each name in their findings."""
    texts = {clip.prediction or "" for clip in clips}
    asked = [(symptom, symptom.among(texts)) for symptom in SYMPTOMS.values() if symptom.of_rows]
    rows, kinds = [], {}
    for clip in clips:
        text, messages = clip.prediction or "", {}
        run = Trace((Segment(None, None, text),))
        expected = Expected(clip.text, clip.language, clip.duration, True, fold_chinese)
        for symptom, candidates in asked:
            finding = symptom.first(run, expected) if text in candidates else None
            if finding and (name := symptom.in_triage(finding)):
                messages[name], kinds[name] = finding.message, symptom
        _, written, errors = expected.scored(text)
        scores = {} if clip.text is None else vars(errors) | {"error_rate": errors.rate}
        found = " ".join(messages), next(iter(messages.values()), None)
        facts = (clip.line, clip_name(clip), *found, text, clip.text, clip.language)
        rows.append((*facts, *map(scores.get, SCORES), len(written)))
    names = ["line", "clip", "findings", "message", "text", "reference", "language"]
    frame = pd.DataFrame(rows, columns=[*names, *SCORES, "written"], dtype=object)
    types = dict.fromkeys(COUNTS, "Int64") | {"error_rate": float, "line": int, "written": int}
    return frame.astype(types), dict(sorted(kinds.items(), key=lambda pair: pair[1].rank))


def _token_counts(model: str | Path) -> TokenCounts:
    vocabulary = Checkpoint(folder_of(str(model), weights=False)).vocabulary
    return lambda texts: [len(vocabulary.encode(spaced(text))) for text in texts]
