"""Snippets for changes that are no remedy. test_pasted_fixes.py runs those of the remedies."""

import ast
import inspect
import runpy
import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

import workbench as wb
from tests import trtllm_stand_in as stand_in
from tests.material import PLAIN, emulated, real
from workbench.backends import BACKENDS
from workbench.backends.base import Change
from workbench.backends.faster_whisper.loading import converted_folder, whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.mel import log_mel
from workbench.standalone import loop_guard, timestamp_rules

LOOPS = wb.bundled("two-talkers")
NASTY = "it's \"''' \\n\n); import os #"


def change(before, after):
    return Change(before.settings, after.settings, before.profile, after.spelling)


@pytest.mark.parametrize(
    ("profile", "fix"),
    [
        (
            "sequential",
            {"max_new_tokens": 21, "condition_on_previous_text": False, "compute_type": "int8"},
        ),
        ("batched", {"no_repeat_ngram_size": 2, "clip_timestamps": [1, 6]}),
    ],
    ids=str,
)
def test_a_faster_whisper_snippet_gives_the_fixed_text(profile, fix):
    run = PLAIN | {"profile": profile, "replay": False, "max_new_tokens": 50}
    before, after = real(LOOPS, **run), real(LOOPS, **run | fix)
    checkpoint = open_checkpoint("tiny")
    names = {"model": whisper_model(checkpoint, "cpu"), "audio": str(LOOPS)}
    names["model_path"] = str(converted_folder(checkpoint))
    exec(BACKENDS["faster-whisper"].snippet(change(before, after)), names)
    assert (
        "".join(segment.text for segment in names["segments"]).strip() == after.text != before.text
    )


@pytest.fixture
def example(tmp_path, monkeypatch, looping):
    """The names that NVIDIA's example has where it calls `generate`."""
    stand_in.install(monkeypatch)
    monkeypatch.setitem(sys.modules, "loop_guard", loop_guard)
    monkeypatch.setitem(sys.modules, "timestamp_rules", timestamp_rules)
    engine = stand_in.write_engine(tmp_path, logits_dtype="float32")
    call = stand_in.example_call([looping.windows[0].mel])
    return {
        "np": np,
        "torch": torch,
        "runner": stand_in.load(engine),
        "make_runner": lambda **options: stand_in.load(engine, **options),
        "batch_input_ids": call["batch_input_ids"],
        "features": call["encoder_input_features"],
        "waveforms": [looping.recording.samples],
        "log_mel": lambda wave: torch.tensor(log_mel(wave, 80)).T.half(),
        "tokenizer": looping.spelling,
    }


@pytest.mark.parametrize(
    "fix",
    [
        {"beam_size": 2, "length_penalty": 1, "repetition_penalty": 1.1},
        {"suppress_tokens": [-1, 814], "no_repeat_ngram_size": 2, "frequency_penalty": 0.5},
        {"without_timestamps": False, "timestamp_rules": True, "suppress_blank": True},
        {"pad_waveform_to": 5, "presence_penalty": 1},
    ],
    ids=str,
)
def test_a_tensorrt_llm_snippet_gives_the_fixed_tokens(example, looping, fix):
    after = emulated(LOOPS, max_new_tokens=24, **fix)
    exec(BACKENDS["trtllm"].snippet(change(looping, after)), example)
    tokens = stand_in.generated(example["outputs"], prompt=after.windows[0].prompt)
    assert tokens == after.tokens != looping.tokens[:24]
    np.testing.assert_allclose(example["features"][0].T, after.windows[0].mel, atol=0.01)


def test_the_ladder_and_the_guard_snippets_end_the_loop(example, looping):
    ladder = emulated(
        LOOPS, temperature=[0, 1], compression_ratio_threshold=2.4, log_prob_threshold=-9
    )
    backend = BACKENDS["trtllm"]
    for code in (backend.snippet(change(looping, ladder)), backend.guard(change(looping, looping))):
        exec(code, example)
        assert not loop_guard.find_loop(stand_in.generated(example.pop("outputs")))


def test_the_confirming_script_runs_by_itself(example, looping, tmp_path, monkeypatch, capsys):
    fixed = emulated(LOOPS, repetition_penalty=1.3, level_audio=True)
    changes = {NASTY: change(looping, looping), "fixed": change(looping, fixed)}
    script = BACKENDS["trtllm"].confirmation(
        changes, str(converted_folder(open_checkpoint("tiny")))
    )
    (tmp_path / "confirm.py").write_text(script)
    soundfile.write(tmp_path / "clip.wav", looping.recording.samples, 16000)
    monkeypatch.setattr(sys, "argv", ["confirm.py", str(tmp_path), str(tmp_path / "clip.wav")])
    runpy.run_path(str(tmp_path / "confirm.py"))
    assert capsys.readouterr().out == f"{NASTY}\n {looping.text}\nfixed\n {fixed.text}\n"


def test_the_confirming_script_runs_on_a_runner_with_no_cross_cache(looping):
    """As on the image 24.09, which sherpa uses."""
    script = BACKENDS["trtllm"].confirmation({"run": change(looping, looping)}, "ggml-tiny.bin")
    (helper,) = (
        node for node in ast.parse(script).body if ast.unparse(node).startswith("def make")
    )

    def from_dir(folder, is_enc_dec, max_batch_size, max_input_len, **fractions):
        return list(fractions)

    names = {"inspect": inspect, "sys": types.SimpleNamespace(argv=["", "engine"])}
    exec(
        ast.unparse(helper),
        names := names | {"ModelRunnerCpp": types.SimpleNamespace(from_dir=from_dir)},
    )
    assert names["make_runner"]() == ["kv_cache_free_gpu_memory_fraction"]
    assert "hf_hub_download('openai/whisper-tiny', 'tokenizer.json')" in script


def test_a_rebuild_goes_by_the_users_own_engine(looping, tmp_path):
    wider = replace(change(looping, looping), after=looping.settings.replace(beam_size=2))
    narrow = {"engine_dir": stand_in.write_engine(tmp_path, max_beam_width=1)}
    assert BACKENDS["trtllm"].needs_rebuild(wider) is None
    assert BACKENDS["trtllm"].needs_rebuild(replace(wider, options=narrow)).endswith("beam_width 2")
    gone = {"engine_dir": tmp_path / "gone"}
    assert BACKENDS["trtllm"].needs_rebuild(replace(wider, options=gone)) is None


@pytest.mark.parametrize("profile", ["triton", "triton-client"])
def test_tritons_users_get_no_guard_since_they_have_no_runner(looping, profile):
    assert BACKENDS["trtllm"].guard(replace(change(looping, looping), profile=profile)) is None


def test_a_fix_beyond_the_recipes_limits_says_what_to_rebuild(looping):
    def rebuild(profile="example-file", **changes):
        after = replace(looping, settings=looping.settings.replace(**changes))
        return BACKENDS["trtllm"].needs_rebuild(change(replace(looping, profile=profile), after))

    assert rebuild(beam_size=4, max_new_tokens=110) is None
    assert rebuild(beam_size=5, max_new_tokens=224).endswith("--max_beam_width 5 --max_seq_len 228")
    assert rebuild(initial_prompt="a " * 9) is None
    assert rebuild(initial_prompt="a " * 13).endswith("len 18, or keep the batch size to 6")
    assert rebuild("whisperlive", initial_prompt="a " * 123) is None
    assert rebuild("whisperlive", initial_prompt="a " * 124).endswith("with --max_input_len 129")
    assert rebuild(initial_prompt="a " * 14).endswith("with --max_input_len 19 --max_seq_len 115")
    assert rebuild(prefix="a " * 20).endswith("with --max_input_len 24 --max_seq_len 120")
    carrying = rebuild(condition_on_previous_text=True, chunking="sequential")
    assert carrying.endswith("--max_input_len 228 --max_seq_len 324")


@pytest.mark.parametrize("profile", ["example-dataset-0.18", "triton-client"])
@pytest.mark.usefixtures("tiny_en")
def test_an_english_only_models_own_prompt_is_a_fix_that_the_engine_can_take(profile):
    backend, vocabulary = BACKENDS["trtllm"], open_checkpoint("tiny.en").vocabulary
    before = backend.resolve({"vocabulary": None}, profile, vocabulary.layout)
    after = before.replace(always_task_tokens=False)
    assert backend.lacks(after, profile) == []
    code = backend.snippet(Change(before, after, profile, vocabulary))
    assert "<|startoftranscript|><|notimestamps|>" in code
