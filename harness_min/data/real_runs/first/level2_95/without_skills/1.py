import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _split_kernel(src, hi_ptr, lo_ptr, R, K, s0, s1,
                  KP: tl.constexpr, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    nb = (KP + BLOCK - 1) // BLOCK
    row = (pid // nb).to(tl.int64)
    cols = (pid % nb) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(src + row * s0 + cols.to(tl.int64) * s1,
                mask=(cols < K) & (row < R), other=0.0).to(tl.float32)
    hi = v.to(tl.bfloat16)
    lo = (v - hi.to(tl.float32)).to(tl.bfloat16)
    off = row * KP + cols
    tl.store(hi_ptr + off, hi, mask=cols < KP)
    tl.store(lo_ptr + off, lo, mask=cols < KP)


@triton.jit
def _gemm_kernel(xh, xl, wh, wl, bias, addv, out, M, N,
                 KP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
                 BK: tl.constexpr):
    pid = tl.program_id(0)
    num_m = tl.cdiv(M, BM)
    rm = (pid % num_m) * BM + tl.arange(0, BM)
    rn = (pid // num_m) * BN + tl.arange(0, BN)
    rk = tl.arange(0, BK)

    # The operands are zero padded to whole tiles, so the loop needs no masks.
    a_off = rm[:, None] * KP + rk[None, :]
    b_off = rn[None, :] * KP + rk[:, None]

    acc = tl.zeros((BM, BN), dtype=tl.float32)
    cor = tl.zeros((BM, BN), dtype=tl.float32)
    for k in range(0, KP // BK):
        k0 = k * BK
        ah = tl.load(xh + k0 + a_off)
        bh = tl.load(wh + k0 + b_off)
        al = tl.load(xl + k0 + a_off)
        bl = tl.load(wl + k0 + b_off)
        acc = tl.dot(ah, bh, acc)
        cor = tl.dot(ah, bl, cor)
        cor = tl.dot(al, bh, cor)

    b = tl.load(bias + rn, mask=rn < N, other=0.0).to(tl.float32)
    a = tl.load(addv + rn, mask=rn < N, other=0.0).to(tl.float32)
    v = acc + cor + b[None, :] + a[None, :]
    v = v / (1.0 + tl.exp(-v))                                  # swish
    v = 2.0 / (1.0 + tl.exp(-2.0 * v)) - 1.0                    # tanh
    v = 0.5 * v * (1.0 + tl.math.erf(v * 0.7071067811865476))   # gelu
    # The gelu of a value in [-1, 1] is inside [-1, 1]: hardtanh is the identity.
    tl.store(out + rm[:, None] * N + rn[None, :], v.to(out.dtype.element_ty),
             mask=(rm[:, None] < M) & (rn[None, :] < N))


def _split(t, row_tile, KP):
    R, K = t.shape
    RP = triton.cdiv(R, row_tile) * row_tile
    assert RP * KP < 2 ** 31
    hi = torch.empty((RP, KP), device=t.device, dtype=torch.bfloat16)
    lo = torch.empty((RP, KP), device=t.device, dtype=torch.bfloat16)
    BLOCK = 2048
    _split_kernel[(RP * triton.cdiv(KP, BLOCK),)](
        t, hi, lo, R, K, t.stride(0), t.stride(1),
        KP=KP, BLOCK=BLOCK, num_warps=8)
    return hi, lo


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, add_value_shape):
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.add_value = nn.Parameter(torch.randn(add_value_shape))

    def forward(self, x):
        w = self.matmul.weight
        N, K = w.shape
        assert x.is_cuda and x.shape[-1] == K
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

        BM, BN, BK = 128, 128, 64
        KP = triton.cdiv(K, BK) * BK
        av = av.reshape(-1).expand(N).contiguous()
        bias = self.matmul.bias.contiguous()

        wh, wl = _split(w, BN, KP)
        xh, xl = _split(x2, BM, KP)
        grid = (triton.cdiv(M, BM) * triton.cdiv(N, BN),)
        _gemm_kernel[grid](xh, xl, wh, wl, bias, av, out, M, N,
                           KP=KP, BM=BM, BN=BN, BK=BK,
                           num_warps=8, num_stages=3)
        return out
