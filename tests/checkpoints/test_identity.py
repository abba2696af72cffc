"""Which weights are one model's: in any format, and not after an adapter is merged in."""

import ctypes
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import workbench as wb
from tests.material import emulated
from workbench.audio import read_audio
from workbench.backends.setup import model_info
from workbench.checkpoints import ggml_format, open_checkpoint
from workbench.traces.values import _QUANTISED_PEAKS


@pytest.fixture(scope="module")
def base_and_merged(tmp_path_factory):
    """A rank-4 update of 1 % to one matrix, which is less than any real adapter changes."""
    folder, source = tmp_path_factory.mktemp("merged"), open_checkpoint("tiny")
    weights = load_file(source.folder / "model.safetensors")
    matrix = weights["model.decoder.layers.1.self_attn.v_proj.weight"]
    random = torch.Generator().manual_seed(0)
    update = torch.randn(384, 4, generator=random) @ torch.randn(4, 384, generator=random)
    matrix += 0.01 * matrix.std() * update / update.std()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_bytes((source.folder / "config.json").read_bytes())
    return model_info("tiny", source), model_info(str(folder), open_checkpoint(folder))


def test_a_merged_lora_is_not_its_base(base_and_merged):
    base, merged = base_and_merged
    assert merged.same_as(base) is False and merged.fingerprint != base.fingerprint
    assert merged.same_as(merged) and base.same_as(base)


def test_a_released_fingerprint_is_still_that_of_its_model(base_and_merged):
    base, _ = base_and_merged
    released = replace(base, fingerprint="8e4777b882a33fc5", sketch=None)
    assert released.same_as(base) and base.same_as(released)
    assert replace(released, fingerprint="0" * 16).same_as(base) is False


def test_a_damaged_sketch_proves_nothing(base_and_merged):
    base, _ = base_and_merged
    assert replace(base, sketch="~AAAAA").same_as(base) is None


@settings(max_examples=30, deadline=None)
@given(st.sampled_from([2, 3, 6, 7, 8]), st.integers(0, 10_000), st.floats(0.002, 1))
def test_ggml_keeps_the_peak_of_a_row_within_the_tolerance(kind, seed, spread):
    library, (name, block) = (
        ctypes.CDLL(find_spec("_pywhispercpp").origin),
        ggml_format._TYPES[kind],
    )
    row = np.random.default_rng(seed).normal(0, spread, 384).astype(np.float16).astype(np.float32)
    blocks = np.zeros(12, block)
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (row, blocks))
    library[f"quantize_row_{name}_ref"](*pointers, ctypes.c_int64(384))
    kept = float(np.float16(np.abs(ggml_format._dequantised(blocks)).max()))
    assert np.isclose(kept, np.abs(row).max(), rtol=_QUANTISED_PEAKS, atol=1e-5)


def test_explain_runs_a_merged_lora_on_its_own_weights(base_and_merged):
    audio = read_audio(wb.bundled("one-talker")).samples[:40_000]
    bad, good = emulated(audio, max_new_tokens=3), emulated(audio, model=base_and_merged[1].name)
    why = wb.explain(bad, good, copies=1)
    assert why.cause == ("max_new_tokens",) and "other weights" in " ".join(why.summary)
