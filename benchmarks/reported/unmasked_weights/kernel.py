"""The last tile reads weights past their end. A masked scale hides it from the result.

https://github.com/vllm-project/vllm/issues/52576
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def product(x_ptr, w_ptr, scale_ptr, out_ptr, cols, group, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), tl.zeros([BLOCK], tl.float32)
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        w = tl.load(w_ptr + row * cols + col, (col < cols) | (not MENDED), 0)
        scale = tl.load(scale_ptr + row * (cols // group) + col // group, col < cols, 0)
        total += w.to(tl.float32) * scale * tl.load(x_ptr + col, col < cols, 0)
    tl.store(out_ptr + row, tl.sum(total))


class ModelNew(torch.nn.Module):
    def forward(self, x, weight, scales):
        out, cols = x.new_empty(len(weight)), len(x)
        inputs = (t.contiguous() for t in (x, weight, scales))
        product[(len(weight),)](*inputs, out, cols, cols // scales.shape[1], 64)
        return out
