import re
import unicodedata

import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.material import transcript
from workbench.errors import InputError
from workbench.text.scoring import Errors, error_counts
from workbench.text.words import words_of

WORDS = (
    "the cause of colour kinda dunno Mr. Dr smith won't it's he'd been got gone one ones two "
    "twenty first hundred thousand million and a half point five oh double dollars cents per "
    "cent percent minus um hmm, $5 3.5 1,000 21st 1960s (aside) [noise] ( ) < > café I'm 's ' "
    "well-known No, yes. why? - % o'clock st rd th s 7 é \" i ma gonna"
)
sentences = st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join)


@pytest.fixture(scope="module")
def whispers():
    from whisper.normalizers import EnglishTextNormalizer

    def normalised(text):
        """Whisper's own can leave a mark as the last word, and splits a number from its %."""
        words = normalise(re.sub(r"(?<=\d) %", "%", text)).split()
        return " ".join(word for word in words if word.strip(".%$"))

    normalise = EnglishTextNormalizer()
    return normalised


@settings(max_examples=500, derandomize=True, deadline=None)
@given(reference=sentences, hypothesis=sentences)
def test_english_equals_whispers_normaliser_and_jiwer(whispers, reference, hypothesis):
    ours = error_counts(reference, hypothesis, "en")
    said, written = whispers(reference), whispers(hypothesis)
    if not said:
        assert (ours.rate, ours.insertions) == (None, len(written.split()))
        return
    theirs = jiwer.process_words(said, written)
    assert ours.rate == pytest.approx(theirs.wer)
    assert (ours.substitutions, ours.deletions, ours.insertions) == (
        theirs.substitutions,
        theirs.deletions,
        theirs.insertions,
    )


@pytest.mark.parametrize("language", ["zh", None])
def test_chinese_counts_characters_and_folds_only_on_request(language):
    pair = ("广州市 房地产", "廣州市,房地產啊。", language)
    assert error_counts(*pair) == Errors(2, 0, 1, 6, "character")
    assert error_counts(*pair, fold_chinese=True) == Errors(0, 0, 1, 6, "character")


def test_vowel_signs_count():
    assert error_counts("किताब", "कुतुब", "hi") == Errors(1, 0, 0, 1, "word")
    assert error_counts("ดี", "ดู", "th") == Errors(1, 0, 0, 2, "character")


def test_counts_add_up_within_one_unit():
    chinese = error_counts("你好", "你")
    assert sum([chinese, chinese], Errors()) == Errors(0, 2, 0, 4, "character")
    with pytest.raises(InputError, match="cannot be added"):
        chinese + error_counts("hello", "yellow")


TYPED = [
    ("en", "It's fine... we don't mind -5 degrees, and they'll say \"well-known\"..."),
    (None, "I'm sure... it's 1.5 mg"),
    ("fr", "L'hôtel... c'est -3 aujourd'hui"),
    ("uk", "П'ять м'ячів"),
    ("he", "שלום לכולם"),
    ("zh", '他说"气温-5度"...对吧'),
]
SET = {"'": "'’ʼ´", '"': '"“”', "-": "-‑−", "...": ["...", "…"], " ": " \xa0\u2009"}
UNSEEN = ["", "", *"\xad\u200b\u200e\u200f\u202b\u202c\u2060\ufeff\ufe0f"]


@settings(max_examples=150)
@given(st.sampled_from(TYPED), st.randoms())
def test_how_a_text_is_set_makes_no_error_and_no_difference(typed, random):
    language, text = typed
    pieces = re.findall(r"\.\.\.|.", text)
    printed = "".join(random.choice(SET.get(p, [p])) + random.choice(UNSEEN) for p in pieces)
    assert error_counts(printed, text, language) == error_counts(text, text, language)
    assert error_counts(text, printed, language).total == 0
    assert [word.key for word in words_of(printed)] == [word.key for word in words_of(text)]


@pytest.mark.parametrize("frame", ["Take {} of it.", "Nimm dafür {} davon.", "服用{}毫克"])
@pytest.mark.parametrize(
    ("one", "other"),
    [("1.5", "15"), ("1,5", "15"), ("$4.50", "$450"), ("-5", "5"), ("−5", "5"), ("1/2", "12")],
)
def test_a_numbers_marks_make_another_word(frame, one, other):
    a, b = frame.format(one), frame.format(other)
    assert error_counts(a, b).total > 0
    assert [d.kind for d in wb.compare(transcript(a), transcript(b)).differences] == ["changed"]


@pytest.mark.parametrize(
    ("one", "other"),
    [("1,000", "1000"), ("5 %", "5%"), ("-5", "minus five"), ("3–4", "3-4"), ("…5", "5")],
)
def test_one_number_can_be_written_in_two_ways(one, other):
    a, b = (f"It is {number} now." for number in (one, other))
    assert error_counts(a, b).total == 0
    assert [d.kind for d in wb.compare(transcript(a), transcript(b)).differences] == ["cosmetic"]


def test_a_currency_counts_behind_its_number_too():
    assert error_counts("It is 5 € now.", "It is five euros now.", "en").total == 0
    compared = wb.compare(transcript("It is 5 € now."), transcript("It is 5 $ now."))
    assert [d.kind for d in compared.differences] == ["changed"]


@pytest.mark.parametrize("text", ["The café has twenty seats.", "がっこうへ行く", "내일 배는"])
def test_accents_that_are_stored_apart_change_nothing(text):
    apart = unicodedata.normalize("NFD", text)
    assert error_counts(apart, text + " 20") == error_counts(text, text + " 20")
    assert [word.key for word in words_of(apart)] == [word.key for word in words_of(text)]


def test_a_loop_of_digits_too_long_for_an_int_is_scored():
    assert error_counts("It cost 1,000.", "It cost 1" + ",000" * 2000).total > 0
