import torch
import torch.nn as nn
import triton
import triton.language as tl

try:
    from triton.tools.tensor_descriptor import TensorDescriptor
    _HAS_TMA = True
except ImportError:
    TensorDescriptor = None
    _HAS_TMA = False


@triton.jit
def _pack_rows(src, dst, inv_ptr, K, KP, s0, s1, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    v = tl.load(src + row * s0 + k.to(tl.int64) * s1, mask=k < K, other=0.0).to(tl.float32)
    amax = tl.max(tl.abs(v), axis=0)
    e = (amax.to(tl.int32, bitcast=True) >> 23) & 255
    e = tl.minimum(tl.maximum(e, 15), 254)
    # Power-of-two scale that puts the row maximum in [2^14, 2^15).
    scale = ((268 - e) << 23).to(tl.float32, bitcast=True)
    inv = ((e - 14) << 23).to(tl.float32, bitcast=True)
    tl.store(dst + row * KP + k, (v * scale).to(tl.float16), mask=k < KP)
    tl.store(inv_ptr + row, inv)


@triton.jit
def _gemm_act(A, B, sa_ptr, sb_ptr, bias_ptr, out_ptr, M, N, KP, factor, lo, hi,
              BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
              GROUP: tl.constexpr, TMA: tl.constexpr):
    pid = tl.program_id(0)
    num_m = tl.cdiv(M, BM)
    num_n = tl.cdiv(N, BN)
    width = GROUP * num_n
    first = (pid // width) * GROUP
    gsize = tl.minimum(num_m - first, GROUP)
    m0 = (first + (pid % width) % gsize) * BM
    n0 = ((pid % width) // gsize) * BN

    rm = m0 + tl.arange(0, BM)
    rn = n0 + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), dtype=tl.float32)

    if TMA:
        for k in range(0, tl.cdiv(KP, BK)):
            a = A.load([m0, k * BK])
            b = B.load([n0, k * BK])
            acc = tl.dot(a, tl.trans(b), acc)
    else:
        rk = tl.arange(0, BK)
        ap = A + (rm % M)[:, None] * KP + rk[None, :]
        bp = B + (rn % N)[None, :] * KP + rk[:, None]
        for k in range(0, tl.cdiv(KP, BK)):
            a = tl.load(ap)
            b = tl.load(bp)
            acc = tl.dot(a, b, acc)
            ap += BK
            bp += BK

    sa = tl.load(sa_ptr + rm, mask=rm < M, other=0.0)
    sb = tl.load(sb_ptr + rn, mask=rn < N, other=0.0)
    y = acc * sb[None, :]
    bias = tl.load(bias_ptr + rn, mask=rn < N, other=0.0).to(tl.float32)
    y = (y * sa[:, None] + bias[None, :]) * factor
    y = tl.where(y < lo, lo, y)
    y = tl.where(y > hi, hi, y)
    y = 0.5 * y * (1.0 + tl.math.erf(y * 0.7071067811865476))
    tl.store(out_ptr + rm[:, None] * N + rn[None, :],
             y.to(out_ptr.dtype.element_ty),
             mask=(rm[:, None] < M) & (rn[None, :] < N))


def _pack(t, KP):
    R, K = t.shape
    h = torch.empty((R, KP), device=t.device, dtype=torch.float16)
    inv = torch.empty((R,), device=t.device, dtype=torch.float32)
    block = triton.next_power_of_2(KP)
    warps = 4 if block <= 2048 else (8 if block <= 8192 else 16)
    _pack_rows[(R,)](t, h, inv, K, KP, t.stride(0), t.stride(1),
                     BLOCK=block, num_warps=warps)
    return h, inv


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
        out = torch.empty(tuple(x.shape[:-1]) + (N,), device=x.device, dtype=x.dtype)
        if M == 0 or N == 0:
            return out

        BM, BN, BK = 128, 256, 64
        KP = triton.cdiv(K, BK) * BK
        assert max(M * KP, N * KP, (M + BM) * N) < 2 ** 31

        wh, sb = _pack(w, KP)
        xh, sa = _pack(x2, KP)

        tma = bool(_HAS_TMA and M >= BM and N >= BN)
        if tma:
            A = TensorDescriptor.from_tensor(xh, [BM, BK])
            B = TensorDescriptor.from_tensor(wh, [BN, BK])
        else:
            A, B = xh, wh

        grid = (triton.cdiv(M, BM) * triton.cdiv(N, BN),)
        _gemm_act[grid](A, B, sa, sb, self.gemm.bias.contiguous(), out, M, N, KP,
                        float(self.scaling_factor),
                        float(self.hardtanh.min_val), float(self.hardtanh.max_val),
                        BM=BM, BN=BN, BK=BK, GROUP=16, TMA=tma,
                        num_warps=8, num_stages=4)
        return out
