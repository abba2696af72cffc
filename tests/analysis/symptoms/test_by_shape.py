"""What a text shows with no audio, and what it must not be accused of."""

from dataclasses import replace

import pytest

import workbench as wb
from tests.material import emulated, kinds, shared, transcript
from workbench.analysis.symptoms import folded
from workbench.languages import NAMES
from workbench.text.scripts import SCRIPT_OF, script_of
from workbench.traces import Segment


def cues(*texts, seconds=4, **fields):
    timed = (Segment(seconds * i, seconds * (i + 1), text) for i, text in enumerate(texts))
    return wb.Trace(tuple(timed), **fields)


@pytest.mark.parametrize(
    ("name", "kind", "harms", "seconds", "segment"),
    [
        ("linger_a.srt", "timestamps-stretched", True, (12.8, 78.1), 1),
        ("word_a.json", "timestamps-stretched", True, (12.2, 21.4), 0),
        ("near_a.txt", "loop", True, (None, None), 0),
        ("credit_a.srt", "stock-phrase", True, (30, 32), 2),
        ("script_a.json", "language-mismatch", True, (0, 8), 0),
        ("flip_a.srt", "language-mismatch", False, (16, 32), 4),
        ("where_a.srt", "loop", True, (600, 4172), 3),
    ],
)
def test_a_reported_fault_gets_one_finding_at_its_place(name, kind, harms, seconds, segment):
    (found,) = wb.inspect(shared(f"cases/judging/{name}"))
    assert (found.kind, found.harms_text, found.segment) == (kind, harms, segment)
    assert (found.seconds, found.until) == seconds


def test_no_true_transcript_is_accused_by_its_shape():
    true = [*shared("natural").glob("*.srt"), *shared("natural").glob("*.txt")]
    true += [shared(f"cases/judging/{name}") for name in ("nopunct_a.srt", "echo_a.srt")]
    true.append(shared("cases/judging/confident_a.json"))
    assert len(true) > 20
    assert {file.name: found for file in true if (found := wb.inspect(file))} == {}


@pytest.mark.parametrize(
    ("text", "seconds", "stretched"),
    [
        (" Come in.", 6, False),
        (" Come in.", 25, True),
        ("请进来。", 25, True),
        (" [Music]", 90, False),
        (" ♪ Hold on ♪", 30, False),
        (
            " She walked down to the harbour and waited there for the last ferry of the day.",
            28,
            False,
        ),
    ],
)
def test_a_cue_is_stretched_if_nobody_takes_so_long(text, seconds, stretched):
    assert kinds(cues(text, seconds=seconds)) == (["timestamps-stretched"] if stretched else [])


def test_a_pause_after_a_line_that_has_only_a_start_is_no_stretched_cue(tmp_path):
    file = tmp_path / "song.lrc"
    file.write_text("[00:01.00] Come in.\n[01:30.00] Sit down.\n")
    assert kinds(file) == []


SPANISH = [" Buenos días a todos, y gracias por venir.", " Hoy vamos a hablar del puerto viejo."]
ENGLISH = [" The first boats came here in the spring.", " They brought salt and wood for the town."]
RUSSIAN = [" Первые лодки пришли сюда ранней весной.", " Они привезли соль и дрова для города."]


@pytest.mark.parametrize(
    ("lines", "turn", "segments"),
    [
        (SPANISH + ENGLISH, "Spanish to English", (2, 3)),
        (ENGLISH + SPANISH + ENGLISH[::-1], "English to Spanish", (2, 3)),
        (SPANISH + RUSSIAN, "Spanish to Russian", (2, 3)),
    ],
)
def test_a_change_of_language_is_a_remark(lines, turn, segments):
    (found,) = wb.inspect(cues(*lines))
    assert turn in found.message and not found.harms_text
    assert (found.segment, found.last_segment) == segments


def test_a_quotation_is_no_change_of_language():
    assert kinds(cues(*SPANISH, " Se llama The End of the Road.", *SPANISH[::-1])) == []


def test_subtitles_in_two_languages_at_once_do_not_change_their_language():
    chinese = ["船来了。", "第一批船在春天来到这里，给镇上带来了盐和木材，还有很多别的东西。"]
    lines = [f"{ours}{''.join(ENGLISH)}" for ours in chinese]
    assert kinds(cues(*lines)) == []


def test_one_long_sentence_has_not_lost_its_punctuation():
    words = " ".join(f"word{chr(97 + n % 26)}{n // 26}" for n in range(45))
    assert kinds(transcript(f"Come in. The {words}. Sit down.")) == []
    assert kinds(transcript(f"Come in. the {words}. Sit down.")) == ["punctuation-lost"]


def test_cues_are_named_as_their_file_numbers_them(tmp_path):
    file = tmp_path / "part.srt"
    file.write_text("612\n00:48:12,000 --> 00:48:20,000\n" + "and " * 9)
    (loop,) = wb.inspect(file)
    assert loop.segment == 0 and loop.message.startswith("From 48:12 to 48:20 (cue 612), ")


def test_wrong_words_and_an_early_stop_say_when():
    run = cues(" The ferry leaves at seven.", " It never waits for anyone.")
    (wrong,) = wb.inspect(run, reference=run.text.replace("waits", "stops"))
    assert (wrong.seconds, wrong.until, wrong.segment) == (4, 8, 1)
    assert wrong.details["stretches"][0]["message"].startswith("From 0:04 to 0:08 (cue 2), ")
    stop, _ = wb.inspect(run, reference=f"{run.text} So be on time, please.")
    assert (stop.kind, stop.segment, stop.character) == ("cut", 1, len(run.text))


def test_every_language_with_one_script_is_held_to_it():
    assert set(NAMES) - set(SCRIPT_OF) == {"sr", "bs", "uz"}
    samples = {"te": "తెలుగు", "pa": "ਪੰਜਾਬੀ", "am": "አማርኛ", "my": "မြန်မာ", "ka": "ქართული"}
    samples |= {"kn": "ಕನ್ನಡ", "ml": "മലയാളം", "gu": "ગુજરાતી", "si": "සිංහල", "km": "ខ្មែរ"}
    samples |= {"lo": "ລາວ", "bo": "བོད", "hy": "հայերեն", "is": "íslenska"}
    for code, text in samples.items():
        assert script_of(text) == SCRIPT_OF[code]
        assert kinds(cues(text, stated_language=code)) == []
        assert kinds(cues("வணக்கம்", stated_language=code)) == ["language-mismatch"]


def test_cues_that_all_ended_in_marks_can_lose_them():
    lines = ["".join(chr(0x4E00 + 20 * i + n) for n in range(15)) for i in range(16)]
    assert kinds(cues(f"{lines[0]}。", *lines[1:])) == []
    assert kinds(cues(*(f"{line}。" for line in lines[:8]), *lines[8:])) == ["punctuation-lost"]


@pytest.mark.parametrize(
    "phrase",
    [
        "Sottotitoli a cura di QTSS",
        "Altyazı M.K.",
        "İzlediğiniz için teşekkür ederim.",
        "Titulky vytvořil JohnyX.",
        "SWR 2020",
        "Субтитры создавал DimaTorzok",
        "チャンネル登録をお願いします。",
    ],
)
def test_a_stock_phrase_is_found_and_spans_no_more_than_its_cue(phrase):
    run = cues(" One.", f" {phrase}", " Two.")
    (found,) = wb.inspect(run)
    assert (found.kind, run.text[found.character :][: found.length]) == ("stock-phrase", phrase)


@pytest.mark.parametrize(
    "text",
    [
        "Она включила субтитры и села.",
        "Le sous-titrage en direct est difficile.",
        "Sie ging zum ZDF 2019 zurück.",
        "Gracias por ver a mi madre.",
    ],
)
def test_talk_about_subtitles_is_no_stock_phrase(text):
    assert kinds(transcript(text)) == []


def test_a_reference_excuses_only_what_it_has_itself():
    said = "No, no, no, no, no, no, no, no. Thanks for watching."

    def found(text):
        return {f.kind for f in wb.inspect(transcript(text), reference=said)}

    assert "loop" not in found(said.replace("no,", "know,"))
    assert "loop" in found(f"{said} " + "I am going home. " * 4)
    assert "stock-phrase" not in found(said)
    assert "stock-phrase" in found(f"{said} Subtitles by Ann.")


def test_a_prompt_that_is_also_spoken_is_no_echo():
    prompt = "The ferry leaves the harbour at seven, and it never waits for anyone. We moved the "
    prompt += "meeting to the small room on the second floor."
    run = emulated(wb.bundled("one-talker"), initial_prompt=prompt, listen=True)
    assert "never waits" in run.text and kinds(run) == []
    (unheard,) = wb.inspect(replace(run, hearing=None))
    assert (unheard.kind, unheard.harms_text) == ("prompt-echo", False)


def test_a_run_of_like_findings_is_one_line():
    lines = [text for n in range(6) for text in (f" Part {n * n} ends.", " Thanks for watching!")]
    found = wb.inspect(cues(*lines))
    (line,) = folded(found, found.run)
    assert (len(found), line.seconds, line.until, line.last_segment) == (6, 4, 48, 11)
    assert line.message.endswith("at 0:12, 0:20, 0:28 and so on up to 0:48 (the last in cue 12).")


def test_loops_on_different_words_keep_their_own_lines():
    found = wb.inspect(cues(" and" * 9, " Well.", " but" * 9, " Well.", " so" * 9))
    assert len(folded(found, found.run)) == 3
