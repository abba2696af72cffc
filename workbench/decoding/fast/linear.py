"""A linear layer, with its weights in whichever form this machine multiplies fastest."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]


def linear(weights: dict[str, Tensor], *names: str, stepping: bool = False) -> Linear:
    """Named layers side by side, so that one matrix product serves them all.

    `stepping` says that it will mostly be given a few rows at a time.
    """
    parts = [weights.pop(f"{name}.weight") for name in names]
    biases = [
        weights.pop(f"{name}.bias", part.new_zeros(len(part)))  # keys have no bias
        for name, part in zip(names, parts, strict=True)
    ]
    weight, bias = torch.cat(parts) if len(parts) > 1 else parts[0], torch.cat(biases)
    if weight.is_cpu and weight.dtype == torch.float32 and _can_pack():
        # These operators are private to torch, so any release may drop or change them.
        with contextlib.suppress(AttributeError, RuntimeError, TypeError):
            product = _packed(weight, bias, stepping)
            product(weight[:1])
            return product
    return lambda x: functional.linear(x, weight, bias)


def _packed(weight: Tensor, bias: Tensor, stepping: bool) -> Linear:
    # A step's time goes into reading the weights. OpenAI's are all float16 values, so half the
    # bytes hold them exactly, and FBGEMM still multiplies and adds in float32.
    if stepping and _is_float16(weight):
        halved = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return lambda x: torch.ops.quantized.linear_dynamic_fp16(x, halved)
    # Packed for oneDNN, a product is two to five times faster than torch's default.
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, None)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


def _can_pack() -> bool:
    has_avx = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return has_avx and torch.backends.quantized.engine in ("x86", "fbgemm")


def _is_float16(weight: Tensor) -> bool:
    return all(torch.equal(rows.half().float(), rows) for rows in weight.split(1024))
