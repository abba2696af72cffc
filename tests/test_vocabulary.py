import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.checkpoints import open_checkpoint
from workbench.languages import CODES
from workbench.vocabulary import ENGLISH, MULTILINGUAL, V3


@pytest.fixture(scope="module")
def vocabulary():
    return open_checkpoint("tiny").vocabulary


@pytest.mark.parametrize(
    ("layout", "ids"),
    [
        (ENGLISH, (50256, 50259, 50358, 50362, 51864)),
        (MULTILINGUAL, (50257, 50260, 50359, 50363, 51865)),
        (V3, (50257, 50260, 50360, 50364, 51866)),
    ],
)
def test_special_ids_are_those_of_each_family(layout, ids):
    assert (
        layout.eot,
        layout.language("zh"),
        layout.transcribe,
        layout.no_timestamps,
        layout.size,
    ) == ids


def test_every_language_has_the_tokenizers_id(vocabulary):
    for code in CODES[:99]:
        assert vocabulary.layout.language(code) == vocabulary.tokenizer.token_to_id(f"<|{code}|>")
    with pytest.raises(wb.InputError, match="large-v3"):
        vocabulary.layout.language("yue")


def test_the_non_speech_ids_are_the_models_own_list(vocabulary):
    listed = open_checkpoint("tiny").config["suppress_tokens"]
    assert set(vocabulary.non_speech) == {*listed, 50358, 50359}
    assert len(vocabulary.non_speech) == 88


@given(st.lists(st.integers(0, 50256), max_size=12))
def test_decoding_equals_the_tokenizers(vocabulary, tokens):
    assert vocabulary.decode(tokens) == vocabulary.tokenizer.decode(tokens)
    assert all(label and label.isprintable() for label in vocabulary.labels(tokens))


def test_a_token_that_is_part_of_a_character_shows_the_character(vocabulary):
    assert vocabulary.labels(vocabulary.encode("川彈 a\n")) == [
        "川",
        "彈‹e5 bd›",
        "彈‹88›",
        "␣a",
        "\\n",
    ]


def test_another_vocabulary_shifts_the_prompt():
    tiny, prompt = (
        open_checkpoint("tiny"),
        "<|startoftranscript|><|zh|><|transcribe|><|notimestamps|>",
    )
    assert tiny.vocabulary.encode(prompt) == [50258, 50260, 50359, 50363]
    assert tiny.vocabulary_named("openai/whisper-large-v3").encode(prompt) == [
        50258,
        50260,
        50360,
        50364,
    ]
    assert tiny.vocabulary_named("tiny.en").encode("欸") == [162, 105, 116]
