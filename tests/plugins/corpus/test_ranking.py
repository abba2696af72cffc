import pandas as pd
import pytest

from workbench.plugins.corpus.ranking import rank
from workbench.plugins.corpus.rows import scores
from workbench.plugins.corpus.verdict import verdict

REFERENCES = ["red green blue black", "cats sleep", "", "广州市房地产"]


def rows(**texts):
    made = []
    for setting, outputs in texts.items():
        for item, (reference, text) in enumerate(zip(REFERENCES, outputs, strict=True)):
            row = {"item": item, "setting": setting, "text": text, "error": "failed"}
            row |= {"seconds": 10, "decode_seconds": None, "hardware": None}
            if text is not None:
                looped = len(text) > 30
                row |= {"error": None, "evidence": "emulated", "cost": len(text), "harmed": looped}
                row |= {"findings": "loop" if looped else ""} | scores(reference, text, None, False)
                row |= {"checked": "text reference", "kinds_checked": "loop truncated word-errors"}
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


def said(table):
    return verdict(table, rank(table, "base"))


def test_an_interval_never_falls_below_a_rate_of_zero():
    line = rank(rows(base=["old " * 50, *REFERENCES[1:]], good=REFERENCES), "base").loc["good"]
    assert line["error_change"] == line["error_change_low"] == pytest.approx(-50 / 12)
    assert line["loop_change_low"] == -0.25


def test_the_verdict_gives_the_reason_that_decided_the_order():
    table = rows(other=REFERENCES, base=REFERENCES)
    assert rank(table, "base").index[0] == "base"
    assert said(table).startswith("Every setting gives the same text on every clip. No findings.")
    assert "not checked against the audio" in said(table)
    table = rows(base=[f"{text}." for text in REFERENCES[:2]] + REFERENCES[2:], other=REFERENCES)
    assert said(table).startswith("other ranks first only because it takes fewer decoder steps")
    table.loc[[0, 1], ["findings", "harmed"]] = "truncated", True
    assert "harmful finding is 0.0%, and the baseline's is 50.0%" in said(table)
    assert said(table).endswith("under other: none. Under the baseline: truncated in 2 of 4 clips.")


def test_the_verdict_names_a_fault_that_only_a_losing_setting_has():
    table = rows(base=REFERENCES, other=["", *REFERENCES[1:]])
    table.loc[4:, "findings"] = "vocabulary-mismatch"
    assert said(table).endswith("Under other settings: vocabulary-mismatch.")


def timed(table, **seconds):
    times = [each for own in seconds.values() for each in own]
    return table.assign(decode_seconds=times, hardware="a CPU")


def test_the_verdict_names_the_best_setting_that_is_no_slower():
    wrong = ["red", "cats", "", "广州市房地产"]
    table = rows(base=wrong, quick=[REFERENCES[0], *wrong[1:]], slow=REFERENCES)
    table = timed(table, base=[2] * 4, quick=[1, 1, 1, 3], slow=[4] * 4)
    ranking = rank(table, "base")
    times = ranking.loc["quick", ["rtf", "p95_seconds", "relative_time"]]
    assert times.tolist() == pytest.approx([6 / 40, 2.7, 0.75])
    assert "slow ranks first" in said(table) and "It takes 2.00× the baseline's time." in said(
        table
    )
    assert "no slower is quick, with an error rate of 8.3% in 0.75× the time" in said(table)
    table.loc[table["setting"] == "quick", "decode_seconds"] = 3
    assert "no slower is the baseline itself" in said(table)


def test_time_breaks_a_tie_only_beyond_the_scatter_of_a_clock():
    table = rows(base=REFERENCES, other=REFERENCES)
    table.loc[table["setting"] == "other", "cost"] = 1
    assert rank(timed(table, base=[1] * 4, other=[0.97] * 4), "base").index[0] == "base"
    assert rank(timed(table, base=[1] * 4, other=[0.8] * 4), "base").index[0] == "other"


def test_times_of_some_clips_or_of_other_hardware_are_not_compared():
    table = timed(rows(base=REFERENCES, other=REFERENCES), base=[1] * 4, other=[1, 1, 1, None])
    assert rank(table, "base").loc["other", ["rtf", "p95_seconds", "relative_time"]].isna().all()
    table = table.assign(decode_seconds=1.0, hardware=["a CPU"] * 4 + ["a GPU"] * 4)
    line = rank(table, "base").loc["other"]
    assert line["rtf"] == 0.1 and pd.isna(line["relative_time"])
