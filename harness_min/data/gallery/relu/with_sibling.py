"""Imports its launch geometry from a file beside it."""

import torch
import triton
import triton.language as tl
from _geometry import BLOCK, grid_for


@triton.jit
def relu(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    tl.store(out_ptr + i, tl.maximum(x, 0.0), mask=i < n)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        relu[grid_for(x)](x, out, x.numel(), BLOCK=BLOCK)
        return out
