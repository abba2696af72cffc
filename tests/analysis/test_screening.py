import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.analysis.repeats import find_repeats
from workbench.analysis.screening import loops_in, script_of

pieces = st.sampled_from(
    ["no, ", "No ", "欸", "a", ". ", "-", "the last day ", "12", "ก็", " ", "İ"]
)
runs = st.builds(
    lambda unit, n: "".join(unit) * n, st.lists(pieces, max_size=4), st.integers(1, 22)
)


@given(st.lists(st.lists(runs, max_size=3).map("".join), max_size=6))
def test_screening_finds_exactly_what_the_full_search_does(texts):
    assert loops_in(texts) == {text: found[0] for text in texts if (found := find_repeats(text))}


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
