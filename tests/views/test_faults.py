"""Findings against the audio show where they lie, and leave no word in a redacted export."""

import base64
import io
import re

import soundfile
from matplotlib.figure import Figure

import workbench as wb
from tests.material import emulated, shared
from workbench.analysis.evidence import word_table
from workbench.audio import read_audio
from workbench.views.report import redaction
from workbench.views.timeline import Timeline


def test_skipped_speech_stands_between_its_neighbours_and_over_its_seconds(skipping):
    (finding,) = found = wb.inspect(skipping)
    stepper = wb.stepper(skipping)
    tokens, span = stepper.sheet["tokens"], (finding.seconds, finding.details["end"])
    ((words, played),) = tokens[stepper.step]["missing"]
    assert "feathers" in words and played == span and tokens[stepper.step]["text"] == " After"
    assert stepper.sheet["faults"] == [("speech-skipped", *span)]
    assert [(bar.start, bar.end) for bar in Timeline.of(skipping, found).findings] == [span]
    assert f'data-step="{stepper.step}"' in stepper.view["timeline"]
    assert stepper.view["scope"] == found.scope
    assert "skips speech" in wb.plots.overview(skipping, figure=Figure()).get_suptitle()


def test_the_tokens_of_a_text_in_the_wrong_language_are_marked():
    run = emulated(shared("audio/zh/fleurs_zh_006.wav"), language="en", listen=True)
    *words, end = wb.stepper(run).sheet["tokens"]
    assert {token["fault"] for token in words} == {"language-mismatch"} and end["fault"] is None
    assert not re.search("[一-鿿]|idea", wb.summary(run, redact=True))


def test_a_transcripts_invented_words_are_marked_in_the_stepper(invented):
    view = wb.stepper(invented.run).view
    shaded = "".join(re.findall(r'class="loop[^>]*>([^<]*)', view["text"]))
    assert shaded.strip().startswith("Thanks for watching")
    assert "invented" in view["timeline"] and "against the audio" in view["scope"]


def test_a_redacted_export_says_what_was_checked_and_nothing_that_was_heard(skipping, tmp_path):
    heard = [word for passage in skipping.hearing.passages for *_, word in passage.words]
    private = {"feathers", "sorrow", "cotton"}
    assert private <= {word.strip(" .,") for word in heard}
    page = wb.report(skipping, tmp_path / "r.html", redact=True).read_text("utf-8")
    for text in (page, wb.summary(skipping, redact=True)):
        assert [word for word in private if word in text] == []
        assert "against the audio" in text and f"{wb.inspect(skipping)[0].seconds:.1f} to" in text
    assert redaction.blank_trace(skipping).hearing is None


def test_a_report_plays_a_faint_lost_sentence_as_loud_as_the_rest(skipping, tmp_path):
    (finding,) = found = wb.inspect(skipping)
    page = wb.report(found, tmp_path / "r.html", audio=True).read_text("utf-8")
    sound = re.search(r"<li><b>speech-skipped</b>[^<]*<span[^>]*><audio[^>]*base64,([^\"]*)", page)
    played, rate = soundfile.read(io.BytesIO(base64.b64decode(sound[1])))
    whole = read_audio(skipping.audio.path).samples
    faint = whole[round(finding.seconds * rate) : round(finding.until * rate)]
    assert 0 < (len(played) - len(faint)) / rate < 1 and "<script" not in page
    assert faint.std() < whole.std() / 30 and played[rate:-rate].std() > whole.std() / 3


def test_a_summary_says_what_is_missing_where_it_belongs(skipping):
    heard = wb.inspect(skipping)[0].details["heard"]
    assert "feathers" in heard and f"around it. ⟦missing: {heard}⟧ After" in wb.summary(skipping)


def test_each_words_doubt_and_the_estimate_show_in_the_report_and_the_stepper(clean, tmp_path):
    assert 'class="doubted' not in clean._repr_html_()  # a screen takes most words as they are
    found = wb.inspect(clean, audio=wb.bundled("one-talker"), device="cpu")
    row = max((row for row in word_table(found.run).rows if row.characters), key=lambda r: r.doubt)
    page, stepper = wb.report(found, tmp_path / "r.html").read_text("utf-8"), wb.stepper(found.run)
    assert f'{100 * round(row.doubt, 2):.0f} % likely to be wrong">{row.word}</span>' in page
    assert found.estimate.sentence in page and found.estimate.sentence in stepper.view["scope"]
    assert max(token["doubt"] or 0 for token in stepper.sheet["tokens"]) == round(row.doubt, 2)
