import torch
import torch.nn as nn
import triton
import triton.language as tl

PARTS = 32


@triton.jit
def finite_abs(v):
    a = tl.abs(v)
    return tl.where(a <= 3.4e38, a, 0.0)


@triton.jit
def pow2_scales(peak):
    # An exact power of two that brings the peak into [2^14, 2^15), and its inverse.
    e = (peak.to(tl.int32, bitcast=True) >> 23) & 255
    e = tl.minimum(tl.maximum(e, 20), 254)
    scale = ((268 - e) << 23).to(tl.float32, bitcast=True)
    inv = ((e - 14) << 23).to(tl.float32, bitcast=True)
    return scale, inv


@triton.jit
def peak_kernel(x_ptr, part_ptr, L, STEPS, NP: tl.constexpr, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    n = pid // NP
    part = pid % NP
    base = x_ptr + n.to(tl.int64) * L
    m = tl.zeros([BLOCK], tl.float32)
    for s in range(STEPS):
        i = (s * NP + part) * BLOCK + tl.arange(0, BLOCK)
        v = tl.load(base + i, mask=i < L, other=0.0)
        m = tl.maximum(m, finite_abs(v))
    tl.store(part_ptr + pid, tl.max(m, axis=0))


@triton.jit
def split_x(x_ptr, part_ptr, hi_ptr, lo_ptr, inv_ptr,
            C: tl.constexpr, CP: tl.constexpr, HW: tl.constexpr, TILES: tl.constexpr,
            NP: tl.constexpr, BP: tl.constexpr):
    pid = tl.num_programs(0) - 1 - tl.program_id(0)
    n = pid // TILES
    t = pid % TILES
    c = tl.program_id(1) * 64 + tl.arange(0, 64)
    p = t * BP + tl.arange(0, BP)
    n64 = n.to(tl.int64)
    v = tl.load(x_ptr + n64 * (C * HW) + (c[None, :] * HW + p[:, None]),
                mask=(c[None, :] < C) & (p[:, None] < HW), other=0.0)
    peak = tl.max(tl.load(part_ptr + n * NP + tl.arange(0, NP)), axis=0)
    scale, inv = pow2_scales(peak)
    v = v * scale
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    off = n64 * (HW * CP) + (p[:, None] * CP + c[None, :])
    tl.store(hi_ptr + off, hi, mask=p[:, None] < HW)
    tl.store(lo_ptr + off, lo, mask=p[:, None] < HW)
    tl.store(inv_ptr + n, inv, mask=(t == 0) & (tl.program_id(1) == 0))


@triton.jit
def split_w(w_ptr, bias_ptr, gamma_ptr, beta_ptr, mean_ptr, var_ptr,
            hi_ptr, lo_ptr, par_ptr, eps,
            OC: tl.constexpr, OP: tl.constexpr, C: tl.constexpr, CP: tl.constexpr,
            TAPS: tl.constexpr, FOLD: tl.constexpr, BLOCK: tl.constexpr):
    o = tl.program_id(0)
    k = tl.arange(0, BLOCK)
    tap = k // CP
    c = k % CP
    v = tl.load(w_ptr + (o * C + c) * TAPS + tap,
                mask=(tap < TAPS) & (c < C) & (o < OC), other=0.0)
    scale, inv = pow2_scales(tl.max(finite_abs(v), axis=0))
    v = v * scale
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    tl.store(hi_ptr + o * (TAPS * CP) + k, hi, mask=k < TAPS * CP)
    tl.store(lo_ptr + o * (TAPS * CP) + k, lo, mask=k < TAPS * CP)
    oc = tl.minimum(o, OC - 1)
    tl.store(par_ptr + o, inv)
    tl.store(par_ptr + OP + o, tl.load(bias_ptr + oc))
    if FOLD:
        a = tl.load(gamma_ptr + oc) / tl.sqrt(tl.load(var_ptr + oc) + eps)
        b = tl.load(beta_ptr + oc) - tl.load(mean_ptr + oc) * a
        tl.store(par_ptr + 2 * OP + o, a)
        tl.store(par_ptr + 3 * OP + o, b)
    else:
        tl.store(par_ptr + 2 * OP + o, 1.0)
        tl.store(par_ptr + 3 * OP + o, 0.0)


@triton.autotune(
    configs=[
        triton.Config({"BN": 128, "BK": 32}, num_warps=8, num_stages=3, maxnreg=128),
        triton.Config({"BN": 128, "BK": 32}, num_warps=4, num_stages=3),
        triton.Config({"BN": 256, "BK": 32}, num_warps=8, num_stages=4),
        triton.Config({"BN": 128, "BK": 64}, num_warps=8, num_stages=3),
    ],
    key=["H", "W", "CP", "OC", "KS"],
)
@triton.jit
def conv_kernel(xh_ptr, xl_ptr, wh_ptr, wl_ptr, inv_ptr, par_ptr, out_ptr,
                H: tl.constexpr, W: tl.constexpr, CP: tl.constexpr,
                OC: tl.constexpr, OP: tl.constexpr, KS: tl.constexpr,
                OW: tl.constexpr, P: tl.constexpr, K: tl.constexpr,
                BN: tl.constexpr, BK: tl.constexpr):
    pid = tl.program_id(0)
    n = pid // ((P + BN - 1) // BN)
    t = pid % ((P + BN - 1) // BN)
    n64 = n.to(tl.int64)
    o = tl.program_id(1) * 128 + tl.arange(0, 128)
    p = t * BN + tl.arange(0, BN)
    pc = tl.minimum(p, P - 1)
    rk = tl.arange(0, BK)
    pix = (pc // OW) * W + pc % OW
    x_off = pix[:, None] * CP + rk[None, :]
    w_off = o[:, None] * K + rk[None, :]
    xh_base = xh_ptr + n64 * (H * W * CP)
    xl_base = xl_ptr + n64 * (H * W * CP)

    acc = tl.zeros([128, BN], tl.float32)
    for k in range(K // BK):
        kw = k * BK
        kx = kw + (k // (KS * CP // BK)) * ((W - KS) * CP)
        wh = tl.load(wh_ptr + kw + w_off)
        wl = tl.load(wl_ptr + kw + w_off)
        xh = tl.trans(tl.load(xh_base + kx + x_off))
        xl = tl.trans(tl.load(xl_base + kx + x_off))
        acc = tl.dot(wl, xh, acc)
        acc = tl.dot(wh, xl, acc)
        acc = tl.dot(wh, xh, acc)

    unscale = tl.load(par_ptr + o) * tl.load(inv_ptr + n)
    bias = tl.load(par_ptr + OP + o)
    a = tl.load(par_ptr + 2 * OP + o)
    b = tl.load(par_ptr + 3 * OP + o)
    y = acc * unscale[:, None] + bias[:, None]
    # tanh(softplus(y)) = q / (q + 2), with q = e^y (e^y + 2)
    e = tl.exp2(tl.minimum(y, 20.0) * 1.4426950408889634)
    q = e * (e + 2.0)
    r = (y * (q / (q + 2.0))) * a[:, None] + b[:, None]
    tl.store(out_ptr + n64 * (OC * P) + (o[:, None] * P + p[None, :]), r,
             mask=(o[:, None] < OC) & (p[None, :] < P))


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, eps=1e-5, momentum=0.1):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.bn = nn.BatchNorm2d(out_channels, eps=eps, momentum=momentum)

    def forward(self, x):
        w = self.conv.weight.contiguous()
        assert x.dim() == 4 and x.dtype == torch.float32 and w.dtype == torch.float32
        x = x.contiguous()
        N, C, H, W = x.shape
        OC, WC, KS, KS2 = w.shape
        assert WC == C and KS == KS2 and H >= KS and W >= KS
        OH, OW = H - KS + 1, W - KS + 1
        P, HW = OH * OW, H * W
        CP = triton.cdiv(C, 64) * 64
        OP = triton.cdiv(OC, 128) * 128
        K = KS * KS * CP
        assert HW * max(CP, OP) < 2 ** 30

        out = x.new_empty((N, OC, OH, OW))
        if N == 0:
            return out
        dev = x.device
        bn = self.bn
        fold = not bn.training

        parts = x.new_empty((N * PARTS,))
        L = C * HW
        peak_kernel[(N * PARTS,)](x, parts, L, triton.cdiv(L, PARTS * 4096),
                                  NP=PARTS, BLOCK=4096, num_warps=8)

        xh = torch.empty((N, HW, CP), device=dev, dtype=torch.float16)
        xl = torch.empty((N, HW, CP), device=dev, dtype=torch.float16)
        inv = x.new_empty((N,))
        tiles = triton.cdiv(HW, 64)
        split_x[(N * tiles, CP // 64)](x, parts, xh, xl, inv, C=C, CP=CP, HW=HW,
                                       TILES=tiles, NP=PARTS, BP=64, num_warps=4)

        wh = torch.empty((OP, K), device=dev, dtype=torch.float16)
        wl = torch.empty((OP, K), device=dev, dtype=torch.float16)
        par = x.new_empty((4, OP))
        split_w[(OP,)](w, self.conv.bias, bn.weight, bn.bias, bn.running_mean, bn.running_var,
                       wh, wl, par, float(bn.eps), OC=OC, OP=OP, C=C, CP=CP, TAPS=KS * KS,
                       FOLD=fold, BLOCK=triton.next_power_of_2(K), num_warps=4)

        grid = lambda meta: (N * triton.cdiv(P, meta["BN"]), OP // 128)
        conv_kernel[grid](xh, xl, wh, wl, inv, par, out,
                          H=H, W=W, CP=CP, OC=OC, OP=OP, KS=KS, OW=OW, P=P, K=K)
        return out if fold else bn(out)
