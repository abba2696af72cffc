"""Weights under the names of OpenAI's own release, which whisper.cpp's ggml files have kept."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from workbench.checkpoints import Checkpoint

# Hugging Face's parts of a name, and the original's.
_PARTS = {
    "layers": "blocks",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn": "cross_attn",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}
# In the order of a ggml file's header, each with its key in Hugging Face's config.json.
DIMENSIONS = {
    "n_vocab": "vocab_size",
    "n_audio_ctx": "max_source_positions",
    "n_audio_state": "d_model",
    "n_audio_head": "encoder_attention_heads",
    "n_audio_layer": "encoder_layers",
    "n_text_ctx": "max_target_positions",
    "n_text_state": "d_model",
    "n_text_head": "decoder_attention_heads",
    "n_text_layer": "decoder_layers",
    "n_mels": "num_mel_bins",
}


def _renamed(name: str, parts: Mapping[str, str]) -> str:
    name = f".{name}."
    for old, new in parts.items():
        name = name.replace(f".{old}.", f".{new}.")
    return name[1:-1]


def our_name(original: str) -> str:
    return _renamed(original, {theirs: ours for ours, theirs in _PARTS.items()})


def dimensions(config: Mapping[str, Any]) -> dict[str, int]:
    known = {"max_source_positions": 1500, "max_target_positions": 448, **config}
    return {name: known[key] for name, key in DIMENSIONS.items()}


def original_weights(checkpoint: Checkpoint) -> Iterator[tuple[str, Tensor]]:
    """The original has no output layer of its own, and no bias on its keys."""
    for _, projection in checkpoint.weights("proj_out.weight"):
        if not projection.equal(next(checkpoint.weights("embed_tokens.weight"))[1]):
            raise InputError(
                f"The output layer in {checkpoint.folder} is not its token embedding, and this "
                "engine has no place for another. Emulate the backend."
            )
    for name, weight in checkpoint.weights():
        if name != "proj_out.weight" and not name.endswith("k_proj.bias"):
            yield _renamed(name, _PARTS), weight
