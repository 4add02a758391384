import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _quantize(v, LO_FIRST: tl.constexpr):
    # The row maximum lands on 127 * 128, so the fp16 residual is within [-4, 4].
    hi = v.to(tl.float16)
    lo = (v - hi.to(tl.float32)) * 32.0
    lo = tl.minimum(tl.maximum(lo, -127.0), 127.0)
    # Adding 1.5 * 2^23 leaves the rounded integer in the low mantissa bits.
    ql = (lo + 12582912.0).to(tl.int32, bitcast=True) & 255
    qh = (v * 0.0078125 + 12582912.0).to(tl.int32, bitcast=True) & 255
    if LO_FIRST:
        packed = ql | (qh << 8)
    else:
        packed = qh | (ql << 8)
    return hi, packed.to(tl.int16)


@triton.jit
def _split_kernel(src, dst_hi, dst_q, inv, s0, s1,
                  K: tl.constexpr, KP: tl.constexpr,
                  LO_FIRST: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    k = tl.arange(0, BLOCK)
    v = tl.load(src + row * s0 + k.to(tl.int64) * s1, mask=k < K, other=0.0).to(tl.float32)
    amax = tl.maximum(tl.max(tl.abs(v), axis=0), 1e-30)
    scale = 16256.0 / amax
    unscale = amax / 16256.0
    hi, packed = _quantize(v * scale, LO_FIRST)
    tl.store(dst_hi + row * KP + k, hi, mask=k < KP)
    tl.store(dst_q + row * KP + k, packed, mask=k < KP)
    tl.store(inv + row, unscale)


@triton.jit
def _side_step(src, dst_hi, dst_q, inv, s, run, scale, CH: tl.constexpr):
    # Converts chunk s of this block's 32 rows (CH chunks of 1024 per row),
    # and gathers the maximum of the following row.
    j = tl.arange(0, 1024)
    off = s * 1024 + j
    ahead = tl.minimum(s + CH, 32 * CH - 1) * 1024 + j
    v = tl.load(src + off)
    nxt = tl.load(src + ahead)
    hi, packed = _quantize(v * scale, False)
    tl.store(dst_hi + off, hi)
    tl.store(dst_q + off, packed)
    run = tl.maximum(run, tl.abs(nxt))
    if (s + 1) % CH == 0:
        amax = tl.maximum(tl.max(run, axis=0), 1e-30)
        scale = 16256.0 / amax
        r = (s + 1) // CH
        tl.store(inv + r, amax / 16256.0, mask=r < 32)
        run = tl.zeros((1024,), dtype=tl.float32)
    return run, scale


@triton.jit
def _gemm_kernel(AH, BH, AQ, BQ, C, W, BQ16, SW, M, N,
                 KP: tl.constexpr, KT: tl.constexpr,
                 BM: tl.constexpr, BN: tl.constexpr,
                 PID0: tl.constexpr, EVEN: tl.constexpr,
                 SIDE: tl.constexpr, CH: tl.constexpr):
    pid = tl.program_id(0) + PID0
    nm = tl.cdiv(M, BM)
    rm = (pid % nm) * BM + tl.arange(0, BM)
    rn = (pid // nm) * BN + tl.arange(0, BN)
    if EVEN:
        am = rm
        bn = rn
    else:
        am = rm % M
        bn = rn % N

    if SIDE:
        # This block also splits 32 weight rows that only the next launch reads.
        row0 = N // 2 + pid * 32
        src = W + row0 * KP
        dst_hi = BH + row0 * KP
        dst_q = BQ16 + row0 * KP
        inv = SW + row0
        j = tl.arange(0, 1024)
        first = tl.zeros((1024,), dtype=tl.float32)
        for c in tl.static_range(CH):
            first = tl.maximum(first, tl.abs(tl.load(src + c * 1024 + j)))
        amax0 = tl.maximum(tl.max(first, axis=0), 1e-30)
        scale = 16256.0 / amax0
        tl.store(inv, amax0 / 16256.0)
        run = tl.zeros((1024,), dtype=tl.float32)

    # Both corrections: AQ holds (lo, hi) pairs and BQ holds (hi, lo) pairs.
    rq = tl.arange(0, 128)
    paq = AQ + (am[:, None] * (2 * KP) + rq[None, :])
    pbq = BQ + (bn[None, :] * (2 * KP) + rq[:, None])
    corr = tl.zeros((BM, BN), dtype=tl.int32)
    for t in tl.range(0, KT, num_stages=4):
        aq = tl.load(paq + t * 128)
        bq = tl.load(pbq + t * 128)
        corr = tl.dot(aq, bq, corr, out_dtype=tl.int32)
        if SIDE:
            run, scale = _side_step(src, dst_hi, dst_q, inv, t, run, scale, CH)

    # One integer unit is 128 / 32.
    acc = corr.to(tl.float32) * 4.0

    rk = tl.arange(0, 64)
    pa = AH + (am[:, None] * KP + rk[None, :])
    pb = BH + (bn[None, :] * KP + rk[:, None])
    for u in tl.range(0, KT, num_stages=4):
        a = tl.load(pa + u * 64)
        b = tl.load(pb + u * 64)
        acc = tl.dot(a, b, acc)
        if SIDE:
            run, scale = _side_step(src, dst_hi, dst_q, inv, u + KT, run, scale, CH)

    if EVEN:
        tl.store(C + rm[:, None] * N + rn[None, :], acc)
    else:
        tl.store(C + rm[:, None] * N + rn[None, :], acc,
                 mask=(rm[:, None] < M) & (rn[None, :] < N))


@triton.jit
def _norm_kernel(Y, SX, SW, BIAS, GAMMA, BETA, eps, vmin, vmax,
                 G: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    row = pid // G
    j = tl.arange(0, BLOCK)
    mask = j < D
    c = (pid % G) * D + j
    p = Y + pid * D + j
    v = tl.load(p, mask=mask, other=0.0)
    sx = tl.load(SX + row)
    sw = tl.load(SW + c, mask=mask, other=0.0)
    bias = tl.load(BIAS + c, mask=mask, other=0.0)
    gamma = tl.load(GAMMA + c, mask=mask, other=0.0)
    beta = tl.load(BETA + c, mask=mask, other=0.0)
    v = (v * sw) * sx + bias
    mean = tl.sum(v, axis=0) / D
    d = tl.where(mask, v - mean, 0.0)
    var = tl.sum(d * d, axis=0) / D
    rstd = 1.0 / tl.sqrt(var + eps)
    o = d * rstd * gamma + beta
    o = tl.where(o < vmin, vmin, o)
    o = tl.where(o > vmax, vmax, o)
    tl.store(p, o, mask=mask)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, num_groups, hardtanh_min, hardtanh_max):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.group_norm = nn.GroupNorm(num_groups, out_features)
        self.hardtanh = nn.Hardtanh(min_val=hardtanh_min, max_val=hardtanh_max)

    def forward(self, x):
        w = self.gemm.weight
        assert x.is_cuda and x.dim() == 2
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        M, K = x.shape
        N = w.shape[0]
        # The bound on K also keeps the int32 accumulator from overflowing.
        assert w.shape[1] == K and 0 < K <= 65536
        G = self.group_norm.num_groups
        D = N // G
        KT = max(2, (K + 63) // 64)
        KP = KT * 64
        assert max(M, N) * 2 * KP < 2 ** 31 and M * N < 2 ** 31

        dev = x.device
        if M == 0:
            return torch.empty((M, N), device=dev, dtype=torch.float32)

        block = 1 << (KP - 1).bit_length()
        warps = 16 if block > 8192 else (8 if block >= 2048 else 2)

        nm = (M + 127) // 128
        tiles = nm * ((N + 255) // 256)
        even = M % 128 == 0 and N % 256 == 0
        # With 8 row tiles, half of the blocks at 32 rows each cover N / 2 rows.
        overlap = (nm == 8 and N % 512 == 0 and K % 1024 == 0
                   and 2048 <= K <= 16384 and w.is_contiguous()
                   and w.data_ptr() % 16 == 0)

        bh = torch.empty((N, KP), device=dev, dtype=torch.float16)
        bq = torch.empty((N, KP), device=dev, dtype=torch.int16)
        sw = torch.empty((N,), device=dev, dtype=torch.float32)
        rows = N // 2 if overlap else N
        _split_kernel[(rows,)](w, bh, bq, sw, w.stride(0), w.stride(1),
                               K=K, KP=KP, LO_FIRST=False, BLOCK=block, num_warps=warps)

        ah = torch.empty((M, KP), device=dev, dtype=torch.float16)
        aq = torch.empty((M, KP), device=dev, dtype=torch.int16)
        sx = torch.empty((M,), device=dev, dtype=torch.float32)
        _split_kernel[(M,)](x, ah, aq, sx, x.stride(0), x.stride(1),
                            K=K, KP=KP, LO_FIRST=True, BLOCK=block, num_warps=warps)

        y = torch.empty((M, N), device=dev, dtype=torch.float32)
        aq8 = aq.view(torch.int8)
        bq8 = bq.view(torch.int8)
        done = 0
        if overlap:
            done = tiles // 2
            _gemm_kernel[(done,)](ah, bh, aq8, bq8, y, w, bq, sw, M, N,
                                  KP=KP, KT=KT, BM=128, BN=256,
                                  PID0=0, EVEN=even, SIDE=True, CH=K // 1024,
                                  num_warps=8, num_stages=4)
        _gemm_kernel[(tiles - done,)](ah, bh, aq8, bq8, y, w, bq, sw, M, N,
                                      KP=KP, KT=KT, BM=128, BN=256,
                                      PID0=done, EVEN=even, SIDE=False, CH=1,
                                      num_warps=8, num_stages=4)

        nb = max(32, 1 << (D - 1).bit_length())
        _norm_kernel[(M * G,)](y, sx, sw,
                               self.gemm.bias.contiguous(),
                               self.group_norm.weight.contiguous(),
                               self.group_norm.bias.contiguous(),
                               float(self.group_norm.eps),
                               float(self.hardtanh.min_val),
                               float(self.hardtanh.max_val),
                               G=G, D=D, BLOCK=nb,
                               num_warps=2 if nb <= 1024 else 8)
        return y
