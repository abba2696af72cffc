"""Every view of an explanation says the same, and holds all that its fix needs."""

import re
from dataclasses import replace
from urllib.parse import unquote

import pytest
from markupsafe import Markup

import workbench as wb
from tests.material import ROOT
from workbench.views import runs
from workbench.views.account import AccountView
from workbench.views.report.data import Named
from workbench.views.runs import titles


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take most of a report's time, and have tests of their own."""
    monkeypatch.setattr(runs.Picture, "of", lambda figure: runs.Picture("", []))
    monkeypatch.setattr("workbench.views.plots.figures.draw_overview", lambda *_: None)


def page_of(subject, folder, **options):
    return wb.report(subject, folder / "r.html", **options).read_text("utf-8")


def words(page):
    return Markup(re.sub(r"(?s)<style>.*?</style>", "", page)).striptags()


@pytest.fixture
def views(guarded, tmp_path):
    pages = [page_of(guarded, tmp_path, redact=redact) for redact in (False, True)]
    notes = [wb.summary(guarded, redact=redact) for redact in (False, True)]
    return [*map(words, (guarded._repr_html_(), *pages)), *(re.sub(r"[`\\]", "", n) for n in notes)]


def test_each_view_has_the_failure_then_the_cause_then_the_change_with_its_price(guarded, views):
    told = AccountView.of(guarded)
    guard, penalty = told.fixes
    order = [
        "trtllm example-file loops",
        told.headline.replace("`", ""),
        told.cause[0].meaning,
        *told.caveats,
        "Change:",
        "the loop guard",
        guard.price,
        "Only that retry runs with repetition_penalty=1.1",
        "guarded(runner.generate)",
        penalty.price,
    ]
    for view in views:
        places = [view.index(said) for said in order]
        assert places == sorted(places)


def test_an_export_holds_the_file_that_its_fix_imports(guarded, tmp_path):
    source = (ROOT / "workbench/standalone/loop_guard.py").read_text("utf-8")
    for redact in (False, True):
        page = page_of(guarded, tmp_path, redact=redact)
        assert unquote(re.search('download="loop_guard.py" href="[^,]*,([^"]*)', page)[1]) == source
        assert source.strip() in wb.summary(guarded, redact=redact)
    placing = AccountView.of(guarded).fixes[0].placing
    assert re.findall(r"`(\w+)`", placing) == ["features", "runner", "batch_input_ids"]


def test_where_the_failing_side_is_b_every_sentence_calls_it_b(guarded, clean, tmp_path):
    swapped = Named({"B": guarded.bad, "A": clean}, replace(guarded, good=clean))
    for text in (words(page_of(swapped, tmp_path)), wb.summary(swapped)):
        assert "said of B rests" in text and "Change for B" in text
        assert re.search(r"B \(trtllm[^)]*\) loops; A ", text)


def test_runs_with_one_title_are_told_apart_by_what_differs(looping, beamed, recovered):
    assert titles([looping, beamed, recovered]) == [
        "trtllm example-file, beam_size=1",
        "trtllm example-file, beam_size=4",
        "faster-whisper sequential",
    ]


def test_a_transcript_that_no_set_up_explains_has_a_report(invented, tmp_path):
    why = wb.Explanation(
        invented.run,
        None,
        "invented",
        summary=["None fits."],
        findings=invented,
        finding=invented[0],
    )
    page = page_of(why, tmp_path)
    assert re.search(r'class="loop ?">\s*Thanks for watching', page) and "None fits." in page
    assert "subscribe" not in page_of(why, tmp_path, redact=True) + wb.summary(why, redact=True)
