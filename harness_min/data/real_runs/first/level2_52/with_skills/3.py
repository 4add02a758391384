import warnings

import torch
import torch.nn as nn
import triton
import triton.language as tl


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
    r = tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=r,r", [q + 2.0],
                                  dtype=tl.float32, is_pure=True, pack=1)
    return y * (q * r)


@triton.jit
def put_split(ptr, v, m, GAP: tl.constexpr):
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)).to(tl.float16)
    tl.store(ptr, hi, mask=m)
    tl.store(ptr + GAP, lo, mask=m)


@triton.jit
def transform(x_ptr, xs_ptr, nr, part, scale,
              C: tl.constexpr, H: tl.constexpr, W: tl.constexpr,
              R: tl.constexpr, CB: tl.constexpr, PT: tl.constexpr):
    # xs is [row pair][plane][channel block][high, low][pixel][32 channels].
    n = nr // R
    r = nr % R
    cb = part // PT
    p = (part % PT) * 64 + tl.arange(0, 64)
    rc = tl.arange(0, 32)
    c = cb * 32 + rc
    src = x_ptr + n.to(tl.int64) * (C * H * W) + r * (2 * W)
    ptr = src + (c[None, :] * (H * W) + p[:, None])
    m = (c[None, :] < C) & (p[:, None] < W)
    d0 = tl.load(ptr, mask=m, other=0.0)
    d1 = tl.load(ptr + W, mask=m, other=0.0)
    d2 = tl.load(ptr + 2 * W, mask=m, other=0.0)
    d3 = tl.load(ptr + 3 * W, mask=m & (2 * r + 3 < H), other=0.0)
    top = tl.maximum(tl.maximum(finite_abs(d0), finite_abs(d1)),
                     tl.maximum(finite_abs(d2), finite_abs(d3)))
    peak = tl.max(tl.max(top, axis=1), axis=0)

    base = xs_ptr + nr.to(tl.int64) * (256 * CB * W) + cb * (64 * W)
    dst = base + (p[:, None] * 32 + rc[None, :])
    keep = p[:, None] < W
    s1 = d1 * scale
    s2 = d2 * scale
    put_split(dst, s1 + s2, keep, 32 * W)
    put_split(dst + 64 * CB * W, s2 - s1, keep, 32 * W)
    put_split(dst + 128 * CB * W, d0 * scale - s2, keep, 32 * W)
    put_split(dst + 192 * CB * W, d3 * scale - s1, keep, 32 * W)
    return peak


@triton.jit
def prep_x(x_ptr, xs_ptr, peak_ptr,
           C: tl.constexpr, H: tl.constexpr, W: tl.constexpr,
           R: tl.constexpr, CB: tl.constexpr, PT: tl.constexpr):
    pid = tl.program_id(0)
    scale = tl.full([], 256.0, tl.float32)
    peak = transform(x_ptr, xs_ptr, pid // (CB * PT), pid % (CB * PT), scale,
                     C, H, W, R, CB, PT)
    tl.store(peak_ptr + pid, peak)


@triton.jit
def rescale_x(x_ptr, xs_ptr, peak_ptr, inv_ptr,
              C: tl.constexpr, H: tl.constexpr, W: tl.constexpr,
              R: tl.constexpr, CB: tl.constexpr, PT: tl.constexpr, BLOCK: tl.constexpr):
    # Redo the row pairs whose peak does not suit the default scale of 256.
    nr = tl.program_id(0)
    i = tl.arange(0, BLOCK)
    peak = tl.max(tl.load(peak_ptr + nr * (CB * PT) + i, mask=i < CB * PT, other=0.0), axis=0)
    scale, inv = pow2_scales(peak)
    redo = (peak >= 64.0) | (peak < 0.0625)
    tl.store(inv_ptr + nr, tl.where(redo, inv, 0.00390625))
    if redo:
        for part in range(CB * PT):
            transform(x_ptr, xs_ptr, nr, part, scale, C, H, W, R, CB, PT)


@triton.jit
def prep_w(w_ptr, bias_ptr, gamma_ptr, beta_ptr, mean_ptr, var_ptr, ws_ptr, par_ptr, eps,
           OC: tl.constexpr, OP: tl.constexpr, C: tl.constexpr, CB: tl.constexpr,
           FOLD: tl.constexpr, BLOCK: tl.constexpr):
    # ws is [output tile][half][channel block][tap][plane of the half][high, low][128][32].
    o = tl.program_id(0)
    k = tl.arange(0, BLOCK)
    pl = k // (96 * CB)
    kx = (k // (32 * CB)) % 3
    c = k % (32 * CB)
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
    step = (o // 128) * (6 * CB) + (pl // 2) * (3 * CB) + (c // 32) * 3 + kx
    off = step * 16384 + (pl % 2) * 8192 + (o % 128) * 32 + c % 32
    put_split(ws_ptr + off, v, pl < 4, 4096)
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


@triton.jit
def mma_step(u, v, xs_ptr, ws_ptr, tile, k,
             W: tl.constexpr, CB: tl.constexpr, CT: tl.constexpr, OT: tl.constexpr):
    ot = tile % OT
    ct = (tile // OT) % CT
    nr = tile // (OT * CT)
    half = k // (3 * CB)
    cb = (k // 3) % CB
    kx = k % 3
    off = tl.arange(0, 128)[:, None] * 32 + tl.arange(0, 32)[None, :]
    xp = (xs_ptr + nr.to(tl.int64) * (256 * CB * W)
          + (half * (4 * CB * W) + cb * (2 * W) + ct * 128 + kx) * 32)
    wp = ws_ptr + (ot * (6 * CB) + k) * 16384
    xh0 = tl.trans(tl.load(xp + off))
    xl0 = tl.trans(tl.load(xp + 32 * W + off))
    xh1 = tl.trans(tl.load(xp + 64 * CB * W + off))
    xl1 = tl.trans(tl.load(xp + (64 * CB * W + 32 * W) + off))
    wh0 = tl.load(wp + off)
    wl0 = tl.load(wp + 4096 + off)
    wh1 = tl.load(wp + 8192 + off)
    wl1 = tl.load(wp + 12288 + off)
    u = tl.dot(wl0, xh0, u)
    v = tl.dot(wl1, xh1, v)
    u = tl.dot(wh0, xl0, u)
    v = tl.dot(wh1, xl1, v)
    u = tl.dot(wh0, xh0, u)
    v = tl.dot(wh1, xh1, v)
    return u, v


@triton.jit
def emit(u, v, inv_ptr, par_ptr, out_ptr, tile,
         OC: tl.constexpr, OH: tl.constexpr, OW: tl.constexpr,
         R: tl.constexpr, CT: tl.constexpr, OT: tl.constexpr):
    nr = tile // (OT * CT)
    o = (tile % OT) * 128 + tl.arange(0, 128)
    c = ((tile // OT) % CT) * 128 + tl.arange(0, 128)
    us = tl.load(par_ptr + o) * tl.load(inv_ptr + nr)
    bias = tl.load(par_ptr + OT * 128 + o)
    a = tl.load(par_ptr + OT * 256 + o)
    b = tl.load(par_ptr + OT * 384 + o)
    row = (nr % R) * 2
    base = out_ptr + (nr // R).to(tl.int64) * (OC * OH * OW) + row * OW
    off = o[:, None] * (OH * OW) + c[None, :]
    m = (o[:, None] < OC) & (c[None, :] < OW)
    r0 = mish(u * us[:, None] + bias[:, None]) * a[:, None] + b[:, None]
    tl.store(base + off, r0, mask=m)
    r1 = mish(v * us[:, None] + bias[:, None]) * a[:, None] + b[:, None]
    if OH % 2 == 0:
        tl.store(base + OW + off, r1, mask=m)
    else:
        tl.store(base + OW + off, r1, mask=m & (row + 1 < OH))


@triton.jit
def conv_tiles(xs_ptr, ws_ptr, inv_ptr, par_ptr, out_ptr,
               W: tl.constexpr, CB: tl.constexpr, OC: tl.constexpr, OH: tl.constexpr,
               OW: tl.constexpr, R: tl.constexpr, CT: tl.constexpr, OT: tl.constexpr):
    tile = tl.program_id(0)
    u = tl.zeros([128, 128], tl.float32)
    v = tl.zeros([128, 128], tl.float32)
    for i in range(3 * CB):
        u, v = mma_step(u, v, xs_ptr, ws_ptr, tile, i, W, CB, CT, OT)
    v = u - v
    u = u * 2.0 - v  # the sum of the two, in place
    for j in range(3 * CB, 6 * CB):
        u, v = mma_step(u, v, xs_ptr, ws_ptr, tile, j, W, CB, CT, OT)
    emit(u, v, inv_ptr, par_ptr, out_ptr, tile, OC, OH, OW, R, CT, OT)


@triton.jit
def conv_persistent(xs_ptr, ws_ptr, inv_ptr, par_ptr, out_ptr, total,
                    W: tl.constexpr, CB: tl.constexpr, OC: tl.constexpr, OH: tl.constexpr,
                    OW: tl.constexpr, R: tl.constexpr, CT: tl.constexpr, OT: tl.constexpr,
                    SMS: tl.constexpr):
    pid = tl.program_id(0)
    count = (total - pid + (SMS - 1)) // SMS
    u = tl.zeros([128, 128], tl.float32)
    v = tl.zeros([128, 128], tl.float32)
    for g in range(count * (6 * CB)):
        tile = pid + (g // (6 * CB)) * SMS
        k = g % (6 * CB)
        u, v = mma_step(u, v, xs_ptr, ws_ptr, tile, k, W, CB, CT, OT)
        if g % (3 * CB) == 3 * CB - 1:
            if k == 3 * CB - 1:
                v = u - v
                u = u * 2.0 - v
            else:
                emit(u, v, inv_ptr, par_ptr, out_ptr, tile, OC, OH, OW, R, CT, OT)
                u = tl.zeros([128, 128], tl.float32)
                v = tl.zeros([128, 128], tl.float32)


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


_persistent = {}  # shape -> whether the persistent launch is the faster one


def _time(launch, mode, out):
    start = torch.cuda.Event(enable_timing=True)
    end = torch.cuda.Event(enable_timing=True)
    launch(mode, out)
    start.record()
    for _ in range(5):
        launch(mode, out)
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def _tune(launch, out):
    launch(False, out)
    trial = torch.zeros_like(out)
    try:
        launch(True, trial)
    except Exception as err:  # does not compile, or does not fit in shared memory
        warnings.warn(f"conv_persistent is unavailable: {err}")
        return False
    if not torch.allclose(trial, out, rtol=1e-5, atol=1e-5, equal_nan=True):
        warnings.warn("conv_persistent disagrees with conv_tiles")
        return False
    plain = flat = float("inf")
    for _ in range(3):
        plain = min(plain, _time(launch, False, trial))
        flat = min(flat, _time(launch, True, trial))
    return flat < plain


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

        CB = (C + 31) // 32
        OT = (OC + 127) // 128
        OP = OT * 128
        CT = (OW + 127) // 128
        PT = (W + 63) // 64
        R = (OH + 1) // 2
        total = N * R * CT * OT
        assert H * W * max(32 * CB, OP) < 2 ** 29 and total * 6 * CB < 2 ** 30

        # The spare pixels at the end only ever feed masked columns.
        xs = torch.empty((N * R * 256 * CB * W + 136 * 32,), device=dev, dtype=torch.float16)
        peaks = x.new_empty((N * R * CB * PT,))
        prep_x[(N * R * CB * PT,)](x, xs, peaks, C=C, H=H, W=W, R=R, CB=CB, PT=PT, num_warps=4)

        inv = x.new_empty((N * R,))
        rescale_x[(N * R,)](x, xs, peaks, inv, C=C, H=H, W=W, R=R, CB=CB, PT=PT,
                            BLOCK=max(32, triton.next_power_of_2(CB * PT)),
                            num_warps=4, num_stages=1)

        ws = torch.empty((OT * 6 * CB * 16384,), device=dev, dtype=torch.float16)
        par = x.new_empty((4, OP))
        prep_w[(OP,)](w, self.conv.bias, bn.weight, bn.bias, bn.running_mean, bn.running_var,
                      ws, par, float(bn.eps), OC=OC, OP=OP, C=C, CB=CB, FOLD=fold,
                      BLOCK=triton.next_power_of_2(384 * CB), num_warps=4)

        out = x.new_empty((N, OC, OH, OW))

        def launch(persistent, dst):
            if persistent:
                sms = torch.cuda.get_device_properties(dev).multi_processor_count
                conv_persistent[(sms,)](xs, ws, inv, par, dst, total, W=W, CB=CB, OC=OC, OH=OH,
                                        OW=OW, R=R, CT=CT, OT=OT, SMS=sms,
                                        num_warps=8, num_stages=3)
            else:
                conv_tiles[(total,)](xs, ws, inv, par, dst, W=W, CB=CB, OC=OC, OH=OH,
                                     OW=OW, R=R, CT=CT, OT=OT, num_warps=8, num_stages=3)

        key = (N, C, H, W, OC)
        if key not in _persistent:
            _persistent[key] = total >= 2048 and _tune(launch, out)
        launch(_persistent[key], out)
        return out if fold else bn(out)
