"""A checkpoint under the names of OpenAI's own release, which whisper.cpp has kept."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.checkpoints import Checkpoint
from workbench.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_PARTS = {
    **{"layers": "blocks", "fc1": "mlp.0", "fc2": "mlp.2", "final_layer_norm": "mlp_ln"},
    **{"self_attn": "attn", "self_attn_layer_norm": "attn_ln"},
    **{"encoder_attn": "cross_attn", "encoder_attn_layer_norm": "cross_attn_ln"},
    **{"q_proj": "query", "k_proj": "key", "v_proj": "value", "out_proj": "out"},
    "embed_tokens": "token_embedding",
}
_WHOLE = {
    "embed_positions.weight": "positional_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}


def original_name(name: str) -> str:
    for ours, theirs in _WHOLE.items():
        name = name.replace(ours, theirs)
    return ".".join(_PARTS.get(part, part) for part in name.split("."))


def dimensions(checkpoint: Checkpoint) -> dict[str, int]:
    """In the order of a ggml file's header."""
    config = checkpoint.config
    found = {"n_vocab": config["vocab_size"]}
    for side, stack, positions in (("audio", "encoder", 1500), ("text", "decoder", 448)):
        found[f"n_{side}_ctx"], found[f"n_{side}_state"] = positions, config["d_model"]
        found[f"n_{side}_head"] = config[f"{stack}_attention_heads"]
        found[f"n_{side}_layer"] = config[f"{stack}_layers"]
    return found | {"n_mels": checkpoint.mel_bins}


def original_weights(checkpoint: Checkpoint) -> Iterator[tuple[str, Tensor]]:
    """The original has no output layer of its own, and no bias on its keys."""
    for _, projection in checkpoint.weights("proj_out.weight"):
        if not projection.equal(dict(checkpoint.weights("embed_tokens.weight")).popitem()[1]):
            raise InputError(
                f"The output layer in {checkpoint.folder} is not its token embedding, and this "
                "engine has no place for another. Emulate the backend."
            )
    for name, weight in checkpoint.weights():
        if name != "proj_out.weight" and not name.endswith("k_proj.bias"):
            yield original_name(name), weight
