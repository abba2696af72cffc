"""Clips, models and short ways to run them."""

import csv
import shutil
from pathlib import Path

import pytest

import workbench as wb

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
PLAIN = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
_USUAL = {"model": "tiny", "device": "cpu", "listen": False}  # listening again doubles the time


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the project")
    return SHARED / name


def manifest():
    with shared("audio/MANIFEST.tsv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))


def emulated(audio, **options):
    return wb.trace(audio, **_USUAL | {"backend": "trtllm"} | options)


def real(audio, **options):
    return wb.trace(audio, **_USUAL | {"backend": "faster-whisper", "language": "en"} | options)


def kinds(run):
    return [finding.kind for finding in wb.inspect(run)]


def transcript(text, name="transcript"):
    from workbench.traces import Segment

    return wb.Trace((Segment(None, None, text),), name=name)


def random_whisper(folder, shard=None, **shape):
    """A small transformers model of a shape that cannot be downloaded here, saved to `folder`."""
    import torch
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    from workbench.checkpoints import open_checkpoint

    size = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "init_std": 0.3}
    size |= {"encoder_layers": 2, "decoder_layers": 2}
    size |= {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
    torch.manual_seed(0)
    model = WhisperForConditionalGeneration(WhisperConfig(**size | shape)).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "bias" in name or "layer_norm" in name:  # else all 0 or 1, which hides mix-ups
                parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=shard or "1GB")
    if model.config.vocab_size > 51864:
        shutil.copy(open_checkpoint("tiny").folder / "tokenizer.json", folder)
    return model
