// One step of decoding over a paged cache, in one launch.
//
// The tiles of all sequences are laid end to end and cut into equal shares, one for each row of the
// grid; a column of the grid is a head of keys. In a block, each warp streams its own tiles through
// its own shared memory. Where a sequence spans several blocks, the last to finish merges them.
#include "hopper.cuh"

#if TRACE
#define STAMP(i) if (threadIdx.x == 0) { unsigned t; asm volatile("mov.u32 %0, %globaltimer_lo;" : "=r"(t) :: "memory"); arrived[4096 + (blockIdx.y * gridDim.x + blockIdx.x) * 8 + i] = t; if (i == 0) { asm("mov.u32 %0, %smid;" : "=r"(t)); arrived[8192 + blockIdx.y * gridDim.x + blockIdx.x] = t; } }
#else
#define STAMP(i)
#endif
using T = ELEMENT;
constexpr int TILE = 16, THREADS = 32 * WARPS;  // a tile's tokens are one step of mma
constexpr int CHUNKS = HEAD / 8;                // of 16 bytes, in a row
// The query heads that share keys are the rows of one product, which has room for 16.
constexpr int ROWS = GROUP < 16 ? GROUP : 16, SLICES = (GROUP + 15) / 16, HALVES = (ROWS + 7) / 8;
constexpr int TEAM = WARPS / SPAN;  // a block has SPAN heads of keys, and this many warps on each
// The end of a sequence holds a block up for about one tile a warp, so the shares count that too.
constexpr int SETUP = TEAM;

// Attention over some of a sequence's tokens: values summed with weights of 2^(score - peak).
struct alignas(16) Partial {
  float4 sums[ROWS][HEAD / 4];
  float2 peak_and_total[ROWS];
};

// A tile's keys, then its values. The padding puts eight rows in eight different groups of banks.
using Stage = T[2 * TILE][HEAD + 8];

struct Scratch {
  Stage stages[STAGES];
  Partial partial;
};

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

// Copy a tile whose rows may be anywhere: lane i knows where row i is. An absent row is zeros, since
// what lies past a sequence's end may be NaN, and a weight of 0 would not hide that.
__device__ void copy_scattered(Stage& stage, const T* mine, bool present) {
  unsigned rows = __ballot_sync(~0u, present);
#pragma unroll 4
  for (int i = 0; i < CHUNKS; ++i) {
    unsigned chunk = 32 * i + threadIdx.x % 32, row = chunk / CHUNKS, col = chunk % CHUNKS * 8;
    auto from = reinterpret_cast<const T*>(__shfl_sync(~0u, uintptr_t(mine), row));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(&stage[row][col])), "l"(from + col), "r"(rows >> row & 1 ? 16 : 0)
                 : "memory");
  }
}

// Copy the keys or the values of a tile that lies in one page, in a quarter of the instructions.
__device__ void copy_rows(T (*to)[HEAD + 8], const T* from, int64_t stride) {
  constexpr int STEP = CHUNKS < 32 ? 32 / CHUNKS : 1;
  int row = threadIdx.x % 32 / CHUNKS, col = threadIdx.x % CHUNKS * 8;
  from += row * stride + col;
  // ptxas 13.0 makes an illegal instruction of a cp.async with a cache hint, if it can keep a part of
  // the address in a uniform register. This shuffle changes nothing, and hides the parts.
  unsigned start = __shfl_sync(~0u, shared_address(&to[row][col]), threadIdx.x % 32);
#pragma unroll
  for (int i = 0; i < TILE; i += STEP, from += STEP * stride) {
#if HINT
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
#else
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
#endif
                 :
                 : "r"(start + i * int(sizeof(*to))), "l"(from), "l"(uint64_t(Evict::FIRST))
                 : "memory");
  }
}

// A warp's online softmax. A lane has rows lane / 4 and lane / 4 + 8, with its own part of the totals.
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

  __device__ void absorb(const Stage& stage, int tokens, float scale) {
    int lane = threadIdx.x % 32;
    float scores[2][4] = {};
    unsigned b[4], weights[4] = {};
#pragma unroll
    for (int i = 0; i < HEAD / 16; ++i) {
      load_matrices(b, &stage[lane / 16 * 8 + lane % 8][16 * i + lane / 8 % 2 * 8]);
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
      load_transposed(b, &stage[TILE + lane % 16][16 * i + lane / 16 * 8]);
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
  float4 sum = {};
  float peak = -FLT_MAX, total = 0;

  template <int COUNT>
  __device__ void add(const float4 (&sums)[COUNT], const float2 (&peak_and_total)[COUNT]) {
    float top = peak;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) top = fmaxf(top, peak_and_total[i].x);
    float by = power_of_2(peak - top);
    sum = {sum.x * by, sum.y * by, sum.z * by, sum.w * by}, total *= by, peak = top;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      by = power_of_2(peak_and_total[i].x - top);
      sum.x += sums[i].x * by, sum.y += sums[i].y * by;
      sum.z += sums[i].z * by, sum.w += sums[i].w * by;
      total += peak_and_total[i].y * by;
    }
  }
  __device__ void store(T* to) const {
    float by = __fdividef(1, total);
    *reinterpret_cast<uint2*>(to) = {pair<T>(sum.x * by, sum.y * by), pair<T>(sum.z * by, sum.w * by)};
  }
};

// The sequences' tiles, end to end. Every warp works this out for itself from the lengths.
struct Sequences {
  const int* lengths;
  int batch, capacity;

  // The new token's position, or -1 if the table has no room for it.
  __device__ int position(int item) const {
    return unsigned(lengths[item]) < capacity ? lengths[item] : -1;
  }
  __device__ int tiles(int item) const { return max(position(item), 0) / TILE + 1; }

  // Returns the size of all the work, and of the longest sequence.
  __device__ int2 measure() const {
    int all = 0, longest = 0;
    for (int item = threadIdx.x % 32; item < batch; item += 32) {
      all += tiles(item) + SETUP, longest = max(longest, tiles(item));
    }
    return {__reduce_add_sync(~0u, all) - SETUP, __reduce_max_sync(~0u, longest)};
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

// Each row of the grid has one share of the work. Some multiprocessors get their bytes faster than
// others, so from long work a part is held back, as small shares for whichever block is free.
struct Shares {
  int all, large, small;

  __device__ Shares(int2 work) : all(work.x) {
    // One block reads all of a sequence's partial results, each as large as ROWS / 16 tiles. With
    // shares smaller than this, that would take longer than reading a share.
    int least = max(TEAM, int(work.y * (ROWS / 16.f) * rsqrtf(work.y * (ROWS / 16.f))));
    int even = (all + gridDim.y - 1) / gridDim.y;
    small = SPARE && even * HEAD * SPAN >= LONG * 128 ? (even + PART - 1) / PART : 0;
    large = max(even - SPARE * small, least);
  }
  __device__ int begin(int share) const {
    int rows = gridDim.y;
    return min(min(share, rows) * large + max(share - rows, 0) * small, all);
  }
  __device__ int of(int point) const {
    int past = point - gridDim.y * large;
    return past < 0 ? point / large : gridDim.y + past / small;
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

// The strides of q, k and v go by `page` for the item. A column of the grid has a place in
// `partials` for each sequence and each share, and in `counters` a zero for each share and one more.
// It leaves those zero.
__global__ void __launch_bounds__(THREADS, 1)
    paged_decode(const T* q, Strides q_strides, const T* k, Strides k_strides, const T* v,
                 Strides v_strides, T* k_cache, Strides k_cache_strides, T* v_cache,
                 Strides v_cache_strides, const int* table, const int* lengths, T* out,
                 Partial* partials, unsigned* arrived, int batch, int width, int pages, float scale) {
  extern __shared__ Scratch scratch[];
  __shared__ int taken;
  int warp = warp_number(), lane = threadIdx.x % 32;
  int first_head = blockIdx.x / SLICES * SPAN, head = first_head + warp % SPAN;
  int slice = blockIdx.x % SLICES, heads = gridDim.x / SLICES * SPAN * GROUP;
  int rows = min(ROWS, GROUP - 16 * slice), most_shares = gridDim.y * (1 + SPARE);
  auto& stages = scratch[warp].stages;
  STAMP(0);

  // The table is on its way while the lengths are read, which spares a wait on memory.
  int64_t line = int64_t(blockIdx.y * gridDim.x + blockIdx.x) * THREADS + threadIdx.x;
  if (32 * line < int64_t(batch) * width) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(table + 32 * line));
  }
  q += (head * GROUP + 16 * slice) * q_strides.head;
  k += head * k_strides.head, k_cache += head * k_cache_strides.head;
  v += head * v_strides.head, v_cache += head * v_cache_strides.head;
  unsigned* counters = arrived + blockIdx.x * (most_shares + 1);
  partials += int64_t(blockIdx.x) * (batch + most_shares) * SPAN;
  // Half of the lanes look after a tile's keys, and half after its values.
  auto place = [&](int page, int token) {
    Strides strides = lane < TILE ? k_cache_strides : v_cache_strides;
    return (lane < TILE ? k_cache : v_cache) + page * strides.page + token % PAGE * strides.slot;
  };
  Sequences sequences = {lengths, batch, width * PAGE};
  Shares shares(sequences.measure());

  for (int share = blockIdx.y; share < most_shares;) {
    Walk walk = {0, shares.all, shares.begin(share), shares.begin(share + 1)};
    if (walk.begin < walk.end) {
      int2 found = sequences.find(walk.begin);
      walk.item = found.x, walk.start = found.y;
    }
    walk.enter(sequences);
    if (share == blockIdx.y) STAMP(1);

    // The copies run STAGES tiles ahead of the sums, on into the next sequence, and the table is
    // read one tile ahead of the copies.
    Walk ahead = walk;
    int next = ahead.from + warp / SPAN - TEAM, page;
    unsigned strays = 0;  // a bit for each stage whose page is out of range
    auto advance = [&] {
      for (next += TEAM; next >= ahead.to && !ahead.over(); next = warp / SPAN) {
        ahead.next(sequences);
        if (ahead.over()) break;
        for (int i = lane; i < rows * HEAD / 16; i += 32) {
          const T* sector = q + ahead.item * q_strides.page + i / (HEAD / 16) * q_strides.head + i % (HEAD / 16) * 16;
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
        if (PAGE % TILE == 0 && 32 % CHUNKS == 0 && first + TILE <= ahead.position && !stray) {
          Strides ks = k_cache_strides, vs = v_cache_strides;
          copy_rows(stages[stage], k_cache + page * ks.page + first % PAGE * ks.slot, ks.slot);
          copy_rows(stages[stage] + TILE, v_cache + page * vs.page + first % PAGE * vs.slot, vs.slot);
        } else {
          // The new token comes from its own tensor, so nothing waits for it to reach the cache.
          const T* row = lane < TILE ? k + ahead.item * k_strides.page : v + ahead.item * v_strides.page;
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
    if (share == blockIdx.y) STAMP(2);

    for (int stage = 0; !walk.over(); walk.next(sequences)) {
      if (walk.from >= walk.to) continue;
      int item = walk.item, position = walk.position, last_tile = walk.tiles() - 1;
      Attention attention;
      attention.load_queries(q + item * q_strides.page, q_strides.head, rows);
      int first = shares.of(walk.start), pieces = shares.of(walk.start + last_tile) - first + 1;
      asm volatile("" : "+r"(first), "+r"(pieces));  // divide now, while the first tile is on its way
      bool invalid = position < 0;
      for (int tile = walk.from + warp / SPAN; tile < walk.to; tile += TEAM) {
        asm volatile("cp.async.wait_group %0;" : : "n"(STAGES - 1) : "memory");
        __syncwarp();
        if (tile == walk.from && share == blockIdx.y && walk.start <= walk.begin) STAMP(3);
        invalid |= strays >> stage & 1;
        attention.absorb(stages[stage], position + 1 - tile * TILE, scale);
        if (tile == last_tile && slice == 0 && position >= 0) {  // append
          int last = table[int64_t(item) * width + position / PAGE];
          auto row = reinterpret_cast<uint4*>(stages[stage][lane / TILE * TILE + position % TILE]);
          for (int i = lane % TILE; i < CHUNKS && unsigned(last) < pages; i += TILE) {
            reinterpret_cast<uint4*>(place(last, position))[i] = row[i];
          }
        }
        __syncwarp();
        fetch(stage);
        stage = stage == STAGES - 1 ? 0 : stage + 1;
      }
      attention.write(scratch[warp].partial, __any_sync(~0u, invalid));
      __syncthreads();
      STAMP(4);

      // From one piece to the next, the item or the share rises, so their sum is a place of its own.
      Partial* theirs = partials + int64_t(item + first) * SPAN;
      T* result = out + (int64_t(item) * heads + first_head * GROUP + 16 * slice) * HEAD;
      static_assert(SPAN == 1 || SLICES == 1, "or a block's rows of the result are not in one run");
      for (int i = threadIdx.x; i < SPAN * rows * HEAD / 4; i += THREADS) {
        int h = SPAN > 1 ? i / (ROWS * HEAD / 4) : 0, row = i / (HEAD / 4) % ROWS, col = i % (HEAD / 4);
        float4 sums[TEAM];
        float2 peak_and_total[TEAM];
#pragma unroll
        for (int w = 0; w < TEAM; ++w) {
          sums[w] = scratch[w * SPAN + h].partial.sums[row][col];
          peak_and_total[w] = scratch[w * SPAN + h].partial.peak_and_total[row];
        }
        Merged merged;
        merged.add(sums, peak_and_total);
        if (pieces == 1) {
          merged.store(result + 4 * i);
        } else {
          Partial& mine = theirs[(share - first) * SPAN + h];
          mine.sums[row][col] = merged.sum;
          if (col == 0) mine.peak_and_total[row] = {merged.peak, merged.total};
        }
      }
      __syncthreads();
      STAMP(5);
      if (pieces == 1) continue;

      unsigned before = 0;  // the blocks that arrived earlier. The last one's count wraps to zero.
      if (threadIdx.x == 0) {
        asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(counters + first), "r"(pieces - 1)
                     : "memory");
      }
      bool last = __syncthreads_or(before == pieces - 1);
      STAMP(6);
      if (!last) continue;
      for (int i = threadIdx.x; i < SPAN * rows * HEAD / 4; i += THREADS) {
        int h = SPAN > 1 ? i / (ROWS * HEAD / 4) : 0, row = i / (HEAD / 4) % ROWS, col = i % (HEAD / 4);
        Merged merged;
        constexpr int AT_ONCE = 17;  // loads in flight: 132 multiprocessors over 8 heads, in one go
        const Partial* piece = theirs + h;
        for (int left = pieces; left > 0; left -= AT_ONCE, piece += AT_ONCE * SPAN) {
          float4 sums[AT_ONCE];
          float2 peak_and_total[AT_ONCE];
#pragma unroll
          for (int j = 0; j < AT_ONCE; ++j) {
            sums[j] = j < left ? __ldcg(&piece[j * SPAN].sums[row][col]) : float4{};
            peak_and_total[j] = j < left ? __ldcg(&piece[j * SPAN].peak_and_total[row]) : float2{-FLT_MAX, 0};
          }
          merged.add(sums, peak_and_total);
        }
        merged.store(result + 4 * i);
      }
      STAMP(7);
    }

    if (!shares.small) return;
    __syncthreads();
    if (threadIdx.x == 0) taken = atomicInc(counters + most_shares, most_shares - 1);
    __syncthreads();
    share = gridDim.y + taken;
  }
}
