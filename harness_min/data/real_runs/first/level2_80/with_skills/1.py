import torch
import torch.nn as nn
import triton
import triton.language as tl

SCAN_BLOCK = 4096
SCAN_STEPS = 4


@triton.jit
def magnitude(v):
    """|v| in fp32, with NaN counted as infinity."""
    a = tl.abs(v.to(tl.float32))
    return tl.where(a < float("inf"), a, float("inf"))


@triton.jit
def scan_parameters(w_ptr, b_ptr, part_ptr, total, N, BLOCK: tl.constexpr, STEPS: tl.constexpr):
    """The largest magnitude in one chunk of the weights and of the bias."""
    pid = tl.program_id(0)
    base = pid.to(tl.int64) * (BLOCK * STEPS)
    lane = tl.arange(0, BLOCK)
    top = tl.zeros([BLOCK], tl.float32)
    for s in tl.static_range(STEPS):
        i = base + s * BLOCK + lane
        top = tl.maximum(top, magnitude(tl.load(w_ptr + i, mask=i < total, other=0.0)))
    if base < N:
        for t in tl.static_range(STEPS):
            j = base + t * BLOCK + lane
            top = tl.maximum(top, magnitude(tl.load(b_ptr + j, mask=j < N, other=0.0)))
    tl.store(part_ptr + pid, tl.max(top, axis=0))


@triton.jit
def finish_rows(x_ptr, w_ptr, b_ptr, part_ptr, out_ptr, N, K, P, stride_m, stride_k, limit,
                BLOCK: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """gelu(m - m) for a row's maximum m: 0 if m is finite, else NaN."""
    row = tl.program_id(0).to(tl.int64)
    x_row = x_ptr + row * stride_m
    lane = tl.arange(0, BLOCK)

    mass = tl.zeros([BLOCK], tl.float32)
    for k0 in range(0, K, BLOCK):
        k = k0 + lane
        xv = tl.load(x_row + k.to(tl.int64) * stride_k, mask=k < K, other=0.0)
        mass += tl.abs(xv.to(tl.float32))
    top = tl.zeros([BLOCK], tl.float32)
    for p0 in range(0, P, BLOCK):
        p = p0 + lane
        top = tl.maximum(top, tl.load(part_ptr + p, mask=p < P, other=0.0))
    bound = (tl.sum(mass, axis=0) + 1.0) * tl.max(top, axis=0)

    if bound < limit:
        tl.store(out_ptr + row, 0.0)
    else:
        # The bound proves nothing here, so compute the row's products.
        best = tl.full([BN], float("-inf"), tl.float32)
        for n0 in range(0, N, BN):
            n = n0 + tl.arange(0, BN)
            acc = tl.zeros([BN, BK], tl.float32)
            for c0 in range(0, K, BK):
                c = c0 + tl.arange(0, BK)
                xs = tl.load(x_row + c.to(tl.int64) * stride_k, mask=c < K, other=0.0)
                ws = tl.load(w_ptr + n.to(tl.int64)[:, None] * K + c[None, :],
                             mask=(n[:, None] < N) & (c[None, :] < K), other=0.0)
                acc += ws.to(tl.float32) * xs.to(tl.float32)[None, :]
            y = tl.sum(acc, axis=1) + tl.load(b_ptr + n, mask=n < N, other=0.0).to(tl.float32)
            y = y.to(out_ptr.dtype.element_ty).to(tl.float32)
            y = tl.where(y == y, y, float("inf"))  # NaN and +inf both end as NaN
            best = tl.maximum(best, tl.where(n < N, y, float("-inf")))
        m = tl.max(best, axis=0)
        tl.store(out_ptr + row, m - m)  # 0 or NaN, and GELU keeps both


@triton.jit
def centre_gelu(v_ptr, out_ptr, N, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    acc = tl.zeros([BLOCK], tl.float32)
    for i0 in range(0, N, BLOCK):
        i = i0 + lane
        acc += tl.load(v_ptr + i, mask=i < N, other=0.0).to(tl.float32)
    mean = tl.sum(acc, axis=0) / N
    j = tl.program_id(0) * BLOCK + lane
    d = tl.load(v_ptr + j, mask=j < N, other=0.0).to(tl.float32) - mean
    tl.store(out_ptr + j, 0.5 * d * (1.0 + tl.erf(d * 0.7071067811865476)), mask=j < N)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, max_dim):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.max_dim = max_dim

    def forward(self, x):
        w, b = self.gemm.weight, self.gemm.bias
        N, K = w.shape
        assert x.is_cuda and x.dim() == 2 and x.shape[1] == K and N > 0 and K > 0
        assert x.dtype == w.dtype and x.dtype in (torch.float32, torch.float16, torch.bfloat16)
        assert self.max_dim in (0, 1, -1, -2)
        M = x.shape[0]

        if self.max_dim in (0, -2):
            v = torch.amax(self.gemm(x), dim=0, keepdim=True).contiguous()
            out = torch.empty_like(v)
            centre_gelu[(triton.cdiv(N, 1024),)](v, out, N, BLOCK=1024)
            return out

        out = torch.empty((M, 1), device=x.device, dtype=x.dtype)
        if M == 0:
            return out
        w, b = w.contiguous(), b.contiguous()
        P = triton.cdiv(N * K, SCAN_BLOCK * SCAN_STEPS)
        part = torch.empty(P, device=x.device, dtype=torch.float32)
        scan_parameters[(P,)](w, b, part, N * K, N, BLOCK=SCAN_BLOCK, STEPS=SCAN_STEPS, num_warps=8)
        limit = 3.0e4 if x.dtype == torch.float16 else 1.0e37
        finish_rows[(M,)](x, w, b, part, out, N, K, P, x.stride(0), x.stride(1), limit,
                          BLOCK=2048, BN=8, BK=256, num_warps=4)
        return out
