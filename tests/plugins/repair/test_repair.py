"""`repair` from end to end, with tiny listening."""

import json

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, shared
from workbench.analysis.agreement import Agreement
from workbench.audio import RATE, Audio, read_audio
from workbench.cli import main
from workbench.plugins.repair import views
from workbench.text.scoring import error_counts
from workbench.traces.hearing import Hearing, Passage
from workbench.views.subtitles import cue_clock

CLIP = wb.bundled("one-talker")
FERRY = "The ferry leaves the harbour at seven, and it never waits for anyone."
MEETING = "We moved the meeting to the small room on the second floor."


@pytest.fixture(scope="module")
def audio():
    """The clip, and then eight seconds of silence."""
    return Audio(np.concatenate([read_audio(CLIP).samples, np.zeros(8 * RATE, np.float32)]))


def subtitles(folder, *cues):
    blocks = (
        f"{number}\r\n{cue_clock(int(1000 * start))} --> {cue_clock(int(1000 * end))}".replace(
            ".", ","
        )
        + f"\r\n{text}\r\n\r\n"
        for number, (start, end, text) in enumerate(cues, 1)
    )
    file = folder / "talk.srt"
    file.write_bytes("".join(blocks).encode())
    return file


@pytest.fixture
def faulty(tmp_path):
    """It lacks the second sentence, and thanks the silence."""
    return subtitles(tmp_path, (0, 4.4, f"<i>{FERRY}</i>"), (12, 14, "Thank you."))


def errors(text):
    return error_counts(f"{FERRY} {MEETING}", text, "en").total


def test_lost_speech_goes_in_a_phantom_goes_out_and_the_rest_keeps_its_bytes(audio, faulty):
    before, out = faulty.read_bytes(), faulty.with_name("fixed.srt")
    mended = wb.repair(audio, faulty, model="tiny", out=out)
    assert [(edit.before, edit.after) for edit in mended.edits] == [
        ("", MEETING),
        ("Thank you.", ""),
    ]
    assert all(edit.evidence and edit.seconds < edit.until for edit in mended.edits)
    assert out.read_bytes().startswith(before.split(b"\r\n\r\n")[0] + b"\r\n\r\n2\r\n")
    assert faulty.read_bytes() == before
    again = wb.repair(audio, out, model="tiny", out=out.with_name("again.srt"))
    assert again.edits == [] and out.with_name("again.srt").read_bytes() == out.read_bytes()


@pytest.mark.parametrize(
    ("cue", "before"),
    [((4.4, 7.5), ""), ((6.5, 7.5), "We moved the meeting to the small room on")],
)
def test_the_words_that_a_stock_phrase_stood_for_are_not_lost_with_it(tmp_path, cue, before):
    cues = (0, cue[0], f"{FERRY} {before}"), (*cue, "Thanks for watching!")
    mended = wb.repair(CLIP, subtitles(tmp_path, *cues), model="tiny")
    assert errors(mended.text) == 0 and len(mended.edits) == 1
    assert not wb.repair(CLIP, mended.save(tmp_path / "fixed.srt"), model="tiny").edits


def test_an_edit_that_is_rejected_in_the_notebook_is_left_out(audio, faulty):
    mended = wb.repair(audio, faulty, model="tiny")
    boxes = [row.children[0] for row in views.review(mended).children[1:-1]]
    boxes[0].value = False
    assert mended.text == FERRY
    boxes[1].value = False
    assert mended.save(faulty.with_name("same.srt")).read_bytes() == faulty.read_bytes()


def test_a_loop_becomes_the_speech_that_was_there(audio, tmp_path):
    loop = [(4.6 + n / 3, 4.9 + n / 3, "It never waits for anyone.") for n in range(10)]
    mended = wb.repair(audio, subtitles(tmp_path, (0, 4.4, FERRY), *loop), model="tiny")
    assert errors(mended.text) == 0


def test_a_text_that_is_all_loop_does_not_take_the_marks_from_new_words(audio, tmp_path):
    mended = wb.repair(audio, subtitles(tmp_path, (0, 8, "old " * 60)), model="tiny")
    assert mended.text.endswith(" the small room on the second floor.")


def test_late_cues_are_moved_and_keep_their_words(audio, tmp_path):
    late = subtitles(tmp_path, (6, 10.4, FERRY), (10.6, 14, MEETING))
    mended = wb.repair(audio, late, model="tiny", out=tmp_path / "fixed.vtt")
    starts = [cue.start for cue in wb.load(tmp_path / "fixed.vtt").segments]
    assert starts == pytest.approx([0, 4.6], abs=0.5)
    assert mended.text == f"{FERRY} {MEETING}"


def test_a_text_with_no_times_gets_them_from_the_audio(audio, tmp_path):
    (tmp_path / "talk.txt").write_text(f"{FERRY}\n{MEETING}\n")
    wb.repair(audio, tmp_path / "talk.txt", model="tiny", out=tmp_path / "fixed.srt")
    cues = wb.load(tmp_path / "fixed.srt").segments
    assert [" ".join(cue.text.split()) for cue in cues] == [FERRY, MEETING]
    assert [cue.start for cue in cues] == pytest.approx([0, 4.6], abs=0.5)


def test_a_trace_in_the_wrong_language_is_heard_again():
    clip = shared("cases/wrong/dense/dense0.flac")
    mended = wb.repair(clip, emulated(clip, language="en"))
    assert not any(letter.isascii() and letter.isalpha() for letter in mended.text)
    assert len(mended.text) > 20
    assert "language-mismatch" not in [finding.kind for finding in mended.left]


def test_a_transcript_of_another_recording_is_refused(audio, tmp_path):
    other = "Prices of wheat fell sharply last autumn, while farmers across Kansas stored grain."
    with pytest.raises(wb.InputError, match="not a transcript of"):
        wb.repair(audio, subtitles(tmp_path, (0, 8, other)), model="tiny", out=tmp_path / "x.srt")
    assert [file.name for file in tmp_path.iterdir()] == ["talk.srt"]


def test_the_input_is_never_replaced(faulty, capsys):
    before = faulty.read_bytes()
    assert main(["repair", str(CLIP), str(faulty), "--model=tiny", f"--out={faulty}"]) == 2
    assert "talk.srt" in capsys.readouterr().err and faulty.read_bytes() == before


def test_with_no_fault_the_command_writes_the_same_text_and_says_so(tmp_path, capsys):
    true, out = subtitles(tmp_path, (0, 4.4, FERRY), (4.6, 8, MEETING)), tmp_path / "fixed.srt"
    assert main(["repair", str(CLIP), str(true), "--model=tiny", f"--out={out}"]) == 0
    assert "no fault to mend" in capsys.readouterr().out
    assert out.read_bytes() == true.read_bytes()


def test_the_report_plays_each_edit_and_keeps_the_text_as_text(tmp_path, capsys):
    short = subtitles(tmp_path, (0, 4.4, FERRY)).rename(tmp_path / "<b>.srt")
    files = [f"--out={tmp_path / 'fixed.txt'}", f"--report={tmp_path / 'changes.html'}"]
    main(["repair", str(CLIP), str(short), "--model=tiny", *files, "--json"])
    (edit,) = json.loads(capsys.readouterr().out)["edits"]
    page = (tmp_path / "changes.html").read_text(encoding="utf-8")
    assert edit["after"] == MEETING and MEETING in page
    assert page.count("<audio") == 1 and "<script" not in page and "<b>.srt" not in page


def test_a_lost_sentence_that_opens_like_the_next_is_found_whole():
    lost, kept = "Then let it be for the law of nations.", "Let it be for the peace."
    said = f"It may come to war. {lost} {kept}".split()
    words = tuple((n / 2, -0.01, f" {word}") for n, word in enumerate(said))
    hearing = Hearing("tiny", ((0, 10),), (Passage(0, 10, "together", words, "en", 1.0),))
    found = Agreement(f"It may come to war. {kept}", hearing)
    assert [found.quote(mismatch.heard) for mismatch in found.mismatches] == [lost]
