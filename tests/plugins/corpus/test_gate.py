import json
import shutil

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.material import ROOT, shared
from workbench.cli import main
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import make_plan
from workbench.plugins.corpus.rows import table
from workbench.plugins.corpus.sweep import Sweep

SAID = "red green blue black white brown pink grey gold tan"
LOOP = SAID + " tan" * 60
RELEASED = ROOT / "tests" / "plugins" / "corpus" / "released" / "d9bfec7"


def lacking(*counts):
    return [" ".join(SAID.split()[count:]) for count in counts]


def folder(where, texts, said=SAID, found=(), fold=False, names=None, **options):
    """A sweep's folder with these texts. None stands for a clip that was refused."""
    plan = make_plan(None, {"backend": "trtllm", "model": "tiny", **options})
    names = names or [f"{index}.wav" for index in range(len(texts))]
    references = said if isinstance(said, list) else [said] * len(texts)
    clips = [Clip(line, *pair) for line, pair in enumerate(zip(names, references, strict=True))]
    facts = {"evidence": "emulated", "message": None, "notes": [], "cost": 5}
    results = []
    for text in texts:
        kinds = ["loop", *found] if text == LOOP else list(found)
        row = facts | {"text": text, "findings": kinds, "harmed": bool(kinds)}
        results.append([{"error": "Too long."} if text is None else row])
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
    near_tie = folder(tmp_path / "near-tie", lacking(3, *[1] * 7))
    assert main(["compare", old, near_tie, "--strict", "--report", f"{tmp_path}/r.html"]) == 0
    assert "Near-ties" in capsys.readouterr().out
    assert "0.wav" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("new, status", [("base", 0), ("all-worse", 1), ("one-loop-more", 1)])
def test_folders_that_a_release_passed_or_failed_get_the_right_status(capsys, new, status):
    folders = (str(shared(f"cases/gate/{name}/rows.csv").parent) for name in ("base", new))
    assert gate(capsys, *folders, "--tolerance", "1")[0] == status


def test_clips_that_all_change_alike_promise_nothing_about_other_audio(tmp_path):
    old, new = (
        folder(tmp_path / "old", lacking(0, 0, 0)),
        folder(tmp_path / "new", lacking(2, 2, 2)),
    )
    assert not any("other audio" in note for note in wb.compare(old, new).notes)


def test_a_loop_fails_the_gate_however_wide_it_makes_the_interval(tmp_path):
    old = folder(tmp_path / "old", lacking(*[0] * 12))
    change = wb.compare(old, folder(tmp_path / "new", [LOOP, *lacking(*[2] * 11)]), tolerance=1)
    assert change.worse and change.low <= 0
    many = folder(tmp_path / "many", lacking(*[5] * 400))
    change = wb.compare(many, folder(tmp_path / "one", [LOOP, *lacking(*[5] * 399)]))
    assert change.reasons == ("0.wav alone has 55 more errors.",)


@pytest.mark.parametrize("repeated", [" uh,", " [Music]", "!", " one"])
def test_a_loop_that_the_normaliser_hides_fails_the_gate(tmp_path, repeated):
    old = folder(tmp_path / "old", [SAID])
    change = wb.compare(old, folder(tmp_path / "new", [SAID + repeated * 80], found=["loop"]))
    assert change.clips["new_errors"].item() <= 1
    assert change.reasons == ("The clips with the finding “loop” go from 0 to 1.",)


def test_cutting_every_clip_short_fails_though_it_cuts_an_old_loop_too(tmp_path):
    old = folder(tmp_path / "old", [LOOP, SAID, SAID])
    change = wb.compare(old, folder(tmp_path / "new", ["red green"] * 3, found=["truncated"]))
    assert change.change < 0
    assert change.reasons == ("The clips with the finding “truncated” go from 0 to 3.",)


@pytest.mark.parametrize("unscored", ["", None])
def test_a_loop_counts_on_a_clip_that_the_error_rate_leaves_out(tmp_path, unscored):
    said = [SAID, SAID, unscored]
    old = folder(tmp_path / "old", [SAID, SAID, ""], said)
    change = wb.compare(old, folder(tmp_path / "new", [SAID, SAID, LOOP], said), tolerance=1)
    assert (change.change, change.worse) == (0, True)


def test_a_rate_above_the_limit_fails_though_nothing_changed(tmp_path, capsys):
    old = folder(tmp_path / "old", lacking(1, 2))
    status, change = gate(capsys, old, old, "--max-error-rate", "14")
    assert (status, change["worse"], change["max_error_rate"]) == (1, True, 14)
    assert change["verdict"].startswith("Over the limit. The error rate stays at 15.0%")
    assert gate(capsys, old, old, "--max-error-rate", "15")[0] == 0
    grown = folder(tmp_path / "grown", lacking(1, 2, 9))
    assert "40.0%, is above" in wb.compare(old, grown, max_error_rate=15).verdict
    bare = folder(tmp_path / "bare", [SAID], None)
    with pytest.raises(wb.InputError, match="needs references"):
        wb.compare(bare, bare, max_error_rate=15)


@pytest.mark.parametrize("has_set_ups", [True, False])
def test_a_table_that_is_cut_anywhere_is_refused(tmp_path, has_set_ups):
    folder(tmp_path, [SAID, "two\r\nlines", None, LOOP])
    if not has_set_ups:
        (tmp_path / "sweep.json").unlink()
    whole = (tmp_path / "rows.csv").read_bytes()
    line_ends = [index + 1 for index, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for end in [*line_ends, *range(0, len(whole), 37)]:
        (tmp_path / "rows.csv").write_bytes(whole[:end])
        with pytest.raises(wb.InputError, match="not as a sweep wrote them"):
            wb.load_sweep(tmp_path)


def test_a_stored_table_is_scored_as_a_new_one_would_be(tmp_path):
    folder(tmp_path, lacking(0, 1))
    table = (tmp_path / "rows.csv").read_text("utf-8-sig")
    (tmp_path / "rows.csv").write_text(table.replace('0.1,"word",0,1,0', '0.5,"word",4,1,0'))
    assert '0.1,"word",0,1,0' in table
    assert wb.load_sweep(tmp_path).rows["error_rate"].tolist() == [0, 0.1]


def test_a_clip_that_no_longer_decodes_is_a_regression(tmp_path):
    old, new = folder(tmp_path / "a", lacking(9, 0, 0)), folder(tmp_path / "b", [None, SAID, SAID])
    assert (wb.compare(old, new).worse, wb.compare(new, old).worse) == (True, False)
    assert wb.compare(old, new).failed == ("0.wav: Too long.",)


CLIP = st.tuples(
    st.sampled_from([None, 0, 3, 10, 40]),  # the length of its reference
    st.integers(0, 12),  # its old errors
    st.integers(0, 14),  # its new ones
    st.booleans(),  # whether the old run was retried
)


def swept(variants, lengths, errors, retried):
    """Errors are words that nobody said, and very many of them are a loop."""
    clips, results = [], []
    for line, (length, count, again) in enumerate(zip(lengths, errors, retried, strict=True)):
        clips.append(Clip(line, f"{line}.wav", None if length is None else "red " * length))
        kinds = [kind for kind, has in (("loop", count > 11), ("fallback", again)) if has]
        facts = {"text": "red " * (length or 0) + "tan " * count, "findings": kinds}
        facts |= {"harmed": count > 11, "evidence": "measured", "message": None, "notes": []}
        results.append([facts])
    rows, _ = table(clips, results, variants, None, False)
    return Sweep(rows, variants[0].label, (), 0, False, clips, variants)


@settings(max_examples=30)
@given(st.lists(CLIP, min_size=1, max_size=12), st.sampled_from([0, 1, 20]), st.data())
def test_making_a_clip_worse_never_turns_a_fail_into_a_pass(clips, tolerance, data):
    variants = make_plan(None, {"backend": "trtllm", "model": "tiny"}).variants
    lengths, before, errors, retried = map(list, zip(*clips, strict=True))
    old, failed = swept(variants, lengths, before, retried), False
    for _ in range(3):
        retried = data.draw(st.permutations(retried))
        fails = wb.compare(
            old, swept(variants, lengths, errors, retried), tolerance=tolerance
        ).worse
        assert fails or not failed
        failed = fails
        errors[data.draw(st.integers(0, len(clips) - 1))] += data.draw(st.sampled_from([1, 5, 200]))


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
    looping = folder(tmp_path / "loop", [LOOP, *[SAID] * 5], None, ["truncated"])
    assert wb.compare(tmp_path / "new", looping).worse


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
    with pytest.raises(wb.InputError, match="max_error_rate must be"):
        wb.compare(RELEASED, RELEASED, max_error_rate=float("nan"))
    with pytest.raises(wb.InputError, match="tolerance must be"):
        wb.compare(RELEASED, RELEASED, tolerance=-1)
    with pytest.raises(wb.InputError, match="with no tolerance"):
        wb.compare(cut / "rows.csv", cut / "rows.csv", tolerance=1)
