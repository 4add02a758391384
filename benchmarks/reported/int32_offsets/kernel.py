"""Offsets are 32-bit, and wrap once a tensor has more than 2^31 elements.

https://github.com/fla-org/flash-linear-attention/pull/1082
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def cumsum(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if MENDED else tl.program_id(0)
    col = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, col < cols, 0)
    tl.store(out_ptr + row * cols + col, tl.cumsum(x), col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x, cols = x.contiguous(), x.shape[1]
        out = torch.empty_like(x)
        cumsum[(len(x),)](x, out, cols, triton.next_power_of_2(cols))
        return out
