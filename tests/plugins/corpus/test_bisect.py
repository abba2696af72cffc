import json
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure

import workbench as wb
from workbench.cli import main
from workbench.plugins.corpus.bisect import side, suspects
from workbench.plugins.corpus.bisect.mixes import Pair
from workbench.plugins.corpus.views.browser import browser

SAID = pd.read_csv(wb.bundled("noise").with_name("MANIFEST.tsv"), sep="\t").set_index("path")[
    "text"
]
HOSTILE = "<img src=x>$^^$.flac"
GOOD = {"backend": "trtllm", "suppress_blank": True, "repetition_penalty": 1.001}
GREEDY = {"backend": "faster-whisper", "beam_size": 1, "temperature": 0}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Every test resumes in this folder, so that what they share is decoded once."""
    folder = tmp_path_factory.mktemp("bisected")
    paths = [shutil.copy(wb.bundled("one-talker"), folder / HOSTILE), wb.bundled("real-repeats")]
    texts = [SAID["one-talker.flac"], SAID["real-repeats.flac"]]
    pd.DataFrame({"path": paths, "text": texts}).to_csv(folder / "clips.csv", index=False)
    return folder


def bisect(home, bad, good=GOOD, clips=None, **more):
    clips, more = home / "clips.csv" if clips is None else clips, {"listen": False} | more
    return wb.bisect(clips, model="tiny", bad=bad, good=good, out=home / "out", **more)


@pytest.fixture(scope="module")
def two_causes(home):
    return bisect(home, {"backend": "trtllm", "max_new_tokens": 9, "clip_timestamps": [0, 4]})


def test_two_causes_are_named_and_their_shares_add_up(two_causes, home):
    assert set(two_causes.cause) == {"max_new_tokens", "clip_timestamps"}
    assert sum(share.closes for share in two_causes.shares) == pytest.approx(two_causes.gap)
    assert all(share.high <= share.before + 1e-9 for share in two_causes.shares)
    assert "lost speech" in two_causes.summary and "Two clips are too few" in two_causes.summary
    assert "The other differences change nothing." in two_causes.summary
    (fix,) = two_causes.fixes
    bad = two_causes.sweep.variants[0].setup.arguments
    fixed = wb.sweep(home / "clips.csv", listen=False, **bad | fix.settings)
    assert 100 * fixed.ranking["error_rate"].iloc[0] == pytest.approx(fix.rate)
    assert (fix.rate, fix.evidence) == (pytest.approx(two_causes.good), "emulated")


def test_the_waterfall_and_the_stepper_show_each_step(two_causes):
    ax = wb.plots.waterfall(two_causes, ax=Figure().subplots())
    ends = [bar.get_x() + bar.get_width() for bar in ax.patches]
    levels = [two_causes.bad, *(share.after for share in two_causes.shares), two_causes.good]
    assert ends == pytest.approx(levels)
    opened = []
    listing, _, _ = browser(two_causes, lambda *r: opened.extend(r) or wb.stepper(*r)).children
    listing.children[1].children[0].click()
    first = two_causes.shares[0].clips.iloc[0]
    assert [run.text for run in opened] == [first["text_before"], first["text_after"]]


def test_the_report_links_each_step_to_its_clips_and_marks_their_words(two_causes, tmp_path):
    page = wb.report(two_causes, tmp_path / "r.html").read_text("utf-8")
    changing = [share for share in two_causes.shares if not share.clips.empty]
    links = re.findall(r'href="#(step-\d)"', page)
    assert links == re.findall(r'id="(step-\d)"', page) and len(links) == len(changing)
    printed = re.sub(r"(?s)<details><summary>Where the run.*?(?=<p class=\"faint hint)", "", page)
    clips = printed.split("<h4>")[1:]
    assert len(clips) == sum(len(share.clips) for share in changing)
    assert all("<mark>" in clip for clip in clips)


def test_one_gap_is_one_figure_everywhere(two_causes):
    found = replace(two_causes, bad=50.06, good=14.34)  # 35.72, between 50.1 and 14.3
    title = wb.plots.waterfall(found, ax=Figure().subplots()).get_title("left")
    assert "35.8 points" in found.summary and "35.8 points" in title


def test_a_bisection_leaves_the_tables_of_a_sweep_alone(two_causes, home, tmp_path):
    out = tmp_path / "swept"
    out.mkdir()
    shutil.copy(home / "out" / "results.sqlite", out)
    wb.sweep(home / "clips.csv", model="tiny", out=out, listen=False, **GOOD)
    before = (out / "rows.csv").read_bytes()
    bad = two_causes.sweep.variants[0].setup.arguments
    found = wb.bisect(home / "clips.csv", model="tiny", bad=bad, good=GOOD, out=out, listen=False)
    assert (found.sweep.decoded, (out / "rows.csv").read_bytes()) == (0, before)
    assert wb.load_sweep(out / "bisect").baseline == "bad"
    assert any("holds a sweep" in caveat for caveat in found.caveats)
    with pytest.raises(wb.InputError, match="holds a bisection"):
        wb.compare(out / "bisect", out)


def test_two_predictions_for_one_path_are_refused(home):
    clips = pd.read_csv(home / "clips.csv")
    twice = clips.iloc[[0, 1, 0]].assign(pred_text=["The ferry", "No", "A ferry"])
    for manifest, source in ((twice, True), (clips, twice)):
        with pytest.raises(wb.InputError, match=r"two predictions for .* lines 1 and 3"):
            bisect(home, {"backend": "trtllm", "predictions": source}, clips=manifest)


def test_the_command_confirms_on_the_real_engine_and_resumes(home, capsys):
    pd.read_csv(home / "clips.csv")[:1].to_csv(home / "one.csv", index=False)
    command = ["bisect", f"{home}/one.csv", "--model=tiny", f"--out={home}/out", "--no-listen"]
    command += ["--backend=faster-whisper", "--set=beam_size=1", "--set=temperature=0"]
    command += ["--language=en", "--bad-set=max_new_tokens=14", "--bad-set=suppress_blank=false"]
    assert main([*command, "--json", "--strict"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["cause"], found["shares"][0]["evidence"]) == (["max_new_tokens"], "measured")
    assert found["fixes"][0]["settings"] == {"max_new_tokens": None}
    assert found["gap"] == pytest.approx(found["fixes"][0]["closes"]) and found["gap"] > 30
    page = (home / "out" / "report.html").read_text("utf-8")
    assert "&lt;img src=x" in page and "<img src=x" not in page
    saved = wb.load_sweep(home / "out")
    assert saved.trace(1).text == found["shares"][0]["clips"][0]["text_after"]
    bad = GREEDY | {"max_new_tokens": 14, "suppress_blank": False}
    assert bisect(home, bad, GREEDY, home / "one.csv", language="en").sweep.decoded == 0


def test_predictions_that_their_set_up_does_not_give_are_unexplained(home):
    made = pd.read_csv(home / "clips.csv").assign(pred_text=["The ferry leaves", "No, no"])
    found = bisect(home, {"backend": "trtllm", "predictions": True}, clips=made)
    assert (found.cause, found.fixes, found.unexplained) == ((), (), pytest.approx(found.gap))
    assert "No setting explains any of it: the predictions may come from" in found.summary
    assert found.shares[0].evidence == "text-only against emulated"
    with pytest.raises(wb.InputError, match="no column of predictions"):
        bisect(home, {"backend": "trtllm", "predictions": True})


def test_with_no_references_the_audio_is_the_judge(home):
    bad = {"backend": "trtllm", "no_speech_threshold": 0, "log_prob_threshold": -0.01}
    good = GOOD | {"log_prob_threshold": -0.01}
    found = bisect(home, bad, good, [wb.bundled("one-talker")], listen=True)
    assert (found.cause, found.gap) == (("no_speech_threshold",), 100)
    assert "speech-skipped" in found.summary
    assert any("no references, so the texts were held against" in each for each in found.caveats)


def test_a_side_that_is_no_worse_has_no_cause(two_causes, home):
    found = bisect(home, GOOD, two_causes.sweep.variants[0].setup.arguments)
    assert (found.gap, found.cause, found.sweep.decoded) == (-two_causes.gap, (), 0)
    assert "swap the sides" in found.summary


def test_a_change_that_the_engine_refuses_is_still_named_from_the_emulation(home, monkeypatch):
    from workbench.backends.emulation import emulate
    from workbench.backends.trtllm import TensorRTLLM

    def small_engine(_, job):
        if job.settings.max_new_tokens > 20:
            raise wb.InputError("The engine was built for 20 tokens.")
        return emulate(job)

    monkeypatch.setattr(TensorRTLLM, "record", small_engine)
    monkeypatch.setattr("workbench.backends.check.warn_before", lambda job: None)
    found = bisect(home, {"backend": "trtllm", "engine_dir": home / "engine", "max_new_tokens": 9})
    assert (found.cause, found.fixes[0].evidence) == (("max_new_tokens",), "emulated")
    assert any("refused the change: The engine was built" in each for each in found.caveats)


@pytest.mark.usefixtures("tiny_en")
def test_other_weights_are_named_as_what_no_setting_explains():
    bad = {"backend": "trtllm", "model": "tiny.en", "profile": "example-dataset"}
    sides = (side("", each, {"model": "tiny"})[0] for each in (bad, GOOD))
    assert suspects(*sides, ["compute_type"])[0] == "the weights differ (tiny.en against tiny)"


def pair(bad, good, model="tiny"):
    return Pair(*(side("", each, {"model": model})[0] for each in (bad, good)), ["en"])


def test_a_change_is_written_in_the_engines_own_options():
    timed = pair(GREEDY | {"without_timestamps": True, "compute_type": "int8"}, GREEDY)
    assert (list(timed.differences), timed.unsearched) == (
        ["without_timestamps"],
        ("compute_type",),
    )
    assert timed.mix(("without_timestamps",), True).options("en") == {"without_timestamps": False}
    assert "always pads the mel" in pair(GREEDY, GOOD | {"padding": "none"}).why_not(("padding",))


@pytest.mark.usefixtures("tiny_en")
def test_an_english_only_models_change_is_written_in_the_engines_own_options():
    english = pair({"backend": "trtllm", "vocabulary": "large-v3"}, GREEDY, "tiny.en")
    assert english.mix(("vocabulary", "always_task_tokens"), True).options("en") == {
        "vocabulary": None,
        "always_task_tokens": False,
    }


def test_where_only_precision_differs_the_clips_that_it_turns_are_named(tmp_path):
    """Four bits change a hard clip's text on any CPU, where eight turn only a near-tie."""
    shared = {"backend": "trtllm", "max_new_tokens": 20}
    clips = pd.DataFrame({"path": [wb.bundled("two-talkers")], "text": ["any words"]})
    found = bisect(tmp_path, shared | {"compute_type": "int4_float16"}, shared, clips)
    (clip,) = found.rounded
    assert "two-talkers" in clip.clip and clip.gap > 0
    assert "Only the precision differs" in found.summary and "near-tie" in found.summary


def test_words_that_are_missing_beside_a_short_loop_are_lost_speech():
    clips = pd.read_csv(wb.bundled("noise").with_name("MANIFEST.tsv"), sep="\t")
    clips = clips[clips["path"] == "one-talker.flac"]
    clips = clips.assign(path=wb.bundled("one-talker"), pred_text="The " + "old " * 8)
    bad = {"backend": "trtllm", "predictions": True}
    found = wb.bisect(clips, model="tiny", bad=bad, good="trtllm", listen=False)
    assert "loop" in found.sweep.rows["findings"][0].split()
    assert found.nature.endswith("lost speech")
