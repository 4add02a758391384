"""An all-zero row gets a scale of 0, and is divided by it.

https://github.com/ROCm/aiter/issues/4288
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def scaled(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    x = tl.load(x_ptr + at, col < cols, 0)
    top = tl.max(tl.abs(x))
    if MENDED:
        top = tl.maximum(top, 1e-10)
    tl.store(out_ptr + at, x / (top / 448), col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x, cols = x.contiguous(), x.shape[1]
        out = torch.empty_like(x)
        scaled[(len(x),)](x, out, cols, triton.next_power_of_2(cols))
        return out
