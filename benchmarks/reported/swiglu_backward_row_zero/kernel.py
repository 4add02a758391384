"""The backward pass stores every row's gradient in row 0.

https://github.com/ByteDance-Seed/Triton-distributed/pull/185
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def forward(a_ptr, b_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    a, b = tl.load(a_ptr + at, col < cols), tl.load(b_ptr + at, col < cols)
    tl.store(out_ptr + at, a * tl.sigmoid(a) * b, col < cols)


@triton.jit
def backward(d_ptr, a_ptr, b_ptr, da_ptr, db_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    a, b = tl.load(a_ptr + at, col < cols), tl.load(b_ptr + at, col < cols)
    d, s = tl.load(d_ptr + at, col < cols), tl.sigmoid(a)
    to = at if MENDED else col
    tl.store(da_ptr + to, d * b * s * (1 + a * (1 - s)), col < cols)
    tl.store(db_ptr + to, d * a * s, col < cols)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        out = torch.empty_like(a)
        forward[(len(a),)](a, b, out, a.shape[1], triton.next_power_of_2(a.shape[1]))
        return out

    @staticmethod
    def backward(ctx, d):
        a, b = ctx.saved_tensors
        da, db, cols = torch.empty_like(a), torch.empty_like(b), a.shape[1]
        backward[(len(a),)](d.contiguous(), a, b, da, db, cols, triton.next_power_of_2(cols))
        return da, db


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        return SwiGLU.apply(a.contiguous(), b.contiguous())
