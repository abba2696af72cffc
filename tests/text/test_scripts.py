import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import transcript
from workbench.decoding.merging import words
from workbench.text.repeats import find_repeats, may_repeat
from workbench.text.scoring import error_counts
from workbench.text.scripts import script_of, spaced
from workbench.traces import Segment

pieces = st.sampled_from(
    ["no, ", "No ", "欸", "a", ". ", "-", "the last day ", "12", "ก็", " ", "İ"]
)
runs = st.builds(
    lambda unit, n: "".join(unit) * n, st.lists(pieces, max_size=4), st.integers(1, 22)
)


@given(st.lists(st.lists(runs, max_size=3).map("".join), max_size=6))
def test_screening_keeps_every_text_in_which_the_full_search_finds_a_loop(texts):
    assert may_repeat(texts) >= set(filter(find_repeats, texts))


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("取消佐野的 LOGO", "Chinese or Japanese"),
        ("Ｆähre", "Latin"),
        ("да", "Cyrillic"),
        ("1.", None),
    ],
)
def test_the_script_is_that_of_most_of_the_text(text, script):
    assert script_of(text) == script


@pytest.mark.parametrize("text", ["กขค", "ກຂຄ", "ཀཁག", "ကခဂ", "កខគ", "貨物站", "かなカ"])
def test_every_part_takes_the_same_scripts_to_have_no_spaces(text):
    assert spaced(text) == text
    assert len(words([Segment(0, 1, text)])) == error_counts(text, "").length == 3
    (parting,) = wb.compare(transcript(text), transcript(text[:2])).partings
    assert parting.a.text == text[2]
