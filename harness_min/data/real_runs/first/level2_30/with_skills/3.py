import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources
from triton.tools.tensor_descriptor import TensorDescriptor

TILE_M, TILE_N, TILE_K = 128, 256, 64
RUN = 2048
INT8_MIN_K = 4096


@triton.jit
def nearest_int8(v):
    # Adding 1.5 * 2^23 leaves the rounded integer in the low bits.
    return (v + 12582912.0).to(tl.int32, bitcast=True).to(tl.int8)


@triton.jit
def split_rows(src, hi_ptr, q_ptr, scale_ptr, inv_ptr, flag_ptr, stride_r, stride_c, K,
               KP: tl.constexpr, COARSE_AT: tl.constexpr, FINE_AT: tl.constexpr,
               BLOCK: tl.constexpr):
    """row * scale = hi + lo. Write hi in fp16, and int8 forms of the row and of lo."""
    row = tl.program_id(0).to(tl.int64)
    c = tl.max_contiguous(tl.multiple_of(tl.arange(0, BLOCK), 8), 8)
    v = tl.load(src + row * stride_r + c.to(tl.int64) * stride_c, mask=c < K, other=0.0)
    top = tl.max(tl.abs(v), axis=0)
    scale = 32512.0 / tl.maximum(top, 1e-30)  # 127 * 256, so |lo| <= 8
    s = v * scale
    hi = s.to(tl.float16)
    lo = s - hi.to(tl.float32)
    tl.store(hi_ptr + row * KP + c, hi, mask=c < KP)
    base = q_ptr + row * (2 * KP)
    tl.store(base + COARSE_AT + c, nearest_int8(s * 0.00390625), mask=c < KP)
    tl.store(base + FINE_AT + c, nearest_int8(lo * 15.875), mask=c < KP)

    # A row whose peak is over 7 times its rms is too uneven for int8 corrections.
    mean_square = tl.sum(s * s, axis=0) / K
    peak = top * scale
    tl.store(flag_ptr + row, (peak * peak > 49.0 * mean_square).to(tl.int32))
    tl.store(scale_ptr + row, scale)
    tl.store(inv_ptr + row, 1.0 / scale)


@triton.jit
def start_carry(acc):
    """acc = rest + carry exactly. The carry is the top 16 bits, two to a register."""
    rest, top = tl.inline_asm_elementwise(
        asm="""
        {
        .reg .b32 t0, t1, h0, h1;
        mov.b32 t0, $3;
        mov.b32 t1, $4;
        and.b32 h0, t0, 0xffff0000;
        and.b32 h1, t1, 0xffff0000;
        prmt.b32 $2, t0, t1, 0x7632;
        sub.rn.f32 $0, t0, h0;
        sub.rn.f32 $1, t1, h1;
        }
        """,
        constraints="=r,=r,=r,r,r",
        args=[acc], dtype=(tl.float32, tl.bfloat16), is_pure=True, pack=2)
    return rest, top


@triton.jit
def update_carry(acc, carry):
    """Add the two in fp32, and split the total again."""
    rest, top = tl.inline_asm_elementwise(
        asm="""
        {
        .reg .b32 c0, c1, t0, t1, h0, h1;
        shl.b32 c0, $5, 16;
        and.b32 c1, $5, 0xffff0000;
        add.rn.f32 t0, $3, c0;
        add.rn.f32 t1, $4, c1;
        and.b32 h0, t0, 0xffff0000;
        and.b32 h1, t1, 0xffff0000;
        prmt.b32 $2, t0, t1, 0x7632;
        sub.rn.f32 $0, t0, h0;
        sub.rn.f32 $1, t1, h1;
        }
        """,
        constraints="=r,=r,=r,r,r,r",
        args=[acc, carry], dtype=(tl.float32, tl.bfloat16), is_pure=True, pack=2)
    return rest, top


@triton.jit
def add_carry(acc, carry):
    return tl.inline_asm_elementwise(
        asm="""
        {
        .reg .b32 c0, c1, t0, t1;
        shl.b32 c0, $4, 16;
        and.b32 c1, $4, 0xffff0000;
        add.rn.f32 t0, $2, c0;
        add.rn.f32 t1, $3, c1;
        mov.b32 $0, t0;
        mov.b32 $1, t1;
        }
        """,
        constraints="=r,=r,r,r,r",
        args=[acc, carry], dtype=tl.float32, is_pure=True, pack=2)


@triton.jit
def one_run(a_desc, b_desc, acc, m0, n0,
            R: tl.constexpr, STEPS: tl.constexpr, BK: tl.constexpr):
    """hi * hi, over one run of k."""
    for i in range(0, STEPS):
        k = i * BK + R * STEPS * BK
        a = a_desc.load([m0, k])
        b = b_desc.load([n0, k])
        acc = tl.dot(a, b.T, acc)
    return acc


@triton.jit
def product(a_desc, b_desc, qa_desc, qb_desc, flag_a, flag_b, y, M, N,
            USE_INT8: tl.constexpr, SPLITS: tl.constexpr, STEPS: tl.constexpr,
            ALL_STEPS: tl.constexpr,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, QK: tl.constexpr):
    pid = tl.program_id(0)
    tiles_m = tl.cdiv(M, BM)
    m0 = (pid % tiles_m) * BM
    n0 = (pid // tiles_m) * BN

    if USE_INT8:
        fr = m0 + tl.arange(0, BM)
        fc = n0 + tl.arange(0, BN)
        fa = tl.load(flag_a + fr, mask=fr < M, other=0)
        fb = tl.load(flag_b + fc, mask=fc < N, other=0)

        # hi * lo + lo * hi, as one product of [coarse | fine] with [fine | coarse].
        cross = tl.zeros((BM, BN), dtype=tl.int32)
        for j in range(0, ALL_STEPS):
            qa = qa_desc.load([m0, j * QK])
            qb = qb_desc.load([n0, j * QK])
            cross = tl.dot(qa, qb.T, cross, out_dtype=tl.int32)

        # Tiles with uneven rows get their corrections from cross_fp16 instead.
        need = tl.max(fa, axis=0) + tl.max(fb, axis=0)
        factor = (need == 0).to(tl.float32) * (256.0 / 15.875)
        acc = cross.to(tl.float32) * factor
    else:
        acc = tl.zeros((BM, BN), dtype=tl.float32)

    acc = one_run(a_desc, b_desc, acc, m0, n0, 0, STEPS, BK)
    if SPLITS > 1:
        acc, carry = start_carry(acc)
        for r in tl.static_range(1, SPLITS):
            acc = one_run(a_desc, b_desc, acc, m0, n0, r, STEPS, BK)
            if r < SPLITS - 1:
                acc, carry = update_carry(acc, carry)
        acc = add_carry(acc, carry)

    rows = m0 + tl.arange(0, BM)
    cols = n0 + tl.arange(0, BN)
    offs = rows.to(tl.int64) * N
    tl.store(y + offs[:, None] + cols[None, :], acc,
             mask=(rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def cross_fp16(x, w, scale_a, scale_b, flag_a, flag_b, y, M, N, K,
               x_r, x_c, w_r, w_c,
               FORCE: tl.constexpr, WIDE: tl.constexpr,
               BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Add the corrections in fp16, for the tiles where int8 is not accurate enough."""
    pid = tl.program_id(0)
    tiles_m = tl.cdiv(M, BM)
    n0 = (pid // tiles_m) * BN
    rows = (pid % tiles_m) * BM + tl.arange(0, BM)
    cols = n0 + tl.arange(0, BN)
    wide = (n0 // WIDE) * WIDE + tl.arange(0, WIDE)  # the columns of product's tile
    fa = tl.load(flag_a + rows, mask=rows < M, other=0)
    fb = tl.load(flag_b + wide, mask=wide < N, other=0)
    need = tl.max(fa, axis=0) + tl.max(fb, axis=0) + FORCE
    if need > 0:
        sa = tl.load(scale_a + rows, mask=rows < M, other=0.0)
        sb = tl.load(scale_b + cols, mask=cols < N, other=0.0)
        x_rows = x + rows.to(tl.int64) * x_r
        w_rows = w + cols.to(tl.int64) * w_r
        acc = tl.zeros((BM, BN), dtype=tl.float32)
        for i in range(0, tl.cdiv(K, BK)):
            k = i * BK + tl.arange(0, BK)
            k64 = k.to(tl.int64)
            a = tl.load(x_rows[:, None] + k64[None, :] * x_c,
                        mask=(rows[:, None] < M) & (k[None, :] < K), other=0.0)
            b = tl.load(w_rows[None, :] + k64[:, None] * w_c,
                        mask=(cols[None, :] < N) & (k[:, None] < K), other=0.0)
            a = a * sa[:, None]
            b = b * sb[None, :]
            a_hi = a.to(tl.float16)
            b_hi = b.to(tl.float16)
            a_lo = (a - a_hi.to(tl.float32)).to(tl.float16)
            b_lo = (b - b_hi.to(tl.float32)).to(tl.float16)
            acc = tl.dot(a_hi, b_lo, acc)
            acc = tl.dot(a_lo, b_hi, acc)
        offs = rows.to(tl.int64) * N
        ptrs = y + offs[:, None] + cols[None, :]
        inside = (rows[:, None] < M) & (cols[None, :] < N)
        old = tl.load(ptrs, mask=inside, other=0.0)
        tl.store(ptrs, old + acc, mask=inside)


@triton.jit
def finish(out, inv_a, inv_b, bias, gamma, beta, N, eps, low, high,
           GROUPS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """Unscale, add the bias, normalise and clamp, in place."""
    pid = tl.program_id(0)
    row = (pid // GROUPS).to(tl.int64)
    c = tl.arange(0, BLOCK)
    mask = c < SIZE
    cols = (pid % GROUPS) * SIZE + c

    y = tl.load(out + row * N + cols, mask=mask, other=0.0)
    y = y * tl.load(inv_b + cols, mask=mask, other=0.0)
    y = y * tl.load(inv_a + row) + tl.load(bias + cols, mask=mask, other=0.0)

    mean = tl.sum(y, axis=0) / SIZE
    d = tl.where(mask, y - mean, 0.0)
    var = tl.sum(d * d, axis=0) / SIZE
    z = d * (1.0 / tl.sqrt(var + eps))
    z = z * tl.load(gamma + cols, mask=mask, other=0.0) + tl.load(beta + cols, mask=mask, other=0.0)
    z = tl.where(z < low, low, z)
    z = tl.where(z > high, high, z)
    tl.store(out + row * N + cols, z, mask=mask)


def split(t, kp, coarse_at, fine_at):
    rows, k = t.shape
    dev = t.device
    hi = torch.empty((rows, kp), device=dev, dtype=torch.float16)
    q = torch.empty((rows, 2 * kp), device=dev, dtype=torch.int8)
    scale = torch.empty((rows,), device=dev, dtype=torch.float32)
    inv = torch.empty((rows,), device=dev, dtype=torch.float32)
    flag = torch.empty((rows,), device=dev, dtype=torch.int32)
    block = triton.next_power_of_2(kp)
    warps = max(1, min(16, block // 1024))
    split_rows[(rows,)](t, hi, q, scale, inv, flag, t.stride(0), t.stride(1), k,
                        KP=kp, COARSE_AT=coarse_at, FINE_AT=fine_at,
                        BLOCK=block, num_warps=warps)
    return hi, q, scale, inv, flag


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, num_groups, hardtanh_min, hardtanh_max):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.group_norm = nn.GroupNorm(num_groups, out_features)
        self.hardtanh = nn.Hardtanh(min_val=hardtanh_min, max_val=hardtanh_max)
        self.stages = 4

    def forward(self, x):
        w = self.gemm.weight
        assert x.is_cuda and x.dim() == 2 and x.shape[1] == w.shape[1]
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        M, K = x.shape
        N = w.shape[0]
        assert 0 < K <= 65536  # also keeps the int32 sums from overflowing
        if M == 0:
            return torch.empty((M, N), device=x.device, dtype=torch.float32)

        splits = max(triton.cdiv(K, RUN), min(4, triton.cdiv(K, 256)))
        steps = triton.cdiv(triton.cdiv(K, TILE_K), splits)
        kp = splits * steps * TILE_K

        b, qb, scale_b, inv_b, flag_b = split(w, kp, kp, 0)
        a, qa, scale_a, inv_a, flag_a = split(x, kp, 0, kp)

        out = torch.empty((M, N), device=x.device, dtype=torch.float32)
        tiles = triton.cdiv(M, TILE_M) * triton.cdiv(N, TILE_N)
        use_int8 = K >= INT8_MIN_K

        a_desc = TensorDescriptor.from_tensor(a, [TILE_M, TILE_K])
        b_desc = TensorDescriptor.from_tensor(b, [TILE_N, TILE_K])
        qa_desc = TensorDescriptor.from_tensor(qa, [TILE_M, 2 * TILE_K])
        qb_desc = TensorDescriptor.from_tensor(qb, [TILE_N, 2 * TILE_K])
        while True:
            try:
                product[(tiles,)](a_desc, b_desc, qa_desc, qb_desc, flag_a, flag_b, out, M, N,
                                  USE_INT8=use_int8, SPLITS=splits, STEPS=steps,
                                  ALL_STEPS=splits * steps,
                                  BM=TILE_M, BN=TILE_N, BK=TILE_K, QK=2 * TILE_K,
                                  num_warps=8, num_stages=self.stages)
                break
            except OutOfResources:  # the ring does not fit in shared memory
                if self.stages <= 1:
                    raise
                self.stages -= 1

        cross_fp16[(triton.cdiv(M, TILE_M) * triton.cdiv(N, 128),)](
            x, w, scale_a, scale_b, flag_a, flag_b, out, M, N, K,
            x.stride(0), x.stride(1), w.stride(0), w.stride(1),
            FORCE=0 if use_int8 else 1, WIDE=TILE_N, BM=TILE_M, BN=128, BK=32,
            num_warps=8, num_stages=1)

        norm = self.group_norm
        groups = norm.num_groups
        size = N // groups
        block = max(32, triton.next_power_of_2(size))
        finish[(M * groups,)](out, inv_a, inv_b, self.gemm.bias.contiguous(),
                              norm.weight.contiguous(), norm.bias.contiguous(), N,
                              float(norm.eps), float(self.hardtanh.min_val),
                              float(self.hardtanh.max_val),
                              GROUPS=groups, SIZE=size, BLOCK=block,
                              num_warps=max(1, min(16, block // 256)))
        return out
