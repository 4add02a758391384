import warnings

import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from triton.experimental.gluon.language.nvidia.hopper import (
    tma,
    mbarrier,
    fence_async_shared,
    warpgroup_mma,
    warpgroup_mma_wait,
)

cta_sync = getattr(gl, "thread_barrier", None) or getattr(gl, "barrier", None)

# (BK, stages, refill after the first product, store straight from the MMA layout)
CONFIGS = [
    (64, 3, True, False),
    (32, 6, False, False),
    (32, 5, True, False),
    (32, 6, False, True),
]


@triton.jit
def finite_abs(v):
    a = tl.abs(v)
    return tl.where(a <= 3.4e38, a, 0.0)


@triton.jit
def pow2_scales(peak):
    # An exact power of two that brings the peak into [2^13, 2^14), and its inverse.
    e = (peak.to(tl.int32, bitcast=True) >> 23) & 255
    e = tl.minimum(tl.maximum(e, 20), 254)
    scale = ((267 - e) << 23).to(tl.float32, bitcast=True)
    inv = ((e - 13) << 23).to(tl.float32, bitcast=True)
    return scale, inv


@triton.jit
def mish(y):
    # tanh(softplus(y)) = q / (q + 2), with q = e^y (e^y + 2)
    e = tl.exp2(tl.minimum(y, 20.0) * 1.4426950408889634)
    q = e * (e + 2.0)
    return y * (q / (q + 2.0))


@triton.jit
def load_rows(src, p, c, last, C: tl.constexpr, H: tl.constexpr, W: tl.constexpr):
    ptr = src + (c[None, :] * (H * W) + p[:, None])
    m = (c[None, :] < C) & (p[:, None] < W)
    d0 = tl.load(ptr, mask=m, other=0.0)
    d1 = tl.load(ptr + W, mask=m, other=0.0)
    d2 = tl.load(ptr + 2 * W, mask=m, other=0.0)
    d3 = tl.load(ptr + 3 * W, mask=m & last, other=0.0)
    return d0, d1, d2, d3


@triton.jit
def peak_of(d0, d1, d2, d3):
    m = tl.maximum(tl.maximum(finite_abs(d0), finite_abs(d1)),
                   tl.maximum(finite_abs(d2), finite_abs(d3)))
    return tl.max(tl.max(m, axis=1), axis=0)


@triton.jit
def put_split(hi_ptr, lo_ptr, off, v, m):
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    tl.store(hi_ptr + off, hi, mask=m)
    tl.store(lo_ptr + off, lo, mask=m)


@triton.jit
def put_planes(hi, lo, p, c, d0, d1, d2, d3, scale, W: tl.constexpr, CP: tl.constexpr):
    off = p[:, None] * CP + c[None, :]
    m = p[:, None] < W
    s1 = d1 * scale
    s2 = d2 * scale
    put_split(hi, lo, off, s1 + s2, m)
    put_split(hi + W * CP, lo + W * CP, off, s2 - s1, m)
    put_split(hi + 2 * W * CP, lo + 2 * W * CP, off, d0 * scale - s2, m)
    put_split(hi + 3 * W * CP, lo + 3 * W * CP, off, d3 * scale - s1, m)


@triton.autotune(
    configs=[
        triton.Config({"BP": 128}, num_warps=16, num_stages=1),
        triton.Config({"BP": 128}, num_warps=8, num_stages=1),
        triton.Config({"BP": 64}, num_warps=8, num_stages=1, maxnreg=128),
        triton.Config({"BP": 32}, num_warps=8, num_stages=1),
    ],
    key=["C", "H", "W"],
)
@triton.jit
def prep_x(x_ptr, hi_ptr, lo_ptr, inv_ptr,
           C: tl.constexpr, CP: tl.constexpr, H: tl.constexpr, W: tl.constexpr,
           R: tl.constexpr, BP: tl.constexpr):
    nr = tl.program_id(0)
    n = nr // R
    r = nr % R
    src = x_ptr + n.to(tl.int64) * (C * H * W) + r * (2 * W)
    hi = hi_ptr + nr.to(tl.int64) * (4 * W * CP)
    lo = lo_ptr + nr.to(tl.int64) * (4 * W * CP)
    last = 2 * r + 3 < H
    rp = tl.arange(0, BP)
    rc = tl.arange(0, 64)
    CB: tl.constexpr = CP // 64
    STEPS: tl.constexpr = ((W + BP - 1) // BP) * CB
    if STEPS == 1:
        d0, d1, d2, d3 = load_rows(src, rp, rc, last, C, H, W)
        scale, inv = pow2_scales(peak_of(d0, d1, d2, d3))
        put_planes(hi, lo, rp, rc, d0, d1, d2, d3, scale, W, CP)
        tl.store(inv_ptr + nr, inv)
    else:
        peak = 0.0
        for i in range(STEPS):
            a0, a1, a2, a3 = load_rows(src, (i // CB) * BP + rp, (i % CB) * 64 + rc,
                                       last, C, H, W)
            peak = tl.maximum(peak, peak_of(a0, a1, a2, a3))
        scale, inv = pow2_scales(peak)
        for j in range(STEPS):
            s = STEPS - 1 - j
            p = (s // CB) * BP + rp
            c = (s % CB) * 64 + rc
            b0, b1, b2, b3 = load_rows(src, p, c, last, C, H, W)
            put_planes(hi, lo, p, c, b0, b1, b2, b3, scale, W, CP)
        tl.store(inv_ptr + nr, inv)


@triton.jit
def prep_w(w_ptr, bias_ptr, gamma_ptr, beta_ptr, mean_ptr, var_ptr,
           hi_ptr, lo_ptr, par_ptr, eps,
           OC: tl.constexpr, OP: tl.constexpr, C: tl.constexpr, CP: tl.constexpr,
           FOLD: tl.constexpr, BLOCK: tl.constexpr):
    o = tl.program_id(0)
    k = tl.arange(0, BLOCK)
    pl = k // (3 * CP)
    kx = (k // CP) % 3
    c = k % CP
    ptr = w_ptr + (o * C + c) * 9 + kx
    m = (pl < 4) & (c < C) & (o < OC)
    g0 = tl.load(ptr, mask=m, other=0.0)
    g1 = tl.load(ptr + 3, mask=m, other=0.0)
    g2 = tl.load(ptr + 6, mask=m, other=0.0)
    top = tl.maximum(tl.maximum(finite_abs(g0), finite_abs(g1)), finite_abs(g2))
    scale, inv = pow2_scales(tl.max(top, axis=0))
    g0 = g0 * scale
    g1 = g1 * scale
    g2 = g2 * scale
    v = tl.where(pl == 0, (g0 + g2 + g1) * 0.5,
                 tl.where(pl == 1, (g0 + g2 - g1) * 0.5, tl.where(pl == 2, g0, g2)))
    put_split(hi_ptr, lo_ptr, o * (12 * CP) + k, v, k < 12 * CP)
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


# ---------------------------------------------------------------- plain Triton product


@triton.jit
def three_dots(acc, wh_p, wl_p, xh_p, xl_p, w_off, x_off):
    wh = tl.load(wh_p + w_off)
    wl = tl.load(wl_p + w_off)
    xh = tl.trans(tl.load(xh_p + x_off))
    xl = tl.trans(tl.load(xl_p + x_off))
    acc = tl.dot(wl, xh, acc)
    acc = tl.dot(wh, xl, acc)
    acc = tl.dot(wh, xh, acc)
    return acc


@triton.jit
def conv_plain(xh_ptr, xl_ptr, wh_ptr, wl_ptr, inv_ptr, par_ptr, out_ptr,
               W: tl.constexpr, CP: tl.constexpr, OC: tl.constexpr, OH: tl.constexpr,
               OW: tl.constexpr, R: tl.constexpr, CT: tl.constexpr, OT: tl.constexpr):
    tile = tl.program_id(0)
    ot = tile % OT
    ct = (tile // OT) % CT
    nr = tile // (OT * CT)
    o = ot * 128 + tl.arange(0, 128)
    c = ct * 128 + tl.arange(0, 128)
    rk = tl.arange(0, 32)
    x_off = c[:, None] * CP + rk[None, :]
    w_off = o[:, None] * (12 * CP) + rk[None, :]
    xh = xh_ptr + nr.to(tl.int64) * (4 * W * CP)
    xl = xl_ptr + nr.to(tl.int64) * (4 * W * CP)

    m1 = tl.zeros([128, 128], tl.float32)
    m2 = tl.zeros([128, 128], tl.float32)
    for i in range(3 * CP // 32):
        w0 = i * 32
        w1 = w0 + 3 * CP
        x1 = w0 + W * CP
        m1 = three_dots(m1, wh_ptr + w0, wl_ptr + w0, xh + w0, xl + w0, w_off, x_off)
        m2 = three_dots(m2, wh_ptr + w1, wl_ptr + w1, xh + x1, xl + x1, w_off, x_off)
    y1 = m1 - m2
    y0 = m1 * 2.0 - y1
    for j in range(3 * CP // 32):
        w2 = j * 32 + 6 * CP
        w3 = j * 32 + 9 * CP
        x2 = j * 32 + 2 * W * CP
        x3 = j * 32 + 3 * W * CP
        y0 = three_dots(y0, wh_ptr + w2, wl_ptr + w2, xh + x2, xl + x2, w_off, x_off)
        y1 = three_dots(y1, wh_ptr + w3, wl_ptr + w3, xh + x3, xl + x3, w_off, x_off)

    us = tl.load(par_ptr + o) * tl.load(inv_ptr + nr)
    bias = tl.load(par_ptr + OT * 128 + o)
    a = tl.load(par_ptr + OT * 256 + o)
    b = tl.load(par_ptr + OT * 384 + o)
    row = (nr % R) * 2
    base = out_ptr + (nr // R).to(tl.int64) * (OC * OH * OW) + row * OW
    off = o[:, None] * (OH * OW) + c[None, :]
    m = (o[:, None] < OC) & (c[None, :] < OW)
    tl.store(base + off, mish(y0 * us[:, None] + bias[:, None]) * a[:, None] + b[:, None], mask=m)
    tl.store(base + OW + off, mish(y1 * us[:, None] + bias[:, None]) * a[:, None] + b[:, None],
             mask=m & (row + 1 < OH))


# ---------------------------------------------------------------- persistent TMA product


@gluon.jit
def ring_fetch(g, total, xh_d, xl_d, wh_d, wl_d, xh_s, xl_s, wh_s, wl_s, bars,
               W: gl.constexpr, CB: gl.constexpr, CT: gl.constexpr, OT: gl.constexpr,
               BK: gl.constexpr, S: gl.constexpr):
    tile = gl.program_id(0) + (g // (12 * CB)) * gl.num_programs(0)
    k = g % (12 * CB)
    pred = tile < total
    orow = (tile % OT) * 128
    ct = (tile // OT) % CT
    nr = tile // (OT * CT)
    row = (nr * 4 + k // (3 * CB)) * W + ct * 128 + (k // CB) % 3
    col = (k % CB) * BK
    wcol = k * BK
    slot = g % S
    bar = bars.index(slot)
    mbarrier.expect(bar, 1024 * BK, pred=pred)
    tma.async_copy_global_to_shared(xh_d, [row, col], bar, xh_s.index(slot), pred=pred)
    tma.async_copy_global_to_shared(xl_d, [row, col], bar, xl_s.index(slot), pred=pred)
    tma.async_copy_global_to_shared(wh_d, [orow, wcol], bar, wh_s.index(slot), pred=pred)
    tma.async_copy_global_to_shared(wl_d, [orow, wcol], bar, wl_s.index(slot), pred=pred)


@gluon.jit
def ring_plane(acc, g0, total, xh_d, xl_d, wh_d, wl_d, xh_s, xl_s, wh_s, wl_s, bars,
               W: gl.constexpr, CB: gl.constexpr, CT: gl.constexpr, OT: gl.constexpr,
               BK: gl.constexpr, S: gl.constexpr, EARLY: gl.constexpr):
    for g in range(g0, g0 + 3 * CB):
        slot = g % S
        mbarrier.wait(bars.index(slot), (g // S) & 1)
        xh = xh_s.index(slot).permute((1, 0))
        xl = xl_s.index(slot).permute((1, 0))
        wh = wh_s.index(slot)
        wl = wl_s.index(slot)
        t1 = warpgroup_mma(wl, xh, acc, is_async=True)
        if EARLY:
            # The previous step is complete in both warp groups: refill its slot.
            u1 = warpgroup_mma_wait(num_outstanding=1, deps=(t1, ))
            cta_sync()
            ring_fetch(g + (S - 1), total, xh_d, xl_d, wh_d, wl_d, xh_s, xl_s, wh_s, wl_s, bars,
                       W, CB, CT, OT, BK, S)
            u2 = warpgroup_mma(wh, xl, u1, is_async=True)
            u3 = warpgroup_mma(wh, xh, u2, is_async=True)
            acc = warpgroup_mma_wait(num_outstanding=3, deps=(u3, ))
        else:
            t2 = warpgroup_mma(wh, xl, t1, is_async=True)
            t3 = warpgroup_mma(wh, xh, t2, is_async=True)
            acc = warpgroup_mma_wait(num_outstanding=3, deps=(t3, ))
            cta_sync()
            ring_fetch(g + (S - 1), total, xh_d, xl_d, wh_d, wl_d, xh_s, xl_s, wh_s, wl_s, bars,
                       W, CB, CT, OT, BK, S)
    done = warpgroup_mma_wait(num_outstanding=0, deps=(acc, ))
    return done


@gluon.jit
def ring_emit(acc, us, bias, a, b, base, ot, ct, ok,
              OC: gl.constexpr, OW: gl.constexpr, P: gl.constexpr, L: gl.constexpr):
    y = acc * us[:, None] + bias[:, None]
    e = gl.exp2(gl.minimum(y, 20.0) * 1.4426950408889634)
    q = e * (e + 2.0)
    rcp = gl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=r,r", [q + 2.0],
                                    dtype=gl.float32, is_pure=True, pack=1)
    r = (y * (q * rcp)) * a[:, None] + b[:, None]
    v = gl.convert_layout(r, L)
    o = ot * 128 + gl.arange(0, 128, layout=gl.SliceLayout(1, L))
    c = ct * 128 + gl.arange(0, 128, layout=gl.SliceLayout(0, L))
    mask = (o[:, None] < OC) & (c[None, :] < OW) & ok
    gl.store(base + o[:, None] * P + c[None, :], v, mask=mask)


@gluon.jit
def conv_ring(xh_d, xl_d, wh_d, wl_d, inv_ptr, par_ptr, out_ptr, total,
              W: gl.constexpr, CB: gl.constexpr, OC: gl.constexpr, OH: gl.constexpr,
              OW: gl.constexpr, R: gl.constexpr, CT: gl.constexpr, OT: gl.constexpr,
              BK: gl.constexpr, S: gl.constexpr, EARLY: gl.constexpr, DIRECT: gl.constexpr):
    MMA: gl.constexpr = gl.NVMMADistributedLayout(version=[3, 0], warps_per_cta=[8, 1],
                                                  instr_shape=[16, 128, 16])
    ROWS: gl.constexpr = gl.BlockedLayout([1, 2], [1, 32], [8, 1], [1, 0])

    xh_s = gl.allocate_shared_memory(gl.float16, [S, 128, BK], xh_d.layout)
    xl_s = gl.allocate_shared_memory(gl.float16, [S, 128, BK], xl_d.layout)
    wh_s = gl.allocate_shared_memory(gl.float16, [S, 128, BK], wh_d.layout)
    wl_s = gl.allocate_shared_memory(gl.float16, [S, 128, BK], wl_d.layout)
    bars = gl.allocate_shared_memory(gl.int64, [S, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(S):
        mbarrier.init(bars.index(i), count=1)
    fence_async_shared()
    cta_sync()

    g = gl.program_id(0) * 0
    for j in gl.static_range(S - 1):
        ring_fetch(g + j, total, xh_d, xl_d, wh_d, wl_d, xh_s, xl_s, wh_s, wl_s, bars,
                   W, CB, CT, OT, BK, S)

    for tile in range(gl.program_id(0), total, gl.num_programs(0)):
        ot = tile % OT
        ct = (tile // OT) % CT
        nr = tile // (OT * CT)
        o = ot * 128 + gl.arange(0, 128, layout=gl.SliceLayout(1, MMA))
        winv = gl.load(par_ptr + o)
        xinv = gl.load(inv_ptr + nr)
        bias = gl.load(par_ptr + OT * 128 + o)
        a = gl.load(par_ptr + OT * 256 + o)
        b = gl.load(par_ptr + OT * 384 + o)

        z1 = gl.zeros((128, 128), dtype=gl.float32, layout=MMA)
        m1 = ring_plane(z1, g, total, xh_d, xl_d, wh_d, wl_d,
                        xh_s, xl_s, wh_s, wl_s, bars, W, CB, CT, OT, BK, S, EARLY)
        z2 = gl.zeros((128, 128), dtype=gl.float32, layout=MMA)
        m2 = ring_plane(z2, g + 3 * CB, total, xh_d, xl_d, wh_d, wl_d,
                        xh_s, xl_s, wh_s, wl_s, bars, W, CB, CT, OT, BK, S, EARLY)
        dif = m1 - m2
        tot = m1 * 2.0 - dif  # m1 + m2, in a form that can be done in place
        y0 = ring_plane(tot, g + 6 * CB, total, xh_d, xl_d, wh_d, wl_d,
                        xh_s, xl_s, wh_s, wl_s, bars, W, CB, CT, OT, BK, S, EARLY)

        us = winv * xinv
        row = (nr % R) * 2
        base = out_ptr + (nr // R).to(gl.int64) * (OC * OH * OW) + row * OW
        if DIRECT:
            ring_emit(y0, us, bias, a, b, base, ot, ct, row < OH, OC, OW, OH * OW, MMA)
        else:
            ring_emit(y0, us, bias, a, b, base, ot, ct, row < OH, OC, OW, OH * OW, ROWS)

        y1 = ring_plane(dif, g + 9 * CB, total, xh_d, xl_d, wh_d, wl_d,
                        xh_s, xl_s, wh_s, wl_s, bars, W, CB, CT, OT, BK, S, EARLY)
        if DIRECT:
            ring_emit(y1, us, bias, a, b, base + OW, ot, ct, row + 1 < OH, OC, OW, OH * OW, MMA)
        else:
            ring_emit(y1, us, bias, a, b, base + OW, ot, ct, row + 1 < OH, OC, OW, OH * OW, ROWS)
        g = g + 12 * CB

    cta_sync()
    for s in gl.static_range(S):
        mbarrier.invalidate(bars.index(s))


# ---------------------------------------------------------------- other window sizes


@triton.jit
def tail_kernel(y_ptr, gamma_ptr, beta_ptr, mean_ptr, var_ptr, eps, n, P, OC,
                FOLD: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    r = mish(tl.load(y_ptr + i, mask=i < n, other=0.0))
    if FOLD:
        c = (i // P) % OC
        a = tl.load(gamma_ptr + c) / tl.sqrt(tl.load(var_ptr + c) + eps)
        r = (r - tl.load(mean_ptr + c)) * a + tl.load(beta_ptr + c)
    tl.store(y_ptr + i, r, mask=i < n)


_choice = {}  # shape -> launch configuration


def _time(launch, cfg, out):
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    launch(cfg, out)
    start.record()
    for _ in range(8):
        launch(cfg, out)
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def _tune(launch, out, large):
    launch(None, out)
    trial = torch.empty_like(out)
    good = []
    for cfg in CONFIGS:
        trial.zero_()
        try:
            launch(cfg, trial)
        except Exception as err:  # does not compile, or does not fit in shared memory
            warnings.warn(f"conv_ring {cfg} is unavailable: {err}")
            continue
        if not torch.allclose(trial, out, rtol=1e-4, atol=1e-4, equal_nan=True):
            warnings.warn(f"conv_ring {cfg} disagrees with conv_plain")
            continue
        if not large:
            return cfg
        good.append(cfg)
    if not good:
        return None
    good.append(None)
    times = [float("inf")] * len(good)
    for _ in range(3):
        for i, cfg in enumerate(good):
            times[i] = min(times[i], _time(launch, cfg, trial))
    return good[times.index(min(times))]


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
        OC, WC, KH, KW = w.shape
        assert WC == C and H >= KH and W >= KW
        OH, OW = H - KH + 1, W - KW + 1
        if N == 0:
            return x.new_empty((N, OC, OH, OW))
        dev = x.device
        bn = self.bn
        fold = not bn.training

        if KH != 3 or KW != 3:
            y = self.conv(x).contiguous()
            tail_kernel[(triton.cdiv(y.numel(), 1024),)](
                y, bn.weight, bn.bias, bn.running_mean, bn.running_var, float(bn.eps),
                y.numel(), OH * OW, OC, FOLD=fold, BLOCK=1024)
            return y if fold else bn(y)

        CP = (C + 63) // 64 * 64
        OT = (OC + 127) // 128
        OP = OT * 128
        CT = (OW + 127) // 128
        R = (OH + 1) // 2
        rows = N * R * 4 * W + 136  # the spare rows only ever feed masked columns
        total = N * R * CT * OT
        assert H * W * max(CP, OP) < 2 ** 30 and rows < 2 ** 30

        xh = torch.empty((rows, CP), device=dev, dtype=torch.float16)
        xl = torch.empty((rows, CP), device=dev, dtype=torch.float16)
        inv = x.new_empty((N * R,))
        prep_x[(N * R,)](x, xh, xl, inv, C=C, CP=CP, H=H, W=W, R=R)

        wh = torch.empty((OP, 12 * CP), device=dev, dtype=torch.float16)
        wl = torch.empty((OP, 12 * CP), device=dev, dtype=torch.float16)
        par = x.new_empty((4, OP))
        prep_w[(OP,)](w, self.conv.bias, bn.weight, bn.bias, bn.running_mean, bn.running_var,
                      wh, wl, par, float(bn.eps), OC=OC, OP=OP, C=C, CP=CP, FOLD=fold,
                      BLOCK=triton.next_power_of_2(12 * CP), num_warps=4)

        out = x.new_empty((N, OC, OH, OW))
        sms = torch.cuda.get_device_properties(dev).multi_processor_count

        def launch(cfg, dst):
            if cfg is None:
                conv_plain[(total,)](xh, xl, wh, wl, inv, par, dst, W=W, CP=CP, OC=OC, OH=OH,
                                     OW=OW, R=R, CT=CT, OT=OT, num_warps=8, num_stages=3)
                return
            bk, stages, early, direct = cfg
            layout = gl.NVMMASharedLayout(swizzle_byte_width=2 * bk, element_bitwidth=16, rank=2)
            d = [TensorDescriptor.from_tensor(t, [128, bk], layout) for t in (xh, xl, wh, wl)]
            conv_ring[(min(total, sms),)](d[0], d[1], d[2], d[3], inv, par, dst, total,
                                          W=W, CB=CP // bk, OC=OC, OH=OH, OW=OW, R=R, CT=CT,
                                          OT=OT, BK=bk, S=stages, EARLY=early, DIRECT=direct,
                                          num_warps=8)

        key = (N, C, H, W, OC)
        if key not in _choice:
            _choice[key] = _tune(launch, out, total >= 1024)
        launch(_choice[key], out)
        return out if fold else bn(out)
