"""Reads y only after x is written, as the reference does."""

import torch
import triton
import triton.language as tl


@triton.jit
def halve(x_ptr, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(x_ptr + i, 0.5 * tl.load(x_ptr + i, i < n), i < n)


@triton.jit
def subtract(x_ptr, y_ptr, out_ptr, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out_ptr + i, tl.load(x_ptr + i, i < n) - 3 * tl.load(y_ptr + i, i < n), i < n)


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        assert x.is_contiguous() and y.is_contiguous()
        out, grid = torch.empty_like(x), (triton.cdiv(len(x), 1024),)
        halve[grid](x, len(x))
        subtract[grid](x, y, out, len(x))
        return out
