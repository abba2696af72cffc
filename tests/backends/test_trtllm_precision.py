"""TensorRT-LLM's weight-only quantisation, as the reference emulates it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated
from workbench.backends.trtllm.dialect import WeightOnly

LAYER = "decoder.layers.0.fc1.weight"


def test_a_channel_is_scaled_by_its_peak_over_128_and_halves_round_away_from_zero():
    weight = torch.tensor([[128.0, -128.0, 0.5, -2.5, 1.25], [0, 0, 0, 0, 0]])
    assert WeightOnly(8)(LAYER, weight).tolist() == [[127, -128, 1, -3, 1], [0] * 5]
    assert WeightOnly(4)(LAYER, weight / 16)[0].tolist() == [7, -8, 0, 0, 0]


@given(st.integers(0, 1000), st.sampled_from([4, 8]))
def test_no_weight_moves_by_more_than_one_step_of_its_own_channel(seed, bits):
    random = torch.Generator().manual_seed(seed)
    weight = (
        (torch.randn(3, 40, generator=random) * torch.tensor([[0.1], [1], [10]])).half().float()
    )
    step = weight.abs().amax(1, keepdim=True) / 2 ** (bits - 1)
    assert ((WeightOnly(bits)(LAYER, weight) - weight).abs() <= 1.1 * step).all()


@pytest.mark.parametrize("name", ["encoder.conv1.weight", "decoder.embed_tokens.weight"])
def test_only_the_layers_of_a_block_are_quantised(name):
    weight = torch.tensor([[1.0, 0.001]])
    assert WeightOnly(8)(name, weight).equal(weight)


def test_int8_weights_move_the_logits_a_little_and_only_trtllm_emulates_them(clean):
    audio, options = wb.bundled("one-talker"), {"max_new_tokens": 4, "listen": False}
    run = emulated(audio, compute_type="int8_float16", **options)
    assert run.tokens == clean.tokens[:4] and run.settings.compute_type == "int8_float16"
    ours, exact = (r.windows[0].attempt.steps.before.logprob[:4] for r in (run, clean))
    assert 1e-3 < abs(ours - exact).max() < 0.5
    with pytest.raises(wb.InputError, match="needs the real engine"):
        emulated(audio, backend="faster-whisper", emulate=True, compute_type="int8", **options)
