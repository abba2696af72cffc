"""A folder's config files are followed as the real engines follow them, or refused."""

import json

import pytest

import workbench as wb
from tests.material import emulated
from workbench.audio import read_audio
from workbench.backends.adjustment import Adjustment
from workbench.backends.setup import Setup
from workbench.checkpoints import config_values_of, open_checkpoint
from workbench.checkpoints.configs import FEATURES, GENERATION
from workbench.checkpoints.description import Description

pytestmark = pytest.mark.filterwarnings("ignore:config-mismatch")
AUDIO = read_audio(wb.bundled("one-talker")).samples[:40_000]
QUICK = {"replay": False, "listen": False}


def copy_of(folder, changes):
    """tiny, with other values in some files."""
    for source in open_checkpoint("tiny").folder.iterdir():
        if source.name in changes:
            config = json.loads(source.read_bytes()) | changes[source.name]
            (folder / source.name).write_text(json.dumps(config))
        else:
            (folder / source.name).symlink_to(source.resolve())
    return folder


def as_a_user_loads(folder):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    model = WhisperForConditionalGeneration.from_pretrained(folder)
    return {"model": model, "processor": WhisperProcessor.from_pretrained(folder), "audio": AUDIO}


def test_the_official_files_differ_in_nothing():
    assert config_values_of(str(open_checkpoint("tiny").folder)) == ()


@pytest.mark.usefixtures("tiny_en")
def test_the_official_english_only_files_differ_in_nothing():
    assert config_values_of(str(open_checkpoint("tiny.en").folder)) == ()


@pytest.mark.parametrize(
    ("file", "key", "value", "harms"),
    [
        (FEATURES, "n_fft", 1024, True),
        (FEATURES, "hop_length", 320, True),
        (GENERATION, "max_length", 20, True),
        (GENERATION, "max_length", "long", False),
        (GENERATION, "eos_token_id", 50256, True),
        (GENERATION, "language", "german", True),
        (GENERATION, "language", "<|en|>", False),
        (GENERATION, "forced_decoder_ids", [[1, 50261], [2, 50359]], True),
        (GENERATION, "suppress_tokens", [], False),
    ],
)
def test_check_names_the_file_and_the_key(tmp_path, file, key, value, harms):
    folder = copy_of(tmp_path, {file: {key: value}})
    (found,) = wb.check(folder, language="en")
    assert (found.kind, found.harms_text) == ("config-mismatch", harms)
    assert f"{file} sets {key} to" in found.message
    unread = [f for f in wb.check(folder, backend="trtllm") if f.kind == "config-mismatch"]
    assert [f.harms_text for f in unread] == [False]


def test_transformers_is_followed_and_the_pasted_cure_works(tmp_path):
    changes = {GENERATION: {"language": "german", "max_length": 3}, FEATURES: {"n_fft": 1024}}
    folder = copy_of(tmp_path, changes)
    loaded = as_a_user_loads(folder)
    inputs = loaded["processor"](AUDIO, sampling_rate=16_000, return_tensors="pt")
    ids = loaded["model"].generate(**inputs)
    theirs = loaded["processor"].batch_decode(ids, skip_special_tokens=True)[0].strip()
    run = wb.trace(AUDIO, backend="transformers", model=folder, **QUICK)
    assert (run.text, run.language, len(run.tokens)) == (theirs, "de", 3)
    assert run.windows[0].mel == pytest.approx(inputs["input_features"][0].numpy(), abs=2e-3)
    assert sum("transformers obeys that" in note for note in run.notes) == 3

    setup = Setup.of("transformers", folder)
    cure = Adjustment(setup, setup.official_settings)
    assert cure.options == {"n_fft": 400, "language": None, "max_new_tokens": 444}
    assert f'{GENERATION} sets language to "german"' in " ".join(cure.how)
    exec(cure.snippet, loaded)
    cured = wb.trace(AUDIO, backend="transformers", model=folder, **cure.options, **QUICK)
    assert loaded["text"].strip() == cured.text and "leaves the harbor" in cured.text


def test_the_reference_computes_the_features_of_another_n_fft():
    from faster_whisper.feature_extractor import FeatureExtractor

    run = emulated(AUDIO, n_fft=1024, mel_tail="zeros", max_new_tokens=1, listen=False)
    theirs = FeatureExtractor(n_fft=1024)(AUDIO)[:, :250]
    assert run.windows[0].mel[:, :250].astype(float) == pytest.approx(theirs, abs=2e-3)


@pytest.mark.parametrize("backend", ["transformers", "faster-whisper", "vllm"])
def test_a_value_that_cannot_be_followed_is_refused(tmp_path, backend):
    folder = copy_of(tmp_path, {FEATURES: {"hop_length": 320}})
    with pytest.raises(wb.InputError, match=f"{FEATURES} sets hop_length to 320.* has 160"):
        wb.trace(AUDIO, backend=backend, model=folder)


def test_an_engine_that_reads_no_config_keeps_its_own_defaults(tmp_path):
    folder = copy_of(tmp_path, {GENERATION: {"language": "german", "max_length": 20}})
    for backend in ("faster-whisper", "openai-whisper", "whisper.cpp", "trtllm"):
        assert Setup.of(backend, folder).settings == Setup.of(backend, "tiny").settings


def test_an_option_overrules_the_file_and_voids_forced_ids(tmp_path):
    folder = copy_of(tmp_path, {GENERATION: {"forced_decoder_ids": [[1, 50261], [2, 50358]]}})
    settings = [
        Setup.of("transformers", folder, **options).settings
        for options in ({}, {"language": "fr"}, {"task": "transcribe"})
    ]
    assert [(s.language, s.task) for s in settings] == [
        ("de", "translate"),
        ("fr", "transcribe"),
        (None, "transcribe"),
    ]


def test_turbo_cannot_translate():
    def kinds(model, **options):
        return [finding.kind for finding in wb.check(model, **options)]

    assert kinds("large-v3-turbo", task="translate") == ["cannot-translate"]
    assert kinds("turbo", prompt="<|startoftranscript|><|de|><|translate|><|notimestamps|>") == [
        "cannot-translate"
    ]
    assert kinds("turbo", task="translate", language="en") == kinds("turbo") == []
    assert kinds("large-v3", task="translate") == []


def test_diagnose_names_the_file_and_the_key_of_a_cause_that_nobody_passed(tmp_path):
    folder = copy_of(tmp_path, {GENERATION: {"max_length": 3}})
    why = wb.diagnose(AUDIO, backend="transformers", model=folder, language="en", device="cpu")
    assert (why.verdict, why.cause) == ("setting", ("max_new_tokens",))
    assert f"{GENERATION} sets max_length to 3" in " ".join(why.summary)
    loaded = as_a_user_loads(folder)
    exec(why.fixes[0].snippet, loaded)
    assert loaded["text"].strip() == why.fixes[0].text and "leaves the harbor" in loaded["text"]


def test_diagnose_blames_no_setting_where_turbo_is_asked_to_translate(monkeypatch):
    """Turbo is too large for a test, so tiny stands in for its shape, with a given text."""
    monkeypatch.setattr(Description, "is_turbo", True)
    options = {"language": "de", "task": "translate", "max_new_tokens": 40, "emulate": True}
    german = "Die Fähre verlässt den Hafen um sieben Uhr, und sie wartet nicht auf uns."
    why = wb.diagnose(AUDIO, german, backend="faster-whisper", model="tiny", **options)
    assert (why.symptom, why.verdict, why.fixes) == ("cannot-translate", "model", [])


@pytest.mark.parametrize("backend", ["transformers", "faster-whisper"])
def test_the_bans_that_transformers_gives_a_new_config_are_reported_and_not_refused(
    tmp_path, backend
):
    folder = copy_of(tmp_path, {GENERATION: {"begin_suppress_tokens": [220, 50256]}})
    assert [found.kind for found in wb.check(folder)] == ["config-mismatch"]
    assert Setup.of(backend, folder, emulate=True).job(AUDIO).settings.suppress_blank
