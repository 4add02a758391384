"""Stores the new average in its buffer, for the next call."""

import torch
import triton
import triton.language as tl


@triton.jit
def centre(x_ptr, average_ptr, out_ptr, rows, cols, ROWS: tl.constexpr):
    row, col = tl.arange(0, ROWS)[:, None], tl.program_id(0) * 256 + tl.arange(0, 256)
    mask = (row < rows) & (col < cols)
    x = tl.load(x_ptr + row * cols + col, mask, 0.0)
    average = tl.load(average_ptr + col, col < cols)
    average += 0.1 * (tl.sum(x, axis=0) / rows - average)
    tl.store(average_ptr + col, average, col < cols)
    tl.store(out_ptr + row * cols + col, x - average, mask)


class ModelNew(torch.nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.register_buffer("average", torch.zeros(cols))

    def forward(self, x):
        x, (rows, cols) = x.contiguous(), x.shape
        out, block = torch.empty_like(x), triton.next_power_of_2(rows)
        centre[(triton.cdiv(cols, 256),)](x, self.average, out, rows, cols, ROWS=block)
        return out
