import numpy as np
import pytest
import torch

import workbench as wb
from tests.material import emulated, random_whisper, real
from workbench.audio import read_audio
from workbench.checkpoints import open_checkpoint
from workbench.decoding import model, precision
from workbench.decoding.reference import ReferenceDecoder, reference_for
from workbench.mel import log_mel, pad_mel


def mel_of(bins):
    return pad_mel(log_mel(read_audio(wb.bundled("two-talkers")).samples, bins))


def transformers_logits(theirs, mel, prompt, tokens):
    with torch.no_grad():
        ids = torch.tensor([[*prompt, *tokens[:-1]]])
        logits = theirs(torch.tensor(mel)[None], decoder_input_ids=ids).logits
    return logits[0, len(prompt) - 1 :].numpy()


@pytest.mark.parametrize("name", ["tiny", "base"])
def test_logits_match_transformers_on_real_weights(name, looping):
    from transformers import WhisperForConditionalGeneration

    checkpoint, prompt = open_checkpoint(name), looping.windows[0].prompt
    theirs = WhisperForConditionalGeneration.from_pretrained(checkpoint.folder).eval()
    ours = reference_for(checkpoint, "cpu").logits(mel_of(80), prompt, looping.tokens)
    assert (
        np.abs(ours - transformers_logits(theirs, mel_of(80), prompt, looping.tokens)).max() < 1e-3
    )


SHAPES = {
    "english-only": {"vocab_size": 51864},
    "v3": {"vocab_size": 51866, "num_mel_bins": 128},
    "turbo, in shards": {
        "vocab_size": 51866,
        "num_mel_bins": 128,
        "encoder_layers": 3,
        "shard": "2MB",
    },
    "distilled": {"vocab_size": 51865, "decoder_layers": 1},
    "untied fine-tune": {"vocab_size": 51865, "tie_word_embeddings": False},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_logits_match_transformers_in_every_shape(shape, tmp_path):
    theirs = random_whisper(tmp_path, **SHAPES[shape])
    run = emulated(wb.bundled("two-talkers"), model=tmp_path, max_new_tokens=12)
    mel, prompt = mel_of(theirs.config.num_mel_bins), run.windows[0].prompt
    expected = transformers_logits(theirs, mel, prompt, run.tokens)
    ours = reference_for(open_checkpoint(tmp_path), "cpu").logits(mel, prompt, run.tokens)
    assert np.abs(ours - expected).max() < 1e-3
    assert run.tokens == expected.argmax(-1).tolist()


def test_a_pytorch_bin_in_half_precision_loads(tmp_path):
    theirs = random_whisper(tmp_path, vocab_size=51865).half()
    (tmp_path / "model.safetensors").unlink()
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    ours = reference_for(open_checkpoint(tmp_path), "cpu").logits(mel_of(80), [50258], [1, 2])
    assert (
        np.abs(ours - transformers_logits(theirs.float(), mel_of(80), [50258], [1, 2])).max() < 1e-3
    )


def test_128_mel_bins_reach_faster_whisper_too(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    random_whisper(tmp_path, vocab_size=51865, num_mel_bins=128)
    options = {"model": tmp_path, "beam_size": 1, "temperature": 0, "max_new_tokens": 20}
    options |= {"without_timestamps": True, "suppress_blank": False}
    run = real(wb.bundled("one-talker"), **options)
    assert run.windows[0].mel.shape == (128, 3000)
    assert run.tokens == real(wb.bundled("one-talker"), emulate=True, **options).tokens


@pytest.mark.parametrize("packed", [True, False])
def test_stepping_with_the_cache_equals_one_forced_pass(reference, clean, monkeypatch, packed):
    if not packed:
        monkeypatch.setattr(precision, "_can_pack", lambda: False)
    stepping = ReferenceDecoder(reference.checkpoint, "cpu", torch.float32)
    prompt, tokens = clean.windows[0].prompt, clean.tokens
    with torch.inference_mode():
        cache = model.Cache(stepping.model, [stepping.encoding(mel_of(80))], 1, 448)
        feeds = [prompt, *([token] for token in tokens[:-1])]
        rows = [stepping.model.logits(stepping.model.decode([f], cache)[:, -1])[0] for f in feeds]
    assert np.abs(np.stack(rows) - reference.logits(mel_of(80), prompt, tokens)).max() < 1e-3


@pytest.mark.parametrize("exact", [True, False])
def test_weights_are_halved_only_where_that_loses_nothing(exact):
    weight = torch.randn(70, 40, generator=torch.Generator().manual_seed(0)).half().float()
    weight[-1, -1] += 0 if exact else 1e-5
    layer = precision.linear({"a.weight": weight}, "a", stepping=True)
    assert torch.equal(layer(torch.eye(40)), weight.T)


def test_looking_ahead_reads_no_value_back_from_the_device(reference):
    """A meta tensor has a shape and no values, so any wait for the device would raise."""
    shapes = model.Whisper(reference.checkpoint, "meta", torch.float16)
    cache = model.Cache(shapes, [shapes.listen(shapes.encode(mel_of(80)))], 1, 20)
    logits, guesses = shapes.look_ahead([[50258, 50259]], cache, 5)
    assert (logits.shape, guesses.shape, cache.length) == ((5, 1, 51865), (4, 1), 6)


def test_float16_gives_the_same_text_on_clear_speech(clean):
    run = emulated(wb.bundled("one-talker"), compute_type="float16", max_new_tokens=8)
    assert run.tokens == clean.tokens[:8]


@pytest.mark.parametrize("stepping", [False, True])
def test_a_layer_takes_the_plain_path_when_torch_lacks_a_private_operator(monkeypatch, stepping):
    for space in ("quantized", "mkldnn"):
        monkeypatch.setattr(torch.ops, space, object())
    weight, x = torch.randn(8, 4).half().float(), torch.randn(3, 4)
    layer = precision.linear({"a.weight": weight}, "a", stepping=stepping)
    torch.testing.assert_close(layer(x), x @ weight.T)
