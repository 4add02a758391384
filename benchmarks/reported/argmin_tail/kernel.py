"""The tail of a row that is no power of two can win its argmin.

https://github.com/flagos-ai/FlagGems/issues/6447
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def argmin(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    x = tl.load(x_ptr + at, col < cols)
    if MENDED:
        x = tl.where(col < cols, x, float("inf"))
    tl.store(out_ptr + tl.program_id(0), tl.argmin(x, 0))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x, cols = x.contiguous(), x.shape[1]
        out = x.new_empty(len(x), dtype=torch.int64)
        argmin[(len(x),)](x, out, cols, triton.next_power_of_2(cols))
        return out
