"""A running maximum drops a NaN, where torch carries it on.

https://github.com/flagos-ai/FlagGems/pull/790
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def larger(a, b):
    return tl.where((a > b) | (a != a), a, b) if MENDED else tl.where(a > b, a, b)


@triton.jit
def cummax(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    x = tl.load(x_ptr + at, col < cols, 0)
    tl.store(out_ptr + at, tl.associative_scan(x, 0, larger), col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x, cols = x.contiguous(), x.shape[1]
        out = torch.empty_like(x)
        cummax[(len(x),)](x, out, cols, triton.next_power_of_2(cols))
        return out
