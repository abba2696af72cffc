import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.text.repeats import find_repeats, may_repeat
from workbench.text.scripts import script_of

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
