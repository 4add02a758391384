import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor as PlainDescriptor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_init,
    warpgroup_mma_wait,
)

BLOCK_M, HALF_N, BLOCK_K = 128, 128, 64
BLOCK_N = 2 * HALF_N
BLOCK_K8 = 128
GROUP_M, STAGES, WARPS = 16, 4, 8
RUN_STEPS = 8

# The name of the block-wide barrier depends on Triton's version.
block_sync = gl.thread_barrier if hasattr(gl, "thread_barrier") else gl.barrier


@triton.jit
def split_rows(src, hi_ptr, q_ptr, inv_ptr, flag_ptr, K, KP, stride_r, stride_k,
               lo_at, coarse_at, min_energy, BLOCK: tl.constexpr):
    """row / inv = hi + lo8 / 254, and roughly 16 * coarse8. Flags rows that this does not suit."""
    row = tl.program_id(0).to(tl.int64)
    k = tl.max_contiguous(tl.multiple_of(tl.arange(0, BLOCK), 8), 8)
    if stride_k == 1:
        v = tl.load(src + row * stride_r + k, mask=k < K, other=0.0)
    else:
        v = tl.load(src + row * stride_r + k.to(tl.int64) * stride_k, mask=k < K, other=0.0)
    top = tl.max(tl.abs(v), axis=0)
    in_range = (top > 1e-15) & (top < 1e15)
    safe = tl.where(in_range, top, 1.0)
    scale = 2032.0 / safe
    inv = 1.0 / scale
    v = v * scale
    hi = v.to(tl.float16)
    lo = v - hi.to(tl.float32)
    # Adding 1.5 * 2^23 rounds to an integer, which is left in the low bits.
    lo8 = (lo * 254.0 + 12582912.0).to(tl.int32, bitcast=True).to(tl.int8)
    coarse8 = (v * 0.0625 + 12582912.0).to(tl.int32, bitcast=True).to(tl.int8)
    tl.store(hi_ptr + row * KP + k, hi, mask=k < KP)
    q_row = q_ptr + row * KP * 2
    tl.store(q_row + lo_at + k, lo8, mask=k < KP)
    tl.store(q_row + coarse_at + k, coarse8, mask=k < KP)
    energy = tl.sum(v * v, axis=0)
    good = (in_range & (energy >= min_energy)) | ((top == 0.0) & (energy == 0.0))
    tl.store(inv_ptr + row, inv)
    tl.store(flag_ptr + row, 1 - good.to(tl.int32))


@triton.jit
def gemm_corrections(a_desc, b_desc, corr_ptr, tiles_m, tiles_n, NP,
                     STEPS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
                     GROUP: tl.constexpr):
    """lo(a) * b + a * lo(b), as one int8 product. The output is padded to whole tiles."""
    tile = tl.program_id(0)
    first = tile // (GROUP * tiles_n) * GROUP
    height = tl.minimum(tiles_m - first, GROUP)
    within = tile % (GROUP * tiles_n)
    m0 = (first + within % height) * BM
    n0 = (within // height) * BN
    acc = tl.zeros((BM, BN), dtype=tl.int32)
    for step in range(0, STEPS):
        a = a_desc.load([m0, step * BK])
        b = b_desc.load([n0, step * BK])
        acc = tl.dot(a, b.T, acc, out_dtype=tl.int32)
    c = (acc.to(tl.float32) * 0.0000152587890625).to(tl.float16)  # 2^-16
    rows = (m0 + tl.arange(0, BM)).to(tl.int64)
    cols = n0 + tl.arange(0, BN)
    tl.store(corr_ptr + rows[:, None] * NP + cols[None, :], c)


@gluon.jit
def finish(total, rows, cols, ainv, binv_ptr, bias_ptr, out_ptr, M, N, factor, low, high):
    binv = gl.load(binv_ptr + cols, mask=cols < N, other=0.0)
    bias = gl.load(bias_ptr + cols, mask=cols < N, other=0.0)
    y = ((total * binv[None, :]) * ainv[:, None] + bias[None, :]) * factor
    y = gl.where(y < low, low, y)
    y = gl.where(y > high, high, y)
    y = 0.5 * y * (1.0 + gl.erf(y * 0.7071067811865476))
    wide_rows = rows.to(gl.int64)
    ptrs = out_ptr + wide_rows[:, None] * N + cols[None, :]
    gl.store(ptrs, y, mask=(rows[:, None] < M) & (cols[None, :] < N))


@gluon.jit
def gemm_main(a_desc, b_desc, corr_ptr, ainv_ptr, binv_ptr, bias_ptr, out_ptr,
              M, N, NP, factor, low, high, corr_scale,
              RUNS: gl.constexpr, RUN: gl.constexpr, BM: gl.constexpr, HN: gl.constexpr,
              BK: gl.constexpr, GROUP: gl.constexpr, RING: gl.constexpr, NW: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout(
        version=[3, 0], warps_per_cta=[NW, 1], instr_shape=[16, HN, 16])
    BN: gl.constexpr = 2 * HN
    BYTES: gl.constexpr = (BM + 2 * HN) * BK * 2
    STEPS: gl.constexpr = RUNS * RUN

    tile = gl.program_id(0)
    tiles_m = (M + BM - 1) // BM
    tiles_n = (N + BN - 1) // BN
    first = tile // (GROUP * tiles_n) * GROUP
    height = gl.minimum(tiles_m - first, GROUP)
    within = tile % (GROUP * tiles_n)
    m0 = (first + within % height) * BM
    n0 = (within // height) * BN
    n1 = n0 + HN

    a_ring = gl.allocate_shared_memory(gl.float16, [RING, BM, BK], a_desc.layout)
    b0_ring = gl.allocate_shared_memory(gl.float16, [RING, HN, BK], b_desc.layout)
    b1_ring = gl.allocate_shared_memory(gl.float16, [RING, HN, BK], b_desc.layout)
    bars = gl.allocate_shared_memory(gl.int64, [RING, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(RING):
        mbarrier.init(bars.index(i), count=1)
    fence_async_shared()
    block_sync()

    for j in gl.static_range(RING - 1):
        mbarrier.expect(bars.index(j), BYTES)
        tma.async_copy_global_to_shared(a_desc, [m0, j * BK], bars.index(j), a_ring.index(j))
        tma.async_copy_global_to_shared(b_desc, [n0, j * BK], bars.index(j), b0_ring.index(j))
        tma.async_copy_global_to_shared(b_desc, [n1, j * BK], bars.index(j), b1_ring.index(j))

    # The accumulators start from the corrections.
    c_rows = (m0 + gl.arange(0, BM, layout=gl.SliceLayout(1, layout))).to(gl.int64)
    c_cols = n0 + gl.arange(0, HN, layout=gl.SliceLayout(0, layout))
    c_ptrs = corr_ptr + c_rows[:, None] * NP + c_cols[None, :]
    acc0 = gl.load(c_ptrs).to(gl.float32) * corr_scale
    acc1 = gl.load(c_ptrs + HN).to(gl.float32) * corr_scale

    # The running sums are acc0 + float_bits(big) and acc1 + float_bits(big << 16).
    # After each run the bulk moves into big, and the exact remainder stays in the accumulator.
    big = gl.zeros((BM, HN), dtype=gl.int32, layout=layout)
    for run in range(0, RUNS):
        p0 = warpgroup_mma_init(acc0)
        p1 = warpgroup_mma_init(acc1)
        for inner in range(0, RUN):
            step = run * RUN + inner
            slot = step % RING
            mbarrier.wait(bars.index(slot), (step // RING) & 1)
            a = a_ring.index(slot)
            b0 = b0_ring.index(slot).permute((1, 0))
            b1 = b1_ring.index(slot).permute((1, 0))

            p0 = warpgroup_mma(a, b0, p0, is_async=True)
            # All of the previous step is done after this wait.
            ready = warpgroup_mma_wait(num_outstanding=1, deps=(p1,))
            p1 = warpgroup_mma(a, b1, ready, is_async=True)
            block_sync()

            ahead = step + (RING - 1)
            free = ahead % RING
            more = ahead < STEPS
            k0 = ahead * BK
            bar = bars.index(free)
            mbarrier.expect(bar, BYTES, pred=more)
            tma.async_copy_global_to_shared(a_desc, [m0, k0], bar, a_ring.index(free), pred=more)
            tma.async_copy_global_to_shared(b_desc, [n0, k0], bar, b0_ring.index(free), pred=more)
            tma.async_copy_global_to_shared(b_desc, [n1, k0], bar, b1_ring.index(free), pred=more)

        d0 = warpgroup_mma_wait(num_outstanding=0, deps=(p0,))
        d1 = warpgroup_mma_wait(num_outstanding=0, deps=(p1,))
        t0 = d0 + big.to(gl.float32, bitcast=True)
        t1 = d1 + (big << 16).to(gl.float32, bitcast=True)
        u0 = t0.to(gl.int32, bitcast=True)
        u1 = t1.to(gl.int32, bitcast=True)
        big = ((u0 >> 16) << 16) | ((u1 >> 16) & 65535)
        acc0 = t0 - big.to(gl.float32, bitcast=True)
        acc1 = t1 - (big << 16).to(gl.float32, bitcast=True)

    total0 = acc0 + big.to(gl.float32, bitcast=True)
    total1 = acc1 + (big << 16).to(gl.float32, bitcast=True)
    block_sync()
    for q in gl.static_range(RING):
        mbarrier.invalidate(bars.index(q))

    rows = m0 + gl.arange(0, BM, layout=gl.SliceLayout(1, layout))
    cols = n0 + gl.arange(0, HN, layout=gl.SliceLayout(0, layout))
    ainv = gl.load(ainv_ptr + rows, mask=rows < M, other=0.0)
    finish(total0, rows, cols, ainv, binv_ptr, bias_ptr, out_ptr, M, N, factor, low, high)
    finish(total1, rows, cols + HN, ainv, binv_ptr, bias_ptr, out_ptr, M, N, factor, low, high)


@triton.jit
def gemm_fp32(x_ptr, w_ptr, bias_ptr, out_ptr, aflag_ptr, bflag_ptr, M, N, K,
              sxm, sxk, swn, swk, factor, low, high,
              BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """True fp32, for the tiles that hold a flagged row or column."""
    tile = tl.program_id(0)
    tiles_m = (M + BM - 1) // BM
    rows = (tile % tiles_m) * BM + tl.arange(0, BM)
    cols = (tile // tiles_m) * BN + tl.arange(0, BN)
    fa = tl.load(aflag_ptr + rows, mask=rows < M, other=0)
    fb = tl.load(bflag_ptr + cols, mask=cols < N, other=0)
    flagged = tl.max(fa, axis=0) + tl.max(fb, axis=0)
    if flagged > 0:
        wide_rows = rows.to(tl.int64)
        wide_cols = cols.to(tl.int64)
        acc = tl.zeros((BM, BN), dtype=tl.float32)
        for run in range(0, (K + 16 * BK - 1) // (16 * BK)):
            part = tl.zeros((BM, BN), dtype=tl.float32)
            for inner in range(0, 16):
                ks = (run * 16 + inner) * BK + tl.arange(0, BK)
                wide_ks = ks.to(tl.int64)
                a = tl.load(x_ptr + wide_rows[:, None] * sxm + wide_ks[None, :] * sxk,
                            mask=(rows[:, None] < M) & (ks[None, :] < K), other=0.0)
                b = tl.load(w_ptr + wide_cols[None, :] * swn + wide_ks[:, None] * swk,
                            mask=(cols[None, :] < N) & (ks[:, None] < K), other=0.0)
                part = tl.dot(a, b, part, input_precision="ieee")
            acc = acc + part
        bias = tl.load(bias_ptr + cols, mask=cols < N, other=0.0)
        y = (acc + bias[None, :]) * factor
        y = tl.where(y < low, low, y)
        y = tl.where(y > high, high, y)
        y = 0.5 * y * (1.0 + tl.erf(y * 0.7071067811865476))
        tl.store(out_ptr + wide_rows[:, None] * N + cols[None, :], y,
                 mask=(rows[:, None] < M) & (cols[None, :] < N))


def split(t, kp, lo_first):
    rows, k = t.shape
    hi = torch.empty((rows, kp), device=t.device, dtype=torch.float16)
    q = torch.empty((rows, 2 * kp), device=t.device, dtype=torch.int8)
    inv = torch.empty((rows,), device=t.device, dtype=torch.float32)
    flag = torch.empty((rows,), device=t.device, dtype=torch.int32)
    block = triton.next_power_of_2(kp)
    warps = max(1, min(16, block // 1024))
    lo_at, coarse_at = (0, kp) if lo_first else (kp, 0)
    min_energy = k * (2032.0 / 6.0) ** 2  # flag a row whose largest value is over 6 times its rms
    split_rows[(rows,)](t, hi, q, inv, flag, k, kp, t.stride(0), t.stride(1),
                        lo_at, coarse_at, min_energy, BLOCK=block, num_warps=warps)
    return hi, q, inv, flag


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
        assert x.shape[-1] == k and k > 0
        x2 = x.reshape(-1, k)
        m = x2.shape[0]
        out = torch.empty((*x.shape[:-1], n), device=x.device, dtype=torch.float32)
        if m == 0 or n == 0:
            return out
        factor, low, high = float(self.scaling_factor), self.hardtanh_min, self.hardtanh_max

        if 4096 <= k <= 32768 and m >= 128 and n >= 256:
            runs = triton.cdiv(k, RUN_STEPS * BLOCK_K)
            kp = runs * RUN_STEPS * BLOCK_K
            bh, bq, binv, bflag = split(w, kp, False)
            ah, aq, ainv, aflag = split(x2, kp, True)
            tiles_m, tiles_n = triton.cdiv(m, BLOCK_M), triton.cdiv(n, BLOCK_N)
            padded_n = tiles_n * BLOCK_N
            corr = torch.empty((tiles_m * BLOCK_M, padded_n), device=x.device, dtype=torch.float16)
            grid = (tiles_m * tiles_n,)
            gemm_corrections[grid](
                PlainDescriptor.from_tensor(aq, [BLOCK_M, BLOCK_K8]),
                PlainDescriptor.from_tensor(bq, [BLOCK_N, BLOCK_K8]),
                corr, tiles_m, tiles_n, padded_n,
                STEPS=2 * kp // BLOCK_K8, BM=BLOCK_M, BN=BLOCK_N, BK=BLOCK_K8, GROUP=GROUP_M,
                num_warps=8, num_stages=4,
            )
            shared = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)
            gemm_main[grid](
                TensorDescriptor.from_tensor(ah, [BLOCK_M, BLOCK_K], shared),
                TensorDescriptor.from_tensor(bh, [HALF_N, BLOCK_K], shared),
                corr, ainv, binv, bias, out, m, n, padded_n,
                factor, low, high, 65536.0 * 16.0 / 254.0,
                RUNS=runs, RUN=RUN_STEPS, BM=BLOCK_M, HN=HALF_N, BK=BLOCK_K,
                GROUP=GROUP_M, RING=STAGES, NW=WARPS,
                num_warps=WARPS,
            )
        else:
            aflag = torch.ones((max(m, n),), device=x.device, dtype=torch.int32)
            bflag = aflag

        gemm_fp32[(triton.cdiv(m, 128) * triton.cdiv(n, 64),)](
            x2, w, bias, out, aflag, bflag, m, n, k,
            x2.stride(0), x2.stride(1), w.stride(0), w.stride(1), factor, low, high,
            BM=128, BN=64, BK=16, num_warps=8, num_stages=2,
        )
        return out
