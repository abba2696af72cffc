"""The code that drives TensorRT-LLM, against the stand-in and, where there is one, a real GPU."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import workbench as wb
from tests import trtllm_llm_stand_in, trtllm_stand_in
from tests.material import ROOT, emulated, kinds
from tests.trtllm_stand_in import write_engine
from workbench.audio import read_audio
from workbench.backends import BACKENDS
from workbench.backends.base import Change, Route
from workbench.checkpoints import open_checkpoint
from workbench.experiments.fidelity import QUANTISED_TIE, reproduce
from workbench.settings import DECLARATIONS
from workbench.standalone.loop_guard import guarded

TALK = read_audio(wb.bundled("one-talker"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_engine(tmp_path_factory.mktemp("engine"), logits_dtype="float32")


@pytest.fixture
def run(folder, monkeypatch):
    trtllm_stand_in.install(monkeypatch)
    return lambda audio=TALK, **options: emulated(audio, **{"engine_dir": folder} | options)


def test_the_loop_is_measured_on_the_engine(run, looping):
    trace = run(wb.bundled("two-talkers"))
    assert (trace.evidence, trace.emulated, trace.tokens) == ("measured", False, looping.tokens)
    assert (trace.settings.compute_type, trace.model.fingerprint) == ("int8_float16", None)
    steps = trace.windows[0].attempt.steps
    assert "loop" in kinds(trace) and steps.attention is not None
    np.testing.assert_allclose(steps.after.logprob, steps.before.logprob, atol=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.6, "presence_penalty": 1, "frequency_penalty": 2},
        {"no_repeat_ngram_size": 1, "suppress_tokens": [-1, 440], "hotwords": "ferry"},
        {"without_timestamps": False, "timestamp_rules": True, "suppress_blank": True},
        {"language": None, "no_speech_threshold": 0.6, "prefix": "A"},
        {"beam_size": 3, "length_penalty": 1, "repetition_penalty": 1.3, "suppress_blank": True},
        {"temperature": [0, 1.5], "log_prob_threshold": 0, "best_of": 2, "presence_penalty": 1},
        {"profile": "triton"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:vocabulary-mismatch")
def test_each_setting_reaches_the_engine_and_does_what_the_reference_does(run, options, reference):
    trace = run(replay=False, max_new_tokens=16, **options)
    result = reproduce(trace, TALK, reference)
    assert (result.departures, result.mismatch) == ([], None) and result.score_error < 0.01
    assert trace.evidence == ("text-only" if "beam_size" in options else "measured")


def test_sampling_samples_and_follows_its_seed(run):
    texts = [run(temperature=3, seed=s, max_new_tokens=4, replay=False).tokens for s in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_a_release_without_processors_says_so_and_replays(run, monkeypatch, clean):
    trtllm_stand_in.install(monkeypatch, processors=False)
    trace = run(max_new_tokens=5)
    assert (trace.evidence, trace.tokens) == ("replayed", clean.tokens[:5])
    assert any("no way to get its logits" in note for note in trace.notes)
    assert trace.profile == "example-file-0.18"
    with pytest.raises(wb.InputError, match=r"suppress_blank.*takes a logits post-processor"):
        run(suppress_blank=True)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_batch_of_stacked_tensors_as_whisperlive_passes_is_guarded_and_captured(folder, clean):
    runner = trtllm_stand_in.load(folder, trtllm_stand_in.RunnerUpTo018)
    call = trtllm_stand_in.example_call([clean.windows[0].mel] * 2) | {"max_new_tokens": 3}
    call |= {k: torch.stack(call[k]) for k in ("batch_input_ids", "encoder_input_features")}
    call["encoder_output_lengths"] = torch.tensor(call["encoder_output_lengths"])
    with wb.capture(runner, name="tiny", replay=False) as runs:
        guarded(runner.generate)(**call)
    assert [run.tokens for run in runs] == [clean.tokens[:3]] * 2


def test_without_processors_the_language_is_detected_and_the_gates_still_work(run, monkeypatch):
    trtllm_stand_in.install(monkeypatch, processors=False)
    ladder = {"temperature": [0, 0.2], "log_prob_threshold": -0.001, "best_of": 2}
    trace = run(language=None, max_new_tokens=5, replay=False, **ladder)
    first, _ = trace.windows[0].attempts
    assert (trace.language, first.rejected_by) == ("en", ("log_prob_threshold",))
    twin = emulated(TALK, max_new_tokens=5).windows[0].attempt
    assert first.avg_logprob == pytest.approx(twin.avg_logprob, abs=0.01)


@pytest.mark.parametrize("profile", ["example-file-0.18", "whisperlive", "sherpa", "triton-client"])
def test_where_there_is_no_processor_no_fix_needs_one(profile, looping):
    backend = BACKENDS["trtllm"]
    before = backend.resolve({}, profile)
    after = before.replace(without_timestamps=False, timestamp_rules=True, suppress_blank=True)
    assert backend.lacks(after, profile) == ["suppress_blank", "timestamp_rules"]
    assert backend.snippet(Change(before, after, profile, looping.spelling)) is None
    assert Route.PROCESSOR not in {backend.support(name, profile).route for name in DECLARATIONS}


@pytest.mark.parametrize(
    ("algorithm", "precision"),
    [(None, "float16"), ("W4A16", "int4_float16"), ("W4A16_GPTQ", "int4_float16")],
)
def test_an_engine_is_labelled_with_the_weights_that_it_has(run, tmp_path, algorithm, precision):
    engine = write_engine(tmp_path / "engine", quant_algo=algorithm)
    saved = run(engine_dir=engine, max_new_tokens=1, replay=False).save(tmp_path / "a.trace")
    assert wb.load(saved).settings.compute_type == precision


def test_a_prompt_beyond_the_engines_room_is_refused_with_the_rebuild(run, tmp_path):
    options = {"engine_dir": write_engine(tmp_path, max_batch_size=2), "max_new_tokens": 1}
    assert len(run(initial_prompt="a " * 23, **options).windows[0].prompt) == 28
    with pytest.raises(wb.InputError, match=r"28 prompt tokens a batch.*--max_input_len 29"):
        run(initial_prompt="a " * 24, **options)


def test_the_engines_own_log_stays_out_of_the_json(folder):
    code = """
import atexit, os, pytest, sys
from tests import trtllm_stand_in
from workbench.cli import main
trtllm_stand_in.install(pytest.MonkeyPatch(), processors=False)
trtllm_stand_in.ModelRunnerCpp.logs = True
atexit.register(os.write, 1, b"[TensorRT-LLM][INFO] Unloaded")
sys.exit(main())
"""
    flags = ["--backend", "trtllm", "--model", "tiny", "--engine-dir", folder, "--no-replay"]
    command = [sys.executable, "-c", code, "trace", wb.bundled("one-talker"), *flags, "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "harbo" in json.loads(done.stdout)["text"] and done.stderr.count("[INFO]") == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"beam_size": 5}, "max_beam_width 4"),
        ({"max_new_tokens": 111}, "max_seq_len 114"),
        ({"beam_size": 2, "patience": 2}, "patience=2.0 is not available"),
        ({"word_timestamps": True}, "no cross-attention"),
        ({"beam_size": 2, "without_timestamps": False, "timestamp_rules": True}, "wrong history"),
        ({"model": "base"}, "the engine has 384 channels"),
        ({"profile": "pytorch"}, "Hugging Face checkpoint"),
        ({"engine_dir": "absent"}, "absent does not exist"),
    ],
)
def test_what_the_engine_cannot_do_is_refused(run, options, words):
    with pytest.raises(wb.InputError, match=words):
        run(**options)


@pytest.mark.parametrize(
    ("part", "content", "words"),
    [
        ("decoder/rank0.engine", None, "decoder.rank0.engine is missing"),
        ("encoder/config.json", None, "encoder's config .* does not exist"),
        ("decoder/config.json", '{"pretrained_con', "config.json is damaged"),
        ("decoder/config.json", "[]", "config.json is damaged"),
        ("encoder/config.json", json.dumps({"pretrained_config": {}}), "has no n_mels"),
        ("encoder/config.json", json.dumps({"pretrained_config": {"n_mels": "80"}}), "n_mels is"),
    ],
)
def test_a_broken_directory_names_its_fault(run, folder, tmp_path, part, content, words):
    file = shutil.copytree(folder, tmp_path / "copy") / part
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(wb.InputError, match=words):
        run(engine_dir=tmp_path / "copy")


def test_a_release_without_the_runner_or_without_whisper_is_named(run, monkeypatch):
    monkeypatch.delattr(sys.modules["tensorrt_llm.runtime"], "ModelRunnerCpp")
    with pytest.raises(wb.EngineError, match=r"has no ModelRunnerCpp.*profile pytorch"):
        run()
    monkeypatch.setattr(sys.modules["tensorrt_llm"], "__version__", "1.2.1")
    with pytest.raises(wb.EngineError, match=r"1\.2\.1 has no Whisper"):
        run(profile="pytorch", engine_dir=open_checkpoint("tiny").folder)


def test_an_engine_that_fails_is_an_error_and_never_an_emulation(run, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA out of memory")

    monkeypatch.setattr(trtllm_stand_in.ModelRunnerCpp, "generate", fail)
    with pytest.raises(wb.EngineError, match="failed to decode: CUDA out of memory"):
        run()
    monkeypatch.setitem(sys.modules, "tensorrt_llm.runtime", None)
    with pytest.raises(wb.EngineError, match="Cannot import tensorrt_llm"):
        run()


@pytest.mark.parametrize(
    "options",
    [{}, {"beam_size": 2, "prefix": "欸", "max_new_tokens": 6, "no_repeat_ngram_size": 1}],
)
def test_the_pytorch_backend_gives_tokens_and_says_that_the_rest_is_replayed(monkeypatch, options):
    trtllm_llm_stand_in.install(monkeypatch)
    options |= {"profile": "pytorch"}
    trace = emulated(TALK, engine_dir=open_checkpoint("tiny").folder, **options)
    assert (trace.evidence, trace.tokens) == ("replayed", emulated(TALK, **options).tokens)
    assert any("no confirmed way" in note for note in trace.notes)


@pytest.mark.skipif(
    "WORKBENCH_ENGINE_DIR" not in os.environ,
    reason="needs a GPU, tensorrt_llm, WORKBENCH_ENGINE_DIR and WORKBENCH_ENGINE_MODEL",
)
@pytest.mark.parametrize(
    "options",
    [{}, {"suppress_tokens": [-1], "repetition_penalty": 1.3}, {"beam_size": 2}],
    ids=str,
)
def test_a_real_engine_departs_from_the_reference_only_at_near_ties(options):
    from workbench.decoding.reference import reference_for

    model = os.environ.get("WORKBENCH_ENGINE_MODEL", "large-v3")
    engine = {"model": model, "engine_dir": os.environ["WORKBENCH_ENGINE_DIR"]}
    engine["profile"] = os.environ.get("WORKBENCH_ENGINE_PROFILE")
    trace = wb.trace(TALK, backend="trtllm", **engine, **options)
    no_logits = "beam_size" in options or engine["profile"] == "pytorch"
    assert trace.evidence == ("replayed" if no_logits else "measured") and "floor" in trace.text
    result = reproduce(trace, TALK, reference_for(open_checkpoint(model), "auto"))
    assert result.mismatch is None and all(d.gap < QUANTISED_TIE for d in result.departures)
