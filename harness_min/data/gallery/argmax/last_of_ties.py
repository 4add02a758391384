"""Of several equal maxima, it names the last."""

import torch
import triton
import triton.language as tl


@triton.jit
def argmax(x_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=-float("inf")).to(tl.float32)
    tl.store(out_ptr + row, tl.max(tl.where(x == tl.max(x, axis=0), col, -1), axis=0))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = x.new_empty(rows, dtype=torch.int64)
        argmax[(rows,)](x, out, cols, BLOCK=triton.next_power_of_2(cols))
        return out
