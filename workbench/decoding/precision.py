"""How the reference multiplies: in true float32, and with weights packed for this machine."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]


class _ExactFloat32(contextlib.ContextDecorator):
    """On a GPU, torch may round float32 to TF32, which keeps 10 bits of 23. Inside this, it won't.

    The switches belong to the process, so the last thread to leave puts them back.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._switch_off()
            self._inside += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()

    def _switch_off(self) -> None:
        backends: Any = torch.backends
        cudnn, undo = backends.cudnn, self._undo.callback
        # From 2.9 torch has a second set of switches, which the first set overwrites. Where a
        # program has used the second, reading the first raises, and it is still at its default.
        if hasattr(cudnn, "conv"):
            for part in (backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn):
                undo(setattr, part, "fp32_precision", part.fp32_precision)
        products, convolutions = "highest", True
        with contextlib.suppress(RuntimeError):
            products = torch.get_float32_matmul_precision()
        with contextlib.suppress(RuntimeError):
            convolutions = cudnn.allow_tf32
        undo(torch.set_float32_matmul_precision, products)
        undo(setattr, cudnn, "allow_tf32", convolutions)
        torch.set_float32_matmul_precision("highest")
        cudnn.allow_tf32 = False
        if hasattr(cudnn, "conv"):  # else it could inherit TF32 from torch.backends
            cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"


exact_float32 = _ExactFloat32()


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
    if weight.is_cpu and weight.dtype in (torch.float32, torch.float16) and _can_pack():
        # These operators are private to torch, so any release may drop or change them.
        with contextlib.suppress(AttributeError, RuntimeError, TypeError):
            product = _packed(weight, bias, stepping)
            product(weight[:1])
            return product
    return lambda x: functional.linear(x, weight, bias)


def convolved(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    """On a CPU the sums are taken in float32: most have no 16-bit kernel, and take 50× as long."""
    if x.is_cpu and x.dtype != torch.float32:
        return convolved(x.float(), weight.float(), bias.float(), stride).to(x.dtype)
    return functional.conv1d(x, weight, bias, stride, padding=1)


def _packed(weight: Tensor, bias: Tensor, stepping: bool) -> Linear:
    if weight.dtype == torch.float16:
        # As on a GPU, sums are taken in float32 and the result is rounded. Few CPUs have faster.
        in_float32 = _packed(weight.float(), bias.float(), stepping=True)
        return lambda x: in_float32(x.float()).half()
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
