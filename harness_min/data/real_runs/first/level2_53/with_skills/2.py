import torch
import torch.nn as nn
import triton
import triton.language as tl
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

BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 64
GROUP_M, STAGES, WARPS = 16, 3, 8

# The name of the block-wide barrier depends on Triton's version.
block_sync = gl.thread_barrier if hasattr(gl, "thread_barrier") else gl.barrier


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


@gluon.jit
def gemm_overlapped(ah_desc, al_desc, bh_desc, bl_desc, ainv_ptr, binv_ptr, bias_ptr, out_ptr,
                    M, N, factor, low, high,
                    STEPS: gl.constexpr, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr,
                    GROUP: gl.constexpr, RING: gl.constexpr, NW: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout(
        version=[3, 0], warps_per_cta=[NW, 1], instr_shape=[16, BN, 16])
    BYTES: gl.constexpr = (BM + BN) * BK * 4

    tile = gl.program_id(0)
    tiles_m = (M + BM - 1) // BM
    tiles_n = (N + BN - 1) // BN
    first = tile // (GROUP * tiles_n) * GROUP
    height = gl.minimum(tiles_m - first, GROUP)
    within = tile % (GROUP * tiles_n)
    m0 = (first + within % height) * BM
    n0 = (within // height) * BN

    ah_ring = gl.allocate_shared_memory(gl.float16, [RING, BM, BK], ah_desc.layout)
    al_ring = gl.allocate_shared_memory(gl.float16, [RING, BM, BK], al_desc.layout)
    bh_ring = gl.allocate_shared_memory(gl.float16, [RING, BN, BK], bh_desc.layout)
    bl_ring = gl.allocate_shared_memory(gl.float16, [RING, BN, BK], bl_desc.layout)
    bars = gl.allocate_shared_memory(gl.int64, [RING, 1], mbarrier.MBarrierLayout())
    for i in gl.static_range(RING):
        mbarrier.init(bars.index(i), count=1)
    fence_async_shared()
    block_sync()

    # The host pads k, so that STEPS >= RING.
    for j in gl.static_range(RING - 1):
        mbarrier.expect(bars.index(j), BYTES)
        tma.async_copy_global_to_shared(ah_desc, [m0, j * BK], bars.index(j), ah_ring.index(j))
        tma.async_copy_global_to_shared(bh_desc, [n0, j * BK], bars.index(j), bh_ring.index(j))
        tma.async_copy_global_to_shared(al_desc, [m0, j * BK], bars.index(j), al_ring.index(j))
        tma.async_copy_global_to_shared(bl_desc, [n0, j * BK], bars.index(j), bl_ring.index(j))

    acc = gl.zeros((BM, BN), dtype=gl.float32, layout=layout)
    corr = warpgroup_mma_init(gl.zeros((BM, BN), dtype=gl.float32, layout=layout))
    for step in range(0, STEPS):
        slot = step % RING
        mbarrier.wait(bars.index(slot), (step // RING) & 1)
        ah = ah_ring.index(slot)
        al = al_ring.index(slot)
        bh = bh_ring.index(slot).permute((1, 0))
        bl = bl_ring.index(slot).permute((1, 0))

        zero = gl.zeros((BM, BN), dtype=gl.float32, layout=layout)
        pending = warpgroup_mma(ah, bh, zero, use_acc=False, is_async=True)
        corr = warpgroup_mma(al, bh, corr, is_async=True)
        # This run of hi*hi and all of the previous step are done. The correction runs on.
        part = warpgroup_mma_wait(num_outstanding=1, deps=(pending,))
        block_sync()

        ahead = step + (RING - 1)
        free = ahead % RING
        more = ahead < STEPS
        k0 = ahead * BK
        bar = bars.index(free)
        mbarrier.expect(bar, BYTES, pred=more)
        tma.async_copy_global_to_shared(ah_desc, [m0, k0], bar, ah_ring.index(free), pred=more)
        tma.async_copy_global_to_shared(bh_desc, [n0, k0], bar, bh_ring.index(free), pred=more)
        tma.async_copy_global_to_shared(al_desc, [m0, k0], bar, al_ring.index(free), pred=more)
        tma.async_copy_global_to_shared(bl_desc, [n0, k0], bar, bl_ring.index(free), pred=more)

        corr = warpgroup_mma(ah, bl, corr, is_async=True)
        acc = acc + part

    small = warpgroup_mma_wait(num_outstanding=0, deps=(corr,))
    total = acc + small
    block_sync()
    for q in gl.static_range(RING):
        mbarrier.invalidate(bars.index(q))

    rows = m0 + gl.arange(0, BM, layout=gl.SliceLayout(1, layout))
    cols = n0 + gl.arange(0, BN, layout=gl.SliceLayout(0, layout))
    ainv = gl.load(ainv_ptr + rows, mask=rows < M, other=0.0)
    binv = gl.load(binv_ptr + cols, mask=cols < N, other=0.0)
    bias = gl.load(bias_ptr + cols, mask=cols < N, other=0.0)
    y = ((total * binv[None, :]) * ainv[:, None] + bias[None, :]) * factor
    y = gl.where(y < low, low, y)
    y = gl.where(y > high, high, y)
    y = 0.5 * y * (1.0 + gl.erf(y * 0.7071067811865476))
    wide_rows = rows.to(gl.int64)
    ptrs = out_ptr + wide_rows[:, None] * N + cols[None, :]
    gl.store(ptrs, y, mask=(rows[:, None] < M) & (cols[None, :] < N))


def split(t, kp, block_rows):
    rows, k = t.shape
    hi = torch.empty((rows, kp), device=t.device, dtype=torch.float16)
    lo = torch.empty((rows, kp), device=t.device, dtype=torch.float16)
    inv = torch.empty((rows,), device=t.device, dtype=torch.float32)
    block = triton.next_power_of_2(kp)
    warps = max(1, min(16, block // 1024))
    split_rows[(rows,)](t, hi, lo, inv, k, kp, t.stride(0), t.stride(1), BLOCK=block, num_warps=warps)
    shared = gl.NVMMASharedLayout(swizzle_byte_width=128, element_bitwidth=16, rank=2)
    return (TensorDescriptor.from_tensor(hi, [block_rows, BLOCK_K], shared),
            TensorDescriptor.from_tensor(lo, [block_rows, BLOCK_K], shared),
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
        steps = max(STAGES, triton.cdiv(k, BLOCK_K))
        kp = steps * BLOCK_K
        bh, bl, binv = split(w, kp, BLOCK_N)
        ah, al, ainv = split(x2, kp, BLOCK_M)
        grid = (triton.cdiv(m, BLOCK_M) * triton.cdiv(n, BLOCK_N),)
        gemm_overlapped[grid](
            ah, al, bh, bl, ainv, binv, bias, out, m, n,
            float(self.scaling_factor), self.hardtanh_min, self.hardtanh_max,
            STEPS=steps, BM=BLOCK_M, BN=BLOCK_N, BK=BLOCK_K,
            GROUP=GROUP_M, RING=STAGES, NW=WARPS,
            num_warps=WARPS,
        )
        return out
