"""Handles at most 16,384 columns, and the problem declares no longer row."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, axis=0))
    tl.store(out_ptr + row * cols + col, weights / tl.sum(weights, axis=0), mask=col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = torch.empty_like(x)
        softmax[(rows,)](x, out, cols, BLOCK=16384, num_warps=16)
        return out
