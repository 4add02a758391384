import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _chunk_unsafe(ptr, chunk, n, BLOCK: tl.constexpr):
    offs = chunk * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(ptr + offs, mask=offs < n, other=0.0)
    # NaN fails the comparison, so it is flagged too.
    return tl.max(tl.where(tl.abs(v) <= 1e12, 0, 1), axis=0)


@triton.jit
def _scan(w, x, b, flags, nw, nx, nb, gw, gx, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    if pid < gw:
        bad = _chunk_unsafe(w, pid, nw, BLOCK)
    elif pid < gw + gx:
        bad = _chunk_unsafe(x, pid - gw, nx, BLOCK)
    else:
        bad = _chunk_unsafe(b, pid - gw - gx, nb, BLOCK)
    tl.store(flags + pid, bad)


@triton.jit
def _finish_rows(x, w, b, flags, out, M, N, K, G,
                 FB: tl.constexpr, BM: tl.constexpr,
                 BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    seen = tl.zeros([FB], dtype=tl.int32)
    for g0 in range(0, G, FB):
        fo = g0 + tl.arange(0, FB)
        seen = seen | tl.load(flags + fo, mask=fo < G, other=0)
    bad = tl.max(seen, axis=0)

    # A finite row maximum m gives gelu(m - m) = 0 exactly.
    res = tl.zeros([BM], dtype=tl.float32)
    if bad != 0:
        # Finiteness is not proven: do the full computation.
        m = tl.full([BM], float("-inf"), tl.float32)
        for n0 in range(0, N, BN):
            cols = n0 + tl.arange(0, BN)
            acc = tl.zeros([BM, BN], dtype=tl.float32)
            for k0 in range(0, K, BK):
                ks = k0 + tl.arange(0, BK)
                xt = tl.load(x + rows[:, None] * K + ks[None, :],
                             mask=(rows[:, None] < M) & (ks[None, :] < K),
                             other=0.0)
                wt = tl.load(w + cols[None, :] * K + ks[:, None],
                             mask=(cols[None, :] < N) & (ks[:, None] < K),
                             other=0.0)
                acc = tl.dot(xt, wt, acc, input_precision="ieee")
            y = acc + tl.load(b + cols, mask=cols < N, other=0.0)[None, :]
            # NaN -> +inf survives the max and turns back into NaN in m - m.
            y = tl.where(y != y, float("inf"), y)
            y = tl.where(cols[None, :] < N, y, float("-inf"))
            m = tl.maximum(m, tl.max(y, axis=1))
        d = m - m
        res = 0.5 * d * (1.0 + tl.math.erf(d * 0.7071067811865476))
    tl.store(out + rows, res, mask=rows < M)


@triton.jit
def _center_gelu(v, out, N, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], dtype=tl.float32)
    for n0 in range(0, N, BLOCK):
        o = n0 + tl.arange(0, BLOCK)
        total += tl.load(v + o, mask=o < N, other=0.0)
    mean = tl.sum(total, axis=0) / N
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    d = tl.load(v + offs, mask=offs < N, other=0.0) - mean
    res = 0.5 * d * (1.0 + tl.math.erf(d * 0.7071067811865476))
    tl.store(out + offs, res, mask=offs < N)


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features, max_dim):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.max_dim = max_dim

    def forward(self, x):
        w = self.gemm.weight
        b = self.gemm.bias
        assert x.is_cuda and x.dim() == 2
        assert x.dtype == torch.float32 and w.dtype == torch.float32
        assert self.max_dim in (0, 1, -1, -2)
        M, K = x.shape
        N = w.shape[0]
        assert K == w.shape[1] and M > 0 and N > 0 and K > 0

        if self.max_dim in (0, -2):
            v = torch.amax(self.gemm(x), dim=0).contiguous()
            out = torch.empty((1, N), device=x.device, dtype=x.dtype)
            _center_gelu[((N + 1023) // 1024,)](v, out, N, BLOCK=1024)
            return out

        x = x.contiguous()
        w = w.contiguous()
        b = b.contiguous()
        nw = N * K
        nx = M * K
        assert nw < 2**31 - 8192 and nx < 2**31 - 8192

        block = 8192
        gw = (nw + block - 1) // block
        gx = (nx + block - 1) // block
        g = gw + gx + (N + block - 1) // block
        flags = torch.empty(g, device=x.device, dtype=torch.int32)
        _scan[(g,)](w, x, b, flags, nw, nx, N, gw, gx,
                    BLOCK=block, num_warps=8)
        out = torch.empty((M, 1), device=x.device, dtype=x.dtype)
        _finish_rows[((M + 15) // 16,)](x, w, b, flags, out, M, N, K, g,
                                        FB=8192, BM=16, BN=128, BK=32,
                                        num_warps=8, num_stages=2)
        return out
