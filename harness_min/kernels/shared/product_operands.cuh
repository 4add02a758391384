// How product.cuh's operators fetch a matrix, and the operator for two plain ones.
#pragma once
#include "product.cuh"

// An operand, of which a tile has COUNT rows. TMA takes far longer to fill a row with zeros than to
// fetch one, so the last tile has a map of its own, with a lower box. The rest of its stage keeps
// stale values, and those reach only results that lie beyond the output.
template <int COUNT, bool TRANSPOSED = false>
struct Operand {
  const CUtensorMap &whole, &last;
  int rows;

  __device__ void prefetch() const {
    prefetch_map(whole);
    if (!TRANSPOSED && rows % COUNT) prefetch_map(last);
  }
  __device__ int bytes(int first) const {
    return 128 * (TRANSPOSED ? COUNT : max(0, min(COUNT, rows - first)));
  }
  // Fetch one box along k, for each of `blocks` if the operand is shared.
  template <bool SHARED = false>
  __device__ void fetch(uint8_t (*to)[128], Barrier& full, int first, int depth,
                        uint16_t blocks = 0) const {
    if (!bytes(first)) return;
    const CUtensorMap& map = bytes(first) == 128 * COUNT ? whole : last;
#pragma unroll
    for (int i = 0; i < (TRANSPOSED ? COUNT : 1); i += 64) {  // a transposed box is 64 by 64
      int row = TRANSPOSED ? depth : first, col = TRANSPOSED ? first + i : depth;
      if constexpr (SHARED) {
        multicast_box(to + i, map, full, blocks, row, col);
      } else {
        load_box(to + i, map, full, row, col);
      }
    }
  }
};

// A kernel's parameters for one Operand, as product.py's `operand` makes them.
#define OPERAND(name) \
  const __grid_constant__ CUtensorMap name, const __grid_constant__ CUtensorMap name##_last

// Two operands of type T, which wgmma reads straight from shared memory. With PROMOTE, the tensor
// cores sum only one box at a time, and the CUDA cores add up those sums.
template <class T, bool PROMOTE = false, bool TRANSPOSE_A = false, bool TRANSPOSE_B = false>
struct Dense : Plain {
  static constexpr int SPAN = 128 / sizeof(T), DEPTH = BOXES * SPAN;  // the k of a box, and a step
  static constexpr bool RUNS_ON = !PROMOTE;  // `multiply` returns with its products in flight
  struct alignas(1024) Stage {
    uint8_t a[BOXES][ROWS][128], b[BOXES][COLS][128];
  };
  Operand<ROWS, TRANSPOSE_A> a;
  Operand<COLS, TRANSPOSE_B> b;

  __device__ Dense(const CUtensorMap& a, const CUtensorMap& a_last, const CUtensorMap& b,
                   const CUtensorMap& b_last, Sizes sizes)
      : a{a, a_last, SWAP ? sizes.features : sizes.tokens},
        b{b, b_last, SWAP ? sizes.tokens : sizes.features} {}

  __device__ void prefetch() const { a.prefetch(), b.prefetch(); }

  // Blocks that share an operand take turns to fetch it for all.
  __device__ void fetch(Stage& stage, Barrier& full, Tile tile, unsigned step) const {
    Place place;
    full.arrive_and_expect(BOXES * (a.bytes(tile.top) + b.bytes(tile.left)));
#pragma unroll
    for (int box = 0; box < BOXES; ++box) {
      int depth = step * DEPTH + box * SPAN;
      if (step % SHARE_A == place.x) {
        a.template fetch<(SHARE_A > 1)>(stage.a[box], full, tile.top, depth, place.sharing_a());
      }
      if (step % SHARE_B == place.y) {
        b.template fetch<(SHARE_B > 1)>(stage.b[box], full, tile.left, depth, place.sharing_b());
      }
    }
  }

  // Start the product of quarter `i` of a box, for the 64 rows from `row`.
  __device__ static void start(float (&sum)[COLS / 2], const Stage& stage, int box, int row, int i,
                               bool add) {
    // In units of 16 bytes, a quarter on is 32 bytes along a row, or 16 rows of a transposed box.
    uint64_t a = describe(&stage, 64 * 128) + (box * ROWS + row) * 8 + i * (TRANSPOSE_A ? 128 : 2);
    uint64_t b =
        describe(&stage, 64 * 128) + (BOXES * ROWS + box * COLS) * 8 + i * (TRANSPOSE_B ? 128 : 2);
    wgmma<T, TRANSPOSE_B, TRANSPOSE_A>(sum, a, b, add);
  }

  template <class Release>
  __device__ void multiply(const Stage& stage, int group, Sums& sums, bool first,
                           Release release) const {
    if constexpr (PROMOTE) {
#pragma unroll
      for (int turn = 0; turn < BOXES * PARTS; ++turn) {
        float fresh[COLS / 2];
        begin_products(fresh);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          start(fresh, stage, turn / PARTS, 64 * (PARTS * group + turn % PARTS), i, i > 0);
        }
        commit_products();
        await_products<0>(fresh);
        if (turn == BOXES * PARTS - 1) release();
#pragma unroll
        for (int i = 0; i < COLS / 2; ++i) sums[turn % PARTS][i] += fresh[i];
        pin(sums[turn % PARTS]);  // so that the next turn can have the same registers
      }
    } else {
      begin_products();
#pragma unroll
      for (int i = 0; i < 4 * BOXES; ++i) {
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
          start(sums[part], stage, i / 4, 64 * (PARTS * group + part), i % 4, i || !first);
        }
      }
      commit_products();
    }
  }
};
