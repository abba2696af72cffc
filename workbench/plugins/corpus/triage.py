"""`triage`: the suspect rows among an engine's predictions, and the faults that they share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.analysis.symptoms import SYMPTOMS, Expected, Finding, Symptom
from workbench.analysis.symptoms.length import StopsEarly
from workbench.analysis.symptoms.loop import Loop
from workbench.analysis.symptoms.word_errors import ChineseScript
from workbench.checkpoints import Checkpoint
from workbench.checkpoints.hub import folder_of
from workbench.files import PathLike
from workbench.languages import language_code
from workbench.plugins.corpus.folder import spare_tables
from workbench.plugins.corpus.manifest import Clip, read_manifest
from workbench.plugins.corpus.ranking import pooled
from workbench.plugins.corpus.rows import COUNTS, SCORES, clip_name
from workbench.plugins.corpus.spreadsheets import write_csv
from workbench.plugins.corpus.verbs import CorpusResult
from workbench.text.quoting import quoted
from workbench.text.scoring import error_counts
from workbench.text.scripts import simplified, spaced
from workbench.traces import Segment, Trace

TokenCounts = Callable[[Sequence[str]], list[int]]
_SAMPLE = 200  # rows that are scored again, to test an idea about all of them


@dataclass(frozen=True, eq=False, repr=False)
class Triage(CorpusResult):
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
        spare_tables(path)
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
    kinds |= {StopsEarly.kind: SYMPTOMS[StopsEarly.kind]}
    gravity = {name: symptom.rank for name, symptom in kinds.items()}
    if cut := cut_at_one_length(rows, tokens):
        found.insert(0, cut[0])
        listed = rows.loc[cut[1], "findings"]
        rows.loc[cut[1], "findings"] = [
            " ".join(sorted({*names.split(), StopsEarly.kind}, key=gravity.__getitem__))
            for names in listed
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


def patterns(
    rows: pd.DataFrame, kinds: Mapping[str, Symptom], fold_chinese: bool
) -> Iterator[Finding]:
    counts = rows["findings"].str.split().explode().value_counts()
    for name, symptom in kinds.items():
        count, (share, advice) = int(counts[name]), symptom.pattern or (math.inf, "")
        if count >= max(min(2, len(rows)), share * len(rows)):
            yield _pattern(name, count, len(rows), f"{symptom.of_rows}. {advice}")
    yield from _same_output(rows)
    scored = rows[(rows["error_rate"] > 0) & (rows["text"] != "")]
    sample = scored.iloc[:: max(1, len(scored) // _SAMPLE)]
    named = [*_shifted(rows, sample), *([] if fold_chinese else _other_script(sample))]
    yield from named
    wrong = int(counts.get("many-errors", 0))
    explained = sum(
        counts.get(reason, 0) for reason in ("other-language", Loop.kind, StopsEarly.kind)
    )
    if not named and wrong - explained >= max(3, len(rows) / 2):
        advice = "Check the tokenizer, the mel bins and the sample rate."
        yield _pattern("many-errors", wrong, len(rows), f"{kinds['many-errors'].of_rows}. {advice}")


def _pattern(kind: str, count: int, total: int, words: str, **details: object) -> Finding:
    opening = f"All {total:,}" if count == total else f"{count:,} of {total:,}"
    return Finding(kind, f"{opening} outputs {words}", details={"rows": count, **details})


def _same_output(rows: pd.DataFrame) -> Iterator[Finding]:
    wrong = rows[(rows["text"] != "") & (rows["error_rate"] != 0)]
    for text, count in wrong["text"].value_counts().head(1).items():
        references = wrong.loc[wrong["text"] == text, "reference"]
        # With no references to differ, people may really have said the same.
        share = 0.05 if references.nunique() > 1 else 0.3
        if count >= max(3, share * len(rows)):
            words = f"are the same text, {quoted(str(text))}. Check that the model hears the audio."
            yield _pattern("same-output", int(count), len(rows), words, text=text)


def _shifted(rows: pd.DataFrame, sample: pd.DataFrame) -> Iterator[Finding]:
    bad = sample[sample["error_rate"] > 0.5]
    for step, where in ((1, "next"), (-1, "previous")):
        neighbours = rows["reference"].shift(-step).loc[bad.index].dropna()
        rates = [error_counts(r, bad.at[i, "text"]).rate for i, r in neighbours.items()]
        if sum(rate is not None and rate < 0.3 for rate in rates) >= max(3, len(bad) / 2):
            words = f"Wrong outputs match the {where} row's reference: the rows are out of step."
            yield Finding("shifted", words, details={"by": step})


def _other_script(sample: pd.DataFrame) -> Iterator[Finding]:
    chinese = sample[sample["unit"] == "character"]
    pairs = list(zip(chinese["reference"], chinese["text"], strict=True))
    before = sum(error_counts(r, t, "zh").total for r, t in pairs)
    after = sum(error_counts(simplified(r), simplified(t), "zh").total for r, t in pairs)
    if before - after >= max(3, before / 10):
        yield Finding(
            ChineseScript.kind,
            f"About {1 - after / before:.0%} of the character errors are traditional against "
            "simplified forms. Fold Chinese to leave them out.",
        )


def cut_at_one_length(
    rows: pd.DataFrame, tokens: TokenCounts | None
) -> tuple[Finding, pd.Index] | None:
    """Outputs that pile up at the greatest length, and which rows they are."""
    rows = rows[rows["text"] != ""]
    texts = rows["text"]
    # The slack allows for a stripped space, and for text that is tokenised otherwise a second time.
    measures = [("characters", texts.str.len(), 1), ("words", texts.str.count(r"\S+"), 0)]
    if tokens and len(rows):
        measures.insert(0, ("tokens", pd.Series(tokens(list(texts)), texts.index), 2))
    for unit, lengths, slack in measures if len(rows) else ():
        top = int(np.quantile(lengths, 0.995, method="higher"))
        pile = rows[lengths.between(top - slack, top)]
        below = lengths.between(top - 4 * slack - 3, top - slack - 1).sum()
        enough = pile["text"].nunique() >= max(min(5, len(rows) / 2), 3, len(rows) / 100)
        if top >= 4 and enough and len(pile) > below and _unfinished(pile).mean() > 0.5:
            top = int(lengths[pile.index].mode().max())
            words = f"stop at {top} {unit}. Check the token cap, or a limit on the text's length."
            found = _pattern(StopsEarly.kind, len(pile), len(rows), words, length=top, unit=unit)
            return found, pile.index[_unfinished(pile)]
    # A cap in tokens is only roughly one length in words, so it takes the references to see it.
    early = rows[rows["findings"].str.contains(StopsEarly.kind)]
    for unit, cut in early.groupby("unit"):
        low, middle, high = np.quantile(cut["written"], [0.25, 0.5, 0.75])
        longest = rows.loc[rows["unit"] == unit, "written"].quantile(0.9)
        if (
            len(cut) >= max(3, len(rows) / 100)
            and high - low <= middle / 4
            and high >= 0.8 * longest
        ):
            words = f"stop early, at about {middle:.0f} {unit}s. Check the token cap."
            found = _pattern(
                StopsEarly.kind, len(cut), len(rows), words, length=int(middle), unit=f"{unit}s"
            )
            return found, cut.index
    return None


def _unfinished(rows: pd.DataFrame) -> np.ndarray:
    """Shorter than the reference or, with none, without a mark that ends a sentence."""
    open_ended = ~rows["text"].str.contains(r"[.?!。？！][\"'”’)]?$").to_numpy(bool)
    lengths = rows["length"].to_numpy(float, na_value=0)
    return np.where(lengths > 0, rows["written"] < lengths, open_ended)
