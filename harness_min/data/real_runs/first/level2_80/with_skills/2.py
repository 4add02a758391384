import torch
import torch.nn as nn
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

SCAN_BLOCK = 4096
SCAN_STEPS = 4
ROW_BLOCK = 8192
FINISH_ROWS = 8


@triton.jit
def magnitude(v):
    """|v| in fp32, with NaN counted as infinity."""
    a = tl.abs(v.to(tl.float32))
    return tl.where(a < float("inf"), a, float("inf"))


@triton.jit
def scan_all(x_ptr, w_ptr, b_ptr, part_ptr, mass_ptr, total, N, K, P, stride_m, stride_k,
             BLOCK: tl.constexpr, STEPS: tl.constexpr, XBLOCK: tl.constexpr, PDL: tl.constexpr):
    """The first P programs bound a chunk of the parameters. The others sum |x| over one row."""
    if PDL:
        gdc_launch_dependents()
    pid = tl.program_id(0)
    if pid < P:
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
    else:
        row = (pid - P).to(tl.int64)
        x_row = x_ptr + row * stride_m
        mass = tl.zeros([], tl.float32)
        for k0 in range(0, K, XBLOCK):
            k = k0 + tl.arange(0, XBLOCK)
            xv = tl.load(x_row + k.to(tl.int64) * stride_k, mask=k < K, other=0.0)
            mass += tl.sum(tl.abs(xv.to(tl.float32)), axis=0)
        tl.store(mass_ptr + row, mass)


@triton.jit
def finish_rows(x_ptr, w_ptr, b_ptr, part_ptr, mass_ptr, out_ptr, M, N, K, P, stride_m, stride_k, limit,
                ROWS: tl.constexpr, BLOCK: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
                PDL: tl.constexpr):
    """gelu(m - m) for a row's maximum m: 0 if m is finite, else NaN."""
    first = tl.program_id(0).to(tl.int64) * ROWS
    rows = first + tl.arange(0, ROWS)
    lane = tl.arange(0, BLOCK)
    if PDL:
        gdc_wait()  # the scan has ended, and its stores are visible

    mass = tl.load(mass_ptr + rows, mask=rows < M, other=0.0)
    top = tl.load(part_ptr + lane, mask=lane < P, other=0.0)
    for p0 in range(BLOCK, P, BLOCK):
        p = p0 + lane
        top = tl.maximum(top, tl.load(part_ptr + p, mask=p < P, other=0.0))
    largest = tl.max(top, axis=0)
    bound = (tl.max(magnitude(mass), axis=0) + 1.0) * largest

    if bound < limit:
        tl.store(out_ptr + rows, tl.zeros([ROWS], tl.float32), mask=rows < M)
    else:
        for r in range(0, ROWS):
            row = first + r
            if row < M:
                row_bound = (tl.load(mass_ptr + row) + 1.0) * largest
                if row_bound < limit:
                    tl.store(out_ptr + row, 0.0)
                else:
                    # The bound proves nothing here, so compute the row's products.
                    x_row = x_ptr + row * stride_m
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
        chunk = SCAN_BLOCK * SCAN_STEPS
        P = (N * K + chunk - 1) // chunk
        part = torch.empty(P, device=x.device, dtype=torch.float32)
        mass = torch.empty(M, device=x.device, dtype=torch.float32)
        limit = 3.0e4 if x.dtype == torch.float16 else 1.0e37
        pdl = torch.cuda.get_device_capability(x.device)[0] >= 9
        stride_m, stride_k = x.stride()

        scan_all[(P + M,)](x, w, b, part, mass, N * K, N, K, P, stride_m, stride_k,
                           BLOCK=SCAN_BLOCK, STEPS=SCAN_STEPS, XBLOCK=ROW_BLOCK, PDL=pdl, num_warps=8)
        finish_rows[((M + FINISH_ROWS - 1) // FINISH_ROWS,)](
            x, w, b, part, mass, out, M, N, K, P, stride_m, stride_k, limit,
            ROWS=FINISH_ROWS, BLOCK=4096, BN=8, BK=512, PDL=pdl, num_warps=8, launch_pdl=pdl)
        return out
