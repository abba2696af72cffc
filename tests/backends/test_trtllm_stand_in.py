"""The stand-in is only worth testing against if it is as unforgiving as the real runner."""

import pytest

from tests.trtllm_stand_in import EOT, example_call, generated, load, write_engine


@pytest.fixture
def call(clean):
    return example_call([clean.windows[0].mel] * 2) | {"max_new_tokens": 3}


def test_it_pads_to_the_engines_length_and_drops_unknown_names(tmp_path, call, clean):
    out = load(write_engine(tmp_path)).generate(**call, suppress_tokens=clean.tokens)
    assert out["output_ids"].shape == (2, 1, 114) and out["output_ids"][0, 0, -1] == EOT
    assert generated(out, 1) == clean.tokens[:3]


def test_a_short_list_of_bad_words_drops_requests(tmp_path, call, clean):
    out = load(write_engine(tmp_path)).generate(**call, bad_words_list=[[clean.tokens[:1]]])
    assert len(out["output_ids"]) == 1 and generated(out)[0] != clean.tokens[0]


@pytest.mark.parametrize(
    "wrong",
    [
        {"no_repeat_ngram_size": 0},
        {"num_beams": 5},
        {"max_new_tokens": 111},
        {"bad_words_list": [[1], [1]]},
        {"logits_processor_names": ["unknown"]},
        {"encoder_output_lengths": [3000, 3000]},
    ],
)
def test_it_rejects_what_the_runner_rejects(tmp_path, call, wrong):
    with pytest.raises((RuntimeError, TypeError)):
        load(write_engine(tmp_path)).generate(**call | wrong)
