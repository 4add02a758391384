// A matrix product on Hopper, for any tile: out (tokens x features) from two operands along k.
// It joins the ideas of gemm/cuda_9 to cuda_14. A kernel is one call of `product`, with an
// operator.
#pragma once
#include "product_epilogue.cuh"

// An operator derives from this, and adds what Dense, in product_operands.cuh, shows:
//
//   Stage, DEPTH    one step's operands in shared memory, and how much of k that is
//   prefetch()      asks for its tensor maps
//   fetch(...)      starts one step's copies
//   multiply(...)   adds one step to the sums. With RUNS_ON it returns with its products in flight.
//                   Without, it finishes them, and releases the stage.
//
// To apply something to the finished sums, it overrides these. ADDS adds them to the output.
struct Plain {
  static constexpr bool BY_TOKEN = false, BY_FEATURE = false, ADDS = false;
  __device__ bool has_margins() const { return false; }
  __device__ unsigned of_token(int) const { return 0; }
  __device__ unsigned of_feature(int) const { return 0; }
  __device__ float finish(float sum, unsigned token, unsigned feature) const { return sum; }
};

// One thread keeps the ring full, through all of the block's tiles.
template <class Operator>
__device__ inline void produce(const Operator& op, Shared<typename Operator::Stage>& shared,
                               Tiling tiling, Tile tile, int first, int steps) {
  Cursor cursor;
  for (unsigned number = blockIdx.x / CLUSTER;; tile = tiling[number]) {
#pragma unroll 1
    for (int step = first; step < first + steps; ++step, cursor.advance()) {
      shared.empty[cursor.slot].wait(cursor.lap ^ 1);
      op.fetch(shared.ring[cursor.slot], shared.full[cursor.slot], tile, step);
    }
    if (!SLOTS || !tiling.has(number += gridDim.x / CLUSTER)) break;
  }
  // This block's barriers must outlive the arrivals of the blocks that it shares with.
#pragma unroll 1
  for (int i = 0; SHARERS > 1 && i < STAGES; ++i, cursor.advance()) {
    shared.empty[cursor.slot].wait(cursor.lap ^ 1);
  }
}

template <class Operator>
__device__ inline void consume(const Operator& op, Shared<typename Operator::Stage>& shared,
                               const CUtensorMap& out, Sizes sizes, Tile tile, int steps,
                               int group) {
  Tiling tiling(sizes);
  Place place;
  Cursor cursor;
  Sums sums = {};
  Pairs pairs = {};
  Tile finished = {-1, 0};  // the tile that `pairs` belong to
  bool leads = threadIdx.x % 128 == 0;
  auto release = [&](unsigned slot) {
    int lane = threadIdx.x % 32;
    if (SHARERS == 1 && lane == 0) shared.empty[slot].arrive();
    if (SHARERS > 1 && lane < SHARERS) shared.empty[slot].arrive_in(place.range * SHARERS + lane);
  };
  auto send_through_slot = [&](int piece) {
#if SLOTS
    Piece& slot = shared.leaving[group][piece % SLOTS];
    // With an odd number of pieces, a tile's first slot is the one that the last tile used last.
    if (leads) piece || PIECES % SLOTS == 0 ? await_stores<SLOTS - 1>() : await_stores<0>();
    sync_named(1 + group, 128);
    lay_out(slot, piece, sums, pairs);
    fence_async();
    sync_named(1 + group, 128);
    if (leads) write_out<Operator::ADDS>(out, slot, piece, finished, group), commit_stores();
#endif
  };

  for (unsigned number = blockIdx.x / CLUSTER;; tile = tiling[number]) {
    Margins<Operator> margins;
    if (op.has_margins()) margins.read(op, sizes, tile, group);
    if constexpr (!Operator::RUNS_ON) {
#pragma unroll
      for (int i = 0; i < PARTS * COLS / 2; ++i) sums[i / (COLS / 2)][i % (COLS / 2)] = 0;
    }
    unsigned before = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, cursor.advance()) {
      shared.full[cursor.slot].wait(cursor.lap);
      op.multiply(shared.ring[cursor.slot], group, sums, step == 0, [&] { release(cursor.slot); });
      if constexpr (Operator::RUNS_ON) {
        await_products<1>();
        if (step) release(before);
        before = cursor.slot;
      }
      if (DEFER && step < PIECES && finished.top >= 0) {
#pragma unroll
        for (int piece = 0; piece < PIECES; ++piece) {
          if (piece == step) send_through_slot(piece);
        }
      }
    }
    bool is_last = !SLOTS || !tiling.has(number += gridDim.x / CLUSTER);
    if constexpr (Operator::RUNS_ON) {
      await_products<0>(sums);
      release(before);
    }
    if constexpr (SPLIT > 1) {
      sync_cluster_relaxed();  // every ring is now free to be an inbox
      gather(shared, group, sums);
    }
    if (op.has_margins()) margins.apply(op, shared.columns[group], group, sums);
#pragma unroll
    for (int part = 0; DEFER && part < PARTS; ++part) {
#pragma unroll
      for (int i = 0; i < COLS / 4; ++i)
        pairs[part][i] = pair(sums[part][2 * i], sums[part][2 * i + 1]);
    }
    finished = tile;
    if (is_last) break;
#pragma unroll
    for (int piece = 0; !DEFER && piece < PIECES; ++piece) send_through_slot(piece);
  }

  // The last tile leaves through the ring, which has room for all of its pieces at once.
  if (SPLIT == 1) sync_named(1 + GROUPS, 128 * GROUPS);
  constexpr int BATCH = SPLIT > 1 ? PIECES : 1;  // a split's pieces are small, and go together
#pragma unroll
  for (int first = 0; first < PIECES; first += BATCH) {
#pragma unroll
    for (int piece = first; piece < first + BATCH; ++piece) {
      unsigned number = group * PIECES + piece;
      if (number % SPLIT == place.range) lay_out(shared.last[number / SPLIT], piece, sums, pairs);
    }
    fence_async();
    sync_named(1 + group, 128);
    for (int piece = first; leads && piece < first + BATCH; ++piece) {
      unsigned number = group * PIECES + piece;
      if (number % SPLIT != place.range) continue;
      write_out<Operator::ADDS>(out, shared.last[number / SPLIT], piece, finished, group);
    }
  }
  if (leads) commit_stores(), await_stores<0>();  // before the memory goes
}

// The whole kernel.
template <class Operator>
__device__ inline void product(const Operator& op, const CUtensorMap& out, Sizes sizes) {
  using Memory = Shared<typename Operator::Stage>;
  static_assert(sizeof(Memory) <= SHARED_BYTES);
  extern __shared__ __align__(1024) uint8_t memory[];
  // Without the shuffle, ptxas reads a slow special register for this address at every step.
  unsigned base = __shfl_sync(~0u, shared_address(memory), 0);
  Memory& shared = *static_cast<Memory*>(__cvta_shared_to_generic(base));
  int warp = warp_number();
  // Steps past k add zeros. Each range needs a step, and a deferred tile one for each piece.
  unsigned all = max(DEFER ? PIECES : SPLIT, (sizes.k - 1u) / Operator::DEPTH + 1);
  int first = all * Place().range / SPLIT, steps = all * (Place().range + 1) / SPLIT - first;
  __builtin_assume(steps > 0);  // or ptxas, for a loop that might not run, serialises the products

  if (warp == 4 * GROUPS && elect_one()) {
    op.prefetch();
    prefetch_map(out);
  }
  // A warp for each kind of barrier. Lanes would not help, since a warp makes one at a time.
  if (warp == 0 && elect_one()) {
    for (Barrier& full : shared.full) full.init(1);
  }
  if (warp == 1 && elect_one()) {
    for (Barrier& empty : shared.empty) empty.init(4 * GROUPS * SHARERS);  // each warp that reads
  }
  if (SPLIT > 1 && warp == 2 && elect_one()) shared.delivered.init(1);
  Tiling tiling(sizes);
  Tile tile = tiling[blockIdx.x / CLUSTER];
  __syncthreads();
  if (SPLIT > 1 && threadIdx.x == 0) {
    int owned = (GROUPS * PIECES + SPLIT - 1 - Place().range) / SPLIT;
    shared.delivered.arrive_and_expect(owned * (SPLIT - 1) * 64 * WIDTH * sizeof(float));
  }
  if (SHARERS > 1) sync_cluster_relaxed();

  if (warp >= 4 * GROUPS) {
    // What is left of the registers that the block began with, 8 at a time.
    constexpr int LEFT = 512 / (GROUPS + 1) / 8 * 8 * (GROUPS + 1) - GROUPS * REGISTERS;
    if constexpr (REGISTERS) shrink_registers<LEFT>();
    if (warp == 4 * GROUPS && elect_one()) produce(op, shared, tiling, tile, first, steps);
    __syncwarp();
    if (SPLIT > 1) sync_cluster_relaxed();
  } else {
    if constexpr (REGISTERS) grow_registers<REGISTERS>();
    consume(op, shared, out, sizes, tile, steps, warp / 4);
  }
}
