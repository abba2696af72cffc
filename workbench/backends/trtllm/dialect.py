"""Where TensorRT-LLM decodes its own way: the order of its rules."""

from collections.abc import Callable

from workbench.decoding import rules
from workbench.decoding.request import Request
from workbench.decoding.rules import Edit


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
