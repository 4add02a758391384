"""Keep one number for each query, and recompute the weights from it in the backward pass.

With P the weights, S the scores, and delta each query's sum of dO * O:
    dV = P^T dO      dS = P * (dO V^T - delta)      dQ = dS K      dK = dS^T Q
One kernel owns a tile of queries and another a tile of keys. Both recompute P and dS, which makes
seven products where five would do, but with no atomic sums every run gives the same bits.
"""

import torch
import triton
import triton.language as tl

from harness_min.kernels.shared import attention

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def tile(ptr, strides, item, head, rows, length, HEAD_SIZE: tl.constexpr, BLOCK_D: tl.constexpr):
    """Return the pointers to some rows of one head, and which of them are inside the tensor."""
    rows, dims = rows.to(tl.int64)[:, None], tl.arange(0, BLOCK_D).to(tl.int64)[None, :]
    ptr += item.to(tl.int64) * strides[0] + head.to(tl.int64) * strides[1]
    return ptr + rows * strides[2] + dims * strides[3], (rows < length) & (dims < HEAD_SIZE)


@triton.jit
def load(ptr, strides, item, head, rows, length, HEAD_SIZE: tl.constexpr, BLOCK_D: tl.constexpr):
    ptrs, inside = tile(ptr, strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    return tl.load(ptrs, mask=inside, other=0)


@triton.jit
def place(heads, length, BLOCK: tl.constexpr, LAST_FIRST: tl.constexpr):
    """Return this program's item, head and first token. The longest programs start first."""
    tiles = tl.cdiv(length, BLOCK)
    head, number = tl.program_id(0) // tiles, tl.program_id(0) % tiles
    return head // heads, head % heads, (tiles - 1 - number if LAST_FIRST else number) * BLOCK


@triton.jit
def visible(queries, keys, length, CAUSAL: tl.constexpr):
    return (keys < length) & (keys <= queries) if CAUSAL else keys < length


@triton.jit
def attend(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    log_totals_ptr,
    q_strides,
    k_strides,
    v_strides,
    out_strides,
    heads,
    group,
    length,
    scale,
    CAUSAL: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
):
    item, head, first = place(heads, length, BLOCK, True)
    rows = first + tl.arange(0, BLOCK)
    q = load(q_ptr, q_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    peak = tl.full([BLOCK], -float("inf"), tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    out = tl.zeros([BLOCK, BLOCK_D], tl.float32)
    scale *= LOG2_E  # exp(x) is exp2(x * log2(e))
    clear = first if CAUSAL else length // STEP * STEP  # all rows see the keys before this
    end = tl.minimum(first + BLOCK, length) if CAUSAL else length  # and none from here on
    for masked in tl.static_range(2):
        for start in range(clear if masked else 0, end if masked else clear, STEP):
            keys = start + tl.arange(0, STEP)
            k = load(k_ptr, k_strides, item, head // group, keys, length, HEAD_SIZE, BLOCK_D)
            v = load(v_ptr, v_strides, item, head // group, keys, length, HEAD_SIZE, BLOCK_D)
            scores = tl.dot(q, k.T)
            if masked:
                seen = visible(rows[:, None], keys[None, :], length, CAUSAL)
                scores = tl.where(seen, scores, -float("inf"))
            new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
            weights, shrink = tl.exp2(scores * scale - new_peak[:, None]), tl.exp2(peak - new_peak)
            total = total * shrink + tl.sum(weights, axis=1)
            out = tl.dot(weights.to(v.dtype), v, out * shrink[:, None])
            peak = new_peak
    out_ptrs, inside = tile(out_ptr, out_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    tl.store(out_ptrs, out / total[:, None], mask=inside)
    if log_totals_ptr is not None:
        places = (item.to(tl.int64) * heads + head) * length + rows
        tl.store(log_totals_ptr + places, peak + tl.log2(total), mask=rows < length)


@triton.jit
def query_gradients(
    q_ptr,
    k_ptr,
    v_ptr,
    d_out_ptr,
    out_ptr,
    d_q_ptr,
    log_totals_ptr,
    deltas_ptr,
    q_strides,
    k_strides,
    v_strides,
    d_out_strides,
    out_strides,
    d_q_strides,
    heads,
    group,
    length,
    scale,
    CAUSAL: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
):
    """Compute dQ, and leave delta for the next kernel."""
    item, head, first = place(heads, length, BLOCK, True)
    rows = first + tl.arange(0, BLOCK)
    q = load(q_ptr, q_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    d_out = load(d_out_ptr, d_out_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    out = load(out_ptr, out_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    places = (item.to(tl.int64) * heads + head) * length + rows
    log_total = tl.load(log_totals_ptr + places, mask=rows < length, other=float("inf"))
    delta = tl.sum(out.to(tl.float32) * d_out.to(tl.float32), axis=1)
    tl.store(deltas_ptr + places, delta, mask=rows < length)

    d_q = tl.zeros([BLOCK, BLOCK_D], tl.float32)
    for start in range(0, tl.minimum(first + BLOCK, length) if CAUSAL else length, STEP):
        keys = start + tl.arange(0, STEP)
        k = load(k_ptr, k_strides, item, head // group, keys, length, HEAD_SIZE, BLOCK_D)
        v = load(v_ptr, v_strides, item, head // group, keys, length, HEAD_SIZE, BLOCK_D)
        exponents = tl.dot(q, k.T) * (scale * LOG2_E) - log_total[:, None]
        seen = visible(rows[:, None], keys[None, :], length, CAUSAL)
        weights = tl.exp2(tl.where(seen, exponents, -float("inf")))
        d_scores = weights * (tl.dot(d_out, v.T) - delta[:, None])
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
    d_q_ptrs, inside = tile(d_q_ptr, d_q_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
    tl.store(d_q_ptrs, d_q * scale, mask=inside)


@triton.jit
def key_gradients(
    q_ptr,
    k_ptr,
    v_ptr,
    d_out_ptr,
    d_k_ptr,
    d_v_ptr,
    log_totals_ptr,
    deltas_ptr,
    q_strides,
    k_strides,
    v_strides,
    d_out_strides,
    d_k_strides,
    d_v_strides,
    heads,
    group,
    length,
    scale,
    CAUSAL: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
):
    """Compute dK and dV, over all the query heads that share them. P and dS are transposed."""
    item, kv_head, first = place(heads // group, length, BLOCK, False)
    keys = first + tl.arange(0, BLOCK)
    k = load(k_ptr, k_strides, item, kv_head, keys, length, HEAD_SIZE, BLOCK_D)
    v = load(v_ptr, v_strides, item, kv_head, keys, length, HEAD_SIZE, BLOCK_D)
    d_k = tl.zeros([BLOCK, BLOCK_D], tl.float32)
    d_v = tl.zeros([BLOCK, BLOCK_D], tl.float32)
    for member in range(group):
        head = kv_head * group + member
        for start in range(first if CAUSAL else 0, length, STEP):
            rows = start + tl.arange(0, STEP)
            q = load(q_ptr, q_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
            d_out = load(d_out_ptr, d_out_strides, item, head, rows, length, HEAD_SIZE, BLOCK_D)
            places = (item.to(tl.int64) * heads + head) * length + rows
            # A query past the end has an infinite total, and so no weight.
            log_total = tl.load(log_totals_ptr + places, mask=rows < length, other=float("inf"))
            delta = tl.load(deltas_ptr + places, mask=rows < length, other=0)
            exponents = tl.dot(k, q.T) * (scale * LOG2_E) - log_total[None, :]
            seen = visible(rows[None, :], keys[:, None], length, CAUSAL)
            weights = tl.exp2(tl.where(seen, exponents, -float("inf")))
            d_scores = weights * (tl.dot(v, d_out.T) - delta[None, :])
            d_v = tl.dot(weights.to(q.dtype), d_out, d_v)
            d_k = tl.dot(d_scores.to(q.dtype), q, d_k)
    d_k_ptrs, inside = tile(d_k_ptr, d_k_strides, item, kv_head, keys, length, HEAD_SIZE, BLOCK_D)
    d_v_ptrs, _ = tile(d_v_ptr, d_v_strides, item, kv_head, keys, length, HEAD_SIZE, BLOCK_D)
    tl.store(d_k_ptrs, d_k * scale, mask=inside)
    tl.store(d_v_ptrs, d_v, mask=inside)


def launch(
    kernel: triton.JITFunction,
    tensors: tuple[torch.Tensor, ...],
    statistics: tuple[torch.Tensor | None, ...],
    causal: bool,
) -> None:
    """Give a program to each BLOCK tokens of the last tensor. They meet STEP others at a time."""
    q, k, *_, result = tensors
    batch, heads, length, head_size = q.shape
    block_d = max(16, triton.next_power_of_2(head_size))
    # These fit a thread's registers, and the 64 KB of AMD's gfx942. STEP must divide BLOCK.
    block = 64 if block_d <= 128 or kernel is attend else 32
    step = 64 if block_d <= (128 if kernel is attend else 64) else 32
    kernel[(batch * result.shape[1] * triton.cdiv(length, block),)](
        *(*tensors, *statistics, *(x.stride() for x in tensors)),
        *(heads, heads // k.shape[1], length, head_size**-0.5),
        *(causal, head_size, block_d, block, step),
        num_stages=2,
        # A fused multiply-add would leave the peak's own rounding error in the exponent, which
        # overflows once scores pass 2^31.
        enable_fp_fusion=False,
    )


def forward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, log_totals: torch.Tensor | None, causal: bool
) -> torch.Tensor:
    out = torch.empty_like(q)
    launch(attend, (q, k, v, out), (log_totals,), causal)
    return out


def backward(saved: attention.Saved, d_out: torch.Tensor, causal: bool) -> attention.Gradients:
    q, k, v, out, log_totals = saved
    d_q, d_k, d_v = map(torch.empty_like, (q, k, v))
    statistics = log_totals, torch.empty_like(log_totals)
    launch(query_gradients, (q, k, v, d_out, out, d_q), statistics, causal)
    launch(key_gradients, (q, k, v, d_out, d_k, d_v), statistics, causal)
    return d_q, d_k, d_v


class ModelNew(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
    ) -> torch.Tensor:
        return attention.attend(q, k, v, causal, forward, backward)
