"""For an operator that has no backward pass."""

from collections.abc import Callable
from typing import Any

import torch

from harness_min import Unsupported


def forward_only(compute: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> torch.Tensor:
    """Return `compute(*inputs)`, such that a backward pass through it is an error.

    Left alone, autograd would take a kernel's result for a constant, and training would go on.
    """
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in inputs)):
        return compute(*inputs)
    result: torch.Tensor = _ForwardOnly.apply(compute, *inputs)
    return result


class _ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Any:
        return compute(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> None:
        raise Unsupported("This kernel is for inference: it has no backward pass.")
