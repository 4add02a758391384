import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _pack_x(X, XH, XL, C: tl.constexpr, CP: tl.constexpr, HW: tl.constexpr, BP: tl.constexpr):
    p = tl.program_id(0) * BP + tl.arange(0, BP)
    c = tl.program_id(1) * 64 + tl.arange(0, 64)
    n = tl.program_id(2).to(tl.int64)
    src = X + n * (C * HW)
    v = tl.load(src + c[:, None] * HW + p[None, :],
                mask=(c[:, None] < C) & (p[None, :] < HW), other=0.0).to(tl.float32)
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    base = n * (CP * HW)
    off = p[None, :] * CP + c[:, None]
    tl.store(XH + base + off, hi, mask=p[None, :] < HW)
    tl.store(XL + base + off, lo, mask=p[None, :] < HW)


@triton.jit
def _pack_w(Wt, WH, WL, WS, CO: tl.constexpr, C: tl.constexpr, CP: tl.constexpr,
            KK: tl.constexpr, B: tl.constexpr):
    co = tl.program_id(0)
    i = tl.arange(0, B)
    tap = i // CP
    c = i % CP
    inside = i < KK * CP
    v = tl.load(Wt + (co * C + c) * KK + tap,
                mask=inside & (c < C) & (co < CO), other=0.0).to(tl.float32)
    # Power-of-two scale that puts the channel's largest weight in [256, 512).
    m = tl.maximum(tl.max(tl.abs(v), axis=0), 1e-20)
    ex = (m.to(tl.int32, bitcast=True) >> 23) & 255
    up = ((262 - ex) << 23).to(tl.float32, bitcast=True)
    down = ((ex - 8) << 23).to(tl.float32, bitcast=True)
    v = v * up
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    tl.store(WH + co * (KK * CP) + i, hi, mask=inside)
    tl.store(WL + co * (KK * CP) + i, lo, mask=inside)
    tl.store(WS + co, down)


@triton.autotune(
    configs=[
        triton.Config({'BP': 128, 'BK': 32}, num_warps=4, num_stages=3),
        triton.Config({'BP': 128, 'BK': 32}, num_warps=8, num_stages=3),
        triton.Config({'BP': 128, 'BK': 64}, num_warps=8, num_stages=3),
        triton.Config({'BP': 256, 'BK': 32}, num_warps=8, num_stages=4),
    ],
    key=['NT'],
)
@triton.jit
def _conv(XH, XL, WH, WL, WS, Bias, Y, S1, S2, NT,
          H: tl.constexpr, W: tl.constexpr, OH: tl.constexpr, OW: tl.constexpr,
          CP: tl.constexpr, CO: tl.constexpr, COP: tl.constexpr,
          K: tl.constexpr, PP: tl.constexpr, BP: tl.constexpr, BK: tl.constexpr):
    t = tl.program_id(0)
    n32 = tl.program_id(2)
    n = n32.to(tl.int64)
    co = tl.program_id(1) * 128 + tl.arange(0, 128)
    p = t * BP + tl.arange(0, BP)
    k = tl.arange(0, BK)

    woff = co[:, None] * (K * K * CP) + k[None, :]
    xoff = p[None, :] * CP + k[:, None]
    xh = XH + n * (H * W * CP)
    xl = XL + n * (H * W * CP)

    acc = tl.zeros((128, BP), dtype=tl.float32)
    for i in range(0, K * K * (CP // BK)):
        kh = i // (K * (CP // BK))
        xo = (i + kh * ((W - K) * (CP // BK))) * BK
        ah = tl.load(WH + i * BK + woff)
        al = tl.load(WL + i * BK + woff)
        bh = tl.load(xh + xo + xoff)
        bl = tl.load(xl + xo + xoff)
        acc = tl.dot(al, bh, acc)
        acc = tl.dot(ah, bl, acc)
        acc = tl.dot(ah, bh, acc)

    bias = tl.load(Bias + co, mask=co < CO, other=0.0).to(tl.float32)
    ws = tl.load(WS + co)
    v = acc * ws[:, None] + bias[:, None]
    e = tl.exp2(tl.minimum(v, 20.0) * 1.4426950408889634)
    q = e * (e + 2.0)
    r = tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=f,f", [q + 2.0],
                                  dtype=tl.float32, is_pure=True, pack=1)
    y = v * (q * r)
    valid = ((p % W) < OW) & (p < OH * W)
    y = tl.where(valid[None, :], y, 0.0)

    s1 = tl.sum(y, axis=1)
    s2 = tl.sum(y * y, axis=1)
    tl.store(Y + n * (COP * PP) + (co[:, None] * PP + p[None, :]), y)

    slot = co * NT + n32 * (PP // 128) + t * (BP // 128)
    tl.store(S1 + slot, s1)
    tl.store(S2 + slot, s2)
    if BP == 256:
        z = tl.zeros((128,), dtype=tl.float32)
        tl.store(S1 + slot + 1, z)
        tl.store(S2 + slot + 1, z)


@triton.jit
def _finalize(S1, S2, G, Bt, RM, RV, AB, NT, count, unbias, eps, mom,
              TRAIN: tl.constexpr, B: tl.constexpr):
    c = tl.program_id(0)
    rm = tl.load(RM + c).to(tl.float32)
    rv = tl.load(RV + c).to(tl.float32)
    if TRAIN:
        a1 = tl.zeros((B,), dtype=tl.float64)
        a2 = tl.zeros((B,), dtype=tl.float64)
        for s in range(0, NT, B):
            i = s + tl.arange(0, B)
            a1 += tl.load(S1 + c * NT + i, mask=i < NT, other=0.0).to(tl.float64)
            a2 += tl.load(S2 + c * NT + i, mask=i < NT, other=0.0).to(tl.float64)
        m64 = tl.sum(a1, axis=0) / count
        v64 = tl.sum(a2, axis=0) / count - m64 * m64
        mean = m64.to(tl.float32)
        var = tl.maximum(v64.to(tl.float32), 0.0)
        tl.store(RM + c, rm * (1.0 - mom) + mom * mean)
        tl.store(RV + c, rv * (1.0 - mom) + mom * var * unbias)
    else:
        mean = rm
        var = rv
    scale = tl.load(G + c).to(tl.float32) / tl.sqrt(var + eps)
    shift = tl.load(Bt + c).to(tl.float32) - mean * scale
    tl.store(AB + 2 * c, scale)
    tl.store(AB + 2 * c + 1, shift)


@triton.jit
def _normalize(Y, AB, Out, CO: tl.constexpr, COP: tl.constexpr, PP: tl.constexpr,
               W: tl.constexpr, OW: tl.constexpr, OP: tl.constexpr,
               NB: tl.constexpr, B: tl.constexpr):
    pid = tl.program_id(0)
    plane = pid // NB
    i = (pid % NB) * B + tl.arange(0, B)
    c = plane % CO
    n = plane // CO
    src = Y + (n * COP + c).to(tl.int64) * PP
    dst = Out + plane.to(tl.int64) * OP
    m = i < OP
    v = tl.load(src + (i + (i // OW) * (W - OW)), mask=m, other=0.0)
    scale = tl.load(AB + 2 * c)
    shift = tl.load(AB + 2 * c + 1)
    tl.store(dst + i, v * scale + shift, mask=m)


def _cdiv(a, b):
    return (a + b - 1) // b


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, eps=1e-5, momentum=0.1):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.bn = nn.BatchNorm2d(out_channels, eps=eps, momentum=momentum)

    def forward(self, x):
        assert x.is_cuda and x.dim() == 4
        x = x.contiguous()
        w = self.conv.weight.detach().contiguous()
        bn = self.bn
        N, C, H, W = x.shape
        CO, CI, K, K2 = w.shape
        assert CI == C and K == K2 and H >= K and W >= K and 0 < N < 65536
        OH, OW = H - K + 1, W - K + 1
        HW = H * W
        CP = _cdiv(C, 64) * 64
        COP = _cdiv(CO, 128) * 128
        PP = _cdiv(OH * W, 256) * 256
        NT = N * (PP // 128)
        KT = K * K * CP
        assert (HW + 512) * max(CP, COP) < 2 ** 31 and COP * NT < 2 ** 31
        assert KT <= 65536
        dev = x.device

        # The tail padding only feeds output pixels that are masked out.
        xh = torch.empty((N * HW + 512 + K, CP), device=dev, dtype=torch.float16)
        xl = torch.empty((N * HW + 512 + K, CP), device=dev, dtype=torch.float16)
        _pack_x[(_cdiv(HW, 128), CP // 64, N)](x, xh, xl, C, CP, HW, 128, num_warps=8)

        wh = torch.empty((COP, KT), device=dev, dtype=torch.float16)
        wl = torch.empty((COP, KT), device=dev, dtype=torch.float16)
        ws = torch.empty((COP,), device=dev, dtype=torch.float32)
        _pack_w[(COP,)](w, wh, wl, ws, CO, C, CP, K * K,
                        1 << (KT - 1).bit_length(), num_warps=4)

        y = torch.empty((N, COP, PP), device=dev, dtype=torch.float32)
        s1 = torch.empty((COP, NT), device=dev, dtype=torch.float32)
        s2 = torch.empty((COP, NT), device=dev, dtype=torch.float32)
        _conv[lambda meta: (PP // meta['BP'], COP // 128, N)](
            xh, xl, wh, wl, ws, self.conv.bias.detach(), y, s1, s2, NT,
            H, W, OH, OW, CP, CO, COP, K, PP)

        count = N * OH * OW
        train = bool(bn.training)
        mom = 0.0
        if train:
            assert count > 1
            bn.num_batches_tracked.add_(1)
            if bn.momentum is None:
                mom = 1.0 / float(bn.num_batches_tracked)
            else:
                mom = float(bn.momentum)

        ab = torch.empty((CO, 2), device=dev, dtype=torch.float32)
        _finalize[(CO,)](s1, s2, bn.weight.detach(), bn.bias.detach(),
                         bn.running_mean, bn.running_var, ab, NT,
                         float(count), count / max(count - 1, 1), float(bn.eps), mom,
                         train, 4096, num_warps=8)

        out = torch.empty((N, CO, OH, OW), device=dev, dtype=x.dtype)
        OP = OH * OW
        NB = _cdiv(OP, 2048)
        _normalize[(N * CO * NB,)](y, ab, out, CO, COP, PP, W, OW, OP, NB, 2048, num_warps=4)
        return out
