from hypothesis import given
from hypothesis import strategies as st

from workbench.text.words import gaps, matches, spoken_words, words_of

KEYS = st.lists(st.sampled_from("abcde"), max_size=30)


@given(KEYS, KEYS)
def test_filling_each_gap_turns_one_text_into_the_other(a, b):
    mended = list(a)
    for gap in reversed(gaps(a, b)):
        mended[gap.a.start : gap.a.stop] = b[gap.b.start : gap.b.stop]
    assert mended == b


@given(KEYS, KEYS)
def test_matches_are_equal_and_in_order(a, b):
    reached = (0, 0)
    for i, j, length in matches(a, b):
        assert a[i : i + length] == b[j : j + length] and i >= reached[0] and j >= reached[1]
        reached = (i + length, j + length)


def test_case_marks_and_chinese_script_make_no_other_word():
    assert [w.key for w in words_of("Hello, 貨物!")] == [w.key for w in words_of("hello 货 物")]


def test_a_number_sounds_the_same_in_digits():
    digits, spelled = (spoken_words(text) for text in ("At 7, or 90.", "at seven or Ninety"))
    assert [w.key for w in digits] == [w.key for w in spelled]
