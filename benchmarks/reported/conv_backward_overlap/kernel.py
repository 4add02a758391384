"""Three loads, then three stores, of a gradient's overlapping windows lose contributions.

https://github.com/jmschrei/cherimoya/issues/25
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def conv(x_ptr, w_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    out = tl.load(x_ptr + at - 2, (col >= 2) & (col < cols), 0) * tl.load(w_ptr)
    out += tl.load(x_ptr + at, col < cols, 0) * tl.load(w_ptr + 1)
    out += tl.load(x_ptr + at + 2, col + 2 < cols, 0) * tl.load(w_ptr + 2)
    tl.store(out_ptr + at, out, col < cols)


@triton.jit
def scatter(d_ptr, w_ptr, dx_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    d = tl.load(d_ptr + at, col < cols, 0)
    left, right = (col >= 2) & (col < cols), col + 2 < cols
    a = tl.load(dx_ptr + at - 2, left) + d * tl.load(w_ptr)
    b = tl.load(dx_ptr + at, col < cols) + d * tl.load(w_ptr + 1)
    c = tl.load(dx_ptr + at + 2, right) + d * tl.load(w_ptr + 2)
    tl.store(dx_ptr + at - 2, a, left)
    tl.store(dx_ptr + at, b, col < cols)
    tl.store(dx_ptr + at + 2, c, right)


def launch(kernel, x, w):
    out = torch.zeros_like(x)
    kernel[(len(x),)](x, w, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out


class Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(w)
        return launch(conv, x, w)

    @staticmethod
    def backward(ctx, d):
        (w,), d = ctx.saved_tensors, d.contiguous()
        return launch(conv, d, w.flip(0)) if MENDED else launch(scatter, d, w), None


class ModelNew(torch.nn.Module):
    def forward(self, x, w):
        return Conv.apply(x.contiguous(), w.contiguous())
