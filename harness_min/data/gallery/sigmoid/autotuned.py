"""Lets Triton try two block sizes on its first call."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 2048)], key=["n"])
@triton.jit
def sigmoid(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    tl.store(out_ptr + i, tl.sigmoid(x), mask=i < n)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out, n = torch.empty_like(x), x.numel()
        sigmoid[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n)
        return out
