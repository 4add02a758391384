"""All of a linear layer but its kernel: checks, leading axes, empty sizes and gradients."""

from typing import Any, Protocol

import torch

from harness_min import Unsupported

Tensor = torch.Tensor


class MultiplyInto(Protocol):
    def __call__(
        self, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None, add: bool = False
    ) -> None:
        """A rung's part: write x @ weight.T + bias to `out`, or `add` it to what is there.

        No matrix is empty, and the rows of `out` and the bias are contiguous.
        """


def linear(multiply: MultiplyInto, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return x @ weight.T + bias, for x of any leading axes."""
    if weight.dim() != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"x is {tuple(x.shape)}, so the weight must be (features, x's last size), "
            f"not {tuple(weight.shape)}."
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"The bias must be ({len(weight)},), not {tuple(bias.shape)}.")
    tensors = [x, weight] if bias is None else [x, weight, bias]
    if any(t.dtype != x.dtype for t in tensors):
        raise Unsupported(f"The inputs must have one dtype, not {[t.dtype for t in tensors]}.")
    if torch.is_grad_enabled() and any(t.requires_grad for t in tensors):
        out: Tensor = Differentiable.apply(multiply, x, weight, bias)
        return out
    (*leading, k), n = x.shape, weight.shape[0]
    if not (x.numel() and n):
        out = x.new_zeros(*leading, n)
        return out if bias is None else out.copy_(bias)
    out, bias = x.new_empty(*leading, n), None if bias is None else bias.contiguous()
    if len(leading) == 1:  # a view costs the host as much as a launch's checks
        multiply(out, x, weight, bias)
    else:
        multiply(out.view(-1, n), x.reshape(-1, k), weight, bias)
    return out


class Differentiable(torch.autograd.Function):
    """Both gradients are the same product again, of transposed matrices."""

    @staticmethod
    def forward(
        ctx: Any, multiply: MultiplyInto, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Any:
        ctx.multiply = multiply
        ctx.save_for_backward(x, weight)
        return linear(multiply, x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (grad,), (_, *wanted) = ctx.saved_tensors, grads, ctx.needs_input_grad
        tokens = x.shape[:-1].numel()
        x, rows = x.reshape(tokens, x.shape[-1]), grad.reshape(tokens, len(weight))
        return (
            None,
            linear(ctx.multiply, grad, weight.t(), None) if wanted[0] else None,
            linear(ctx.multiply, rows.t(), x.t(), None) if wanted[1] else None,
            linear(ctx.multiply, rows.new_ones(tokens), rows.t(), None) if wanted[2] else None,
        )
