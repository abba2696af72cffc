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
from workbench.traces import Attempt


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
