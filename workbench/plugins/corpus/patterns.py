"""Faults of a whole corpus of predictions, which point at the set-up and not at any one clip."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from workbench.analysis.symptoms import Finding, Symptom
from workbench.text.scoring import error_counts
from workbench.text.scripts import quoted, simplified

TokenCounts = Callable[[Sequence[str]], list[int]]
_SAMPLE = 200  # rows that are scored again, to test an idea about all of them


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
    explained = sum(counts.get(reason, 0) for reason in ("other-language", "loop", "cut"))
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
            "chinese-script",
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
            found = _pattern("cut", len(pile), len(rows), words, length=top, unit=unit)
            return found, pile.index[_unfinished(pile)]
    # A cap in tokens is only roughly one length in words, so it takes the references to see it.
    early = rows[rows["findings"].str.contains("cut")]
    for unit, cut in early.groupby("unit"):
        low, middle, high = np.quantile(cut["written"], [0.25, 0.5, 0.75])
        longest = rows.loc[rows["unit"] == unit, "written"].quantile(0.9)
        if (
            len(cut) >= max(3, len(rows) / 100)
            and high - low <= middle / 4
            and high >= 0.8 * longest
        ):
            words = f"stop early, at about {middle:.0f} {unit}s. Check the token cap."
            found = _pattern("cut", len(cut), len(rows), words, length=int(middle), unit=f"{unit}s")
            return found, cut.index
    return None


def _unfinished(rows: pd.DataFrame) -> np.ndarray:
    """Shorter than the reference or, with none, without a mark that ends a sentence."""
    open_ended = ~rows["text"].str.contains(r"[.?!。？！][\"'”’)]?$").to_numpy(bool)
    lengths = rows["length"].to_numpy(float, na_value=0)
    return np.where(lengths > 0, rows["written"] < lengths, open_ended)
