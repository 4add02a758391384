import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _split_kernel(src, hi_ptr, c_ptr, scale_ptr, R, s0, s1,
                  K: tl.constexpr, KP: tl.constexpr, BLOCK: tl.constexpr,
                  H_OFF: tl.constexpr, L_OFF: tl.constexpr):
    # One row per program: value = scale * (hi + lo), scale a power of two.
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    v = tl.load(src + row * s0 + cols.to(tl.int64) * s1,
                mask=(cols < K) & (row < R), other=0.0).to(tl.float32)
    amax = tl.max(tl.abs(v), axis=0)
    e = (amax.to(tl.int32, bitcast=True) >> 23) & 255
    e = tl.minimum(tl.maximum(e, 20), 254)
    up = ((267 - e) << 23).to(tl.float32, bitcast=True)
    down = ((e - 13) << 23).to(tl.float32, bitcast=True)

    v = v * up                      # |v| < 2^14
    hi = v.to(tl.float16)
    lo = v - hi.to(tl.float32)      # |lo| <= 4
    # The factors 1/64 and 64 cancel in each correction product.
    h8 = (v * 0.015625).to(tl.float8e4nv)
    l8 = (lo * 64.0).to(tl.float8e4nv)

    m = cols < KP
    tl.store(hi_ptr + row * KP + cols, hi, mask=m)
    base = c_ptr + row * (2 * KP)
    tl.store(base + H_OFF + cols, h8, mask=m)
    tl.store(base + L_OFF + cols, l8, mask=m)
    tl.store(scale_ptr + row, down)


@triton.jit
def _gemm_kernel(xh, xc, xs, wh, wc, ws, bias, addv, out, M, N,
                 KP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
                 BK: tl.constexpr, BK8: tl.constexpr):
    pid = tl.program_id(0)
    num_m = tl.cdiv(M, BM)
    rm = (pid % num_m) * BM + tl.arange(0, BM)
    rn = (pid // num_m) * BN + tl.arange(0, BN)

    # The operands are zero padded to whole tiles, so the loops need no masks.
    acc = tl.zeros((BM, BN), dtype=tl.float32)

    # Corrections first: [x_hi | x_lo] . [w_lo | w_hi] in fp8.
    rk8 = tl.arange(0, BK8)
    a8_off = rm[:, None] * (2 * KP) + rk8[None, :]
    b8_off = rn[None, :] * (2 * KP) + rk8[:, None]
    for i in range(0, (2 * KP) // BK8):
        a8 = tl.load(xc + i * BK8 + a8_off)
        b8 = tl.load(wc + i * BK8 + b8_off)
        acc = tl.dot(a8, b8, acc)

    # Main product in fp16.
    rk = tl.arange(0, BK)
    a_off = rm[:, None] * KP + rk[None, :]
    b_off = rn[None, :] * KP + rk[:, None]
    for j in range(0, KP // BK):
        ah = tl.load(xh + j * BK + a_off)
        bh = tl.load(wh + j * BK + b_off)
        acc = tl.dot(ah, bh, acc)

    sx = tl.load(xs + rm)
    sw = tl.load(ws + rn)
    b = tl.load(bias + rn, mask=rn < N, other=0.0).to(tl.float32)
    a = tl.load(addv + rn, mask=rn < N, other=0.0).to(tl.float32)
    ba = b + a
    v = (acc * sw[None, :]) * sx[:, None] + ba[None, :]
    v = v / (1.0 + tl.exp(-v))                                  # swish
    v = 2.0 / (1.0 + tl.exp(-2.0 * v)) - 1.0                    # tanh
    v = 0.5 * v * (1.0 + tl.math.erf(v * 0.7071067811865476))   # gelu
    # The gelu of a value in [-1, 1] is inside [-1, 1]: hardtanh is the identity.
    tl.store(out + rm[:, None] * N + rn[None, :], v.to(out.dtype.element_ty),
             mask=(rm[:, None] < M) & (rn[None, :] < N))


def _split(t, row_tile, KP, h_off, l_off):
    R, K = t.shape
    RP = triton.cdiv(R, row_tile) * row_tile
    assert RP * KP * 2 < 2 ** 31
    hi = torch.empty((RP, KP), device=t.device, dtype=torch.float16)
    cor = torch.empty((RP, 2 * KP), device=t.device, dtype=torch.float8_e4m3fn)
    scale = torch.empty((RP,), device=t.device, dtype=torch.float32)
    BLOCK = triton.next_power_of_2(KP)
    warps = max(1, min(32, BLOCK // 512))
    _split_kernel[(RP,)](
        t, hi, cor, scale, R, t.stride(0), t.stride(1),
        K=K, KP=KP, BLOCK=BLOCK, H_OFF=h_off, L_OFF=l_off, num_warps=warps)
    return hi, cor, scale


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, add_value_shape):
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.add_value = nn.Parameter(torch.randn(add_value_shape))

    def forward(self, x):
        w = self.matmul.weight
        N, K = w.shape
        assert x.is_cuda and x.shape[-1] == K
        assert 0 < K <= 65536
        assert x.dtype in (torch.float32, torch.float16, torch.bfloat16)
        av = self.add_value
        assert av.numel() == 1 or (av.numel() == N and av.shape[-1] == N)
        assert av.dim() <= x.dim()

        x2 = x.reshape(-1, K)
        M = x2.shape[0]
        assert M * N < 2 ** 31
        out = torch.empty((*x.shape[:-1], N), device=x.device, dtype=x.dtype)
        if M == 0:
            return out

        BM, BN, BK, BK8 = 128, 256, 64, 128
        KP = triton.cdiv(K, BK8) * BK8

        wh, wc, ws = _split(w, BN, KP, KP, 0)
        xh, xc, xs = _split(x2, BM, KP, 0, KP)
        av = av.reshape(-1).expand(N).contiguous()
        bias = self.matmul.bias.contiguous()
        grid = (triton.cdiv(M, BM) * triton.cdiv(N, BN),)
        _gemm_kernel[grid](xh, xc, xs, wh, wc, ws, bias, av, out, M, N,
                           KP=KP, BM=BM, BN=BN, BK=BK, BK8=BK8,
                           num_warps=8, num_stages=4)
        return out
