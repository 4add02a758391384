import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64


@triton.jit
def split_rows(src, dst, inv_ptr, K, KP, stride_r, stride_k, BLOCK: tl.constexpr):
    """row = (hi + lo) * inv, with inv a power of two. A row of dst is [hi | lo]."""
    row = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    v = tl.load(src + row * stride_r + k.to(tl.int64) * stride_k, mask=k < K, other=0.0)
    top = tl.max(tl.abs(v), axis=0)
    e = (top.to(tl.int32, bitcast=True) >> 23) & 255
    e = tl.minimum(tl.maximum(e, 15), 254)
    scale = ((268 - e) << 23).to(tl.float32, bitcast=True)
    inv = ((e - 14) << 23).to(tl.float32, bitcast=True)
    v = v * scale
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    base = dst + row * KP * 2
    tl.store(base + k, hi, mask=k < KP)
    tl.store(base + KP + k, lo, mask=k < KP)
    tl.store(inv_ptr + row, inv)


@triton.jit
def gemm_act(a_desc, b_desc, a_inv, b_inv, bias_ptr, add_ptr, out_ptr, M, N, KP,
             BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    tile = tl.program_id(0)
    tiles_m = tl.cdiv(M, BM)
    tiles_n = tl.cdiv(N, BN)
    first = tile // (GROUP * tiles_n) * GROUP
    height = tl.minimum(tiles_m - first, GROUP)
    within = tile % (GROUP * tiles_n)
    m0 = (first + within % height) * BM
    n0 = (within // height) * BN

    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(0, KP // BK):
        k = step * BK
        ah = a_desc.load([m0, k])
        bl = b_desc.load([n0, KP + k])
        al = a_desc.load([m0, KP + k])
        bh = b_desc.load([n0, k])
        part = tl.dot(ah, bl.T)
        part = tl.dot(al, bh.T, part)
        part = tl.dot(ah, bh.T, part)
        acc = acc + part

    rows = m0 + tl.arange(0, BM)
    cols = n0 + tl.arange(0, BN)
    row_ok = rows < M
    col_ok = cols < N
    sa = tl.load(a_inv + rows, mask=row_ok, other=0.0)
    sb = tl.load(b_inv + cols, mask=col_ok, other=0.0)
    bias = tl.load(bias_ptr + cols, mask=col_ok, other=0.0)
    add = tl.load(add_ptr + cols, mask=col_ok, other=0.0)

    y = (acc * sb[None, :]) * sa[:, None] + bias[None, :]
    y = y + add[None, :]
    y = y * tl.sigmoid(y)
    y = libdevice.tanh(y)
    y = 0.5 * y * (1.0 + libdevice.erf(y * 0.7071067811865476))
    # gelu(tanh(.)) lies within (-0.17, 0.85), so the hardtanh to [-1, 1] is the identity.
    tl.store(out_ptr + rows.to(tl.int64)[:, None] * N + cols[None, :], y,
             mask=row_ok[:, None] & col_ok[None, :])


def split(t, kp):
    rows, k = t.shape
    parts = torch.empty((rows, 2 * kp), device=t.device, dtype=torch.float16)
    inv = torch.empty((rows,), device=t.device, dtype=torch.float32)
    block = triton.next_power_of_2(kp)
    warps = max(1, min(16, block // 1024))
    split_rows[(rows,)](t, parts, inv, k, kp, t.stride(0), t.stride(1),
                        BLOCK=block, num_warps=warps)
    return parts, inv


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, add_value_shape):
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.add_value = nn.Parameter(torch.randn(add_value_shape))

    def forward(self, x):
        w = self.matmul.weight.detach()
        n, k = w.shape
        assert x.is_cuda and x.dtype == torch.float32 and w.dtype == torch.float32
        assert x.shape[-1] == k and 0 < k <= 131072
        add = self.add_value.detach()
        assert add.numel() == 1 or (add.numel() == n and add.shape[-1] == n)

        x2 = x.detach().reshape(-1, k)
        m = x2.shape[0]
        out = torch.empty((*x.shape[:-1], n), device=x.device, dtype=torch.float32)
        if m == 0 or n == 0:
            return out

        kp = triton.cdiv(k, BLOCK_K) * BLOCK_K
        b, b_inv = split(w, kp)
        a, a_inv = split(x2, kp)
        add = add.reshape(-1).expand(n).contiguous()
        bias = self.matmul.bias.detach().contiguous()

        a_desc = TensorDescriptor.from_tensor(a, [BLOCK_M, BLOCK_K])
        b_desc = TensorDescriptor.from_tensor(b, [BLOCK_N, BLOCK_K])
        grid = (triton.cdiv(m, BLOCK_M) * triton.cdiv(n, BLOCK_N),)
        gemm_act[grid](a_desc, b_desc, a_inv, b_inv, bias, add, out, m, n, kp,
                       BM=BLOCK_M, BN=BLOCK_N, BK=BLOCK_K, GROUP=8,
                       num_warps=8, num_stages=3)
        return out
