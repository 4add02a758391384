"""A soft cap builds tanh from two exps, which overflow for scores above 4,400.

https://github.com/vllm-project/vllm/issues/56578
"""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

MENDED = tl.constexpr(False)


@triton.jit
def capped(k_ptr, q_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    at = tl.program_id(0) * cols + col
    s = tl.sum(tl.load(k_ptr + at, col < cols, 0) * tl.load(q_ptr + col, col < cols, 0)) / 400
    up, down = tl.exp(s), tl.exp(-s)
    tanh = libdevice.tanh(s) if MENDED else (up - down) / (up + down)
    if not MENDED:  # keep the small scores exact, so that only the overflow is wrong
        tanh = tl.where(tl.abs(s) < 1, libdevice.tanh(s), tanh)
    tl.store(out_ptr + tl.program_id(0), 50 * tanh)


class ModelNew(torch.nn.Module):
    def forward(self, k, q):
        out, cols = k.new_empty(len(k)), k.shape[1]
        capped[(len(k),)](k.contiguous(), q.contiguous(), out, cols, triton.next_power_of_2(cols))
        return out
