import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.analysis.findings import characters_of, clock, located
from workbench.traces import Segment


def cues(*texts):
    return wb.Trace(tuple(Segment(10 * i, 10 * i + 8, text) for i, text in enumerate(texts)))


def test_a_loop_has_its_three_spans_and_keeps_its_released_details():
    run = cues(" Good morning.", *[" and"] * 9, " Goodbye.")
    (loop,) = wb.inspect(run)
    told = loop.to_dict()
    assert (told["seconds"], told["until"], told["segment"], told["last_segment"]) == (10, 98, 1, 9)
    assert run.text[slice(*characters_of(loop))] == " ".join(["and"] * 9)
    assert (loop.details["end"], loop.details["length"]) == (14 + 35, 35)
    assert loop.message == "From 0:10 to 1:38 (cues 2 to 10), “and” repeats 9 times."


def test_an_untimed_text_has_characters_and_no_seconds():
    (loop,) = wb.inspect(wb.Trace((Segment(None, None, "So. " + "and " * 9),)))
    assert (loop.seconds, loop.until, loop.character) == (None, None, 4)
    assert loop.message.startswith("From character 4, ")


def test_the_times_of_words_are_used_where_a_transcript_has_them():
    words = ((0.0, 1.0, " So"), (1.0, 2.0, " so"), (7.0, 8.0, " long"))
    run = wb.Trace((Segment(0, 9, " So so long", words=words),))
    found = located(run, "kind", "this.", characters=(3, 5))
    assert (found.seconds, found.until) == (1, 2)


@pytest.mark.parametrize(
    ("character", "seconds", "opening"),
    [
        (4, (8, 10), "From 0:08 to 0:10 (after cue 1)"),
        (4, (9, 14), "From 0:09 to 0:14 (cue 2)"),
        (0, (0, 0), "At 0:00 (before cue 1)"),
    ],
)
def test_missing_text_is_placed_by_its_time(character, seconds, opening):
    place = character, character
    found = located(cues(" One.", " Two."), "kind", "this.", characters=place, seconds=seconds)
    assert found.message == f"{opening}, this."


def test_a_plain_text_that_was_heard_has_times_and_no_cues():
    run = wb.Trace((Segment(None, None, "One. Two."),))
    found = located(run, "kind", "this.", characters=(5, 9), seconds=(3, 9))
    assert found.message == "From 0:03 to 0:09, this."


def test_a_gap_between_cues_touches_none():
    found = located(cues(" One.", " Two."), "kind", "this.", seconds=(8.5, 9.5))
    assert (found.segment, found.message) == (None, "From 0:08.5 to 0:09.5, this.")


@given(
    st.lists(st.from_regex(r" ?[ab好]{1,4} ?", fullmatch=True), min_size=1, max_size=6), st.data()
)
def test_each_span_leads_back_to_the_others(texts, data):
    run = cues(*texts)
    first = data.draw(st.integers(0, len(texts) - 1))
    last = data.draw(st.integers(first, len(texts) - 1))
    found = located(run, "kind", "this.", segments=(first, last))
    assert run.text[slice(*characters_of(found))] == "".join(texts[first : last + 1]).strip()
    assert located(run, "kind", "this.", characters=characters_of(found)) == found
    by_time = located(run, "kind", "this.", seconds=(found.seconds, found.until))
    assert (by_time.segment, by_time.last_segment) == (first, last)


@pytest.mark.parametrize(
    ("seconds", "shown"), [(59.96, "1:00"), (3599.94, "59:59.9"), (3600.04, "1:00:00")]
)
def test_a_time_is_rounded_as_a_whole(seconds, shown):
    assert clock(seconds, tenths=True) == shown
