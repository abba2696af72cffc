"""One transcript, as each tool writes or prints it.

openai-whisper and faster-whisper write their own. The other forms follow whisper.cpp 1.9.3,
WhisperX 3.8.6 and OpenAI's Python client.
"""

import dataclasses
import io
import json
import pprint
import textwrap

import numpy as np
import pytest
from faster_whisper.transcribe import Segment, Word
from hypothesis import given, settings
from hypothesis import strategies as st
from whisper.utils import format_timestamp, get_writer

import workbench as wb

SCRIPTS = {
    "en": [[' "Mind', " the", ' gap,"', " she", " said."], *[[" We", " sail", " at", " 9."]] * 8],
    "zh": [["渡轮", "七点", "出发，"], *[["请", "大家", "排队", "上船。"]] * 8],
    "fine": [[" Yes."], [" Yes."], [" It", " is", " 10:30."], [" 42"], [" Good", " night."]],
}


def segments_of(script):
    return [
        {
            "start": 2.5 * n,
            "end": 2.5 * n + 2.5,
            "text": "".join(words),
            "words": [
                {"word": word, "start": 2.5 * n + i / 2, "end": 2.5 * n + i / 2 + 0.25}
                for i, word in enumerate(words)
            ],
        }
        for n, words in enumerate(script)
    ]


def openai(suffix, **options):
    def write(segments):
        result = {"text": "".join(s["text"] for s in segments), "segments": segments}
        get_writer(suffix, ".").write_result(result, stream := io.StringIO(), options)
        return stream.getvalue()

    return suffix, write


def by_line(suffix, line, top=""):
    def write(segments):
        lines = [top]
        for n, s in enumerate(segments):
            times = {"a": s["start"], "b": s["end"]}
            values = times | {"n": n + 1, "who": n * n % 3, "t": s["text"]}
            values |= {"bare": s["text"].strip(), "csv": s["text"].replace('"', '""')}
            for key, time in times.items():
                values[f"{key}_ms"], values[f"{key}_tt"] = round(time * 1000), round(time * 50)
                values[f"{key}_cs"] = round(time * 100)
                values[f"{key}_short"] = format_timestamp(time)
                values[f"{key}_long"] = format_timestamp(time, True)
            lines.append(line.format(**values))
        return "".join(lines)

    return suffix, write


def faster(segment):
    words = [Word(np.float64(w["start"]), w["end"], w["word"], 0.9) for w in segment["words"]]
    timed = np.float64(segment["start"]), segment["end"], segment["text"]
    return Segment(1, 0, *timed, [1, 2], -0.2, 1.1, 1e-05, words, 0.0)


def chunks(segments):
    listed = [{"timestamp": (s["start"], s["end"]), "text": s["text"]} for s in segments]
    listed[-1]["timestamp"] = (segments[-1]["start"], None)
    return {"text": "".join(s["text"] for s in segments), "chunks": listed}


def events(segments):
    said = [{"type": "transcript.text.delta", "delta": s["text"]} for s in segments]
    said.append({"type": "transcript.text.done", "text": chunks(segments)["text"]})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in said) + "data: [DONE]\n"


DETECTED = "Detecting language using up to the first 30 seconds. Use `--language`\n"
WHISPERX = "Model was trained with torch 1.10.0+cu102, yours is 2.8.0.\n"
WHISPERX += "C:\\Program Files\\Python\\io.py:212: UserWarning: deprecated\n"
HF_LOG = "[transformers] Passing `generation_config` is deprecated.\nDevice set to use cpu\n"
PROMPT = "<|startoftranscript|><|transcribe|>"
FORMS = {
    **{f"openai {suffix}": openai(suffix) for suffix in ("txt", "srt", "vtt", "tsv", "json")},
    "openai highlighted srt": openai("srt", highlight_words=True),
    "openai highlighted vtt": openai("vtt", highlight_words=True, max_line_width=9),
    "openai wrapped": openai("srt", max_line_width=9, max_line_count=2),
    "openai word by word": openai("srt", max_words_per_line=1),
    "openai printed": by_line(
        "log", "[{a_short} --> {b_short}] {t}\n", f"{DETECTED}Detected language: Haitian Creole\n"
    ),
    "cpp printed": by_line("txt", "[{a_long} --> {b_long}]  (speaker {who}){t} [SPEAKER_TURN]\n"),
    "cpp coloured": by_line("txt", "[{a_long} --> {b_long}]  \x1b[38;5;71m{t}\x1b[0m\n", "\n"),
    "cpp special": by_line("txt", "[{a_long} --> {b_long}]  [_BEG_]{t}[_TT_{b_tt}]\n"),
    "cpp txt": by_line("txt", "(speaker ?){t}\n"),
    "cpp csv": by_line("csv", '{a_ms},{b_ms},{who},"{csv}"\n', "start,end,speaker,text\n"),
    "cpp lrc": by_line("lrc", "[{a_short:.8}]{t}\n", "[by:whisper.cpp]\n"),
    "cpp vtt": by_line("vtt", "{a_long} --> {b_long}\n<v Speaker{who}>{t}\n\n", "WEBVTT\n\n"),
    "cpp python": by_line("txt", "t0={a_cs}, t1={b_cs}, text={bare}, probability=nan\n"),
    "cpp python list": (
        "txt",
        lambda ss: f"[{', '.join(FORMS['cpp python'][1](ss).splitlines())}]",
    ),
    "cpp python csv": by_line("csv", '{a_ms}, {b_ms}, "{bare}"\n'),
    "whisperx txt": by_line("txt", "[SPEAKER_0{who}]: {bare}\n"),
    "whisperx srt": by_line("srt", "{n}\n{a_long} --> {b_long}\n[SPEAKER_0{who}]: {bare}\n\n"),
    "whisperx aud": by_line("aud", "{a}\t{b}\t[[SPEAKER_0{who}]]{bare}\n"),
    "whisperx printed": by_line(
        "txt", "Progress: 5.00%...\nTranscript: [{a} --> {b}] {t}\n", WHISPERX
    ),
    "faster printed": by_line(
        "txt", "[{a:.2f}s -> {b:.2f}s] {t}\n", "Detected language 'en' with probability 0.98\n"
    ),
    "faster repr": ("txt", lambda ss: "".join(f"{faster(s)}\n" for s in ss)),
    "faster list": ("txt", lambda ss: str([*map(faster, ss)])),
    "faster dicts": ("json", lambda ss: json.dumps([dataclasses.asdict(faster(s)) for s in ss])),
    "transformers json": ("txt", lambda ss: json.dumps(chunks(ss))),
    "transformers printed": ("txt", lambda ss: f"{HF_LOG}{chunks(ss)}"),
    "transformers pprint": ("txt", lambda ss: pprint.pformat(chunks(ss), width=40)),
    "transformers tokens": by_line("txt", "<|{a:.2f}|>{t}<|{b:.2f}|>", PROMPT),
    "transformers batch": ("txt", lambda ss: str([f"{PROMPT}{chunks(ss)['text']}<|endoftext|>"])),
    "api object": ("txt", lambda ss: f"Transcription(text={chunks(ss)['text']!r}, usage=None)"),
    "api stream": ("txt", events),
    "named speakers": by_line("txt", "Guest {who}: {bare}\n"),
    "arrows": by_line("txt", "[{a_long} → {b_long}] {bare}\n"),
    "no-break spaces": by_line("txt", "[{a_long}\xa0-->\xa0{b_long}]\xa0{bare}\n"),
    "stamps above": by_line("txt", "{a_long:.8}\n{bare}\n\n"),
    "stamps before": by_line("txt", "{a_short:.5} {bare}\n"),
    "dashes": by_line("txt", "{a:.2f} - {b:.2f}: {bare}\n"),
}


def loaded(folder, form, script):
    suffix, write = FORMS[form]
    (folder / f"a.{suffix}").write_text(write(segments_of(script)), encoding="utf-8")
    return wb.load(folder / f"a.{suffix}")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.parametrize("form", FORMS)
def test_one_transcript_gives_the_same_text_and_findings_in_every_form(tmp_path, form, name):
    run, script = loaded(tmp_path, form, SCRIPTS[name]), SCRIPTS[name]
    assert run.text == "".join(map("".join, script)).strip()
    loops = [] if name == "fine" else [("loop", 8)]
    assert [(finding.kind, finding.details.get("count")) for finding in wb.inspect(run)] == loops
    if run.segments[1:] and run.segments[1].start and "word" not in form and "wrap" not in form:
        assert run.segments[2].start == 5


WORDS = st.sampled_from([" so", " so.", " 7", ' "no"', " a,b", " it's", " é", " [Music]"])


@settings(max_examples=150)
@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=4), min_size=1, max_size=5),
    st.sampled_from([form for form in FORMS if form.startswith(("openai", "faster", "whisperx"))]),
)
def test_any_words_come_back_from_a_tools_writer(tmp_path, script, form):
    script = [[" Well", " then."], *script]
    assert loaded(tmp_path, form, script).text == "".join(map("".join, script)).strip()


def test_highlighted_subtitles_give_their_word_times(tmp_path):
    run = loaded(tmp_path, "openai highlighted srt", [[" We", " sail"]])
    assert [s.words for s in run.segments] == [((0, 0.25, "We"), (0.5, 0.75, "sail"))]


def test_whisperxs_highlighting_leaves_no_spaces_in_chinese(tmp_path):
    cues = enumerate(["<u>渡</u> 轮 到", "渡轮到", "渡 <u>轮</u> 到", "渡 轮 <u>到</u>"])
    content = "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n\n" for n, text in cues)
    (tmp_path / "a.vtt").write_text(f"WEBVTT\n\n{content}", encoding="utf-8")
    assert wb.load(tmp_path / "a.vtt").text == "渡轮到"


WRAPPED = [
    " Nobody expected the rain to last for three whole days.",
    " Could you check, please, whether or not the little micro",
    "phone is still switched on?",
]
_CUES = [(f"00:00:0{i},000 --> 00:00:0{i + 1},000", line) for i, line in enumerate(WRAPPED)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(WRAPPED)),
        ("a.json", json.dumps({"text": "\n".join(WRAPPED)})),
        ("a.json", json.dumps({"segments": [{"text": line} for line in WRAPPED]})),
        ("a.srt", "".join(f"{i}\n{times}\n{line}\n\n" for i, (times, line) in enumerate(_CUES, 1))),
        (
            "a.vtt",
            "WEBVTT\n\n" + "".join(f"{t.replace(',', '.')}\n{line}\n\n" for t, line in _CUES),
        ),
    ],
    ids=["text", "json", "verbose_json", "srt", "vtt"],
)
def test_a_word_that_whisper_server_cuts_at_the_end_of_a_line_is_one_word(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert wb.load(tmp_path / name).text == "".join(WRAPPED).strip()


def test_text_that_an_editor_wrapped_at_spaces_keeps_its_words_apart(tmp_path):
    (tmp_path / "a.txt").write_text(textwrap.fill("".join(WRAPPED), 60))
    assert wb.load(tmp_path / "a.txt").text == "".join(WRAPPED).strip()
