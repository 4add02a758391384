"""The gradient of |p - q| is not 0 where the two are equal.

https://github.com/linkedin/Liger-Kernel/issues/1373
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def tvd(p_ptr, q_ptr, loss_ptr, slope_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    gap = tl.load(p_ptr + at, col < cols, 0) - tl.load(q_ptr + at, col < cols, 0)
    slope = tl.where(gap > 0, 0.5, -0.5)
    if MENDED:
        slope = tl.where(gap == 0, 0.0, slope)
    tl.store(slope_ptr + at, slope, col < cols)
    tl.store(loss_ptr + tl.program_id(0), 0.5 * tl.sum(tl.abs(gap)))


class Tvd(torch.autograd.Function):
    @staticmethod
    def forward(ctx, p, q):
        loss, slope = p.new_empty(len(p)), torch.empty_like(p)
        tvd[(len(p),)](p, q, loss, slope, p.shape[1], triton.next_power_of_2(p.shape[1]))
        ctx.save_for_backward(slope)
        return loss

    @staticmethod
    def backward(ctx, upstream):
        d_p = ctx.saved_tensors[0] * upstream[:, None]
        return d_p, -d_p


class ModelNew(torch.nn.Module):
    def forward(self, p, q):
        return Tvd.apply(p.contiguous(), q.contiguous())
