import base64
import io
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure

import workbench as wb
from tests.material import emulated, real, shared, transcript
from workbench.traces import Attempt, Segment


def page_of(subject, tmp_path):
    return wb.report(subject, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_report_is_one_small_offline_file_with_the_verdict_first(looping, recovered, tmp_path):
    page = page_of(wb.compare(looping, recovered), tmp_path)
    order = [
        "example-file) loops; B",
        "Where they part",
        "step by step",
        "Settings that differ",
        "ctranslate2",
    ]
    assert [page.index(words) for words in order] == sorted(page.index(words) for words in order)
    assert page.count('<tr class="loop">') >= 96 - wb.inspect(looping)[0].step
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    assert len(page.encode()) < 1.5e6 and "<audio" not in page


def test_a_report_carries_the_chinese_glyphs_that_it_needs(tmp_path):
    page = page_of(
        [shared("cases/loop-trtllm.txt"), shared("cases/loop-faster-whisper.txt")], tmp_path
    )
    font = TTFont(io.BytesIO(base64.b64decode(re.search(r"font/woff;base64,([^)]*)", page)[1])))
    assert set(map(ord, wb.load(shared("cases/loop-trtllm.txt")).text)) <= font.getBestCmap().keys()


def test_users_text_stays_text(clean, tmp_path):
    nasty = "<script>alert(1)</script>\"'{{ 7*7 }}$x$"
    run = replace(
        clean, audio=replace(clean.audio, name=nasty), options={"prefix": nasty}, notes=(nasty,)
    )
    other = transcript(nasty * 9, name=nasty)
    comparison = wb.compare(run, other)
    pages = [page_of(comparison, tmp_path), comparison._repr_html_(), other._repr_html_()]
    for page in [*pages, wb.inspect(other)[0]._repr_html_()]:
        assert "<script>alert" not in page and "script&gt;alert(1)" in page


def test_runs_with_little_to_show_still_give_a_report(tmp_path):
    nothing = emulated(np.zeros(50))
    dropped = real(wb.bundled("noise"), beam_size=2, log_prob_threshold=-0.01, replay=False)
    page = page_of([nothing, dropped, transcript("words")], tmp_path)
    assert "no text" in page and "dropped as silence" in page


def test_audio_is_embedded_only_on_request_and_never_overwritten(clean, tmp_path):
    assert "<audio" not in page_of(transcript("words"), tmp_path)
    with pytest.raises(wb.InputError, match="not at hand"):
        wb.report(transcript("words"), tmp_path / "r.html", audio=True)
    clip = Path(shutil.copy(wb.bundled("one-talker"), tmp_path / "clip.html"))
    with pytest.raises(wb.InputError, match="would be lost"):
        wb.report(clean, clip, audio=clip)
    with pytest.raises(wb.InputError, match="not the audio that was traced"):
        wb.report(clean, tmp_path / "r.html", audio=wb.bundled("noise"))
    with pytest.raises(wb.InputError, match="not int"):
        wb.report(3, tmp_path / "r.html")


def test_a_window_with_no_tokens_and_no_known_ending_can_be_shown(clean, tmp_path):
    heard = clean.windows[0]
    bare = replace(heard, attempts=(Attempt(heard.attempt.tokens, "unknown"),), mel=None)
    run = replace(clean, windows=(bare, replace(bare, attempts=(Attempt((), "unknown"),))))
    assert "not recorded" in wb.plots.overview(run, figure=Figure()).get_suptitle()
    assert "no candidates were recorded" in page_of(run, tmp_path)
    assert wb.stepper(run, window=1).sheet["tokens"] == []


def test_wrong_stretches_show_with_their_odds_and_their_fault(guarded, tmp_path):
    run = emulated(wb.bundled("real-repeats"), repetition_penalty=1.5)
    said = "No, no, no. It was very, very, very cold. Thank you, thank you."
    found = wb.inspect(run, reference=said)
    (finding,) = (finding for finding in found if finding.kind == "word-errors")
    wrong = next(each for each in finding.details["stretches"] if each["fault"] == "rule")
    compared = wb.compare(run, run, reference=said)._repr_html_()
    for page in (found._repr_html_(), finding._repr_html_(), compared, page_of(found, tmp_path)):
        assert f"probability {wrong['probability']:.2g}, rank {wrong['rank']}" in page
        assert "a rule: <code>repetition_penalty</code>" in page
    assert "A rule is at fault" in wb.summary(found)
    assert "very" not in wb.summary(found, redact=True).split()

    why = replace(guarded, bad=found.run, findings=found, finding=finding)
    assert f"probability {wrong['probability']:.2g}" in why._repr_html_()
    assert "⟦missing: very⟧ cold" in wb.summary(why)


def test_each_wrong_stretch_of_subtitles_has_its_time_and_its_player(tmp_path):
    cues = wb.Trace((Segment(0, 2, "The fairy leaves."), Segment(5, 7, " We moved the meat.")))
    found = wb.inspect(cues, reference="The ferry leaves. We moved the meeting.")
    page = wb.report(found, tmp_path / "r.html", audio=wb.bundled("one-talker")).read_text("utf-8")
    rows = re.findall(r'(?s)data-name="when">([\d:]+).*?<audio[^>]*label="(.*?)"', page)
    assert rows == [("0:00", "0:00 to 0:02"), ("0:05", "0:05 to 0:07")]


def test_speech_that_subtitles_lack_has_a_row_of_its_own(skipping, tmp_path):
    before, _, after = skipping.text.partition(" After")
    cues = wb.Trace((Segment(0, 8.5, before), Segment(14, 20, f" After{after}")), name="talk.srt")
    page = page_of(replace(cues, hearing=skipping.hearing, audio=skipping.audio), tmp_path)
    rows = re.findall(r'<div class="cue"><span class="faint">(\d*)<(.*?)</div>', page, re.DOTALL)
    assert [(number, "[missing: Many" in row) for number, row in rows] == [
        ("1", False),
        ("", True),
        ("2", False),
    ]


def test_subtitles_show_as_numbered_cues_with_each_finding_at_its_own(tmp_path):
    texts = ["The ferry leaves at seven.", "Bring a coat.", "and so on " * 30]
    srt = tmp_path / "talk.srt"
    cues = (f"{n + 40}\n00:01:{n}0,000 --> 00:01:{n}8,500\n{t}\n\n" for n, t in enumerate(texts, 1))
    srt.write_text("".join(cues))
    rows = re.findall(r'<div class="cue">(.*?)</div>', page_of(srt, tmp_path), re.DOTALL)
    plain = [" ".join(re.sub("<[^>]*>", " ", row).split()) for row in rows]
    assert plain[:2] == [f"41 1:10 → 1:18.5 {texts[0]}", f"42 1:20 → 1:28.5 {texts[1]}"]
    assert len(rows) == 3 and ">loop</span>" in rows[2] and 'class="loop"' in rows[2]
