"""Writes -inf wherever the reference does."""

import torch
import triton
import triton.language as tl


@triton.jit
def mask(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=0.0)
    tl.store(out_ptr + row * cols + col, tl.where(col > row, -float("inf"), x / 8), mask=col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = torch.empty_like(x)
        mask[(rows,)](x, out, cols, BLOCK=triton.next_power_of_2(cols))
        return out
