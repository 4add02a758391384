"""Takes integer labels and a boolean mask as they are."""

import torch
import triton
import triton.language as tl


@triton.jit
def loss(x_ptr, labels_ptr, keep_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=-float("inf"))
    best = tl.max(x, axis=0)
    picked = tl.load(x_ptr + row * cols + tl.load(labels_ptr + row))
    value = tl.log(tl.sum(tl.exp(x - best), axis=0)) + (best - picked)
    tl.store(out_ptr + row, tl.where(tl.load(keep_ptr + row), value, 0.0))


class ModelNew(torch.nn.Module):
    def forward(self, x, labels, keep):
        x, labels, keep = x.contiguous(), labels.contiguous(), keep.contiguous()
        rows, cols = x.shape
        out = x.new_empty(rows)
        loss[(rows,)](x, labels, keep, out, cols, BLOCK=triton.next_power_of_2(cols))
        return out
