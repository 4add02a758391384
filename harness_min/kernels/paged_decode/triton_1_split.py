"""Split each sequence's keys among several programs, and merge their results in a second launch.

One query has too little work to fill a GPU, so the keys are what is shared out (Flash-Decoding).
The query heads that share keys are the rows of one product, so the cache is read once. A length or
a page that is out of range touches no memory, and makes its sequence's result NaN.
"""

import torch
import triton
import triton.language as tl

from harness_min.kernels.paged_decode import arguments

PROGRAMS = 512  # about four to a multiprocessor, whose loads cover one another's waits
MOST_SPLITS = 32  # one program reads them all again
LOG2_E = tl.constexpr(1.4426950408889634)
NO_PEAK = tl.constexpr(-3e38)  # finite, so that a split with no keys weighs 0 and not NaN


@triton.jit
def attend_split(
    q_ptr,
    k_ptr,
    v_ptr,
    k_cache_ptr,
    v_cache_ptr,
    table_ptr,
    lengths_ptr,
    sums_ptr,
    peaks_ptr,
    totals_ptr,
    k_strides,
    v_strides,
    pages,
    width,
    kv_heads,
    scale,
    GROUP: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PAGE: tl.constexpr,
    BLOCK_G: tl.constexpr,
    BLOCK_D: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    pair, split, splits = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    item, head = pair // kv_heads, pair % kv_heads
    members, dims = tl.arange(0, BLOCK_G), tl.arange(0, BLOCK_D).to(tl.int64)[None, :]
    rows, in_head = pair * GROUP + members, dims < HEAD_SIZE
    in_q = (members < GROUP)[:, None] & in_head
    q = tl.load(q_ptr + rows[:, None] * HEAD_SIZE + dims, mask=in_q, other=0)
    k_ptrs = k_cache_ptr + head * k_strides[2] + dims * k_strides[3]
    v_ptrs = v_cache_ptr + head * v_strides[2] + dims * v_strides[3]
    table_ptr += item * width
    length = tl.load(lengths_ptr + item)
    fits = (length >= 0) & (length < width * PAGE)
    length = tl.where(fits, length, 0).to(tl.int32)

    scale *= LOG2_E  # exp(x) is exp2(x * log2(e))
    peak = tl.full([BLOCK_G], NO_PEAK, tl.float32)
    total = tl.zeros([BLOCK_G], tl.float32)
    sums = tl.zeros([BLOCK_G, BLOCK_D], tl.float32)
    if split == 0:  # it appends the new token and starts from it, so no program reads that slot
        k_new = tl.load(k_ptr + pair * HEAD_SIZE + dims, mask=in_head, other=0)
        v_new = tl.load(v_ptr + pair * HEAD_SIZE + dims, mask=in_head, other=0)
        last, offset = tl.load(table_ptr + length // PAGE).to(tl.int64), length.to(tl.int64) % PAGE
        fits &= (last >= 0) & (last < pages)
        tl.store(k_ptrs + last * k_strides[0] + offset * k_strides[1], k_new, mask=in_head & fits)
        tl.store(v_ptrs + last * v_strides[0] + offset * v_strides[1], v_new, mask=in_head & fits)
        peak = tl.maximum(peak, tl.sum(q.to(tl.float32) * k_new.to(tl.float32), axis=1) * scale)
        total += tl.where(fits, 1.0, float("nan"))
        sums += v_new.to(tl.float32)

    share = tl.cdiv(length, splits * BLOCK_N) * BLOCK_N
    for start in range(split * share, tl.minimum((split + 1) * share, length), BLOCK_N):
        tokens = start + tl.arange(0, BLOCK_N)
        page = tl.load(table_ptr + tokens // PAGE, mask=tokens < length, other=0).to(tl.int64)
        known = (page >= 0) & (page < pages)
        # What lies past the end may be NaN, which a weight of 0 would not hide. So it is not read.
        read = ((tokens < length) & known)[:, None] & in_head
        slot = (tokens % PAGE).to(tl.int64)
        k = tl.load(k_ptrs + (page * k_strides[0] + slot * k_strides[1])[:, None], read, other=0)
        v = tl.load(v_ptrs + (page * v_strides[0] + slot * v_strides[1])[:, None], read, other=0)
        penalty = tl.where(tokens < length, tl.where(known, 0.0, float("nan")), -float("inf"))
        scores = tl.dot(q, k.T) * scale + penalty[None, :]
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights, shrink = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = total * shrink + tl.sum(weights, axis=1)
        sums = tl.dot(weights.to(v.dtype), v, sums * shrink[:, None])
        peak = new_peak

    places = rows * splits + split
    tl.store(sums_ptr + places[:, None] * HEAD_SIZE + dims, sums, mask=in_q)
    tl.store(peaks_ptr + places, peak, mask=members < GROUP)
    tl.store(totals_ptr + places, total, mask=members < GROUP)


@triton.jit
def merge_splits(
    sums_ptr,
    peaks_ptr,
    totals_ptr,
    out_ptr,
    SPLITS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    """The online softmax once more, with a whole split in the place of a key."""
    row, dims = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_D)
    places = row * SPLITS + tl.arange(0, SPLITS)
    peaks = tl.load(peaks_ptr + places)
    shrink = tl.exp2(peaks - tl.max(peaks, axis=0))
    total = tl.sum(tl.load(totals_ptr + places) * shrink, axis=0)
    offsets = places[:, None] * HEAD_SIZE + dims[None, :]
    sums = tl.load(sums_ptr + offsets, mask=dims[None, :] < HEAD_SIZE, other=0)
    out = tl.sum(sums * shrink[:, None], axis=0) / total
    tl.store(out_ptr + row * HEAD_SIZE + dims, out, mask=dims < HEAD_SIZE)


def decode(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
) -> torch.Tensor:
    arguments.check(q, k, v, k_cache, v_cache, table, lengths)
    out = q.new_empty(q.shape)
    if not out.numel():
        return out
    batch, heads, head_size = q.shape
    pages, page_size, kv_heads, _ = k_cache.shape
    group, width = heads // kv_heads, table.shape[1]
    block_d = max(16, triton.next_power_of_2(head_size))
    block_n = min(64, 8192 // block_d)  # two stages of keys and values fit AMD's 64 KB
    # The lengths are on the GPU, so the table's width stands for them. A split has two tiles.
    wanted = min(PROGRAMS // (batch * kv_heads), width * page_size // (2 * block_n))
    splits = triton.next_power_of_2(max(1, min(wanted, MOST_SPLITS)))
    sums = q.new_empty(batch, heads, splits, head_size, dtype=torch.float32)
    peaks, totals = sums.new_empty(batch, heads, splits), sums.new_empty(batch, heads, splits)
    q, k, v, table, lengths = (x.contiguous() for x in (q, k, v, table, lengths))
    attend_split[batch * kv_heads, splits](
        *(q, k, v, k_cache, v_cache, table, lengths, sums, peaks, totals),
        *(k_cache.stride(), v_cache.stride(), pages, width, kv_heads, head_size**-0.5),
        *(group, head_size, page_size, max(16, triton.next_power_of_2(group))),
        *(block_d, block_n),
        num_stages=2,
    )
    merge_splits[(batch * heads,)](sums, peaks, totals, out, splits, head_size, block_d)
    return out


class ModelNew(torch.nn.Module):
    forward = staticmethod(decode)
