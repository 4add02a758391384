"""Give every block an equal share of all the sequences' tiles, and finish in one launch.

The tiles are laid end to end, and a row of the grid has one share; a column is a head of keys. Each
warp streams its own tiles through its own shared memory. Where a sequence spans several blocks, the
last to finish merges them. The shares are worked out on the GPU from the lengths, so a captured
graph stays right as the sequences grow. A length or a page that is out of range touches no memory,
and makes its sequence's result NaN.
"""

import functools
import math
import struct
from typing import NamedTuple

import torch

from harness_min import Unsupported, cuda
from harness_min.kernels.paged_decode import arguments
from harness_min.kernels.shared import attention, counters, hopper
from harness_min.kernels.shared.tiles import multiprocessors

SOURCE = r"""
#include "hopper.cuh"

using T = ELEMENT;
constexpr int TILE = 16, THREADS = 32 * WARPS;  // a tile's tokens are one step of mma
constexpr int CHUNKS = HEAD / 8, BOXES = (HEAD + 63) / 64;  // of 16 and 128 bytes, in a row
// The query heads that share keys are the rows of one product, which has room for 16.
constexpr int ROWS = GROUP < 16 ? GROUP : 16, SLICES = (GROUP + 15) / 16, HALVES = (ROWS + 7) / 8;
// The end of a sequence holds a block up for about one tile a warp, so the shares count that too.
constexpr int SETUP = WARPS;

// Attention over some of a sequence's tokens: values summed with weights of 2^(score - peak).
struct alignas(16) Partial {
  float4 sums[ROWS][HEAD / 4];
  float2 peak_and_total[ROWS];
};

// A tile's keys, then its values, in boxes 64 features wide. A row's chunks are swizzled, which
// puts eight rows in eight different groups of banks. So would padding, but cp.async is slower into
// rows that do not start on 128 bytes.
struct alignas(1024) Stage {
  T boxes[2][BOXES][TILE][64];
  __device__ T* chunk(unsigned values, unsigned row, unsigned chunk) {
    return boxes[values][chunk / 8][row] + (chunk % 8 ^ row % 8) * 8;
  }
};

struct Shared {
  Stage stages[WARPS][STAGES];
  Partial partials[WARPS];
};

// Those of a cache. For q, k and v, `page` is the stride of the item.
struct Strides {
  int64_t page, slot, head;
};

__device__ void mma(float (&sum)[4], const unsigned (&a)[4], const unsigned* b) {
#define MMA(TYPE)                                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 {%0, %1, %2, %3}, "   \
      "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                    \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (is_same<T, half>) MMA("f16");
  else MMA("bf16");
}

__device__ void load_transposed(unsigned (&x)[4], const T* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(shared_address(row))
               : "memory");
}

// Copy a tile whose rows may be anywhere: lane i knows where row i is. An absent row is zeros,
// since what lies past a sequence's end may be NaN, and a weight of 0 would not hide that.
__device__ void copy_scattered(Stage& stage, const T* mine, bool present) {
  unsigned rows = __ballot_sync(~0u, present);
#pragma unroll 4
  for (int i = 0; i < CHUNKS; ++i) {
    unsigned chunk = 32 * i + threadIdx.x % 32, row = chunk / CHUNKS, col = chunk % CHUNKS;
    auto from = reinterpret_cast<const T*>(__shfl_sync(~0u, uintptr_t(mine), row));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(stage.chunk(row / TILE, row % TILE, col))),
                   "l"(from + 8 * col), "r"(rows >> row & 1 ? 16 : 0)
                 : "memory");
  }
}

// Copy the keys or the values of a tile that lies in one page, in a quarter of the instructions.
__device__ void copy_rows(Stage& stage, int values, const T* from, int64_t stride) {
  constexpr int STEP = 32 / CHUNKS;
  int row = threadIdx.x % 32 / CHUNKS, col = threadIdx.x % CHUNKS;
  from += row * stride + 8 * col;
  // The cache is read once, so a hint tells L2 not to keep it. ptxas 13.0 makes an illegal
  // instruction of that if a part of the address is uniform, which this idle shuffle hides.
  unsigned start = shared_address(stage.chunk(values, row, col));
  start = __shfl_sync(~0u, start, threadIdx.x % 32);
#pragma unroll
  for (int i = 0; i < TILE; i += STEP, from += STEP * stride) {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
                 :
                 : "r"((start ^ i % 8 * 16) + i * 128), "l"(from), "l"(uint64_t(Evict::FIRST))
                 : "memory");
  }
}

// A warp's online softmax. A lane has rows lane / 4 and lane / 4 + 8, and a part of their totals.
struct Attention {
  unsigned queries[HEAD / 16][4] = {};
  float sums[HEAD / 8][4] = {}, peak[2] = {-FLT_MAX, -FLT_MAX}, total[2] = {};

  __device__ void load_queries(const T* q, int64_t stride, int rows) {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int r = 0; r < HALVES; ++r) {
      if (lane / 4 + 8 * r >= rows) continue;
      auto pairs = reinterpret_cast<const unsigned*>(q + (lane / 4 + 8 * r) * stride) + lane % 4;
#pragma unroll
      for (int i = 0; i < HEAD / 8; ++i) queries[i / 2][i % 2 * 2 + r] = pairs[4 * i];
    }
  }

  __device__ void absorb(Stage& stage, int tokens, float scale) {
    unsigned lane = threadIdx.x % 32;
    float scores[2][4] = {};
    unsigned b[4], weights[4] = {};
#pragma unroll
    for (int i = 0; i < HEAD / 16; ++i) {
      load_matrices(b, stage.chunk(0, lane / 16 * 8 + lane % 8, 2 * i + lane / 8 % 2));
      mma(scores[0], queries[i], b), mma(scores[1], queries[i], b + 2);
    }
#pragma unroll
    for (int r = 0; r < HALVES; ++r) {
      float x[4], top = peak[r];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        bool there = i / 2 * 8 + lane % 4 * 2 + i % 2 < tokens;
        x[i] = there ? scores[i / 2][2 * r + i % 2] * scale : -INFINITY;
        top = fmaxf(top, x[i]);
      }
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
      float shrink = power_of_2(peak[r] - top);
      peak[r] = top, total[r] *= shrink;
#pragma unroll
      for (int i = 0; i < 4; ++i) total[r] += x[i] = power_of_2(x[i] - top);
      weights[r] = pair<T>(x[0], x[1]), weights[2 + r] = pair<T>(x[2], x[3]);
#pragma unroll
      for (int i = 0; i < HEAD / 8; ++i) sums[i][2 * r] *= shrink, sums[i][2 * r + 1] *= shrink;
    }
#pragma unroll
    for (int i = 0; i < HEAD / 16; ++i) {
      load_transposed(b, stage.chunk(1, lane % 16, 2 * i + lane / 16));
      mma(sums[2 * i], weights, b), mma(sums[2 * i + 1], weights, b + 2);
    }
  }

  __device__ void write(Partial& to, bool invalid) const {
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int r = 0; r < HALVES; ++r) {
      int row = lane / 4 + 8 * r;
      float all = total[r] + __shfl_xor_sync(~0u, total[r], 1);
      all += __shfl_xor_sync(~0u, all, 2);
      if (row >= ROWS) continue;
      if (lane % 4 == 0) to.peak_and_total[row] = {peak[r], invalid ? NAN : all};
      auto pairs = reinterpret_cast<float2*>(to.sums[row]) + lane % 4;
#pragma unroll
      for (int i = 0; i < HEAD / 8; ++i) pairs[4 * i] = {sums[i][2 * r], sums[i][2 * r + 1]};
    }
  }
};

// Four features of one row, over several partial results.
struct Merged {
  int row, col;
  float4 sum = {};
  float peak = -FLT_MAX, total = 0;

  __device__ Merged(unsigned number) : row(number / (HEAD / 4)), col(number % (HEAD / 4)) {}

  // Take in `count` of them, or MOST if that is fewer.
  template <int MOST>
  __device__ void add(const Partial* partials, int count) {
    float4 sums[MOST];
    float2 peak_and_total[MOST];
    float top = peak;
#pragma unroll
    for (int i = 0; i < MOST; ++i) {
      sums[i] = i < count ? partials[i].sums[row][col] : float4{};
      peak_and_total[i] = i < count ? partials[i].peak_and_total[row] : float2{-FLT_MAX, 0};
      top = fmaxf(top, peak_and_total[i].x);
    }
    float by = power_of_2(peak - top);
    sum = {sum.x * by, sum.y * by, sum.z * by, sum.w * by}, total *= by, peak = top;
#pragma unroll
    for (int i = 0; i < MOST; ++i) {
      by = power_of_2(peak_and_total[i].x - top);
      sum.x += sums[i].x * by, sum.y += sums[i].y * by;
      sum.z += sums[i].z * by, sum.w += sums[i].w * by;
      total += peak_and_total[i].y * by;
    }
  }
  __device__ void store(Partial& to) const {
    to.sums[row][col] = sum;
    if (col == 0) to.peak_and_total[row] = {peak, total};
  }
  __device__ void store(T* result) const {
    float by = __fdividef(1, total);
    uint2 four = {pair<T>(sum.x * by, sum.y * by), pair<T>(sum.z * by, sum.w * by)};
    reinterpret_cast<uint2*>(result + row * HEAD)[col] = four;
  }
};

// Count this block in, and say whether it is the last of `blocks`. That one sees what the others
// wrote before they came, and its count wraps to zero.
__device__ bool is_last(unsigned* arrived, int blocks) {
  unsigned before = 0;
  if (threadIdx.x == 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(arrived), "r"(blocks - 1)
                 : "memory");
  }
  return __syncthreads_or(before == blocks - 1);
}

// The sequences' tiles, end to end. Every warp works this out for itself from the lengths.
struct Sequences {
  const int* lengths;
  int batch, capacity;

  // The new token's position, or -1 if the table has no room for it.
  __device__ int position(int item) const {
    return unsigned(lengths[item]) < capacity ? lengths[item] : -1;
  }
  __device__ int tiles(int item) const { return max(position(item), 0) / TILE + 1; }

  // Returns the size of a share, and of all the work.
  __device__ int2 divide(int shares) const {
    int all = 0, longest = 0;
    for (int item = threadIdx.x % 32; item < batch; item += 32) {
      all += tiles(item) + SETUP, longest = max(longest, tiles(item));
    }
    all = __reduce_add_sync(~0u, all) - SETUP;
    // One block reads all of a sequence's partial results, each as large as ROWS / 16 tiles. With
    // shares under this square root, that would take longer than reading a share.
    float square = __reduce_max_sync(~0u, longest) * (ROWS / 16.f);
    int least = max(WARPS, int(square * rsqrtf(square)));
    return {max((all + shares - 1) / shares, least), all};
  }

  // Returns the sequence that a point of the work falls in, and where that sequence starts.
  __device__ int2 find(int point) const {
    if (batch == 1) return {0, 0};
    int lane = threadIdx.x % 32;
    for (int item = 0, start = 0;; item += 32) {
      int end = item + lane < batch ? tiles(item + lane) + SETUP : 0;
#pragma unroll
      for (int apart = 1; apart < 32; apart *= 2) {
        int before = __shfl_up_sync(~0u, end, apart);
        if (lane >= apart) end += before;
      }
      int over = __popc(__ballot_sync(~0u, start + end <= point));
      if (over) start += __shfl_sync(~0u, end, over - 1);
      if (over < 32) return {item + over, start};
    }
  }
};

// A walk over the parts of sequences that lie in one share, each from tile `from` up to `to`.
struct Walk {
  int item, start, begin, end, position, from, to;

  __device__ bool over() const { return start >= end; }
  __device__ int tiles() const { return max(position, 0) / TILE + 1; }
  __device__ void enter(const Sequences& sequences) {
    position = over() ? -1 : sequences.position(item);
    from = max(begin - start, 0), to = min(end - start, tiles());
  }
  __device__ void next(const Sequences& sequences) {
    start += tiles() + SETUP, ++item;
    enter(sequences);
  }
};

// A column of the grid has a place in `partials` for each sequence and each share, and in `arrived`
// a zero for each share, which it leaves zero.
__global__ void __launch_bounds__(THREADS, 1)
    paged_decode(const T* q, Strides q_strides, const T* k, Strides k_strides, const T* v,
                 Strides v_strides, T* k_cache, Strides k_cache_strides, T* v_cache,
                 Strides v_cache_strides, const int* table, const int* lengths, T* out,
                 Partial* partials, unsigned* arrived, int batch, int width, int pages,
                 float scale) {
  extern __shared__ Shared memory[];
  int warp = warp_number(), lane = threadIdx.x % 32;
  int head = blockIdx.x / SLICES, slice = blockIdx.x % SLICES, heads = gridDim.x / SLICES * GROUP;
  int first_row = head * GROUP + 16 * slice, rows = min(ROWS, GROUP - 16 * slice);
  auto& stages = memory[0].stages[warp];

  // The table is on its way to L2 while the lengths are read, which spares a wait on memory.
  int64_t line = int64_t(blockIdx.y * gridDim.x + blockIdx.x) * THREADS + threadIdx.x;
  if (32 * line < int64_t(batch) * width) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(table + 32 * line));
  }
  Sequences sequences = {lengths, batch, width * PAGE};
  int2 division = sequences.divide(gridDim.y);
  int share = division.x, all = division.y, begin = blockIdx.y * share;
  if (begin >= all) return;
  int2 found = sequences.find(begin);
  Walk walk = {found.x, found.y, begin, min(begin + share, all)};
  walk.enter(sequences);

  q += first_row * q_strides.head;
  k += head * k_strides.head, k_cache += head * k_cache_strides.head;
  v += head * v_strides.head, v_cache += head * v_cache_strides.head;
  // Half of the lanes look after a tile's keys, and half after its values.
  auto place = [&](int page, int token) {
    Strides strides = lane < TILE ? k_cache_strides : v_cache_strides;
    return (lane < TILE ? k_cache : v_cache) + page * strides.page + token % PAGE * strides.slot;
  };

  // The copies run STAGES tiles ahead of the sums, on into the next sequence, and the table is read
  // one tile ahead of the copies.
  Walk ahead = walk;
  int next = ahead.from + warp - WARPS, page;
  unsigned strays = 0;  // a bit for each stage whose page is out of range
  auto advance = [&] {
    for (next += WARPS; next >= ahead.to && !ahead.over(); next = warp) {
      ahead.next(sequences);
      const T* queries = q + ahead.item * q_strides.page;
      for (int i = lane; i < rows * HEAD / 16 && !ahead.over(); i += 32) {
        const T* sector = queries + i / (HEAD / 16) * q_strides.head + i % (HEAD / 16) * 16;
        asm volatile("prefetch.global.L2 [%0];" : : "l"(sector));
      }
    }
    int token = next * TILE + (PAGE % TILE ? lane % TILE : 0);
    page = token <= ahead.position ? table[int64_t(ahead.item) * width + token / PAGE] : 0;
  };
  auto fetch = [&](int stage) {
    if (!ahead.over()) {
      bool stray = unsigned(page) >= pages;
      strays = strays & ~(1 << stage) | stray << stage;
      int first = next * TILE, token = first + lane % TILE;
      bool whole = PAGE % TILE == 0 && first + TILE <= ahead.position && !stray;
      if (32 % CHUNKS == 0 && CHUNKS >= 4 && whole) {
        Strides ks = k_cache_strides, vs = v_cache_strides;
        copy_rows(stages[stage], 0, k_cache + page * ks.page + first % PAGE * ks.slot, ks.slot);
        copy_rows(stages[stage], 1, v_cache + page * vs.page + first % PAGE * vs.slot, vs.slot);
      } else {
        // The new token comes from its own tensor, so nothing waits for it to reach the cache.
        int item = ahead.item;
        const T* row = lane < TILE ? k + item * k_strides.page : v + item * v_strides.page;
        if (token < ahead.position && !stray) row = place(page, token);
        copy_scattered(stages[stage], row, token <= ahead.position);
      }
      advance();
    }
    asm volatile("cp.async.commit_group;" : : : "memory");
  };
  advance();
#pragma unroll 1
  for (int stage = 0; stage < STAGES; ++stage) fetch(stage);

  for (int stage = 0; !walk.over(); walk.next(sequences)) {
    if (walk.from >= walk.to) continue;
    int item = walk.item, position = walk.position, last_tile = walk.tiles() - 1;
    Attention attention;
    attention.load_queries(q + item * q_strides.page, q_strides.head, rows);
    int first = walk.start / share, pieces = (walk.start + last_tile) / share - first + 1;
    asm volatile("" : "+r"(first), "+r"(pieces));  // divide now, while the first tile is on its way
    bool invalid = position < 0;
    for (int tile = walk.from + warp; tile < walk.to; tile += WARPS) {
      asm volatile("cp.async.wait_group %0;" : : "n"(STAGES - 1) : "memory");
      __syncwarp();
      invalid |= strays >> stage & 1;
      attention.absorb(stages[stage], position + 1 - tile * TILE, scale);
      if (tile == last_tile && slice == 0 && position >= 0) {  // append the new token
        int last = table[int64_t(item) * width + position / PAGE];
        for (int i = lane % TILE; i < CHUNKS && unsigned(last) < pages; i += TILE) {
          T* chunk = stages[stage].chunk(lane / TILE, position % TILE, i);
          reinterpret_cast<uint4*>(place(last, position))[i] = *reinterpret_cast<uint4*>(chunk);
        }
      }
      __syncwarp();
      fetch(stage);
      stage = stage == STAGES - 1 ? 0 : stage + 1;
    }
    attention.write(memory[0].partials[warp], __any_sync(~0u, invalid));
    __syncthreads();

    // From one piece to the next, the item or the share rises, so their sum is a place of its own.
    Partial* parts = partials + int64_t(blockIdx.x) * (batch + gridDim.y) + item + first;
    T* result = out + (int64_t(item) * heads + first_row) * HEAD;
    for (int i = threadIdx.x; i < rows * HEAD / 4; i += THREADS) {
      Merged merged(i);
      merged.add<WARPS>(memory[0].partials, WARPS);
      pieces == 1 ? merged.store(result) : merged.store(parts[blockIdx.y - first]);
    }
    __syncthreads();
    if (pieces == 1 || !is_last(arrived + blockIdx.x * gridDim.y + first, pieces)) continue;
    for (int i = threadIdx.x; i < rows * HEAD / 4; i += THREADS) {
      constexpr int AT_ONCE = 17;  // loads in flight: 132 multiprocessors over 8 heads, in one go
      Merged merged(i);
      for (int done = 0; done < pieces; done += AT_ONCE) {
        merged.add<AT_ONCE>(parts + done, pieces - done);
      }
      merged.store(result);
    }
  }
}
"""
TILE = 16  # tokens, and the most query heads in one product


class Plan(NamedTuple):
    warps: int
    stages: int  # each warp's tiles in flight
    blocks: int  # to a multiprocessor


def choose(head_size: int, pairs: int) -> Plan:
    """Keep about 128 KB in flight on each multiprocessor, for so many sequences times columns.

    With few pairs, one large block leaves the fewest partial results to merge. With many, one small
    block's copies cover the end of another's sequence. On an H200 they cross between 32 and 128.
    """
    if head_size > 128:
        return Plan(warps=4, stages=2, blocks=1)
    if head_size > 64:
        return Plan(8, 2, 1) if pairs <= 64 else Plan(4, 2, 2)
    return Plan(12, 2, 1) if pairs <= 64 else Plan(4, 3, 3)


@functools.cache
def library(plan: Plan, head_size: int, group: int, page: int, dtype: torch.dtype) -> cuda.Library:
    sizes = {"HEAD": head_size, "GROUP": group, "PAGE": page}
    pipeline = {"WARPS": plan.warps, "STAGES": plan.stages}
    options = hopper.options(ELEMENT=attention.ELEMENTS[dtype], **sizes, **pipeline)
    return cuda.compile(SOURCE, options)


def takes(cache: torch.Tensor) -> bool:
    """Say whether a cache's rows can be copied 16 bytes at a time, and multiplied 16 at a time."""
    if cache.dim() != 4 or cache.shape[3] % 16 or cache.stride(3) != 1:
        return False
    return cache.data_ptr() % 16 == 0 and all(step % 8 == 0 for step in cache.stride()[:3])


def as_int32(indices: torch.Tensor) -> torch.Tensor:
    """An index that is too large must stay out of range, and not wrap into it."""
    if indices.dtype != torch.int32:
        indices = indices.clamp(-1, 2**31 - 1).int()
    return indices.contiguous()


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
    if not (takes(k_cache) and takes(v_cache)):
        raise Unsupported(
            "This kernel needs a head size that is a multiple of 16, and caches whose rows are "
            "contiguous and start on 16 bytes. paged_decode/auto.py takes any."
        )
    hopper.require()
    batch, heads, head_size = q.shape
    pages, page_size, kv_heads, _ = k_cache.shape
    group, width = heads // kv_heads, table.shape[1]
    if max(width * page_size, batch * (width * page_size // TILE + 64)) > 2**30:
        raise Unsupported(
            f"A table of {batch} x {width} pages has too many tiles to count in int32."
        )
    columns = kv_heads * -(-group // TILE)
    plan = choose(head_size, batch * columns)
    shares = max(1, plan.blocks * multiprocessors(q) // columns)
    rows = min(group, TILE)
    partial_bytes = 4 * rows * head_size + -(-rows // 2) * 16
    partials = q.new_empty(columns, batch + shares, partial_bytes, dtype=torch.uint8)
    # A new token is a page of one slot.
    strided = *(hopper.aligned(x)[:, None] for x in (q, k, v)), k_cache, v_cache
    stage_bytes = 2 * TILE * -(-head_size // 64) * 128
    shared_bytes = plan.warps * (plan.stages * stage_bytes + partial_bytes)
    kernel = library(plan, head_size, group, page_size, q.dtype).paged_decode
    kernel[(columns, shares), 32 * plan.warps, shared_bytes](
        *(each for x in strided for each in (x, struct.pack("3q", *x.stride()[:3]))),
        *(as_int32(table), as_int32(lengths), out, partials),
        counters.zeros(shares * columns, q.device),
        *(batch, width, pages, math.log2(math.e) * head_size**-0.5),
    )
    return out


class ModelNew(torch.nn.Module):
    forward = staticmethod(decode)
