"""Returns a tuple, and orders tied values in its own way."""

import torch
import triton
import triton.language as tl


@triton.jit
def topk(x_ptr, values_ptr, indices_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=-float("inf")).to(tl.float32)
    left = x
    for rank in tl.static_range(4):
        best = tl.max(left, axis=0)
        index = tl.max(tl.where(left == best, col, -1), axis=0)
        tl.store(values_ptr + row * 4 + rank, best)
        tl.store(indices_ptr + row * 4 + rank, index)
        left = tl.where(col == index, -float("inf"), left)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        values, indices = x.new_empty(rows, 4), x.new_empty(rows, 4, dtype=torch.int64)
        topk[(rows,)](x, values, indices, cols, BLOCK=triton.next_power_of_2(cols))
        return values, indices
