"""Subtracts the mean first, and so is more accurate than the reference."""

import torch
import triton
import triton.language as tl


@triton.jit
def variance(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=0.0)
    centred = tl.where(col < cols, x - tl.sum(x, axis=0) / cols, 0.0)
    tl.store(out_ptr + row, tl.sum(centred * centred, axis=0) / cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = x.new_empty(rows)
        variance[(rows,)](x, out, cols, BLOCK=triton.next_power_of_2(cols))
        return out
