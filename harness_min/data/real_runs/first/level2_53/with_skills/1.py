import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64
GROUP_M, STAGES, WARPS = 16, 3, 8


@triton.jit
def split_rows(src, hi_ptr, lo_ptr, inv_ptr, K, KP, stride_r, stride_k, BLOCK: tl.constexpr):
    """row = (hi + lo) * inv, where inv is a power of two."""
    row = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    v = tl.load(src + row * stride_r + k.to(tl.int64) * stride_k, mask=k < K, other=0.0)
    top = tl.max(tl.abs(v), axis=0)
    e = (top.to(tl.int32, bitcast=True) >> 23) & 255
    e = tl.minimum(tl.maximum(e, 15), 254)
    scale = ((268 - e) << 23).to(tl.float32, bitcast=True)  # the largest lands in [2^14, 2^15)
    inv = ((e - 14) << 23).to(tl.float32, bitcast=True)
    v = v * scale
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    tl.store(hi_ptr + row * KP + k, hi, mask=k < KP)
    tl.store(lo_ptr + row * KP + k, lo, mask=k < KP)
    tl.store(inv_ptr + row, inv)


@triton.jit
def gemm_fused(ah_desc, al_desc, bh_desc, bl_desc, ainv_ptr, binv_ptr, bias_ptr, out_ptr,
               M, N, KP, factor, low, high,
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
        k0 = step * BK
        al = al_desc.load([m0, k0])
        bh = bh_desc.load([n0, k0])
        ah = ah_desc.load([m0, k0])
        bl = bl_desc.load([n0, k0])
        # Small terms first. The run is then added with fp32 round-to-nearest.
        part = tl.dot(al, bh.T)
        part = tl.dot(ah, bl.T, part)
        part = tl.dot(ah, bh.T, part)
        acc = acc + part

    rows = m0 + tl.arange(0, BM)
    cols = n0 + tl.arange(0, BN)
    ainv = tl.load(ainv_ptr + rows, mask=rows < M, other=0.0)
    binv = tl.load(binv_ptr + cols, mask=cols < N, other=0.0)
    bias = tl.load(bias_ptr + cols, mask=cols < N, other=0.0)
    y = ((acc * binv[None, :]) * ainv[:, None] + bias[None, :]) * factor
    y = tl.where(y < low, low, y)
    y = tl.where(y > high, high, y)
    y = 0.5 * y * (1.0 + tl.erf(y * 0.7071067811865476))
    ptrs = out_ptr + rows.to(tl.int64)[:, None] * N + cols[None, :]
    tl.store(ptrs, y, mask=(rows[:, None] < M) & (cols[None, :] < N))


def split(t, kp, block_rows):
    rows, k = t.shape
    hi = torch.empty((rows, kp), device=t.device, dtype=torch.float16)
    lo = torch.empty((rows, kp), device=t.device, dtype=torch.float16)
    inv = torch.empty((rows,), device=t.device, dtype=torch.float32)
    block = triton.next_power_of_2(kp)
    warps = max(1, min(16, block // 1024))
    split_rows[(rows,)](t, hi, lo, inv, k, kp, t.stride(0), t.stride(1), BLOCK=block, num_warps=warps)
    return (TensorDescriptor.from_tensor(hi, [block_rows, BLOCK_K]),
            TensorDescriptor.from_tensor(lo, [block_rows, BLOCK_K]),
            inv)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, scaling_factor, hardtanh_min, hardtanh_max):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.scaling_factor = scaling_factor
        self.hardtanh_min = float(hardtanh_min)
        self.hardtanh_max = float(hardtanh_max)

    def forward(self, x):
        w = self.gemm.weight.detach()
        bias = self.gemm.bias.detach().contiguous()
        n, k = w.shape
        assert x.is_cuda and x.dtype == torch.float32 and w.dtype == torch.float32
        assert x.shape[-1] == k and 0 < k <= 65536
        x2 = x.reshape(-1, k)
        m = x2.shape[0]
        out = torch.empty((*x.shape[:-1], n), device=x.device, dtype=torch.float32)
        if m == 0 or n == 0:
            return out
        kp = triton.cdiv(k, BLOCK_K) * BLOCK_K
        bh, bl, binv = split(w, kp, BLOCK_N)
        ah, al, ainv = split(x2, kp, BLOCK_M)
        grid = (triton.cdiv(m, BLOCK_M) * triton.cdiv(n, BLOCK_N),)
        gemm_fused[grid](
            ah, al, bh, bl, ainv, binv, bias, out, m, n, kp,
            float(self.scaling_factor), self.hardtanh_min, self.hardtanh_max,
            BM=BLOCK_M, BN=BLOCK_N, BK=BLOCK_K, GROUP=GROUP_M,
            num_warps=WARPS, num_stages=STAGES,
        )
        return out
