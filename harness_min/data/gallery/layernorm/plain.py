"""Applies the weight and the bias."""

import torch
import triton
import triton.language as tl


@triton.jit
def layernorm(x_ptr, weight_ptr, bias_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + col, mask=col < cols, other=0.0)
    centred = tl.where(col < cols, x - tl.sum(x, axis=0) / cols, 0.0)
    variance = tl.sum(centred * centred, axis=0) / cols
    y = centred / tl.sqrt(variance + 1e-5)
    y = y * tl.load(weight_ptr + col, col < cols) + tl.load(bias_ptr + col, col < cols)
    tl.store(out_ptr + row * cols + col, y, mask=col < cols)


class ModelNew(torch.nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.norm = torch.nn.LayerNorm(cols)

    def forward(self, x):
        x = x.contiguous()
        weight, bias = self.norm.weight, self.norm.bias
        rows, cols = x.shape
        out = torch.empty_like(x)
        layernorm[(rows,)](x, weight, bias, out, cols, BLOCK=triton.next_power_of_2(cols))
        return out
