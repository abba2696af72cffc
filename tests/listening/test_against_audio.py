import json
from functools import partial

import numpy as np
import pytest

import workbench as wb
from tests import material
from tests.material import kinds, shared, transcript
from workbench.audio import RATE, read_audio
from workbench.cli import main
from workbench.decoding.model import Whisper

emulated, real = (partial(run, listen=True) for run in (material.emulated, material.real))
CLEAR = wb.bundled("one-talker")
FIRST, SECOND = "The ferry leaves the harbour at seven,", "and it never waits for anyone."
THIRD = "We moved the meeting to the small room on the second floor."


def heard(text, audio=CLEAR, **options):
    return wb.inspect(transcript(text), audio=audio, model="tiny", device="cpu", **options)


def test_the_true_text_has_no_finding_and_says_what_was_checked():
    found = heard(f"{FIRST} {SECOND} {THIRD}")
    assert (found, found.checked) == ([], ("text", "audio"))
    alone = wb.inspect(transcript(FIRST))
    assert alone.checked == ("text",) and "not against the audio" in alone.scope


def test_dropped_words_are_placed_and_quoted():
    (found,) = heard(f"{FIRST} {THIRD}")
    assert found.kind == "speech-skipped" and "never waits" in found.details["heard"]
    assert (found.seconds, found.details["end"]) == pytest.approx((2.4, 4.0), abs=1)


def test_invented_words_are_found_between_real_ones():
    extra = "Please remember to feed my goldfish."
    (found,) = heard(f"{FIRST} {SECOND} {extra} {THIRD}")
    assert found.kind == "invented" and "feed my goldfish" in found.details["text"]
    assert found.details["dependence"] < 1 and found.seconds == pytest.approx(4.1, abs=1)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("", "speech-skipped"),
        ("Stocks fell sharply on Tuesday after the central bank raised its rates.", "invented"),
        (
            "Die Fähre verlässt den Hafen um sieben, und sie wartet auf niemanden.",
            "language-mismatch",
        ),
    ],
)
def test_a_text_that_is_wrong_as_a_whole_gets_one_finding(text, kind):
    assert [finding.kind for finding in heard(text)] == [kind]


def test_what_was_really_said_three_times_is_no_loop():
    phrase = np.pad(read_audio(CLEAR).samples[round(4.1 * RATE) :], (0, RATE))
    text = " ".join([THIRD] * 3)
    assert kinds(transcript(text)) == ["loop"]
    assert heard(text, np.tile(phrase, 3)) == []


def test_what_was_heard_is_saved_and_needs_no_model(tmp_path, monkeypatch):
    found = heard(f"{FIRST} {THIRD}")
    file = found.run.save(tmp_path / "heard.trace")
    monkeypatch.delattr(Whisper, "encode")
    again = wb.inspect(file)
    assert (again, again.checked) == (found, ("text", "audio"))


def test_the_screen_listens_again_only_where_it_doubts(clean):
    assert {passage.heard for passage in clean.hearing.passages} == {"screened"}
    assert emulated(CLEAR, listen=False, max_new_tokens=2).hearing is None
    gated = emulated(CLEAR, no_speech_threshold=0.0)
    assert kinds(gated) == ["speech-skipped"] and not gated.hearing.screened


@pytest.mark.parametrize(
    ("clip", "options", "kind"),
    [
        ("cases/wrong/dense/dense1.flac", {"language": "zh"}, "speech-skipped"),
        ("cases/wrong/quiet-sentence.flac", {}, "speech-skipped"),
        ("audio/zh/fleurs_zh_006.wav", {"language": "en"}, "language-mismatch"),
        (
            "audio/zh/fleurs_zh_010.wav",
            {"language": "zh", "task": "translate"},
            "language-mismatch",
        ),
    ],
)
def test_a_plain_trace_finds_each_kind(clip, options, kind):
    (found,) = [f for f in wb.inspect(emulated(shared(clip), **options)) if f.harms_text]
    assert found.kind == kind and found.details["end"] - found.seconds > 2


def test_a_real_engines_lost_sentence_is_found_without_timestamps():
    clip = shared("cases/wrong/dense/dense8.flac")
    assert "speech-skipped" in kinds(
        real(clip, language="zh", beam_size=1, without_timestamps=True)
    )


def test_a_very_quiet_recording_is_speech_and_noise_is_not():
    assert kinds(emulated(read_audio(CLEAR).samples / 1000)) == []
    assert [f.kind for f in heard("Thank you very much.", wb.bundled("noise"))] == ["no-speech"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("punct_a_bad.txt", "punctuation-lost"),
        ("near_a.txt", "loop"),
        ("digits_a.srt", "loop"),
        ("count_a.txt", "counting"),
        ("stock_a.srt", "stock-phrase"),
        ("nospeech_a.json", "no-speech"),
        ("words_collapsed_a.json", "timestamps-collapsed"),
        ("tail_short.json", "speech-skipped"),
    ],
)
def test_faults_that_a_text_shows_by_itself(name, kind):
    assert set(kinds(shared(f"cases/wrong/{name}"))) == {kind}


def test_a_long_passage_that_repeats_many_times_is_a_loop():
    passage = " ".join(
        f"{a}{b}" for a in ("mo", "ta", "ri", "lu", "ke", "su") for b in "bcdfghjklm"
    )
    assert kinds(transcript(f"{passage.capitalize()}. " * 300)) == ["loop"]


def test_wrong_words_are_blamed_on_the_rule_or_on_the_model(clean):
    said = f"{FIRST} {SECOND} {THIRD}"
    (found,) = wb.inspect(clean, reference=said.replace("small", "green"))
    stretch = found.details["stretches"][-1]
    assert (stretch["said"], stretch["fault"]) == ("green", "model") and stretch["rank"] > 1
    (meeting,) = [t for t in clean.tokens if clean.spelling.decode([t]) == " meeting"]
    (found,) = wb.inspect(emulated(CLEAR, suppress_tokens=[meeting]), reference=clean.text)
    stretch = found.details["stretches"][0]
    assert (stretch["fault"], stretch["rule"]) == ("rule", "suppress_tokens")
    assert wb.inspect(clean, reference=clean.text.upper()) == []


def test_compare_says_what_each_difference_is_gravest_first():
    a = transcript(f"the ferry leaves the harbour at seven {THIRD}")
    found = wb.compare(a, transcript(f"{FIRST} {SECOND} {THIRD}")).differences
    assert [each.kind for each in found] == ["missing", "cosmetic"]


def test_the_command_holds_a_subtitle_file_against_its_audio(tmp_path, capsys):
    file = tmp_path / "talk.srt"
    file.write_text(f"1\n00:00:00,000 --> 00:00:04,000\n{FIRST} {SECOND}\n")
    assert main(["inspect", str(file), f"--audio={CLEAR}", "--model=tiny", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["checked"] == ["text", "audio"]
    assert [finding["kind"] for finding in result["findings"]] == ["speech-skipped"]
    assert main(["inspect", str(file), f"--audio={CLEAR}"]) == 2
    assert "name a model" in capsys.readouterr().err


def test_the_plot_marks_what_is_missing():
    artists = wb.plots.text_against_sound(heard(f"{FIRST} {THIRD}"))
    words = [(a.get_text(), bool(a.get_path_effects())) for a in artists if hasattr(a, "get_text")]
    is_bold = dict(words)
    assert [word for word, _ in words].count("meeting") == 2
    assert is_bold["waits"] and not is_bold["meeting"]
