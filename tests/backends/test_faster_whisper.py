import inspect
import subprocess
import sys

import ctranslate2
import numpy as np
import pytest
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.vad import VadOptions

import workbench as wb
from tests.material import PLAIN, random_whisper, real
from workbench.audio import read_audio
from workbench.backends import BACKENDS
from workbench.backends.faster_whisper import loading
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.checkpoints import open_checkpoint

ENGINE = BACKENDS["faster-whisper"]
ALL_FAIL = {"beam_size": 1, "best_of": 2, "temperature": [0, 1], "log_prob_threshold": 0}
ALL_FAIL |= {"no_speech_threshold": None, "max_new_tokens": 80}


@pytest.fixture(scope="module")
def untouched():
    return WhisperModel(str(loading.converted_folder(open_checkpoint("tiny"))), "cpu")


@pytest.fixture(scope="module")
def with_pauses():
    talk = read_audio(wb.bundled("one-talker")).samples
    return np.concatenate([np.zeros(48000), talk, np.zeros(80000), talk]).astype(np.float32)


@pytest.mark.parametrize(
    ("batched", "options"),
    [
        (False, {"temperature": 0.9, "best_of": 2}),
        (
            False,
            {
                "beam_size": 2,
                "word_timestamps": True,
                "chunk_length": 10,
                "hallucination_silence_threshold": 2,
            },
        ),
        (
            False,
            {"beam_size": 1, "vad_filter": True, "vad_parameters": VadOptions(speech_pad_ms=100)},
        ),
        (True, {"beam_size": 1, "chunk_length": 10, "batch_size": 2, "word_timestamps": True}),
    ],
    ids=str,
)
def test_recording_does_not_change_the_output(untouched, with_pauses, batched, options):
    run = real(with_pauses, seed=7, profile="batched" if batched else None, **options)
    ctranslate2.set_random_seed(7)
    untouched.feature_extractor = type(untouched.feature_extractor)()
    engine = BatchedInferencePipeline(untouched) if batched else untouched
    expected = list(engine.transcribe(with_pauses, language="en", **options)[0])
    assert [s.text for s in run.segments] == [s.text for s in expected] != []
    for ours, theirs in zip(run.segments, expected, strict=True):
        window = run.windows[ours.window]
        assert (ours.start, ours.end) == pytest.approx((theirs.start, theirs.end), abs=0.006)
        assert window.attempt.avg_logprob == pytest.approx(theirs.avg_logprob)
        assert window.start - 0.01 <= ours.start <= window.end
        assert len(ours.words) == len(theirs.words or ())


def test_the_temperature_is_that_of_the_attempt_really_kept(untouched):
    clip = wb.bundled("one-talker")
    (window,) = real(clip, without_timestamps=True, **ALL_FAIL).windows
    ctranslate2.set_random_seed(0)
    untouched.feature_extractor = type(untouched.feature_extractor)()
    (segment,) = untouched.transcribe(str(clip), "en", without_timestamps=True, **ALL_FAIL)[0]
    assert [attempt.rejected_by for attempt in window.attempts] == [("log_prob_threshold",)] * 2
    assert list(window.attempt.tokens) == segment.tokens
    assert (window.attempt.temperature, segment.temperature) == (0, 1)


def test_each_kind_of_number_carries_its_own_evidence():
    clip = wb.bundled("one-talker")
    greedy, beams = real(clip, beam_size=1), real(clip, beam_size=2)
    steps = greedy.windows[0].attempt.steps
    assert (greedy.evidence, steps.after.evidence, steps.before.evidence) == (
        "measured",
        "measured",
        "replayed",
    )
    assert beams.evidence == "replayed"
    emulation = real(clip, beam_size=1, emulate=True)
    assert (emulation.evidence, emulation.segments) == ("emulated", greedy.segments)
    for name, theirs in steps.after.arrays().items():
        ours = emulation.windows[0].attempt.steps.after.arrays()[name]
        tolerance = 2 if name == "eot_rank" else 1e-3  # far down the list, neighbours are ties
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=name)


def test_without_replay_what_the_engine_did_not_give_is_missing():
    greedy = real(wb.bundled("one-talker"), replay=False, **PLAIN).windows[0].attempt.steps
    assert (greedy.before, greedy.attention, greedy.after.evidence) == (None, None, "measured")
    assert real(wb.bundled("one-talker"), replay=False, beam_size=2).evidence == "text-only"


@pytest.mark.parametrize(
    ("profile", "entry"), [("sequential", WhisperModel), ("batched", BatchedInferencePipeline)]
)
def test_every_option_is_accepted_and_its_default_is_the_librarys(profile, entry):
    parameters = list(inspect.signature(entry.transcribe).parameters.values())[2:]
    defaults = {parameter.name: parameter.default for parameter in parameters}
    assert ENGINE.resolve(defaults, profile) == ENGINE.resolve({}, profile)
    run = real(
        wb.bundled("noise"), profile=profile, **defaults | {"temperature": 0, "beam_size": 1}
    )
    assert run.options["task"] == "transcribe"


def test_settings_are_what_ran_and_not_what_was_asked():
    run = real(
        wb.bundled("one-talker"), beam_size=1, temperature=0, max_new_tokens=20, compute_type="int8"
    )
    assert run.options["max_new_tokens"] == 20
    assert run.settings.max_new_tokens == len(run.windows[0].attempt.tokens) == 11
    assert run.settings.compute_type == "int8_float32"
    assert "faster-whisper turns max_new_tokens=20 into 11." in run.notes
    batched = ENGINE.resolve({"temperature": 0.8, "compression_ratio_threshold": 2}, "batched")
    assert (batched.temperature, batched.compression_ratio_threshold) == ((0,), None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"padding": "none"}, "always pads the mel.*emulate"),
        ({"frequency_penalty": 1}, "no such option"),
        ({"timestamp_rules": False}, "on exactly when timestamps are"),
        ({"compute_type": "float16"}, "cannot compute in float16 on this cpu"),
        ({"suppress_tokens": [99999]}, "has the id 99999"),
        ({"language": "yue"}, "no token for the language"),
        ({"max_new_tokens": 448}, "up to 445"),
        ({"batch_size": 2}, "profile 'batched'"),
        ({"emulate": True, "word_timestamps": True}, "needs the real engine"),
        ({"emulate": True, "compute_type": "int8"}, "needs the real engine"),
    ],
    ids=str,
)
def test_what_cannot_run_is_refused_with_the_reason(options, words):
    with pytest.raises(wb.InputError, match=words):
        real(wb.bundled("noise"), **options)


def test_two_processes_convert_a_model_once(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "缓存"))
    random_whisper(tmp_path, vocab_size=51865)
    command = [sys.executable, "-m", "workbench", "trace", wb.bundled("noise"), "--model", tmp_path]
    command += ["--backend", "faster-whisper", "--language", "en", "--set", "max_new_tokens=4"]
    runs = [
        subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) for _ in "ab"
    ]
    messages = b"".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], messages
    assert messages.count(b"Converting the model") == 1


def test_a_cache_that_cannot_be_written_costs_a_warning_and_not_the_run(tmp_path, monkeypatch):
    random_whisper(tmp_path, vocab_size=51865)
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "config.json" / "under a file"))
    with pytest.warns(UserWarning, match="WORKBENCH_CACHE"):
        assert (loading.converted_folder(open_checkpoint(tmp_path)) / "model.bin").is_file()


@pytest.mark.filterwarnings("ignore:clip-")
@pytest.mark.parametrize(
    "clips", [[4, 7, 0, 3], [4, 7, 1, 3], [0, 3, 0, 6], [40, 50, 0, 3]], ids=str
)
def test_clips_out_of_order_are_emulated_as_the_engine_decodes_them(clips):
    options = PLAIN | {"clip_timestamps": clips, "max_new_tokens": 10, "compute_type": "float32"}
    engine = real(wb.bundled("one-talker"), replay=False, **options)
    twin = real(wb.bundled("one-talker"), emulate=True, **options)
    assert (twin.tokens, twin.segments) == (engine.tokens, engine.segments)
    assert [w.start for w in twin.windows] == [w.start for w in engine.windows]


@pytest.mark.parametrize("emulate", [False, True])
def test_a_clip_that_starts_past_the_end_is_warned_of(emulate):
    with pytest.warns(match="clip-past-end.*starts at 40 s"):
        assert real(wb.bundled("one-talker"), emulate=emulate, clip_timestamps=[40]).text == ""


def test_the_emulation_refuses_just_the_patience_that_the_engine_does():
    clip, options = (
        wb.bundled("one-talker"),
        {"beam_size": 2, "max_new_tokens": 4, "temperature": 0},
    )
    with pytest.raises((ValueError, RuntimeError), match="patience"):
        model = whisper_model(open_checkpoint("tiny"), "cpu")
        list(model.transcribe(str(clip), "en", patience=0.24, **options)[0])
    with pytest.raises(wb.InputError, match=r"refuses patience=0\.24"):
        real(clip, emulate=True, patience=0.24, **options)
    runs = [real(clip, emulate=emulate, patience=0.25, **options) for emulate in (False, True)]
    assert runs[0].tokens == runs[1].tokens


def test_voice_options_of_later_releases_are_taken_and_the_installed_one_says_what_it_lacks():
    from faster_whisper.vad import VadOptions

    newer = {"min_silence_at_max_speech": 98, "use_max_poss_sil_at_max_speech": True}
    if hasattr(VadOptions, "min_silence_at_max_speech"):
        pytest.skip("the installed faster-whisper has these options")
    options = {"vad_filter": True, "vad_parameters": newer}
    with pytest.warns(match="has no min_silence_at_max_speech"):
        assert real(wb.bundled("noise"), emulate=True, **options).text == ""
    with pytest.raises(wb.InputError, match="Upgrade it, or leave the option out"):
        real(wb.bundled("noise"), **options)
