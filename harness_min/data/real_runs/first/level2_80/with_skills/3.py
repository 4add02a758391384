import torch
import torch.nn as nn
import triton
import triton.language as tl

ROW_BLOCK = 8192
WARPS = 8


@triton.jit
def row_sum(ptr, K: tl.constexpr, BLOCK: tl.constexpr):
    """The sum of |v| over a contiguous row. NaN and infinity propagate."""
    total = tl.zeros([], tl.float32)
    for k0 in range(0, K, BLOCK):
        k = k0 + tl.arange(0, BLOCK)
        v = tl.load(ptr + k, mask=k < K, other=0.0, cache_modifier=".cg")
        total += tl.sum(tl.abs(v.to(tl.float32)), axis=0)
    return total


@triton.jit
def row_max(ptr, stride, K: tl.constexpr, BLOCK: tl.constexpr):
    """The largest |v| in a row, with NaN counted as infinity."""
    top = tl.zeros([], tl.float32)
    for k0 in range(0, K, BLOCK):
        k = k0 + tl.arange(0, BLOCK)
        v = tl.load(ptr + k.to(tl.int64) * stride, mask=k < K, other=0.0, cache_modifier=".cg")
        a = tl.abs(v.to(tl.float32))
        a = tl.where(a < float("inf"), a, float("inf"))
        top = tl.maximum(top, tl.max(a, axis=0))
    return top


@triton.jit
def vote(x_ptr, w_ptr, b_ptr, m, n, stride_m, stride_k, N: tl.constexpr, K: tl.constexpr):
    """Compute y[m, n]. Give 0 if it is finite, 1 if it is -inf, and N if it is NaN or +inf.

    A row's maximum is not finite exactly when its votes reach N.
    """
    x_row = x_ptr + tl.cast(m, tl.int64) * stride_m
    w_row = w_ptr + tl.cast(n, tl.int64) * K
    acc = tl.zeros([1024], tl.float32)
    for k0 in range(0, K, 1024):
        k = k0 + tl.arange(0, 1024)
        xs = tl.load(x_row + k.to(tl.int64) * stride_k, mask=k < K, other=0.0)
        ws = tl.load(w_row + k, mask=k < K, other=0.0)
        acc += xs.to(tl.float32) * ws.to(tl.float32)
    y = tl.sum(acc, axis=0) + tl.load(b_ptr + n).to(tl.float32)
    y = y.to(x_ptr.dtype.element_ty).to(tl.float32)
    low = (y == float("-inf")).to(tl.int64)
    below_inf = (y < float("inf")).to(tl.int64)
    return low + (1 - below_inf) * N


@triton.jit
def scan_and_finish(x_ptr, w_ptr, b_ptr, state_ptr, out_ptr, M, stride_m, stride_k, w_limit, x_limit,
                    N: tl.constexpr, K: tl.constexpr, BLOCK: tl.constexpr):
    """gelu(m - m) for each row's maximum m: 0 if m is finite, else NaN.

    |y[m, n]| <= (sum|w[n]| + |b[n]|) * max(1, max|x[m]|), so y[m, n] is finite if both
    of its rows are within their limits. Every other y[m, n] is computed.

    state[0] counts finished programs in its low half, and those that computed products
    in its high half. state[2:] holds each row's votes. All are zero on entry and on exit.
    """
    pid = tl.program_id(0)
    votes_ptr = state_ptr + 2

    if pid < N:
        bias = tl.load(b_ptr + pid).to(tl.float32)
        safe = (row_sum(w_ptr + pid.to(tl.int64) * K, K, BLOCK) + tl.abs(bias)) < w_limit
    else:
        safe = row_max(x_ptr + (pid - N).to(tl.int64) * stride_m, stride_k, K, BLOCK) < x_limit

    one = tl.full([], 1, tl.int64)
    if safe:
        ticket = tl.atomic_add(state_ptr, one, sem="relaxed") + one
    else:
        # The bound proves nothing here, so compute this row's products.
        if pid < N:
            for m in range(0, M):
                single = vote(x_ptr, w_ptr, b_ptr, m, pid, stride_m, stride_k, N, K)
                if single > 0:
                    tl.atomic_add(votes_ptr + m, single, sem="relaxed")
        else:
            tally = tl.zeros([], tl.int64)
            for n in range(0, N):
                tally += vote(x_ptr, w_ptr, b_ptr, pid - N, n, stride_m, stride_k, N, K)
            if tally >= N:
                tl.atomic_add(votes_ptr + (pid - N), tally, sem="relaxed")
        tl.debug_barrier()
        step = (one << 32) + one
        ticket = tl.atomic_add(state_ptr, step, sem="acq_rel") + step

    if ticket.to(tl.int32) == M + N:
        # Every other program has finished.
        if (ticket >> 32) == 0:
            tl.store(state_ptr, tl.zeros([], tl.int64))
            for i0 in range(0, M, 1024):
                i = i0 + tl.arange(0, 1024)
                tl.store(out_ptr + i, tl.zeros([1024], tl.float32), mask=i < M)
        else:
            tl.atomic_xchg(state_ptr, tl.zeros([], tl.int64), sem="acq_rel")
            tl.debug_barrier()
            for j0 in range(0, M, 256):
                j = j0 + tl.arange(0, 256)
                got = tl.atomic_xchg(votes_ptr + j, tl.zeros([256], tl.int64), mask=j < M, sem="relaxed")
                peak = tl.where(got >= N, float("inf"), 0.0)
                tl.store(out_ptr + j, peak - peak, mask=j < M)  # 0 or NaN, and GELU keeps both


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
        # Counters that are all zero between calls. Calls must not overlap on different streams.
        self._counters = None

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
        assert M + N < 2 ** 31
        w, b = w.contiguous(), b.contiguous()

        state = self._counters
        if state is None or state.device != x.device or state.numel() < M + 2:
            state = torch.zeros(M + 2, device=x.device, dtype=torch.int64)
            self._counters = state

        w_limit, x_limit = (900.0, 64.0) if x.dtype == torch.float16 else (1.0e18, 1.0e18)
        block = min(ROW_BLOCK, max(256, 1 << (K - 1).bit_length()))
        stride_m, stride_k = x.stride()
        scan_and_finish[(N + M,)](x, w, b, state, out, M, stride_m, stride_k, w_limit, x_limit,
                                  N=N, K=K, BLOCK=block, num_warps=WARPS)
        return out
