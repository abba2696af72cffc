from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated, shared, transcript


def test_the_first_difference_of_the_report_is_harmless_and_a_later_one_is_not():
    result = wb.compare(shared("cases/loop-trtllm.txt"), shared("cases/loop-faster-whisper.txt"))
    assert result.to_dict()["first_difference"] == {"character": 30, "step": None}
    assert [(p.a.start, p.role) for p in result.partings] == [
        (30, "harmless"),
        (44, "harmless"),
        (86, "leads-to-loop"),
    ]


def test_two_traces_show_their_settings_and_both_sides_candidates(looping, recovered):
    result = wb.compare(looping, recovered)
    active = {d.name for d in result.settings if not d.inert}
    assert {
        "suppress_tokens",
        "max_new_tokens",
        "temperature",
    } <= active and "padding" not in active
    step = result.first_step
    assert (
        looping.tokens[:step] == recovered.tokens[:step]
        and looping.tokens[step] != recovered.tokens[step]
    )
    for run, side in ((looping, result.deciding.a), (recovered, result.deciding.b)):
        (chosen,) = [candidate for candidate in side.candidates if candidate.chosen]
        assert chosen.token == run.windows[0].attempt.chosen(50257)[side.place.step]
    assert wb.compare(recovered, looping).deciding.b.loops


def test_the_rule_that_changed_the_winner_is_named():
    bare, suppressed = (emulated(wb.bundled("noise"), suppress_tokens=ids) for ids in ([], [-1]))
    first = wb.compare(bare, suppressed).partings[0]
    assert (first.a.overruled_by, first.b.overruled_by) == (None, "suppress_tokens")


def test_equal_runs_have_no_difference_and_other_audio_is_pointed_out(clean, looping):
    same = wb.compare(clean, clean)
    assert (same.to_dict()["first_difference"], same.partings, same.settings, same.caveats) == (
        None,
        (),
        (),
        (),
    )
    assert "different audio: one-talker.flac" in wb.compare(clean, looping).caveats[0]


@given(st.text("ab 欸好,", max_size=30), st.text("ab 欸好,", max_size=30))
def test_swapping_in_every_parting_turns_one_text_into_the_other(one, two):
    result = wb.compare(transcript(one), transcript(two))
    text = result.a.text
    for parting in reversed(result.partings):
        text = text[: parting.a.start] + parting.b.text + text[parting.a.end :]
    assert text == result.b.text


def test_words_that_open_alike_are_shown_at_the_token_where_they_part(looping):
    step = looping.tokens.index(looping.spelling.encode(" aggress")[0]) + 1
    first = wb.compare(looping, wb.branch(looping, step, force="or")).partings[0]
    assert first.a.text.startswith("aggress") and first.a.place.step == first.b.place.step == step
    assert [c.label for c in first.b.candidates if c.chosen] == ["or"]


def test_a_timestamp_that_differs_before_any_word_is_the_parting():
    timed = {"backend": "vllm", "language": "en", "without_timestamps": False}
    run = emulated(wb.bundled("one-talker"), **timed, timestamp_rules=True)
    first = run.spelling.layout.first_timestamp
    step = next(step for step, token in enumerate(run.tokens) if step and token >= first)
    other = wb.branch(run, step, force=run.tokens[step] + 150)
    result = wb.compare(run, other)
    parting = result.partings[0]
    assert parting.a.place.step == parting.b.place.step == step == result.first_step
    chosen = [c.token for side in (parting.a, parting.b) for c in side.candidates if c.chosen]
    assert chosen == [run.tokens[step], run.tokens[step] + 150]
    assert "first part at a timestamp" in result.verdict[-1]
