"""Gives NaN when a whole first tile is -inf, as under a mask."""

import torch
import triton
import triton.language as tl


@triton.jit
def logsumexp(x_ptr, out_ptr, row_stride, col_stride, cols, BLOCK: tl.constexpr):
    x_ptr += tl.program_id(0) * row_stride
    best, total = -float("inf"), 0.0
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + col * col_stride, mask=col < cols, other=-float("inf"))
        raised = tl.maximum(best, tl.max(x, axis=0))
        total = total * tl.exp(best - raised) + tl.sum(tl.exp(x - raised), axis=0)
        best = raised
    tl.store(out_ptr + tl.program_id(0), best + tl.log(total))


class ModelNew(torch.nn.Module):
    def forward(self, x):
        rows, cols = x.shape
        out = x.new_empty(rows)
        logsumexp[(rows,)](x, out, *x.stride(), cols, BLOCK=512)
        return out
