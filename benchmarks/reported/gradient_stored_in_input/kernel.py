"""A loss keeps its gradient in the logits, which the layer before may have saved.

https://github.com/linkedin/Liger-Kernel/pull/262
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def entropy(x_ptr, target_ptr, loss_ptr, slope_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    x = tl.load(x_ptr + at, col < cols, -float("inf"))
    x -= tl.max(x)
    chosen, total = col == tl.load(target_ptr + tl.program_id(0)), tl.sum(tl.exp(x))
    tl.store(loss_ptr + tl.program_id(0), tl.log(total) - tl.sum(tl.where(chosen, x, 0)))
    tl.store(slope_ptr + at, tl.exp(x) / total - chosen, col < cols)


class Entropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, target):
        loss, slope = x.new_empty(len(x)), torch.empty_like(x) if MENDED else x.detach()
        entropy[(len(x),)](x, target, loss, slope, x.shape[1], triton.next_power_of_2(x.shape[1]))
        ctx.save_for_backward(slope)
        return loss

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved_tensors[0] * upstream[:, None], None


class ModelNew(torch.nn.Module):
    def forward(self, logits, target):
        return Entropy.apply(logits.contiguous(), target.contiguous())
