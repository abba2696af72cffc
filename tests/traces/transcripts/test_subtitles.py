"""Subtitles and captions that no Whisper runtime wrote, and forms that are refused."""

import json
from pathlib import Path

import pytest

import workbench as wb
from tests.material import kinds, shared
from workbench.traces.transcripts.cues import cues_in


@pytest.fixture
def read(tmp_path):
    def load(content, name="a.txt"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return wb.load(tmp_path / name)

    return load


def srt(*texts, lasting=(2,)):
    """Each cue lasts as long as the next of `lasting` says."""
    cues, start = [], 0
    for index, text in enumerate(texts):
        end = start + lasting[index % len(lasting)]
        cues.append(f"{index + 1}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n")
        start = end
    return "\n".join(cues)


def rolling(*lines):
    """As YouTube rolls them: a line under the one before, then alone for 10 ms."""
    pairs = zip((" ", *lines), lines, strict=False)
    texts = (text for above, line in pairs for text in (f"{above}\n{line}", f"{line}\n "))
    return srt(*texts, lasting=(2, 0.01))


@pytest.mark.parametrize(
    "name", ["rolling_a.vtt", "markup_a.srt", "markup_b.srt", "speakers_a.vtt", "millis_a.json"]
)
def test_captions_from_elsewhere_read_as_their_words(name):
    run = wb.load(shared(f"cases/subtitles/{name}"))
    assert run.text == wb.load(shared("cases/subtitles/one.txt")).text and kinds(run) == []
    assert [segment.start for segment in run.segments] == [0, 2.3, 4.5, 6.4]


@pytest.mark.parametrize(
    "content",
    [
        rolling("one", "two", "three", "four"),
        rolling("one", "two", "three", "four").replace("\n \n", "\n"),
        rolling("one", "two") + "\n" + srt("two\n ", " \n ", " \nthree", "three\nfour"),
        srt("one", "one\ntwo", "two\nthree", "three\nfour"),
    ],
)
def test_each_line_of_rolling_captions_is_read_once(read, content):
    run = read(content)
    assert run.text == "one two three four" and "rolling" in run.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        rolling(*["Mind the gap."] * 8),
        srt(*["Mind the gap."] * 8),
        srt(*["Mind the gap."] * 8, lasting=(0.01,)),
        srt(*["Mind the gap.\nMind the gap."] * 4),
    ],
)
def test_a_real_loop_is_not_taken_for_rolling(read, content):
    assert read(content).text == " ".join(["Mind the gap."] * 8)


@pytest.mark.parametrize(
    ("marked", "text"),
    [
        (r"{\an8\c&H00FFFF&}one {\i1}two{\i0}", "one two"),
        (r"one\Ntwo<BR />three", "one two three"),
        ('<span style="color:red">one</span> {i}two{/i}', "one two"),
        ("<ruby>渡<rt>と</rt></ruby><br>航", "渡航"),
        ("R&amp;D, R&copy and {x}", "R&D, R&copy and {x}"),
    ],
)
def test_markup_is_not_speech(read, marked, text):
    assert read(srt(marked)).text == text


def test_direction_marks_on_every_line_hide_no_cue(read):
    marked = "".join(
        f"\u200f{line}" if line.strip() else line for line in srt("a", "b").splitlines(True)
    )
    run = read(marked, "a.srt")
    assert [(s.cue, s.start, s.text[-1]) for s in run.segments] == [(1, 0, "a"), (2, 2, "b")]


@pytest.mark.parametrize(
    "names",
    [
        ("Ann Smith", "Bob Jones (he/him)"),
        ("Smith, Ann", "Bob’s iPhone", "Smith, Ann", "Bob’s iPhone"),
        ("Dr. Ann B. Smith",) * 3,
        ("ann@example.com", "María José de la Cruz") * 2,
        ("王芳（销售）", "李明") * 2,
    ],
)
def test_a_meetings_speakers_are_left_out_with_a_note(read, names):
    words = ["one", "two", "three", "four"][: len(names)]
    run = read(srt(*(f"{name}: {word}" for name, word in zip(names, words, strict=True))))
    assert run.text == " ".join(words) and names[0] in run.notes[0]


def test_a_name_on_a_line_of_its_own_or_on_only_some_cues_is_left_out(read):
    assert read(srt("Ann Smith\none", "Bob\ntwo", "Ann Smith\nthree")).text == "one two three"
    assert read(srt("Ann: one", "two", "Bob: three", "Ann: four")).text == "one two three four"


def test_a_speakers_dash_is_no_minus_sign(read):
    assert read(srt("-How long?\n-20 years.")).text == "-How long? - 20 years."
    assert read(srt("It was\n-20 degrees.")).text == "It was -20 degrees."


def test_a_loop_that_opens_like_a_label_is_kept_whole(read):
    assert read(srt(*["Subtitles by: Ann"] * 3)).text.count("Subtitles by") == 3
    assert read(srt("Step 1: mix.", "Step 2: bake.")).text == "Step 1: mix. Step 2: bake."


def test_a_segment_knows_its_cue_and_a_cue_its_lines(read, tmp_path):
    content = "WEBVTT\n\nintro\n00:01.000 --> 00:02.000\na\nb\n\n17\n00:02.000 --> 00:03.000\nc\n"
    cues = cues_in(content.split("\n"), True, Path("a.vtt"))
    places = [(cue.name_line, cue.timing_line, cue.text_lines) for cue in cues]
    assert places == [(2, 3, [4, 5]), (7, 8, [9])]
    saved = wb.load(read(content).save(tmp_path / "a.trace"))
    assert [segment.cue for segment in saved.segments] == [1, 17]


def test_two_lines_of_times_in_a_row_are_two_cues(read):
    run = read("WEBVTT\n\n00:01.000 --> 00:02.000\n00:01.000 --> 00:02.000\nTwo", "a.vtt")
    assert [segment.text.strip() for segment in run.segments] == ["", "Two"]


@pytest.mark.parametrize(
    ("value", "end"),
    [
        ([{"start": 0, "end": 2300, "text": "The ferry leaves."}], 2.3),
        ({"text": "Go.", "words": [{"start": 100, "end": 900, "text": "Go."}]}, 0.9),
        ([{"start": 0, "end": 90, "text": "The ferry leaves. " * 30}], 90),
        ([{"start": 0.0, "end": 90.0, "text": "Thank you.", "avg_logprob": -1}], 90),
        ({"transcription": [{"offsets": {"from": 0, "to": 90_000}, "text": "Thank you."}]}, 90),
    ],
)
def test_json_is_in_milliseconds_only_where_seconds_make_no_sense(read, value, end):
    run = read(json.dumps(value), "a.json")
    assert run.segments[-1].end == end and bool(run.notes) == (end != 90)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("0:00:00.000,0:00:02.300\none\n", "SBV"),
        ("00;00;00;00 - 00;00;02;07\nSpeaker 1\none\n", "Premiere"),
        ("{0}{55}one|two\n{56}{99}three", "MicroDVD"),
        ("[0][23]one\n[23][41]two", "MPL2"),
        (";; made by hand\ntalk 1 0.00 0.30 one 0.98\ntalk 1 0.30 0.25 two 0.91", "CTM"),
        ("talk\tA\t0.00\t0.30\tone", "CTM"),
        ("talk 1 ann 0.0 2.3 <o,f0,female> one two", "STM"),
        ("SPEAKER talk 1 0.00 2.30 <NA> <NA> ann <NA> <NA>", "RTTM"),
        ("; a comment\n\n[Script Info]\nTitle: a", "SubStation"),
        ("Format: Layer, Start, End, Text\nDialogue: 0,0:00:00.00,0:00:02.30,one", "SubStation"),
        ("<SAMI><BODY><SYNC Start=0>one", "SAMI"),
        ("Ann Smith  0:03\none\n\nBob  0:09\ntwo", "has times.*Ann Smith +0:03"),
        ("Ann (00:00:03): one\nBob (00:00:09): two", "has times"),
        ("ann 100.5 102.0 one\nbob 102.0 104.5 two", "has times"),
        ("[Ann] 10:32:01\none\n\n[Bob] 10:32:07\ntwo", "has times"),
        ("Ann 2:03\none\nBob 2:09\ntwo", "has times"),
        ("[0m0s] one\n[0m3s] two", "has times"),
        ("[0 - 2300] one\n[2300 - 4100] two", "has times"),
        ("Start: 0.00, End: 2.30, Text: one\nStart: 2.30, End: 4.00, Text: two", "has times"),
        ("start=0.0s stop=2.3s one\nstart=2.3s stop=4.0s two", "has times"),
        ("- start: 0\n  end: 2\n  text: one\n- start: 2\n  end: 4\n  text: two", "has times"),
        ("[00:00.00][00:08.00]one\n[00:02.30]two", "several times"),
        ("{QTtext}{font:Arial}\n[00:00:00.00]\none", "QuickTime"),
        ("@UTF8\n@Begin\n*ANN:\tone .", "CHAT"),
        ("talk A ann 0 2.3 one two", "STM"),
        ("0 4800 one\n4800 9600 two", "has times"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
    ],
)
def test_a_form_that_is_not_read_is_refused_by_name_or_by_its_times(read, content, words):
    with pytest.raises(wb.InputError, match=words):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "The first train leaves at 7:30\nand the next at 8:15\nand the last at 9:45",
        "It rose from 1.5 to 2.5,\nand then from 2.5 to 3.5.",
        "1.1, 1.2, 1.3,\n1.4, 1.5, 1.6,\n1.7, 1.8, 1.9,",
        "(1) First.\n(2) Second.\n(3) Third.",
        "1960s music was loud.\n1970s music was louder.",
        "Read John 3:16\nand then John 4:2",
    ],
)
def test_speech_that_names_times_or_counts_is_read(read, content):
    assert read(content).text == content.replace("\n", " ")
