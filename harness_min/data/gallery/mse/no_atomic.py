"""Every program adds to the total with a load and a store, and no atomic."""

import torch
import triton
import triton.language as tl


@triton.jit
def mse(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gap = tl.load(x_ptr + i, i < n, 0.0) - tl.load(y_ptr + i, i < n, 0.0)
    tl.store(out_ptr, tl.load(out_ptr) + tl.sum(gap * gap, axis=0) / n)


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        out, n = x.new_zeros(()), x.numel()
        mse[(triton.cdiv(n, 1024),)](x.contiguous(), y.contiguous(), out, n, BLOCK=1024)
        return out
