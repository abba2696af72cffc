import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import transcript
from workbench.cli import main
from workbench.traces import AudioInfo, Segment


def run_of(*cues, seconds=None):
    audio = seconds and AudioInfo("a", seconds)
    return wb.Trace(tuple(Segment(*cue) for cue in cues), audio=audio)


def test_srt_and_vtt_have_their_own_forms():
    run = run_of((0, 59.9996, " Hello."), (3725.5, 3727, "你好"))
    assert wb.subtitles(run) == (
        "1\n00:00:00,000 --> 00:01:00,000\nHello.\n\n2\n01:02:05,500 --> 01:02:07,000\n你好\n"
    )
    assert wb.subtitles(run, format="vtt").startswith(
        "WEBVTT\n\n00:00:00.000 --> 00:01:00.000\nHello.\n\n"
    )


def test_a_cue_ends_before_the_next_and_within_the_audio(tmp_path):
    wb.subtitles(run_of((0, 5, " a"), (4, 30, " b"), seconds=9), tmp_path / "a.srt")
    assert [(s.start, s.end) for s in wb.load(tmp_path / "a.srt").segments] == [(0, 4), (4, 9)]


@pytest.mark.parametrize("form", ["srt", "vtt"])
@given(st.lists(st.sampled_from(["<i>", "&amp;", "\n\n", "0:01 --> 0:02", "{\\an8}", "欸", " 7"])))
def test_text_stays_text(tmp_path, form, parts):
    text = "".join(["a\n", *parts])
    wb.subtitles(run_of((0, 1, text), (1, 2, " b")), file := tmp_path / f"a.{form}")
    texts = [s.text.replace("\u2060", "").split() for s in wb.load(file).segments]
    assert texts == [text.split(), ["b"]]


def test_no_times_or_an_unknown_format_is_bad_input(tmp_path):
    with pytest.raises(wb.InputError, match="need times"):
        wb.subtitles(transcript("Hello."))
    with pytest.raises(wb.InputError, match="srt, vtt"):
        wb.subtitles(run_of((0, 1, "a")), tmp_path / "a.txt")


def test_the_trace_command_writes_both(tmp_path, capsys):
    flags = ["--backend", "vllm", "--model", "tiny", "--language", "en", "--json"]
    files = ["--srt", str(tmp_path / "a.srt"), "--vtt", str(tmp_path / "a.vtt")]
    assert main(["trace", str(wb.bundled("one-talker")), *flags, *files]) == 0
    text = json.loads(capsys.readouterr().out)["text"]
    assert wb.load(files[1]).text == wb.load(files[3]).text == text != ""
