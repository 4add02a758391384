"""What every attention kernel with a backward pass shares: its checks, and its tie to autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from harness_min import Unsupported

ELEMENTS = {torch.bfloat16: "bf16", torch.float16: "half"}  # as CUDA sources name them
LARGEST_HEAD = 256  # its sums take half of a thread's registers

Saved = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]  # q, k, v, the output and log_totals
Gradients = tuple[Tensor, Tensor, Tensor]
# forward(q, k, v, log_totals, causal) returns the output. Unless log_totals is None, it also fills
# that with log2 of each query's sum of exp(score), from which the weights can be recomputed.
Forward = Callable[[Tensor, Tensor, Tensor, Tensor | None, bool], Tensor]
Backward = Callable[[Saved, Tensor, bool], Gradients]  # backward(saved, d_out, causal)


def attend(
    q: Tensor, k: Tensor, v: Tensor, causal: bool, forward: Forward, backward: Backward
) -> Tensor:
    """Compute self-attention with these two passes. Nothing is saved unless autograd needs it."""
    _check(q, k, v)
    if torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v)):
        out: Tensor = _Attention.apply(q, k, v, bool(causal), forward, backward)
        return out
    return forward(q, k, v, None, bool(causal)) if q.numel() else torch.empty_like(q)


def _check(q: Tensor, k: Tensor, v: Tensor) -> None:
    if not (
        q.dim() == k.dim() == 4
        and k.shape == v.shape == (len(q), k.shape[1], *q.shape[2:])
        and k.shape[1] > 0 == q.shape[1] % k.shape[1]
    ):
        raise Unsupported(
            "Keys and values must have the queries' shape, (batch, heads, length, head size), or "
            f"a divisor of their heads: {q.shape=}, {k.shape=}, {v.shape=}."
        )
    if {q.dtype, k.dtype, v.dtype} not in ({torch.bfloat16}, {torch.float16}):
        raise Unsupported(f"This kernel takes bf16 or fp16, not {q.dtype}, {k.dtype}, {v.dtype}.")
    if not q.device == k.device == v.device:
        raise Unsupported(f"Use one device, not {q.device}, {k.device} and {v.device}.")
    if q.shape[3] > LARGEST_HEAD:
        raise Unsupported(f"The head size may be up to {LARGEST_HEAD}, not {q.shape[3]}.")


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        causal: bool,
        forward: Forward,
        backward: Backward,
    ) -> Tensor:
        log_totals = q.new_empty(q.shape[:3], dtype=torch.float32)
        out = forward(q, k, v, log_totals, causal) if q.numel() else torch.empty_like(q)
        ctx.save_for_backward(q, k, v, out, log_totals)
        ctx.causal, ctx.launch = causal, backward
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Unsupported("This kernel has no second derivative, so create_graph must be off.")
        saved = ctx.saved_tensors
        if not d_out.numel():
            return *map(torch.zeros_like, saved[:3]), None, None, None
        return *ctx.launch(saved, d_out, ctx.causal), None, None, None
