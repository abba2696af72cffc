import pandas as pd
import pytest

from workbench.corpus.ranking import rank
from workbench.corpus.rows import scores

REFERENCES = ["red green blue black", "cats sleep", "", "广州市房地产"]


def rows(**texts):
    made = []
    for setting, outputs in texts.items():
        for item, (reference, text) in enumerate(zip(REFERENCES, outputs, strict=True)):
            row = {"item": item, "setting": setting, "text": text, "error": "failed"}
            if text is not None:
                looped = len(text) > 30
                row |= {"error": None, "evidence": "emulated", "cost": len(text), "harmed": looped}
                row |= {"findings": "loop" * looped} | scores(reference, text, None, False)
            made.append(row)
    return pd.DataFrame(made)


def test_rates_are_pooled_by_unit_and_empty_references_stay_out():
    bad = ["red green blue", "cats sleep", "you " * 50, "广州市房地铲啊"]
    ranking = rank(rows(bad=bad, good=REFERENCES), "bad")
    assert list(ranking.index) == ["good", "bad"]
    line = ranking.loc["bad"]
    assert line[["wer", "cer", "error_rate"]].tolist() == pytest.approx([1 / 6, 2 / 6, 3 / 12])
    assert line[["substitutions", "deletions", "insertions"]].tolist() == [1, 1, 1]
    assert line[["empty_references", "empty_with_text", "loop_rate"]].tolist() == [1, 1, 0.25]
    assert ranking.loc["good", ["error_change", "loop_change"]].tolist() == [-0.25, -0.25]
    assert pd.isna(line["error_change"])


def test_failing_on_a_hard_clip_is_no_advantage():
    tries = ["all of it wrong", "cats sleep", "", "广州市房地产"]
    ranking = rank(rows(tries=tries, fails=[None, "cats weep", "", "广州市房地产"]), "tries")
    assert list(ranking.index) == ["tries", "fails"]
    assert ranking[["clips", "failed"]].to_numpy().tolist() == [[3, 0], [3, 1]]
