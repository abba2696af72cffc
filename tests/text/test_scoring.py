import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import InputError
from workbench.text.scoring import Errors, error_counts

WORDS = (
    "the cause of colour kinda dunno Mr. Dr smith won't it's he'd been got gone one ones two "
    "twenty first hundred thousand million and a half point five oh double dollars cents per "
    "cent percent minus um hmm, $5 3.5 1,000 21st 1960s (aside) [noise] ( ) < > café I'm 's ' "
    "well-known No, yes. why? ... - % o'clock st rd th s 7 é ’ \" i ma gonna"
)
sentences = st.lists(st.sampled_from(WORDS.split()), max_size=12).map(" ".join)


@pytest.fixture(scope="module")
def whispers():
    from whisper.normalizers import EnglishTextNormalizer

    return EnglishTextNormalizer()


@settings(max_examples=500, derandomize=True, deadline=None)
@given(reference=sentences, hypothesis=sentences)
def test_english_equals_whispers_normaliser_and_jiwer(whispers, reference, hypothesis):
    ours = error_counts(reference, hypothesis, "en")
    said, written = whispers(reference).strip(), whispers(hypothesis).strip()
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
