import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import PLAIN, emulated, kinds, manifest, real, shared, transcript
from workbench.analysis.positions import spelled
from workbench.analysis.signals import SIGNALS, attempt_signals, repetition
from workbench.analysis.symptoms.loop import token_loops
from workbench.audio import read_audio
from workbench.text.repeats import find_repeats


def test_the_reported_loop_is_found_in_its_text_alone():
    (loop,) = wb.inspect(shared("cases/loop-trtllm.txt"))
    assert (loop.kind, loop.character, loop.step) == ("loop", 86, None)
    assert (loop.details["unit"], loop.details["period"], loop.details["count"]) == ("欸", 1, 30)
    assert wb.inspect(shared("cases/loop-faster-whisper.txt")) == []


@pytest.mark.parametrize(
    "text",
    [
        "no, no, no",
        "No, no, no, no, no! It was very, very, very cold.",
        "對對對",
        "对对对对对，好的好的好的",
        "Thank you. Thank you. Thank you.",
        "It costs 1000000000000 dollars, or 1,000,000,000,000,000.",
        "Nooooooooooo........ hahahaha",
        "Call 555 555 5555.",
        "",
    ],
)
def test_what_people_really_say_is_no_loop(text):
    assert kinds(transcript(text)) == []


def test_no_reference_transcript_has_a_loop():
    assert [row["path"] for row in manifest() if kinds(transcript(row["text"]))] == []


@pytest.mark.parametrize(
    ("text", "start", "unit", "count"),
    [
        ("In the past, " + "the last day, " * 5 + "the la", 13, "the last day,", 5),
        ("So. " + "Thank you. thank you, " * 3, 4, "Thank you.", 6),
        ("好" + "水 " * 9, 1, "水", 9),
        ("前面" + "對對對就是這樣" * 4, 2, "對對對就是這樣", 4),
        ("Well " + "|" * 40, 5, "|", 40),
        ("ha" * 20, 0, "ha", 20),
        ("a " + "I " * 30, 2, "I", 30),
        ("at 7" + ".0" * 30, 5, "0.", 30),
        ("ก่อน" + "ขอบคุณครับ" * 9, 4, "ขอบคุณครับ", 9),
    ],
)
def test_a_loop_has_its_onset_unit_and_count(text, start, unit, count):
    (run,) = find_repeats(text)
    assert (run.start, run.unit, run.count) == (start, unit, count)


@given(
    st.lists(st.sampled_from("天地玄黃宇宙洪荒"), min_size=1, max_size=8, unique=True),
    st.integers(8, 40),
    st.text("甲乙丙", max_size=5),
)
def test_any_unit_repeated_enough_is_found_where_it_begins(unit, count, lead):
    (run,) = find_repeats(lead + "".join(unit) * count + "完")
    assert (run.start, run.unit, run.count) == (len(lead), "".join(unit), count)


@given(st.lists(st.integers(0, 2), max_size=25))
def test_the_repetition_signal_equals_its_definition(tokens):
    periods, counts = repetition(tokens, eot=9)
    for end in range(1, len(tokens) + 1):
        best = (0, 0)
        for period in range(1, end // 2 + 1):
            run = 0
            while run < end - period and tokens[end - 1 - run] == tokens[end - 1 - run - period]:
                run += 1
            if run >= period and run > best[1]:
                best = (period, run)
        assert (periods[end - 1], counts[end - 1]) == (best[0], 1 + best[1] // max(best[0], 1))


@given(st.lists(st.integers(94, 255) | st.just(50364), max_size=12))
def test_every_character_is_traced_to_a_step_even_in_broken_text(clean, tokens):
    text, steps = spelled(tokens, clean.spelling)
    assert text == clean.spelling.decode(tokens)
    assert len(steps) == len(text) and steps == sorted(steps)


def test_loops_of_split_characters_and_of_special_tokens_are_found_by_step(clean):
    vocabulary = clean.spelling
    (loop,) = token_loops(vocabulary.encode("你好" + "彈" * 10), vocabulary)
    assert (loop.onset, loop.period, loop.count, loop.unit) == (1, 2, 10, "彈")
    (loop,) = token_loops([5, *[50362] * 30], vocabulary)
    assert (loop.onset, loop.count, loop.unit) == (1, 30, "<|nospeech|>")


def test_a_real_loop_is_placed_in_text_and_steps(looping):
    loop, cut = wb.inspect(looping)
    assert (loop.kind, cut.kind, cut.step) == ("loop", "truncated", 95)
    assert (
        looping.spelling.decode(looping.tokens[loop.step :]).strip()
        == looping.text[loop.character :]
    )
    assert loop.details["reaches_cap"]


def test_a_loop_is_followed_across_windows():
    phrase = read_audio(wb.bundled("one-talker")).samples[:32000]
    (loop,) = wb.inspect(emulated(np.tile(phrase, 5), chunking="sequential", chunk_length=2))
    assert (loop.kind, loop.window, loop.details["last_window"], loop.details["count"]) == (
        "loop",
        0,
        4,
        5,
    )


def test_clear_speech_and_spoken_repeats_have_no_finding(clean):
    repeats = emulated(wb.bundled("real-repeats"))
    assert "very, very" in repeats.text
    assert kinds(clean) == kinds(repeats) == []


@pytest.mark.parametrize("audio", [wb.bundled("noise"), np.zeros(48000)])
def test_text_over_noise_or_silence_is_reported(audio):
    assert "no-speech" in kinds(emulated(audio))


def test_a_window_dropped_as_silence_is_in_the_trace_and_is_no_finding():
    run = real(wb.bundled("noise"), beam_size=1, log_prob_threshold=-0.01)
    assert (run.text, run.tokens, run.windows[0].kept, kinds(run)) == ("", [], None, [])


def test_a_retry_that_hid_a_loop_is_reported():
    options = PLAIN | {"language": "zh", "temperature": [0, 1], "best_of": 1}
    # What a seed draws differs between machines, and a retry can loop too.
    runs = (real(shared("cases/loops/zh-tail.flac"), seed=seed, **options) for seed in range(8))
    run = next(run for run in runs if "loop" not in kinds(run))
    (retry,) = [finding for finding in wb.inspect(run) if finding.kind == "fallback"]
    assert retry.details["looped"] and retry.details["gates"] == ["compression_ratio_threshold"]
    assert not retry.harms_text


def test_a_prompt_is_an_echo_only_where_it_replaces_the_speech():
    words = "Kubernetes, PostgreSQL, Kubernetes, PostgreSQL, Kubernetes, PostgreSQL,"
    options = {"hotwords": words, "suppress_tokens": [-1], "max_new_tokens": 20}
    assert "prompt-echo" in kinds(emulated(wb.bundled("noise"), **options))
    assert kinds(emulated(wb.bundled("one-talker"), hotwords="the second floor")) == []


def test_speech_depends_on_the_audio_and_attention_moves_forward_but_not_in_a_loop():
    def signals(name):
        run = emulated(wb.bundled(name), audio_dependence=True)
        return attempt_signals(run.windows[0].attempt, run.spelling)

    speech, loop = signals("one-talker"), signals("two-talkers")
    assert speech["audio_dependence"].mean() > 2
    assert abs(loop["audio_dependence"][-20:].mean()) < 0.3
    assert (
        np.corrcoef(speech["attention"][:-2], np.arange(len(speech["attention"]) - 2))[0, 1] > 0.95
    )
    assert speech["eot_rank"][-1] == 1 and set(speech) == set(SIGNALS)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Thanks for watching!", "stock-phrase"),
        ("<|en|> Hi", "special-tokens"),
        ("貨\ufffd物", "garbled"),
    ],
)
def test_inspect_sees_in_a_text_what_triage_does(text, kind):
    rows = wb.triage(pd.DataFrame({"prediction": [text]})).rows
    assert kinds(transcript(text)) == rows["findings"][0].split() == [kind]
