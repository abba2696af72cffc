import shutil
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from faster_whisper import BatchedInferencePipeline
from transformers import WhisperProcessor, pipeline

import workbench as wb
from tests import trtllm_stand_in
from tests.material import PLAIN, ROOT, kinds, real
from tests.trtllm_stand_in import (
    ModelRunnerCpp,
    RunnerUpTo018,
    example_call,
    generated,
    load,
    write_engine,
)
from workbench.audio import read_audio
from workbench.backends import BACKENDS
from workbench.backends.faster_whisper.loading import converted_folder, whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.experiments.fidelity import reproduce
from workbench.languages import CODES
from workbench.plugins.transformers.running import loaded_model
from workbench.standalone import capture as standalone

TALK, REPEATS = (read_audio(wb.bundled(name)) for name in ("one-talker", "real-repeats"))
ASSETS = Path(find_spec("whisper").origin).with_name("assets")
SHORT = PLAIN | {"language": "en", "max_new_tokens": 12}


@pytest.fixture
def model():
    return whisper_model(open_checkpoint("tiny"), "cpu")


def test_an_unchanged_call_gives_the_trace_that_the_backend_would(model):
    clip, untouched = wb.bundled("one-talker"), type(model).transcribe
    with wb.capture(model) as runs:
        text = "".join(s.text for s in model.transcribe(str(clip), "en", beam_size=2)[0])
    (run,), made = runs, real(clip, beam_size=2, seed=None)
    assert (run.text, run.tokens, run.settings) == (text.strip(), made.tokens, made.settings)
    assert (run.evidence, run.model.name, run.audio.sha256) == ("replayed", "tiny", TALK.sha256)
    assert run.options == {"language": "en", "beam_size": 2} and "shape of tiny" in run.notes[0]
    assert type(model).transcribe is untouched


@pytest.mark.parametrize(
    ("profile", "options"),
    [
        ("sequential", {"suppress_tokens": [7], "hotwords": "a", "clip_timestamps": "1,2"}),
        ("sequential", {"vad_filter": True, "vad_parameters": {"threshold": 0.6}, "prefix": "A"}),
        ("sequential", {"clip_timestamps": [3, 5, 0, 2]}),
        ("batched", {"temperature": 0.7, "prefix": "A", "chunk_length": 20, "best_of": 2}),
    ],
)
def test_the_settings_are_those_really_in_force(model, profile, options):
    options = SHORT | options
    with wb.capture(model, replay=False) as runs:
        engine = BatchedInferencePipeline(model) if profile == "batched" else model
        list(engine.transcribe(TALK.samples, **options)[0])
    resolved = BACKENDS["faster-whisper"].resolve(options | {"seed": None}, profile)
    assert (runs[0].profile, runs[0].settings, runs[0].evidence) == (profile, resolved, "measured")


def test_threads_that_share_a_model_get_their_own_traces(model):
    def text(audio):
        return "".join(s.text for s in model.transcribe(audio.samples, **SHORT)[0]).strip()

    with wb.capture(model, replay=False) as runs, ThreadPoolExecutor(2) as pool:
        texts = list(pool.map(text, (TALK, REPEATS)))
    heard = {run.audio.sha256: run.text for run in runs}
    assert heard == {TALK.sha256: texts[0], REPEATS.sha256: texts[1]}


def test_segments_that_are_read_too_late_cost_a_warning_and_still_come(model):
    with pytest.warns(UserWarning, match="not read inside"), wb.capture(model) as runs:
        segments, _ = model.transcribe(TALK.samples, **SHORT)
    assert runs == [] and next(segments).text


@pytest.fixture
def calls(model, tmp_path, clean):
    """For each engine, what to capture, and a call that returns something to compare."""
    network = loaded_model(open_checkpoint("tiny"), "cpu", "float32")
    mel, batched = clean.windows[0].mel, BatchedInferencePipeline(model)
    features, short = torch.tensor(mel)[None].float(), {"max_new_tokens": 2}

    def build_and_generate():
        return generated(load(write_engine(tmp_path)).generate(**example_call([mel]) | short))

    return {
        "sequential": (model, lambda: list(model.transcribe(TALK.samples, **SHORT | short)[0])),
        "batched": (batched, lambda: list(batched.transcribe(TALK.samples, **SHORT | short)[0])),
        "transformers": (
            network,
            lambda: network.generate(features, language="en", **short).tolist(),
        ),
        "trtllm": (ModelRunnerCpp, build_and_generate),
    }


@pytest.mark.parametrize(
    ("engine", "broken"),
    [
        *(("sequential", name) for name in ("_Ids", "_bound", "compression")),
        ("batched", "_plain"),
        *(("transformers", name) for name in ("_Ids", "_bound", "_host")),
        *(("trtllm", name) for name in ("installs_processors", "_as_keywords", "_host")),
    ],
)
def test_a_fault_in_recording_never_fails_the_call(calls, monkeypatch, engine, broken):
    target, call = calls[engine]
    monkeypatch.setattr(standalone, broken, None)
    with pytest.warns(UserWarning) as caught, wb.capture(target, replay=False):
        result = call()
    assert result == call() and "could not record" in str(caught[0].message)


def test_a_runner_with_no_tokenizer_at_hand_is_built_and_run_all_the_same(
    calls, clean, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(match="no tokenizer"), standalone.capture(ModelRunnerCpp):
        assert calls["trtllm"][1]() == clean.tokens[:2]


def test_something_that_is_no_engine_is_refused():
    with pytest.raises(wb.InputError, match="Cannot capture a str"), wb.capture("tiny"):
        pass


def test_a_transformers_batch_gives_a_trace_an_item(reference):
    checkpoint = open_checkpoint("tiny")
    model = loaded_model(checkpoint, "cpu", "float32")
    processor = WhisperProcessor.from_pretrained(checkpoint.folder)
    inputs = processor([TALK.samples, REPEATS.samples], sampling_rate=16_000, return_tensors="pt")
    with wb.capture(model, replay=False) as runs:
        ids = model.generate(**inputs, language="en")
    texts = [text.strip() for text in processor.batch_decode(ids, skip_special_tokens=True)]
    assert [run.text for run in runs] == texts and texts[0] != texts[1]
    for run, audio in zip(runs, (TALK, REPEATS), strict=True):
        resolved = BACKENDS["transformers"].resolve({"language": "en", "seed": None}, "short-form")
        assert (run.settings, run.evidence) == (resolved, "measured")
        result = reproduce(run, audio, reference)
        assert (result.departures, result.mismatch) == ([], None)


def test_a_pipelines_hidden_defaults_show():
    checkpoint = open_checkpoint("tiny")
    pipe = pipeline("automatic-speech-recognition", str(checkpoint.folder), device="cpu")
    with wb.capture(pipe) as runs:
        text = pipe(TALK.samples, generate_kwargs={"max_new_tokens": 4, "language": "en"})["text"]
    assert (runs[0].text, runs[0].settings.beam_size) == (text.strip(), 5)
    assert runs[0].evidence == "replayed"


def test_a_runner_built_inside_a_capture_of_its_class_is_measured(tmp_path, clean, looping):
    def ban_the_opening(request_id, logits, token_ids, stream, client_id):
        logits[..., clean.tokens[0]] = -torch.inf

    call = example_call([t.windows[0].mel for t in (clean, looping)]) | {"max_new_tokens": 8}
    with wb.capture(ModelRunnerCpp, replay=False) as runs:
        runner = load(write_engine(tmp_path), logits_processor_map={"own": ban_the_opening})
        outputs = runner.generate(**call, repetition_penalty=1.2, seed=1, temperature=0.5)
        runner.generate(**call, logits_processor_names=["own"] * 2)
    assert [run.tokens for run in runs[:2]] == [generated(outputs, 0), generated(outputs, 1)]
    assert [run.evidence for run in runs] == ["measured"] * 4
    changed = {"max_new_tokens": 8, "repetition_penalty": 1.2, "compute_type": "int8_float16"}
    assert runs[0].settings == clean.settings.replace(**changed)
    assert "drops seed" in str(runs[0].notes) and "alone never samples" in str(runs[0].notes)
    steps = runs[2].windows[0].attempt.steps
    assert steps.before.ids[0, 0] == clean.tokens[0] != steps.after.ids[0, 0] == runs[2].tokens[0]


def test_a_runner_that_already_exists_is_replayed_and_its_wrong_ids_are_found(tmp_path, clean):
    runner = load(write_engine(tmp_path))
    call = example_call([clean.windows[0].mel], [50258, 50259, 50360, 50364])
    with wb.capture(runner, name="tiny") as runs:
        runner.generate(**call | {"max_new_tokens": 5})
    assert (runs[0].evidence, runs[0].settings.vocabulary) == ("replayed", "large-v3")
    assert "vocabulary-mismatch" in kinds(runs[0])


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_runner_of_0_18_is_left_without_a_processor_and_replayed(tmp_path, clean):
    call = example_call([clean.windows[0].mel]) | {"max_new_tokens": 5}
    config = SimpleNamespace(beam_width=2, repetition_penalty=1.2)
    with wb.capture(RunnerUpTo018, name="tiny") as runs:
        runner = load(write_engine(tmp_path, quant_algo="W4A16"), RunnerUpTo018)
        outputs = runner.generate(**call)
        runner.generate(**call, sampling_config=config)
    first, second = runs
    assert first.tokens == generated(outputs) == clean.tokens[:5]
    assert (first.evidence, first.profile) == ("replayed", "example-file-0.18")
    assert first.settings.compute_type == "int4_float16"
    assert (second.settings.beam_size, second.settings.repetition_penalty) == (2, 1.2)


@pytest.mark.parametrize(("algorithm", "precision"), [(None, "float16"), ("W4A16", "int4_float16")])
def test_whisperlives_object_brings_its_own_tokenizer(tmp_path, clean, algorithm, precision):
    from whisper.tokenizer import get_tokenizer

    holder = type("WhisperTRTLLM", (), {"__module__": "whisper_live.transcriber"})()
    holder.model_runner_cpp = load(write_engine(tmp_path, quant_algo=algorithm), RunnerUpTo018)
    holder.tokenizer = get_tokenizer(True)
    with standalone.capture(holder) as runs:
        holder.model_runner_cpp.generate(**example_call([clean.windows[0].mel]))
    run = wb.load(runs[0].save(tmp_path / "run.trace"))
    assert (run.text, run.profile, run.settings.compute_type) == (
        clean.text,
        "whisperlive",
        precision,
    )


def test_the_copied_file_spells_a_runners_tokens_from_nvidias_assets(tmp_path, monkeypatch, clean):
    trtllm_stand_in.install(monkeypatch)
    runner = load(write_engine(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="no tokenizer"), standalone.capture(runner):
        pass
    shutil.copytree(ASSETS, "assets")
    banned = [[[token] for token in open_checkpoint("tiny").vocabulary.non_speech]]
    with standalone.capture(ModelRunnerCpp) as runs:
        load(tmp_path).generate(**example_call([clean.windows[0].mel]), bad_words_list=banned)
    trace = wb.load(runs[0].save("run.trace"))
    assert (trace.text, trace.evidence) == (clean.text, "measured")
    assert (trace.settings.suppress_tokens, trace.versions["tensorrt_llm"]) == ((-1,), "1.3.0rc5")
    np.testing.assert_array_equal(trace.windows[0].mel, clean.windows[0].mel)


def test_the_copied_file_needs_neither_the_workbench_nor_torch(tmp_path):
    shutil.copy(ROOT / "workbench/standalone/capture.py", tmp_path)
    code = f"""
import sys; sys.modules.update(dict.fromkeys(["workbench", "torch", "transformers"]))
from capture import capture
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], "cpu")
with capture(model, name="tiny") as runs:
    list(model.transcribe(sys.argv[2], **{SHORT})[0])
runs[0].save("run.trace")
"""
    arguments = [converted_folder(open_checkpoint("tiny")), wb.bundled("one-talker")]
    subprocess.check_call([sys.executable, "-c", code, *arguments], cwd=tmp_path)
    trace, made = wb.load(tmp_path / "run.trace"), real(TALK, **SHORT)
    assert (trace.tokens, trace.evidence, kinds(trace)) == (made.tokens, "measured", kinds(made))
    assert wb.report(trace, tmp_path / "report.html")


@pytest.mark.parametrize("multilingual", [True, False])
def test_the_copied_files_own_tables_agree_with_openais(multilingual):
    from whisper.tokenizer import get_tokenizer

    theirs = get_tokenizer(multilingual)
    ids = standalone._Ids.of(51864 + multilingual, standalone.piece_reader(theirs.encoding))
    controls = [theirs.sot, *range(theirs.translate, theirs.no_timestamps)]
    assert ids.suppressed([*theirs.non_speech_tokens, *controls]) == [-1]
    assert ids.suppressed(controls) == controls
    assert ids.prompt_settings(theirs.sot_sequence_including_notimestamps)["language"] == "en"
    assert ids.text(theirs.encode(" 欸")) == " 欸" and tuple(standalone.LANGUAGES.split()) == CODES


@pytest.mark.parametrize("shared", [True, False], ids=["one model", "two models"])
def test_blocks_of_two_threads_overlap_and_each_gets_its_own_calls(shared):
    models = [whisper_model(open_checkpoint("tiny"), "cpu") for _ in range(2)]
    first, second = models[0], models[0 if shared else 1]
    original, samples = type(first).transcribe, np.zeros(1600, np.float32)

    def enter(model):
        block = standalone.capture(model)
        return block, block.__enter__()

    def transcribe(model, language):
        options = {"beam_size": 1, "temperature": 0, "max_new_tokens": 1}
        list(model.transcribe(samples, language, without_timestamps=True, **options)[0])

    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        early, early_runs = one.submit(enter, first).result()
        late, late_runs = other.submit(enter, second).result()
        one.submit(transcribe, first, "de").result()
        one.submit(early.__exit__, None, None, None).result()
        other.submit(transcribe, second, "fr").result()
        other.submit(late.__exit__, None, None, None).result()
    heard = [[run.record["settings"]["language"] for run in r] for r in (early_runs, late_runs)]
    assert heard == [["de"], ["fr"]] and type(first).transcribe is original


def test_tensorrt_llms_python_session_is_refused_by_name():
    holder = types.SimpleNamespace(decoder=types.SimpleNamespace(decoder_generation_session=None))
    with pytest.raises(wb.InputError, match="without --use_py_session"), wb.capture(holder):
        pass
