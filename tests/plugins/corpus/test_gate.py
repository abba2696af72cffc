import json
import shutil

import pandas as pd
import pytest

import workbench as wb
from tests.material import ROOT
from workbench.cli import main
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import make_plan
from workbench.plugins.corpus.rows import table
from workbench.plugins.corpus.sweep import Sweep

SAID = "red green blue black white brown pink grey gold tan"
RELEASED = ROOT / "tests" / "plugins" / "corpus" / "released" / "d9bfec7"


def lacking(*counts):
    return [" ".join(SAID.split()[count:]) for count in counts]


def folder(where, texts, said=SAID, found=(), fold=False, names=None, **options):
    """A sweep's folder with these texts. None stands for a clip that was refused."""
    plan = make_plan(None, {"backend": "trtllm", "model": "tiny", **options})
    names = names or [f"{index}.wav" for index in range(len(texts))]
    clips = [Clip(line, name, said) for line, name in enumerate(names)]
    facts = {"evidence": "emulated", "message": None, "notes": [], "cost": 5}
    facts |= {"findings": list(found), "harmed": bool(found)}
    results = [[{"error": "Too long."} if t is None else facts | {"text": t}] for t in texts]
    rows, _ = table(clips, results, plan.variants, None, fold)
    Sweep(rows, plan.baseline, (), 0, fold, clips, plan.variants).save(where)
    return str(where)


def gate(capsys, *arguments):
    status = main(["compare", *arguments, "--strict", "--json"])
    return status, json.loads(capsys.readouterr().out)


def test_only_a_real_rise_beyond_the_tolerance_fails(tmp_path, capsys):
    old = folder(tmp_path / "old", lacking(*[1] * 8), found=["loop"])
    new = folder(tmp_path / "new", lacking(2, 2, 1, 2, 3, 2, 1, 2), found=["loop"], beam_size=2)
    status, change = gate(capsys, old, new, "--tolerance", "1")
    assert (status, change["worse"], change["change"]) == (1, True, pytest.approx(8.75))
    assert (change["low"], change["high"]) == pytest.approx((3.39, 14.11), abs=0.01)
    assert [clip["clip"] for clip in change["worsened"]][:2] == ["4.wav", "0.wav"]
    assert "What changed: beam_size 1 → 2." in change["notes"]
    assert gate(capsys, old, new, "--tolerance", "8.75")[0] == 0
    assert gate(capsys, new, old)[0] == gate(capsys, old, old)[0] == 0
    lucky = folder(tmp_path / "lucky", lacking(9, *[1] * 7))
    assert main(["compare", old, lucky, "--strict", "--report", f"{tmp_path}/r.html"]) == 0
    assert "could be chance" in capsys.readouterr().out
    assert "0.wav" in (tmp_path / "r.html").read_text("utf-8")


def test_a_clip_that_no_longer_decodes_is_a_regression(tmp_path):
    old, new = folder(tmp_path / "a", lacking(9, 0, 0)), folder(tmp_path / "b", [None, SAID, SAID])
    assert (wb.compare(old, new).worse, wb.compare(new, old).worse) == (True, False)
    assert wb.compare(old, new).failed == ("0.wav: Too long.",)


def test_clips_pair_by_name_and_a_new_reference_scores_both_sides(tmp_path):
    old = folder(tmp_path / "old", lacking(0, 5, 9), names=["a", "b", "gone"])
    new = folder(tmp_path / "new", lacking(5, 0), f"{SAID} teal", names=["b", "a"])
    change = wb.compare(old, new)
    assert (change.change, len(change.worsened), len(change.clips)) == (0, 0, 2)
    assert change.old == pytest.approx(100 * 7 / 22)
    with pytest.raises(wb.InputError, match="no clip in common"):
        wb.compare(old, folder(tmp_path / "other", [SAID]))


def test_with_no_references_findings_are_compared(tmp_path):
    old = folder(tmp_path / "old", [SAID] * 6, None)
    change = wb.compare(old, folder(tmp_path / "new", [SAID] * 6, None, ["truncated"]))
    assert (change.worse, change.change, change.high) == (True, 100, 100)
    assert "no references" in change.notes[0]


def test_a_saved_sweep_opens_as_it_was_and_names_no_server(tmp_path):
    texts, where = ["=1+1", "", None, "NA", "廣州\n市"], "http://127.0.0.1:9/v1"
    folder(tmp_path, texts, "广州市", fold=True, backend="vllm", server=where)
    opened = wb.load_sweep(tmp_path)
    assert opened.rows["text"].tolist() == texts
    assert opened.variants[0].setup.emulated and where not in (tmp_path / "sweep.json").read_text()
    (tmp_path / "sweep.json").unlink()
    bare = wb.load_sweep(tmp_path)
    pd.testing.assert_frame_equal(bare.rows, opened.rows)
    assert bare.fold_chinese


def test_a_released_folder_opens_and_serves_the_gate(tmp_path):
    opened = wb.load_sweep(RELEASED)
    assert opened.ranking["error_rate"].tolist() == pytest.approx([26 / 79, 91 / 79])
    assert (opened.baseline, opened.checked) == ("repetition_penalty=1", ("text", "reference"))
    assert "repetition_penalty=1.3" in wb.report(opened, tmp_path / "r.html").read_text("utf-8")
    assert wb.compare(RELEASED, opened).change == 0
    with pytest.raises(wb.InputError, match="does not record its set-up"):
        opened.trace()


def test_what_is_no_sweep_is_refused_with_the_reason(tmp_path):
    cut = shutil.copytree(RELEASED, tmp_path / "cut")
    (cut / "rows.csv").write_bytes((RELEASED / "rows.csv").read_bytes()[:400])
    for other, words in [(tmp_path, "no rows.csv"), (cut, "not as a sweep"), ("x", "no folder")]:
        with pytest.raises(wb.InputError, match=words):
            wb.compare(RELEASED, other)
    with pytest.raises(wb.InputError, match="tolerance must be"):
        wb.compare(RELEASED, RELEASED, tolerance=-1)
    with pytest.raises(wb.InputError, match="with no tolerance"):
        wb.compare(cut / "rows.csv", cut / "rows.csv", tolerance=1)
