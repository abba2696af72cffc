"""Whisper's encoder and decoder, for inference only."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.checkpoints import Checkpoint
from workbench.decoding.precision import Linear, convolved, exact_float32, linear
from workbench.errors import InputError

Tokens = Sequence[Sequence[int]]
Rounding = Callable[[str, Tensor], Tensor]  # from a weight to the values that an engine keeps


class Norm:
    def __init__(self, weights: Mapping[str, Tensor], name: str) -> None:
        self.gain, self.bias = weights[f"{name}.weight"].clone(), weights[f"{name}.bias"].clone()

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.gain.shape, self.gain, self.bias)


class Block:
    """Self-attention, cross-attention in the decoder, and a feed-forward layer."""

    def __init__(self, weights: dict[str, Tensor], name: str, heads: int) -> None:
        self.heads, decoding = heads, name.startswith("decoder")

        def layer(*parts: str, stepping: bool = decoding) -> Linear:
            return linear(weights, *(f"{name}.{part}" for part in parts), stepping=stepping)

        self.self_norm = Norm(weights, f"{name}.self_attn_layer_norm")
        self.self_in = layer("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        self.self_out = layer("self_attn.out_proj")
        if decoding:
            self.cross_norm = Norm(weights, f"{name}.encoder_attn_layer_norm")
            self.cross_query = layer("encoder_attn.q_proj")
            self.cross_in = layer("encoder_attn.k_proj", "encoder_attn.v_proj", stepping=False)
            self.cross_out = layer("encoder_attn.out_proj")
        self.feed_norm = Norm(weights, f"{name}.final_layer_norm")
        self.expand, self.shrink = layer("fc1"), layer("fc2")

    def split(self, x: Tensor, parts: int) -> Tensor:
        """[rows, time, parts × width] → [parts, rows, heads, time, head width]"""
        return x.unflatten(-1, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.shrink(functional.gelu(self.expand(self.feed_norm(x))))


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    mixed = functional.scaled_dot_product_attention(query, key, value, mask)
    return mixed.transpose(1, 2).flatten(2)


def _filled(x: Tensor, multiple: int) -> Tensor:
    """Keys or values, with empty steps up to a multiple. With 0 there are none."""
    return functional.pad(x, (0, 0, 0, -x.shape[-2] % multiple)) if multiple else x


@dataclass(eq=False)
class Encoding:
    """One window as the decoder sees it: each layer's cross-attention keys and values."""

    layers: list[Tensor]


class Cache:
    """Self-attention keys and values of some hypotheses, and the window that each listens to."""

    def __init__(self, model: Whisper, encodings: Sequence[Encoding], rows: int, length: int):
        heads = model.decoder[0].heads
        shape = (len(model.decoder), 2, rows, heads, length, model.embedding.shape[1] // heads)
        self.store = model.embedding.new_empty(shape)
        self.encodings = list(encodings)
        self.length = 0

    def branch(self, parents: Sequence[int]) -> None:
        """Let row i continue what row `parents[i]` has been so far."""
        if moved := [row for row, parent in enumerate(parents) if row != parent]:
            filled = self.store[..., : self.length, :]
            filled[:, :, moved] = filled[:, :, [parents[row] for row in moved]]
        self.encodings = [self.encodings[parent] for parent in parents]

    def listeners(self) -> dict[Encoding, list[int]]:
        rows: dict[Encoding, list[int]] = {}
        for row, encoding in enumerate(self.encodings):
            rows.setdefault(encoding, []).append(row)
        return rows


class Whisper:
    """The network of any Whisper checkpoint."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str,
        dtype: torch.dtype,
        rounding: Rounding | None = None,
    ) -> None:
        weights = {}
        for name, weight in checkpoint.weights():
            weights[name] = (rounding(name, weight) if rounding else weight).to(device, dtype)
        config = checkpoint.config

        def blocks(side: str) -> list[Block]:
            layers, heads = config[f"{side}_layers"], config[f"{side}_attention_heads"]
            return [Block(weights, f"{side}.layers.{i}", heads) for i in range(layers)]

        # What is kept is a copy: a view can hold a whole file in memory.
        def kept(name: str) -> Tensor:
            return weights[name].clone()

        try:
            self.convolutions = [
                (kept(f"encoder.conv{i}.weight"), kept(f"encoder.conv{i}.bias")) for i in (1, 2)
            ]
            self.audio_positions = kept("encoder.embed_positions.weight")
            self.encoder, self.encoder_norm = blocks("encoder"), Norm(weights, "encoder.layer_norm")
            self.embedding = kept("decoder.embed_tokens.weight")
            self.text_positions = kept("decoder.embed_positions.weight")
            self.decoder, self.decoder_norm = blocks("decoder"), Norm(weights, "decoder.layer_norm")
        except KeyError as missing:
            raise InputError(f"The model in {checkpoint.folder} lacks {missing}.") from None
        weights.setdefault("proj_out.weight", self.embedding)
        self.project = linear(weights, "proj_out", stepping=True)
        self.alignment_heads = checkpoint.alignment_heads
        self.on_device = not self.embedding.is_cpu

    @exact_float32
    def encode(self, mel: np.ndarray, padded: int = 0) -> Tensor:
        """[bins, frames] → [1, frames / 2, width]"""
        x = torch.tensor(mel).to(self.embedding)[None]
        for stride, (weight, bias) in enumerate(self.convolutions, 1):
            x = functional.gelu(convolved(x, weight, bias, stride))
        x = x.mT.contiguous() + self.audio_positions[: x.shape[-1]]
        for block in self.encoder:
            query, key, value = block.split(block.self_in(block.self_norm(x)), 3)
            key, value = _filled(key, padded), _filled(value, padded)
            x += block.self_out(_attend(query, key, value))
            x += block.feed_forward(x)
        return self.encoder_norm(x)

    @exact_float32
    def listen(self, encoded: Tensor, padded: int = 0) -> Encoding:
        layers = (block.split(block.cross_in(encoded), 2) for block in self.decoder)
        return Encoding([_filled(layer, padded).contiguous() for layer in layers])

    @exact_float32
    def decode(
        self, tokens: Tokens | Tensor, cache: Cache, attention: list[Tensor] | None = None
    ) -> Tensor:
        """Feed each row of the cache its next tokens. → [rows, tokens, width]

        `attention`, for a single row, collects the weights of the alignment heads.
        """
        ids = torch.as_tensor(tokens, device=self.embedding.device)
        start, end = cache.length, cache.length + ids.shape[1]
        x = self.embedding[ids] + self.text_positions[start:end]
        causal = None  # a single token may see all that came before it
        if end - start > 1:
            causal = ids.new_ones((end - start, end), dtype=torch.bool).tril(start)
        listeners = cache.listeners()
        for layer, block in enumerate(self.decoder):
            projected = block.split(block.self_in(block.self_norm(x)), 3)
            past = cache.store[layer, :, : len(ids), :, :end]
            past[..., start:, :] = projected[1:]
            x += block.self_out(_attend(projected[0], past[0], past[1], causal))

            query = block.cross_query(block.cross_norm(x))
            heard = torch.empty_like(query)
            for encoding, rows in listeners.items():
                # Rows that share a window ask it together, so its keys are read once.
                where = rows if len(listeners) > 1 else slice(None)
                asking = block.split(query[where].flatten(0, 1)[None], 1)[0]
                key, value = encoding.layers[layer]
                heard[where] = _attend(asking, key, value).view(len(rows), end - start, -1)
                if attention is not None:
                    heads = [head for at, head in self.alignment_heads if at == layer]
                    scores = asking[0, heads] @ key[0, heads].mT / key.shape[-1] ** 0.5
                    attention.append(scores.float().softmax(-1).sum(0))
            x += block.cross_out(heard)
            x += block.feed_forward(x)
        cache.length = end
        return self.decoder_norm(x)

    @exact_float32
    def look_ahead(self, tokens: Tokens, cache: Cache, steps: int) -> tuple[Tensor, Tensor]:
        """Feed `tokens`, and go on as plain greedy search would, never waiting for the device.

        → the logits [steps, rows, vocabulary], and the guesses between them [steps - 1, rows]
        """
        logits = [self.project(self.decode(tokens, cache)[:, -1].contiguous())]
        guesses = self.embedding.new_empty((steps - 1, len(tokens)), dtype=torch.long)
        for guess in guesses:
            torch.argmax(logits[-1], -1, out=guess)
            logits.append(self.project(self.decode(guess[:, None], cache)[:, -1]))
        return torch.stack(logits) if steps > 1 else logits[0][None], guesses

    @exact_float32
    def logits(self, hidden: Tensor) -> np.ndarray:
        """[…, width] → […, vocabulary], on the host, where the rules run."""
        return self.project(hidden.contiguous()).float().cpu().numpy()
