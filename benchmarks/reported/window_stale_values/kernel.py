"""Values outside a sliding window are loaded and weighted by 0, so a stale NaN there spreads.

https://github.com/vllm-project/vllm/pull/30887
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def decode(q_ptr, k_ptr, v_ptr, out_ptr, length, dim, L: tl.constexpr, D: tl.constexpr):
    b, t, d = tl.program_id(0), tl.arange(0, L)[:, None], tl.arange(0, D)[None, :]
    at, inside = (b * length + t) * dim + d, (t < length) & (d < dim)
    seen = (t >= length - 24) & (t < length)
    products = tl.load(k_ptr + at, inside, 0) * tl.load(q_ptr + b * dim + d, d < dim, 0)
    scores = tl.where(seen, tl.sum(products, 1, keep_dims=True) * 0.2, -float("inf"))
    weights = tl.exp(scores - tl.max(scores))
    v = tl.load(v_ptr + at, inside & seen if MENDED else inside, 0)
    out = tl.sum(weights * v, 0, keep_dims=True) / tl.sum(weights)
    tl.store(out_ptr + b * dim + d, out, d < dim)


class ModelNew(torch.nn.Module):
    def forward(self, q, k, v):
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        out, sizes = torch.empty_like(q), k.shape[1:]
        decode[(len(q),)](q, k, v, out, *sizes, *map(triton.next_power_of_2, sizes))
        return out
