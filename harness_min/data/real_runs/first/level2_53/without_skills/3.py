import math

import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

# Largest estimated standard deviation of the pre-activation error that is
# accepted from the int8 path. Blocks above it are recomputed with 3xTF32.
_MAX_SIGMA = 1.0e-5


@triton.jit
def _pack_rows(src, dst8, inv_ptr, K, KP, s0, s1,
               SWAP: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    v = tl.load(src + row * s0 + k.to(tl.int64) * s1, mask=k < K, other=0.0).to(tl.float32)
    # A non-finite row gets an infinite scale, which selects the precise kernel.
    mag = tl.where(v == v, tl.abs(v), float("inf"))
    amax = tl.maximum(tl.max(mag, axis=0), 1e-30)
    scale = 32512.0 / amax
    q = tl.floor(v * scale + 0.5).to(tl.int32)
    h = (q + 128) >> 8
    h8 = h.to(tl.int8)
    l8 = (q - (h << 8)).to(tl.int8)
    p = dst8 + row * KP * 2 + k
    if SWAP:
        tl.store(p, l8, mask=k < KP)
        tl.store(p + KP, h8, mask=k < KP)
    else:
        tl.store(p, h8, mask=k < KP)
        tl.store(p + KP, l8, mask=k < KP)
    # v ~= (high + low / 256) * inv
    tl.store(inv_ptr + row, amax * 0.007874015748031496)


@triton.jit
def _act(y, lo, hi):
    y = tl.where(y < lo, lo, y)
    y = tl.where(y > hi, hi, y)
    return 0.5 * y * (1.0 + tl.math.erf(y * 0.7071067811865476))


@triton.jit
def _gemm_act(A, B, C, sa_ptr, sb_ptr, bias_ptr, M, N, KP, factor, lo, hi,
              BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
              GROUP: tl.constexpr):
    pid = tl.program_id(0)
    num_m = tl.cdiv(M, BM)
    num_n = tl.cdiv(N, BN)
    width = GROUP * num_n
    first = (pid // width) * GROUP
    gsize = tl.minimum(num_m - first, GROUP)
    m0 = (first + (pid % width) % gsize) * BM
    n0 = ((pid % width) // gsize) * BN
    steps = KP // BK

    # Cross terms: [x_hi, x_lo] . [w_lo, w_hi].
    corr = tl.zeros((BM, BN), dtype=tl.int32)
    for j in range(0, 2 * steps):
        a8 = A.load([m0, j * BK])
        b8 = B.load([n0, j * BK])
        corr = tl.dot(a8, tl.trans(b8), corr, out_dtype=tl.int32)

    acc = (corr + 128) >> 8

    # Main term: x_hi . w_hi.
    for k in range(0, steps):
        a = A.load([m0, k * BK])
        b = B.load([n0, KP + k * BK])
        acc = tl.dot(a, tl.trans(b), acc, out_dtype=tl.int32)

    rm = m0 + tl.arange(0, BM)
    rn = n0 + tl.arange(0, BN)
    sb = tl.load(sb_ptr + rn, mask=rn < N, other=0.0)
    y = acc.to(tl.float32) * sb[None, :]
    sa = tl.load(sa_ptr + rm, mask=rm < M, other=0.0)
    bias = tl.load(bias_ptr + rn, mask=rn < N, other=0.0).to(tl.float32)
    y = (y * sa[:, None] + bias[None, :]) * factor
    C.store([m0, n0], _act(y, lo, hi))


@triton.jit
def _precise(X, W, sa_ptr, sb_ptr, bias_ptr, out_ptr, M, N, K,
             sx0, sx1, sw0, sw1, factor, lo, hi, limit,
             BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
             SUB: tl.constexpr, CHECK: tl.constexpr):
    pid = tl.program_id(0)
    num_m = tl.cdiv(M, BM)
    m0 = (pid % num_m) * BM
    n0 = (pid // num_m) * (BN * SUB)
    rm = m0 + tl.arange(0, BM)
    count = tl.minimum(tl.cdiv(N - n0, BN), SUB)

    if CHECK:
        cols = n0 + tl.arange(0, BN * SUB)
        sa = tl.load(sa_ptr + rm, mask=rm < M, other=0.0)
        sb = tl.load(sb_ptr + cols, mask=cols < N, other=0.0)
        worst = tl.max(sa, axis=0) * tl.max(sb, axis=0)
        count = tl.where(worst <= limit, 0, count)

    for t in range(0, count):
        rn = n0 + t * BN + tl.arange(0, BN)
        rk = tl.arange(0, BK)
        xrow = X + (rm % M).to(tl.int64)[:, None] * sx0
        wrow = W + (rn % N).to(tl.int64)[None, :] * sw0
        acc = tl.zeros((BM, BN), dtype=tl.float32)
        for k in range(0, tl.cdiv(K, BK)):
            kk = k * BK + rk
            a = tl.load(xrow + kk.to(tl.int64)[None, :] * sx1,
                        mask=kk[None, :] < K, other=0.0).to(tl.float32)
            b = tl.load(wrow + kk.to(tl.int64)[:, None] * sw1,
                        mask=kk[:, None] < K, other=0.0).to(tl.float32)
            acc = tl.dot(a, b, acc, input_precision="tf32x3")
        bias = tl.load(bias_ptr + rn, mask=rn < N, other=0.0).to(tl.float32)
        y = _act((acc + bias[None, :]) * factor, lo, hi)
        tl.store(out_ptr + rm[:, None] * N + rn[None, :],
                 y.to(out_ptr.dtype.element_ty),
                 mask=(rm[:, None] < M) & (rn[None, :] < N))


def _pack(t, KP, swap):
    R, K = t.shape
    q = torch.empty((R, 2 * KP), device=t.device, dtype=torch.int8)
    inv = torch.empty((R,), device=t.device, dtype=torch.float32)
    block = triton.next_power_of_2(KP)
    warps = 4 if block <= 2048 else (8 if block <= 8192 else 16)
    _pack_rows[(R,)](t, q, inv, K, KP, t.stride(0), t.stride(1),
                     SWAP=swap, BLOCK=block, num_warps=warps)
    return q, inv


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, scaling_factor, hardtanh_min, hardtanh_max):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.scaling_factor = scaling_factor
        self.hardtanh = nn.Hardtanh(min_val=hardtanh_min, max_val=hardtanh_max)
        self.gelu = nn.GELU()

    def forward(self, x):
        w = self.gemm.weight
        N, K = w.shape
        assert x.is_cuda and w.is_cuda
        assert x.dtype in (torch.float32, torch.float16, torch.bfloat16)
        assert x.shape[-1] == K and 0 < K <= 65536
        x2 = x.reshape(-1, K)
        M = x2.shape[0]
        shape = tuple(x.shape[:-1]) + (N,)
        if M == 0 or N == 0:
            return torch.empty(shape, device=x.device, dtype=x.dtype)

        BM, BN, BK = 128, 256, 128
        KP = triton.cdiv(K, BK) * BK
        assert max(2 * M * KP, 2 * N * KP, (M + BM) * N) < 2 ** 31

        fast = bool(x.dtype == torch.float32 and M >= BM and N >= BN
                    and N % 4 == 0 and K >= 1024)
        if fast:
            wq, sb = _pack(w, KP, True)
            xq, sa = _pack(x2, KP, False)

        out = torch.empty((M, N), device=x.device, dtype=x.dtype)
        bias = self.gemm.bias.contiguous()
        factor = float(self.scaling_factor)
        lo = float(self.hardtanh.min_val)
        hi = float(self.hardtanh.max_val)

        if fast:
            A = TensorDescriptor.from_tensor(xq, [BM, BK])
            B = TensorDescriptor.from_tensor(wq, [BN, BK])
            C = TensorDescriptor.from_tensor(out, [BM, BN])
            grid = (triton.cdiv(M, BM) * triton.cdiv(N, BN),)
            _gemm_act[grid](A, B, C, sa, sb, bias, M, N, KP, factor, lo, hi,
                            BM=BM, BN=BN, BK=BK, GROUP=16,
                            num_warps=8, num_stages=4)
            # Two roundings and the dropped low*low product give an error of
            # about 0.145 * sa * sb per term (one standard deviation).
            limit = _MAX_SIGMA / (0.145 * math.sqrt(K) * max(abs(factor), 1e-20))
            sub = 16
        else:
            sa, sb = bias, bias  # not read
            limit = 0.0
            sub = 1

        PM, PN = 128, 64
        grid = (triton.cdiv(M, PM) * triton.cdiv(N, PN * sub),)
        _precise[grid](x2, w, sa, sb, bias, out, M, N, K,
                       x2.stride(0), x2.stride(1), w.stride(0), w.stride(1),
                       factor, lo, hi, limit,
                       BM=PM, BN=PN, BK=32, SUB=sub, CHECK=fast,
                       num_warps=8, num_stages=3)
        return out.view(shape)
