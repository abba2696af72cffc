import json

import pytest

import workbench as wb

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


def test_chinese_reads_from_gb18030_and_its_cues_join_without_spaces(tmp_path):
    cues = SRT.replace("Hello <i>there</i>,\nyou", "这个不是").replace("42", "现在")
    (tmp_path / "a.srt").write_bytes(cues.encode("gb18030"))
    assert wb.load(tmp_path / "a.srt").text == "这个不是现在"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", b"RIFF\0\0\0\0WAVE", "is not text"),
        ("a.txt", "déjà vu, naïve".encode("cp1252"), "save it as UTF-8"),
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
