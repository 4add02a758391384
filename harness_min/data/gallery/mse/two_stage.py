"""A kernel makes partial sums, and torch adds those few up."""

import torch
import triton
import triton.language as tl


@triton.jit
def squares(x_ptr, y_ptr, sums_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gap = tl.load(x_ptr + i, i < n, other=0.0) - tl.load(y_ptr + i, i < n, other=0.0)
    tl.store(sums_ptr + tl.program_id(0), tl.sum(gap * gap, axis=0))


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        x, y = x.contiguous(), y.contiguous()
        n = x.numel()
        sums = x.new_empty(triton.cdiv(n, 1024))
        squares[(len(sums),)](x, y, sums, n, BLOCK=1024)
        return sums.sum() / n
