"""float32 that is float32. On a GPU, torch may round it to TF32, which keeps 10 bits of 23."""

import contextlib
import threading
from typing import Any

import torch


class _ExactFloat32(contextlib.ContextDecorator):
    """The switches belong to the process, so the last thread to leave puts them back."""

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
