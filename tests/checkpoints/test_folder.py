import json
import shutil

import numpy as np
import pytest

import workbench as wb
from tests.material import PLAIN, emulated, random_whisper, real
from workbench.backends.faster_whisper.loading import converted_folder
from workbench.checkpoints import open_checkpoint
from workbench.checkpoints.hub import repository


def test_official_names_stand_for_their_repositories():
    names = ["tiny", "whisper-base.en", "turbo", "large", "distil-large-v3", "someone/fine-tune"]
    assert [repository(name) for name in names] == [
        "openai/whisper-tiny",
        "openai/whisper-base.en",
        "openai/whisper-large-v3-turbo",
        "openai/whisper-large-v3",
        "distil-whisper/distil-large-v3",
        "someone/fine-tune",
    ]


def test_what_is_no_model_is_refused_with_its_fault(tmp_path):
    def refused(name, words):
        with pytest.raises(wb.InputError, match=words):
            emulated(np.zeros(800), model=name)

    refused("tinny", "Did you mean 'tiny'")
    refused(tmp_path / "gone", "does not exist")
    refused(tmp_path, "has no config.json")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    refused(tmp_path, "'bert', not Whisper")
    shutil.copy(open_checkpoint("tiny").folder / "config.json", tmp_path)
    refused(tmp_path, "has no weights")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    refused(tmp_path, "Cannot read model.safetensors")


def test_a_ctranslate2_folder_holds_the_same_weights_and_serves_both_backends(clean):
    original = open_checkpoint("tiny")
    converted = open_checkpoint(converted_folder(original))
    weights = dict(converted.weights())
    for name, weight in original.weights():
        assert weight.equal(weights[name]), name
    assert converted.fingerprint == original.fingerprint != open_checkpoint("base").fingerprint
    assert converted.alignment_heads == original.alignment_heads
    clip = wb.bundled("one-talker")
    assert emulated(clip, model=converted.folder).tokens == clean.tokens
    assert real(clip, model=converted.folder, **PLAIN).tokens == clean.tokens


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_a_quantised_folder_without_a_tokenizer_is_still_the_same_model(tmp_path, clean, precision):
    from ctranslate2.converters import TransformersConverter

    original = open_checkpoint("tiny")
    TransformersConverter(str(original.folder)).convert(tmp_path / "m", quantization=precision)
    run = real(wb.bundled("one-talker"), model=tmp_path / "m", **PLAIN)
    assert run.model.same_as(clean.model)
    assert "ferry" in run.text.lower() or "fairy" in run.text.lower()
    steps = run.windows[0].attempt.steps
    assert np.abs(steps.before.logprob - steps.after.logprob).mean() < 0.1


def test_alignment_heads_of_layers_that_were_distilled_away_are_not_used(tmp_path):
    random_whisper(tmp_path, vocab_size=51865)
    (tmp_path / "generation_config.json").write_text(json.dumps({"alignment_heads": [[25, 6]]}))
    assert open_checkpoint(tmp_path).alignment_heads == [(1, 0), (1, 1), (1, 2), (1, 3)]
