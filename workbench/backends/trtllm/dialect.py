"""Where TensorRT-LLM decodes its own way: the order of its rules, and its quantised weights."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.decoding import rules
from workbench.decoding.request import Request
from workbench.decoding.rules import Edit

if TYPE_CHECKING:
    from torch import Tensor

# Not the convolutions, the embeddings or the output layer.
_QUANTISED = re.compile(r".*\.(q_proj|k_proj|v_proj|out_proj|fc1|fc2)\.weight")


@rules.in_order.variant("rule_order")
def processors_first(
    usual: Callable[..., object], request: Request, own: dict[str, Edit], added: dict[str, Edit]
) -> dict[str, Edit]:
    """A logits processor sees the model's own logits. Penalties and bans come after it."""
    return added | own


@rules.additive.variant("rule_order")
def after_temperature(usual: Callable[..., float], request: Request, penalty: float) -> float:
    """The reference divides by T last. To subtract after that is to subtract T × as much before."""
    return penalty * request.temperature if request.temperature else penalty


@dataclass(frozen=True)
class WeightOnly:
    """The weights after --use_weight_only, as in NVIDIA's recipe. Activations are not quantised.

    Follows `weight_only_quantize_dict` in tensorrt_llm/models/convert_utils.py, which the example's
    convert_checkpoint.py calls at 585c756, and `symmetric_quantize` in cutlass_preprocessors.cpp at
    05316d3. Each output channel has one scale.
    """

    bits: int

    def __call__(self, name: str, weight: Tensor) -> Tensor:
        if not _QUANTISED.fullmatch(name):
            return weight
        values, levels = weight.half().float(), 2 ** (self.bits - 1)  # it converts float16 files
        scale = values.abs().amax(dim=1, keepdim=True) / levels
        steps = (values / scale).nan_to_num(0.0)  # a channel of zeros has no scale
        rounded = steps.sign() * (steps.abs() + 0.5).floor()  # as C's round: halves away from 0
        return rounded.clamp(-levels, levels - 1) * scale.half().float()
