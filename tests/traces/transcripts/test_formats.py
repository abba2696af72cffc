import contextlib
import json
import os
import random
import re
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.traces.loading import require_consistent

SRT = "1\n00:00:00,000 --> 00:00:01,500\nHello <i>there</i>,\nyou\n\n"
SRT += "2\n00:01:01,500 --> 01:00:03,000\n42\n"
VTT = "WEBVTT\n\nNOTE hi\n\nid\n00:00.000 --> 00:01.500 align:start\n"
VTT += "<v A>Hello there, you\n\n01:01.500 --> 01:00:03.000\n42"
SEGMENTS = [
    {"start": 0, "end": 1.5, "text": " Hello there, you"},
    {"start": 61.5, "end": 3603, "text": "42"},
]
CHUNKS = [{"timestamp": [s["start"], s["end"]], "text": s["text"]} for s in SEGMENTS]
OFFSETS = [
    {"offsets": {"from": s["start"] * 1000, "to": s["end"] * 1000}, "text": s["text"]}
    for s in SEGMENTS
]
LAST_PRINTED = "[01:01.500 --> 01:00:03.000] 42"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", SRT),
        ("a.SRT", SRT.replace("\n", "\r\n")),
        ("a.srt", SRT.replace("\n\n", "\n")),
        ("a.txt", SRT),
        ("a.txt", f"```srt\n{SRT}```\n".replace("there</i>,\n", "there,\xa0")),
        ("a.tsv", 'start\tend\ttext\n0\t1500\t"Hello there,\nyou"\n61500\t3603000\t42\n'),
        ("a.vtt", VTT),
        ("a.txt", "Loading\n[00:00.000 --> 00:01.500]  Hello there, you\n" + LAST_PRINTED),
        ("a.txt", "[0.00s -> 1.50s] Hello there, you\n[61.50s -> 3603.00s] 42"),
        ("a.json", json.dumps({"transcription": OFFSETS})),
        ("a.json", json.dumps({"text": "ignored", "segments": SEGMENTS})),
        ("a.json", json.dumps({"chunks": CHUNKS})),
        ("a.jsonl", "\n".join(map(json.dumps, SEGMENTS))),
    ],
)
def test_every_form_of_one_transcript_reads_the_same(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    run = wb.load(tmp_path / name)
    assert run.text == "Hello there, you 42"
    assert [(s.start, s.end) for s in run.segments] == [(0, 1.5), (61.5, 3603)]
    assert run.evidence == "text-only"


@pytest.mark.filterwarnings("ignore:.*Read as GB18030")
def test_chinese_reads_from_gb18030_and_its_cues_join_without_spaces(tmp_path):
    cues = SRT.replace("Hello <i>there</i>,\nyou", "这个不是").replace("42", "现在")
    (tmp_path / "a.srt").write_bytes(cues.encode("gb18030"))
    assert wb.load(tmp_path / "a.srt").text == "这个不是现在"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", b"RIFF\0\0\0\0WAVE", "is not text but a recording"),
        ("a.txt", b"\x1f\x8b\x08\0\0\0\0\0", "is not text"),
        ("a.xlsx", b"PK\3\4\0\0", "Export the sheet as CSV"),
        ("a.docx", b"PK\3\4\0\0", "Save it as plain text"),
        ("a.jsonl.gz", b"\x1f\x8b\x08\0", "Unpack it"),
        ("a.txt", b"tensor([[50258, 50259,   400]])", "token ids"),
        ("a.txt", b"Traceback (most recent call last):\n  File", "traceback"),
        ("a.json", b'{"detail": "Not Found"}', "server's error.*Not Found"),
        ("a.ass", b"[Script Info]\nTitle: a", "SubStation"),
        ("a.wts", b"#!/bin/bash\nffmpeg", "karaoke"),
        ("a.json", b'{"error": {"message": "No such key"}}', "server's error.*No such key"),
        ("a.json", b"[" * 5000, "nested too deeply"),
        ("a.txt", b"Segment(id=1, text=' a')\nSegment(id=2, te", "line 2.*cut"),
        ("a.txt", b"{'text': __import__('os').getcwd()}", 'no "text"'),
        ("a.tsv", b"start\tend\ttext\n0\tsoon\ta\n", "line 2.*not a number"),
        ("a.trace", b"", "is empty"),
        ("a.json", b"{", "not valid JSON"),
        ("a.json", b'{"words": 1}', 'no "text"'),
        ("a.json", b'{"text": "a", "start": "x"}', "not numbers of seconds"),
        ("a.srt", b"just words", "no subtitle cues"),
        ("a.srt", b"1\nsoon --> later\nx", "line 2"),
        ("a.trace", b"just words", "damaged"),
    ],
)
def test_what_is_no_transcript_is_refused_with_its_fault(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(wb.InputError, match=words):
        wb.load(tmp_path / name)


def test_a_time_that_is_not_finite_is_missing(tmp_path):
    (tmp_path / "a.json").write_text('{"text": "a", "start": NaN, "end": Infinity}')
    assert [(s.start, s.end) for s in wb.load(tmp_path / "a.json").segments] == [(None, None)]


def read(folder, content, name="a.txt"):
    (folder / name).write_text(content, encoding="utf-8")
    return wb.load(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "path,text\na.wav,one\nb.wav,two\n"),
        ("a.csv", "name,words\nfirst,one\n"),
        ("a.csv", "path,start,end,text\na.wav,0,1,one\nb.wav,0,1,two\n"),
        ("a.txt", "path;text;prediction\na.wav;one;won\n"),
        ("a.txt", "a.wav|one\nb.wav|two\n"),
        ("a.txt", "utt,score\nfirst,0.5\nsecond,0.25\n"),
        ("a.score.txt", " one\t0.9\n two\t0.8\n"),
        ("text", "SPK01W0121 渡轮 七点\nSPK01W0122 出发\n"),
        ("a.trans.txt", "19-198-0000 ONE\n19-198-0001 TWO\n"),
        ("a.txt", "   start  end  text\n0    0.0  1.0   one\n"),
        ("recogs.txt", "a:\tref=['one']\na:\thyp=['won']\n"),
        ("a.jsonl", '{"audio": "a", "text": "one"}\n{"audio": "b", "text": "two"}'),
        ("a.json", json.dumps([{"text": "one", "pred_text": "won"}] * 2)),
    ],
)
def test_a_table_of_clips_is_never_taken_for_speech(tmp_path, name, content):
    with pytest.raises(wb.InputError, match=r"is a table.*triage"):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    "content",
    [
        "10:30 suits me.\nThen we meet at noon.\nGood.",
        "10:30\n10:30\n10:30\nwas the time.",
        "3-4 people came.\n5-6 stayed.",
        "Well, yes, 1\nWell, no, 2",
        "1,000 came\n2,000 left",
        "audio, text, language and more\nare what we need",
        "[Music]\n[Applause] Thanks.",
        "['Tis the season] he sang",
        "Hello there.\nStart, stop.\nYes, please.",
        "Subtitles by: Ann\nTranslated by: Bo",
        "COVID-19 came.\nA380s flew.",
        "BMW makes cars.",
        "Note: it rains.\nNote: it rains.\nNote: it rains.",
        "The speaker said: sit down.",
    ],
)
def test_speech_that_looks_like_a_stamp_a_table_or_a_label_is_kept(tmp_path, content):
    assert read(tmp_path, content).text == content.replace("\n", " ")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", ""),
        ("a.txt", "\ufeff\n"),
        ("a.vtt", "WEBVTT\n\n"),
        ("a.tsv", "start\tend\ttext\n"),
        ("a.lrc", "[by:whisper.cpp]\n"),
        ("a.json", '{"transcription": []}'),
        ("a.json", '{"text": "", "segments": [], "language": "en"}'),
        ("a.txt", "[]"),
        ("a.txt", "<|startoftranscript|><|en|><|transcribe|><|notimestamps|><|endoftext|>"),
    ],
)
def test_an_empty_transcript_is_a_transcript(tmp_path, name, content):
    run = read(tmp_path, content, name)
    assert run.text == "" and wb.compare(run, read(tmp_path, "words", "b.txt")).verdict


@pytest.mark.parametrize(
    "content",
    [
        "one\n[00:01.000 --> 00:02.000] two\nthree\n[00:03.000 --> 00:04.000] four\nfive",
        "one\n\n1\n00:00:01,000 --> 00:00:02,000\n\ntwo\n\nthree\n\n"
        "2\n\n00:00:03,000 --> 00:00:04,000\nfour\n\nfive",
        "one\nSegment(id=1, start=1.0, end=2.0, text=' two three')\nfour five",
        "0:01\none\ntwo\n0:05\nthree\n0:09\nfour five",
    ],
)
def test_no_line_is_dropped(tmp_path, content):
    assert read(tmp_path, content).text == "one two three four five"


def test_a_log_that_is_left_out_is_named(tmp_path):
    run = read(tmp_path, "whisper_init_state: kv self size = 3 MB\nsystem_info: AVX = 1\n Hello.")
    assert (
        run.text == "Hello." and "whisper_init_state" in run.notes[0] and "1 more" in run.notes[0]
    )


@pytest.mark.parametrize("result", ["[00:00.000 --> 00:02.000] Hello.", "{'text': 'Hello.'}"])
def test_a_line_that_may_be_a_log_is_kept_and_named(tmp_path, result):
    run = read(tmp_path, f"$ run a.wav\n{result}")
    assert run.text == "$ run a.wav Hello." and "Read as speech" in run.notes[0]
    assert read(tmp_path, result).notes == ()


@pytest.mark.parametrize("stump", ["3", "3\n01:00:0", "3\n01:00:03,000 --> 01"])
def test_the_stump_of_a_cue_is_no_speech(tmp_path, stump):
    run = read(tmp_path, f"{SRT}\n{stump}", "a.srt")
    assert (run.text, run.notes) == ("Hello there, you 42", ("It is cut short, in cue 3.",))


@pytest.mark.parametrize("said", [{"task": "translate"}, {"params": {"translate": True}}, {}])
def test_a_translation_is_not_held_to_the_language_of_its_audio(tmp_path, said):
    text = "The ferry leaves the harbour at seven in the morning and comes back at night."
    run = read(tmp_path, json.dumps({"language": "zh", "text": text} | said), "a.json")
    assert [f.kind for f in wb.inspect(run)] == ([] if said else ["language-mismatch"])


def test_a_table_of_segments_keeps_its_numbers(tmp_path):
    content = ',start,end,text,tokens,avg_logprob,no_speech_prob\n0,0.0,2.5,a,"[7, 8]",-0.2,0.9'
    (only,) = read(tmp_path, content, "a.csv").segments
    assert (only.tokens, only.avg_logprob, only.no_speech_prob) == ((7, 8), -0.2, 0.9)


def test_a_prompt_is_no_speech_but_a_token_that_the_model_wrote_is_reported(tmp_path):
    prompt = "<|startofprev|> Names: Ann.<|startoftranscript|><|de|><|transcribe|><|notimestamps|>"
    run = read(tmp_path, f"{prompt} Guten Tag.<|endoftext|><|endoftext|>")
    assert (run.text, run.language, wb.inspect(run)) == ("Guten Tag.", "de", [])
    assert [f.kind for f in wb.inspect(read(tmp_path, "Good <|de|> day."))] == ["special-tokens"]


@pytest.mark.parametrize(("closing", "start"), [("<|28.00|>", 30.5), ("<|28.00|><|28.00|>", 28.5)])
def test_timestamp_tokens_start_again_in_each_window(tmp_path, closing, start):
    run = read(tmp_path, f"<|0.00|> One.{closing}<|0.50|> Two.<|2.50|>")
    assert [(s.start, s.end) for s in run.segments] == [(0, 28), (start, start + 2)]


@pytest.mark.parametrize(
    "content",
    [
        "start,end,text\n2,4,a",
        "start,end,text\n2000,4000,a",
        "Start (ms);End (ms);Text\n2000;4000;a",
        "start;end;text\n2,0;4,0;a",
        "text,start,duration\na,00:00:02.000,2",
    ],
)
def test_a_tables_times_are_read_in_their_unit(tmp_path, content):
    assert [(s.start, s.end) for s in read(tmp_path, content, "a.csv").segments] == [(2, 4)]


def test_a_duration_gives_the_end_in_json_as_in_a_table(tmp_path):
    run = read(tmp_path, '[{"text": "a", "start": 2.0, "duration": 2.5}]', "a.json")
    assert [(s.start, s.end) for s in run.segments] == [(2, 4.5)]


def test_a_file_cut_into_tokens_keeps_its_words_whole(tmp_path):
    tokens = enumerate([" The", " fer", "ry", " left", "."])
    printed = "".join(f"[00:00:0{n}.000 --> 00:00:0{n + 1}.000]  {t}\n" for n, t in tokens)
    assert read(tmp_path, printed).text == "The ferry left."


def test_a_transcript_comes_whole_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(SRT,), daemon=True).start()
    assert wb.load(pipe).text == "Hello there, you 42"


def test_a_transcript_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.txt").open("wb") as stream:
        stream.truncate(10**11)
    with pytest.raises(wb.InputError, match="over 64 MB"):
        wb.load(tmp_path / "a.txt")


PIECES = [*"[](){}\"',:|\t\n\n ", "0", "1.5", "00:01.000", " --> ", "<|0.00|>", "<u>", "</u>", "a"]
PIECES += [
    "start",
    "end",
    "text",
    '{"text": ',
    '"segments": ',
    '"words": ',
    "Segment(id=",
    "WEBVTT",
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=14), st.sampled_from(["a.txt", "a.csv", "a.json"])
)
def test_any_text_gives_a_trace_that_can_be_saved_or_a_message(tmp_path, pieces, name):
    try:
        run = read(tmp_path, "".join(pieces), name)
    except wb.InputError as error:
        assert name in str(error)
    else:
        require_consistent(run)


WHOLE = {
    "a.srt": SRT,
    "a.vtt": VTT,
    "a.txt": f"[00:00.000 --> 00:01.500] Hello\n{LAST_PRINTED}",
    "a.tsv": "start\tend\ttext\n0\t1500\tHello\n1500\t3000\tyou\n",
    "a.json": json.dumps({"language": "en", "duration": 4, "segments": SEGMENTS}),
    "b.json": json.dumps({"text": "Hello", "chunks": CHUNKS}),
    "m.csv": 'path,text,pred_text,duration\na.wav,"One, two",one 2,1.5\nb.wav,three,tree,2\n',
    "m.jsonl": '{"audio": "a.wav", "offset": 2, "text": "one", "pred_text": "won"}\n' * 2,
}
DAMAGE = [*PIECES, "", "null", "[[1]]", "-1", "1e999", "9" * 5000, "²", '"\\ud800"', "\r", "&#0;"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WHOLE)
def test_a_damaged_transcript_or_manifest_is_read_or_refused_with_a_message(tmp_path, name):
    chance, file, were_read = random.Random(0), tmp_path / name, 0
    for _ in range(40):
        parts = re.findall(r"(?s)[\w.]+|.", WHOLE[name])
        parts[chance.randrange(len(parts))] = chance.choice(DAMAGE)
        lines = "".join(parts).split("\n")
        if chance.random() < 0.3:
            lines.insert(chance.randrange(len(lines)), chance.choice(lines))
        file.write_text("\n".join(lines), encoding="utf-8")
        with contextlib.suppress(wb.InputError):
            wb.triage(file) if name.startswith("m") else require_consistent(wb.inspect(file).run)
            were_read += 1
    assert 0 < were_read < 40 or name == "a.txt"  # any lines can be speech
