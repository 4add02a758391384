"""Reads bf16, computes in fp32, and rounds once."""

import torch
import triton
import triton.language as tl


@triton.jit
def rmsnorm(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=0.0).to(tl.float32)
    tl.store(
        out_ptr + row * cols + col,
        x * tl.rsqrt(tl.sum(x * x, axis=0) / cols + 1e-5),
        mask=col < cols,
    )


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = torch.empty_like(x)
        rmsnorm[(rows,)](x, out, cols, BLOCK=triton.next_power_of_2(cols))
        return out
