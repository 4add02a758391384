// Attention's forward pass on Hopper: flash_attention/cuda_1_hopper.py, for any tile.
//
// One thread fetches. Each of GROUPS warpgroups keeps 64 queries, and walks tiles of KEYS keys from
// the last to the first. attention_forward.py chooses both by the shape, with RESIDENT, the blocks on
// an SM, and RESTS: whether a warpgroup that has no queries in a job skips its work.
#include "attention.cuh"

constexpr int QUERIES = 64 * GROUPS, WARPS = 4 * GROUPS, THREADS = 128 * (GROUPS + 1);
constexpr int ON_SM = GROUPS * RESIDENT;  // the warpgroups that multiply
static_assert(ON_SM <= 3);
// The two kinds of warpgroup share out the registers that their block began with.
constexpr int WORK_REGISTERS = ON_SM < 3 ? 232 : RESIDENT == 1 ? 160 : 136;
constexpr int FETCH_REGISTERS = RESIDENT > 1 ? 24 : GROUPS == 2 ? 40 : 32;
// Products are faster with the queries in registers, where there is room beside the sums.
constexpr bool Q_IN_REGISTERS = ON_SM < 3 && HEAD < 256;
constexpr int Q_SLOTS = ON_SM == 3 ? 2 : 1;
constexpr bool STAGED = GROUPS * HEAD < 512;  // whether the results fit in shared memory too
constexpr int SLOTS = 2;  // tiles of keys in flight. More were no faster.

struct Shared {
  Tile<QUERIES> q[Q_SLOTS];
  Tile<KEYS> k[SLOTS], v[SLOTS];
  Tile<16> out[STAGED ? WARPS : 1];  // each warp's results, on their way out
  Ring<Q_SLOTS> queries;
  Ring<SLOTS> keys, values;
  Job jobs[Q_SLOTS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

using Scores = float[KEYS / 2];
using Weights = unsigned[KEYS / 4];
using Sums = float[HEAD / 2];

// The warpgroups take turns to start their products, so each has its softmax during the others'.
struct Turns {
  int group;
  __device__ Turns(int group) : group(group) {
    if (group == GROUPS - 1) pass();
  }
  __device__ void await() const {
    if (GROUPS > 1) sync_named(1 + group, 256);
  }
  __device__ void pass() const {
    if (GROUPS > 1) arrive_named(group == GROUPS - 1 ? 1 : 2 + group, 256);
  }
};

// The online softmax of a thread's two rows. Four lanes share a row, and each has its own total.
struct Softmax {
  // The peak is finite, so that a row that has seen only masked keys gives weights of 0, not NaN.
  float peak[2] = {-FLT_MAX, -FLT_MAX}, total[2] = {0, 0}, shrink[2] = {0, 0};
  // The peak need only be near the maximum: weights of up to 2^8 round no worse than others.
  static constexpr float SLACK = 8;

  // Say whether any of the warp's peaks may have to rise. Hopper has a maximum of three integers,
  // and floats compare as integers unless both are negative.
  __device__ bool may_rise(const Scores& scores, float scale) const {
    bool rises = false;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      int top = 0;
#pragma unroll
      for (int i = 2 * r; i < KEYS / 2; i += 4) {
        top = __vimax3_s32(top, __float_as_int(scores[i]), __float_as_int(scores[i + 1]));
      }
      rises |= !(__int_as_float(top) * scale <= peak[r] + SLACK);
    }
    return __any_sync(~0u, rises);
  }
  __device__ void raise_peak(const Scores& scores, float scale) {
    float top[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < KEYS / 2; ++i) top[i / 2 % 2] = fmaxf(top[i / 2 % 2], scores[i]);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      top[r] = fmaxf(top[r], __shfl_xor_sync(~0u, top[r], 1));
      top[r] = fmaxf(top[r], __shfl_xor_sync(~0u, top[r], 2)) * scale;
      top[r] = top[r] > peak[r] + SLACK ? top[r] : peak[r];
      shrink[r] = power_of_2(peak[r] - top[r]);
      peak[r] = top[r];
      total[r] *= shrink[r];
    }
  }
  __device__ void weigh(Scores& scores, float scale) {
#pragma unroll
    for (int i = 0; i < KEYS / 2; ++i) {
      // A fused multiply-add leaves the peak's own rounding error in the exponent, which overflows
      // once scores pass 2^31. Rounding the product as the peak was rounded costs an instruction.
      float scaled = HUGE_SCORES ? __fmul_rn(scores[i], scale) : scores[i] * scale;
      scores[i] = power_of_2(scaled - peak[i / 2 % 2]);
      total[i / 2 % 2] += scores[i];
    }
  }
  __device__ void rescale(Sums& out) const {
#pragma unroll
    for (int i = 0; i < HEAD / 2; ++i) out[i] *= shrink[i / 2 % 2];
  }
};

// ptxas would move the wait for the values' product up before the softmax, and the two would not
// overlap. It moves nothing across a branch, so here is one that is never taken.
__device__ void finish_softmax_first(Scores& scores, float scale) {
  pin(scores);
  if (scale == 0) __nanosleep(0);
}

// Hide the keys that lie past the end, or after the query. `row` is the warp's first.
__device__ void mask(Scores& scores, int row, int key, int length, bool causal) {
  if (key + KEYS - 1 <= (causal ? row : length - 1)) return;
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < KEYS / 2; ++i) {
    int last = causal ? row + lane / 4 + i / 2 % 2 * 8 : length - 1;
    if (i / 4 * 8 + i % 2 > last - key - lane % 4 * 2) scores[i] = -INFINITY;
  }
}

// Lay a warp's 16 rows out in shared memory, and leave TMA to write them.
__device__ void store_staged(const CUtensorMap& map, Tile<16>& tile, Job job, int row,
                             const Sums& out, const float (&factor)[2]) {
  await_stores<0>();
  __syncwarp();  // lane 0's earlier copies out of this tile have read it
#pragma unroll
  for (int i = 0; i < HEAD / 16; ++i) {
    unsigned pairs[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float* two = out + 8 * i + 2 * j;
      pairs[j] = pair<T>(two[0] * factor[j % 2], two[1] * factor[j % 2]);
    }
    store_matrices(matrix_row(tile.boxes[i / 4], i % 4 * 16), pairs);
  }
  fence_async();
  __syncwarp();
  if (threadIdx.x % 32 == 0 && row >= 0) {
#pragma unroll
    for (int i = 0; i < BOXES; ++i) store_box(map, tile.boxes[i], job.item, job.head, row, 64 * i);
    commit_stores();
  }
}

__device__ void fetch(Ring<SLOTS>& ring, Tile<KEYS> (&tiles)[SLOTS], unsigned turn,
                      const CUtensorMap& map, Job at) {
  Barrier& done = ring.claim(turn);
  done.arrive_and_expect(sizeof(tiles[0]));
  tiles[turn % SLOTS].load(map, done, at.item, at.head, at.row);
}

// Tiles of queries are counted back from the end, so that the one with unused rows, which may begin
// before row 0, is the one that sees the fewest keys.
__device__ Job job_number(const Queue& queue, int number, int length, bool causal) {
  if (number >= queue.size()) return {};  // no steps: the work is over
  auto [item, head, rank] = queue[number];
  int end = (length + 63) / 64 * 64 - rank * QUERIES;
  return {item, head, end - QUERIES, ((causal ? min(end, length) : length) + KEYS - 1) / KEYS};
}

// `log_totals`, if not null, gets log2 of each row's sum of exp(score), for the backward pass.
__global__ void __launch_bounds__(THREADS, RESIDENT)
    attention(const __grid_constant__ CUtensorMap q, const __grid_constant__ CUtensorMap k,
              const __grid_constant__ CUtensorMap v, const __grid_constant__ CUtensorMap out_map,
              T* out_rows, Layout layout, float* log_totals, Queue queue, unsigned* taken,
              int group, float scale, bool causal) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  int warp = warp_number(), length = layout.length;
  if (threadIdx.x == 32 * WARPS) {
    prefetch_map(q), prefetch_map(k), prefetch_map(v);
    shared.queries.init(1, 32 * WARPS), shared.keys.init(1, WARPS), shared.values.init(1, WARPS);
  }
  __syncthreads();

  unsigned turn = 0;  // the tiles of keys so far, over all jobs. Values run one turn behind.
  if (warp >= WARPS) {
    if constexpr (ON_SM > 1) shrink_registers<FETCH_REGISTERS>();
    if (threadIdx.x != 32 * WARPS) return;
    auto announce = [&](unsigned count, Job job) {
      Barrier& done = shared.queries.claim(count);
      shared.jobs[count % Q_SLOTS] = job;
      done.arrive_and_expect(job.steps ? sizeof(shared.q[0]) : 0);
      if (job.steps) shared.q[count % Q_SLOTS].load(q, done, job.item, job.head, job.row);
    };
    // A single slot that products read is busy until its job's last step, so keys go before it.
    constexpr bool LATE = Q_SLOTS == 1 && !Q_IN_REGISTERS;
    Job job = job_number(queue, blockIdx.x, length, causal), behind;
    unsigned count = 0;
    for (; job.steps; ++count) {
      LATE ? prefetch_tile(q, job.item, job.head, job.row) : announce(count, job);
      for (int step = job.steps - 1; step >= 0; --step, ++turn) {
        Job at = {job.item, job.head / group, step * KEYS};
        fetch(shared.keys, shared.k, turn, k, at);
        if (turn) fetch(shared.values, shared.v, turn - 1, v, behind);
        if (LATE && step == job.steps - 1) announce(count, job);
        behind = at;
      }
      job = job_number(queue, queue.take(taken), length, causal);
    }
    fetch(shared.values, shared.v, turn - 1, v, behind);
    announce(count, job);
  } else {
    if constexpr (ON_SM > 1) grow_registers<WORK_REGISTERS>();
    Scores scores;
    Sums out = {};
    Weights weights = {};
    unsigned queries[HEAD / 4];
    Softmax softmax;
    Turns turns(warp / 4);
    unsigned count = 0;

    // Start the next scores, and the last weights' product with their values. At the two ends of
    // the work one of those has no tile, and its result is never used.
    auto start = [&](bool keys, bool values, bool add, bool last_step) {
      if (keys) shared.keys.wait(turn);
      if (values) shared.values.wait(turn - 1);
      turns.await();
      begin_products(scores);
#pragma unroll
      for (int i = 0; i < HEAD / 16; ++i) {
        uint64_t b = shared.k[turn % SLOTS].features(i);
        if constexpr (Q_IN_REGISTERS) wgmma<T>(scores, queries + 4 * i, b, i);
        else wgmma<T>(scores, shared.q[count % Q_SLOTS].features(i, warp / 4 * 64), b, i);
      }
      commit_products();
      begin_products(out, weights);
#pragma unroll
      for (int i = 0; i < KEYS / 16; ++i) {
        wgmma<T, true>(out, weights + 4 * i, shared.v[(turn - 1) % SLOTS].tokens(i), add || i);
      }
      commit_products();
      turns.pass();
      await_products<1>(scores);
      shared.keys.release(turn);
      if (!Q_IN_REGISTERS && last_step) shared.queries.empty[count % Q_SLOTS].arrive();
    };
    auto store = [&](Job job, const Softmax& finished) {
      int lane = threadIdx.x % 32, row = job.row + 16 * warp;
      float factor[2];
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        float total = finished.total[r] + __shfl_xor_sync(~0u, finished.total[r], 1);
        total += __shfl_xor_sync(~0u, total, 2);
        factor[r] = __fdividef(1, total);
        unsigned mine = row + lane / 4 + 8 * r;
        if (log_totals && lane % 4 == 0 && mine < length) {
          int64_t head = job.item * queue.heads + job.head;
          log_totals[head * length + mine] = finished.peak[r] + __log2f(total);
        }
      }
      if constexpr (STAGED) store_staged(out_map, shared.out[warp], job, row, out, factor);
      else store_rows(out_rows, layout, job.item, job.head, row, 0, out, factor[0], factor[1]);
    };

    for (Job last = {};; ++count) {
      shared.queries.wait(count);
      Job job = shared.jobs[count % Q_SLOTS];
      job.steps = __shfl_sync(~0u, job.steps, 0), job.row = __shfl_sync(~0u, job.row, 0);
      int row = job.row + 16 * warp;
      if constexpr (Q_IN_REGISTERS) {
#pragma unroll
        for (int i = 0; i < HEAD / 16; ++i) {
          auto rows = shared.q[count % Q_SLOTS].boxes[i / 4] + 16 * warp;
          load_matrices(queries + 4 * i, matrix_row(rows, i % 4 * 16));
        }
        shared.queries.empty[count % Q_SLOTS].arrive();  // each thread, since each read the job
      }

      start(job.steps, last.steps, last.steps > 1, job.steps == 1);  // and the last job's last step
      Softmax finished = softmax;
      softmax = {};
      mask(scores, row, (job.steps - 1) * KEYS, length, causal);
      softmax.raise_peak(scores, scale);
      softmax.weigh(scores, scale);
      finish_softmax_first(scores, scale);
      await_products<0>(out, weights);
      round_pairs(weights, scores);
      if (last.steps) {
        shared.values.release(turn - 1);
        store(last, finished);
      }
      if (!job.steps) break;
      last = job, ++turn;

      // A warpgroup whose rows all lie before row 0 only keeps the others' barriers turning.
      int step = job.steps - 2;
      for (; RESTS && row < 0 && step >= 0; --step, ++turn) {
        shared.keys.wait(turn), shared.values.wait(turn - 1);
        turns.await(), turns.pass();
        shared.keys.release(turn), shared.values.release(turn - 1);
        if (!Q_IN_REGISTERS && step == 0) shared.queries.empty[count % Q_SLOTS].arrive();
      }
      for (; step >= 0; --step, ++turn) {
        start(true, true, step < job.steps - 2, step == 0);
        mask(scores, row, step * KEYS, length, causal);
        bool rises = softmax.may_rise(scores, scale);
        if (rises) softmax.raise_peak(scores, scale);
        softmax.weigh(scores, scale);  // while the values are multiplied
        finish_softmax_first(scores, scale);
        await_products<0>(out, weights);
        shared.values.release(turn - 1);
        round_pairs(weights, scores);
        if (rises) softmax.rescale(out);
      }
    }
    if (STAGED) await_stores<0>();  // before the memory goes
  }
}
