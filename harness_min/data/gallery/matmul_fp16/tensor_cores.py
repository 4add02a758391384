"""Multiplies fp16 tiles, and accumulates in fp32."""

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(a_ptr, b_ptr, out_ptr, m, k, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        ks = start + tl.arange(0, TILE)
        a = tl.load(a_ptr + rows * k + ks[None, :], (rows < m) & (ks[None, :] < k), other=0.0)
        b = tl.load(b_ptr + ks[:, None] * n + cols, (ks[:, None] < k) & (cols < n), other=0.0)
        total += tl.dot(a, b)
    tl.store(out_ptr + rows * n + cols, total, (rows < m) & (cols < n))


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        a, b = a.contiguous(), b.contiguous()
        (m, k), n = a.shape, b.shape[1]
        out = a.new_empty(m, n)
        matmul[(triton.cdiv(m, 32), triton.cdiv(n, 32))](a, b, out, m, k, n, TILE=32)
        return out
