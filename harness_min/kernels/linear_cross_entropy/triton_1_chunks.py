"""Logits exist for one chunk of tokens at a time, and turn into their own gradient in place.

So both gradients are made in the forward pass, while the chunk is there, and no product is done
twice. The backward pass only has to multiply them by the loss's gradient, which is usually 1.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from harness_min import Unsupported
from harness_min.kernels.linear import triton_1_strided
from harness_min.kernels.linear.layer import MultiplyInto
from harness_min.kernels.shared.tiles import WARP

Tensor = torch.Tensor
IGNORED = tl.constexpr(-100)
LOG2_E = tl.constexpr(1.4426950408889634)
# The weight's gradient is read, added to and rounded once for each chunk. So there are few chunks,
# and none so short that those bytes would take longer than its products.
MOST_CHUNKS, LEAST_TOKENS = 4, 1024
ROW_BLOCK, ROW_THREADS = 8192, 1024


@triton.jit
def count_targets(target_ptr, count_ptr, tokens, BLOCK: tl.constexpr):
    counts = tl.zeros([BLOCK], tl.int32)
    for start in range(0, tokens, BLOCK):
        at = start + tl.arange(0, BLOCK)
        counts += (tl.load(target_ptr + at, mask=at < tokens, other=IGNORED) != IGNORED).to(
            tl.int32
        )
    tl.store(count_ptr, tl.sum(counts).to(tl.float32))


@triton.jit
def average(losses_ptr, count_ptr, mean_ptr, tokens, BLOCK: tl.constexpr):
    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(0, tokens, BLOCK):
        at = start + tl.arange(0, BLOCK)
        totals += tl.load(losses_ptr + at, mask=at < tokens, other=0)
    tl.store(mean_ptr, tl.sum(totals) / tl.load(count_ptr))


@triton.jit
def loss_and_gradient(
    logits_ptr,
    target_ptr,
    count_ptr,
    losses_ptr,
    vocabulary,
    stride,
    GRADIENT: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Find one token's loss. Then replace its logits with (softmax - one-hot) / count."""
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * stride
    target = tl.load(target_ptr + row)
    # A target that is no class gives NaN. Raising an error would make the host wait for the GPU.
    valid = (target >= 0) & (target < vocabulary)
    chosen = tl.load(logits_ptr + target, mask=valid, other=float("nan")).to(tl.float32)

    # An online softmax for each run of 8 logits, which lies within a thread. The maximum starts
    # finite: after a run of padding, -inf - -inf would give NaN.
    peaks = tl.full([BLOCK // 8], -3e38, tl.float32)
    totals = tl.zeros([BLOCK // 8], tl.float32)
    for start in tl.range(0, vocabulary, BLOCK, loop_unroll_factor=2):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(logits_ptr + cols, mask=cols < vocabulary, other=-float("inf"))
        x = x.to(tl.float32).reshape(BLOCK // 8, 8)
        new_peaks = tl.maximum(peaks, tl.max(x, 1))
        totals *= tl.exp2((peaks - new_peaks) * LOG2_E)
        totals += tl.sum(tl.exp2((x - new_peaks[:, None]) * LOG2_E), 1)
        peaks = new_peaks
    peak = tl.max(peaks)
    total = tl.sum(totals * tl.exp2((peaks - peak) * LOG2_E))
    tl.store(losses_ptr + row, tl.where(target == IGNORED, 0, (peak - chosen) + tl.log(total)))

    if GRADIENT:
        share = tl.where(valid, 1 / tl.load(count_ptr), tl.where(target == IGNORED, 0, chosen))
        blocks, hot = tl.cdiv(vocabulary, BLOCK), tl.where(valid, target, -1).to(tl.int32)
        scale = share / total
        for block in range(blocks):  # from the end, which L2 is likeliest to hold still
            cols = (blocks - 1 - block) * BLOCK + tl.arange(0, BLOCK)
            x = tl.load(logits_ptr + cols, mask=cols < vocabulary, other=0).to(tl.float32)
            gradient = tl.exp2((x - peak) * LOG2_E) * scale - tl.where(cols == hot, share, 0)
            tl.store(logits_ptr + cols, gradient, mask=cols < vocabulary)


@triton.jit
def rescale(x_ptr, factor_ptr, size, BLOCK: tl.constexpr):
    factor = tl.load(factor_ptr)
    if factor != 1:  # decided here, since the host would have to wait for the GPU to know
        for start in range(tl.program_id(0).to(tl.int64) * BLOCK, size, tl.num_programs(0) * BLOCK):
            at = start + tl.arange(0, BLOCK)
            x = tl.load(x_ptr + at, mask=at < size).to(tl.float32)
            tl.store(x_ptr + at, x * factor, mask=at < size)


def run(
    multiply_into: MultiplyInto, x: Tensor, weight: Tensor, target: Tensor, wanted: list[bool]
) -> tuple[Tensor, list[Tensor | None]]:
    """Return the loss, and those of the gradients of x and the weight that are `wanted`."""
    tokens, vocabulary = len(x), len(weight)
    new = x.new_empty if tokens else x.new_zeros
    x_grad = new(x.shape) if wanted[0] else None
    weight_grad = new(weight.shape) if wanted[1] else None
    count, mean, losses = (x.new_empty(size, dtype=torch.float32) for size in ((), (), tokens))
    count_targets[(1,)](target, count, tokens, 1024)

    chunks = max(1, min(MOST_CHUNKS, tokens // LEAST_TOKENS))
    chunk = 128 * max(1, triton.cdiv(tokens, 128 * chunks))  # whole tiles
    scratch = x.new_empty(min(chunk, tokens), 16 * triton.cdiv(vocabulary, 16))  # aligned rows
    block = min(max(triton.next_power_of_2(vocabulary), 8 * WARP), ROW_BLOCK)
    for start in range(0, tokens, chunk):
        rows = slice(start, start + chunk)
        logits = scratch[: tokens - start, :vocabulary]
        multiply_into(logits, x[rows], weight)
        loss_and_gradient[(len(logits),)](
            *(logits, target[rows], count, losses[rows], vocabulary, logits.stride(0)),
            *(any(wanted), block),
            num_warps=min(block // 8, ROW_THREADS) // WARP,
        )
        if x_grad is not None:
            multiply_into(x_grad[rows], logits, weight.t())
        if weight_grad is not None:
            multiply_into(weight_grad, logits.t(), x[rows].t(), add=start > 0)
    average[(1,)](losses, count, mean, tokens, 1024)
    return mean, [x_grad, weight_grad]


class Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, multiply_into: Any, x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        ctx.multiply_into, ctx.wanted = multiply_into, list(ctx.needs_input_grad[1:3])
        ctx.save_for_backward(x, weight, target)
        mean, ctx.gradients = run(multiply_into, x, weight, target, ctx.wanted)
        return mean

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        # The gradients are given away, not copied. So a second backward pass makes them again.
        gradients, ctx.gradients = ctx.gradients, None
        if gradients is None:
            x, weight, target = ctx.saved_tensors
            _, gradients = run(ctx.multiply_into, x, weight, target, ctx.wanted)
        for gradient in gradients:
            if gradient is not None and (size := gradient.numel()):
                programs = min(triton.cdiv(size, 4096), 2048)  # few, as they mostly have no work
                rescale[(programs,)](gradient, factor, size, 4096)
        return None, *gradients, None


class ModelNew(torch.nn.Module):
    def product_for(self, x: Tensor) -> MultiplyInto:
        return triton_1_strided.multiply_into

    def forward(self, x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        if weight.dim() != 2 or not weight.numel() or x.shape != (*target.shape, weight.shape[1]):
            raise ValueError(
                "x must be (..., hidden), the weight (vocabulary, hidden) and not empty, and the "
                f"targets (...), not {[tuple(t.shape) for t in (x, weight, target)]}."
            )
        # In fp16, a probability divided by the number of tokens would round to zero.
        if x.dtype != weight.dtype or x.dtype not in (torch.bfloat16, torch.float32):
            raise Unsupported(f"Both matrices must be bf16 or fp32, not {x.dtype}, {weight.dtype}.")
        if target.dtype not in (torch.int64, torch.int32):
            raise Unsupported(f"The targets must be int64 or int32, not {target.dtype}.")
        inputs = x.reshape(-1, x.shape[-1]), weight, target.reshape(-1).contiguous()
        if not torch.is_grad_enabled():
            return run(self.product_for(x), *inputs, [False, False])[0]
        mean: Tensor = Loss.apply(self.product_for(x), *inputs)
        return mean
