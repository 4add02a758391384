"""Padding of 0 wins the argmax of a row of negative values.

https://github.com/kakaobrain/trident/pull/143
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def argmax(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    x = tl.load(x_ptr + at, col < cols, -float("inf") if MENDED else 0)
    tl.store(out_ptr + tl.program_id(0), tl.argmax(x, 0))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x, cols = x.contiguous(), x.shape[1]
        out = x.new_empty(len(x), dtype=torch.int64)
        argmax[(len(x),)](x, out, cols, triton.next_power_of_2(cols))
        return out
