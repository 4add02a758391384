// What becomes of a tile's sums in product.cuh: they are gathered, scaled, rounded and written.
#pragma once
#include "product_tiles.cuh"

// The first column of a piece. The last piece may overlap the one before, and repeats its values.
__device__ constexpr int first_column(int piece) {
  return piece % ACROSS * WIDTH < COLS - WIDTH ? piece % ACROSS * WIDTH : COLS - WIDTH;
}

// A warpgroup lays out one piece of its results in bf16.
__device__ inline void lay_out(Piece& slot, int piece, const Sums& sums, const Pairs& pairs) {
  int lane = threadIdx.x % 32, eighth = threadIdx.x % 128 / 32 * 2 + lane / 8 % 2;
  auto rounded = [&](int i) {
    int part = piece / ACROSS, at = first_column(piece) / 4 + i;
    return DEFER ? pairs[part][at] : pair(sums[part][2 * at], sums[part][2 * at + 1]);
  };
#pragma unroll
  for (int i = 0; i < WIDTH / 8; i += 2) {
    int next = i + 1 < WIDTH / 8 ? i + 1 : i, eight = lane < 16 ? i : next;  // eights of columns
    unsigned four[4] = {rounded(2 * i), rounded(2 * i + 1), rounded(2 * next),
                        rounded(2 * next + 1)};
    int row = 8 * (SWAP ? eight : eighth) + lane % 8, chunk = SWAP ? eighth : eight;
    store_matrices<SWAP>(&slot.values[row][8 * (chunk ^ lane % 8)], four);
  }
}

// One thread has TMA write that piece, or add it to what the output holds.
template <bool ADDS>
__device__ inline void write_out(const CUtensorMap& out, const Piece& slot, int piece, Tile tile,
                                 int group) {
  static_assert(!ADDS || COLS % WIDTH == 0, "pieces that overlap would be added twice");
  int top = tile.top + 64 * (PARTS * group + piece / ACROSS);
  int left = tile.left + first_column(piece);
  if constexpr (ADDS) {
    add_box(out, &slot, SWAP ? left : top, SWAP ? top : left);
  } else {
    store_box(out, &slot, SWAP ? left : top, SWAP ? top : left);
  }
}

// Each piece of a split tile has one owner, to which the other blocks send their sums, thread to
// thread. It adds them in a fixed order, so results repeat.
template <class Stage>
__device__ inline void gather(Shared<Stage>& shared, int group, Sums& sums) {
  constexpr int EIGHTS = WIDTH / 8;
  Place place;
  int thread = threadIdx.x % 128;
#pragma unroll
  for (int piece = 0; piece < PIECES; ++piece) {
    unsigned number = group * PIECES + piece, owner = number % SPLIT;
    if (owner == place.range) continue;
    int box = number / SPLIT * (SPLIT - 1) + (place.range - owner - 1 + SPLIT) % SPLIT;
#pragma unroll
    for (int i = 0; i < EIGHTS; ++i) {
      const float* x = sums[piece / ACROSS] + first_column(piece) / 2 + 4 * i;
      send_to(owner * SHARERS + place.rank % SHARERS, &shared.inbox[box * EIGHTS + i][thread],
              {x[0], x[1], x[2], x[3]}, shared.delivered);
    }
  }
  shared.delivered.wait(0);
#pragma unroll
  for (int piece = 0; piece < PIECES; ++piece) {
    unsigned number = group * PIECES + piece;
    if (number % SPLIT != place.range) continue;
#pragma unroll
    for (int i = 0; i < (SPLIT - 1) * EIGHTS; ++i) {
      float* x = sums[piece / ACROSS] + first_column(piece) / 2 + 4 * (i % EIGHTS);
      float4 theirs = shared.inbox[number / SPLIT * (SPLIT - 1) * EIGHTS + i][thread];
      x[0] += theirs.x, x[1] += theirs.y, x[2] += theirs.z, x[3] += theirs.w;
    }
  }
}

// The values, such as a bias or scales, that an operator applies to each row and column of a tile.
// They are read before the tile's products and stay raw bits until after, so nothing stalls.
template <class Operator>
struct Margins {
  static constexpr bool HAS_COLUMNS = SWAP ? Operator::BY_TOKEN : Operator::BY_FEATURE;
  unsigned rows[PARTS][2], columns[(COLS + 127) / 128];

  __device__ void read(const Operator& op, Sizes sizes, Tile tile, int group) {
    auto value = [&](bool is_token, int i) {
      return is_token ? op.of_token(min(i, sizes.tokens - 1))
                      : op.of_feature(min(i, sizes.features - 1));
    };
    int thread = threadIdx.x % 128;
    int row = tile.top + 64 * PARTS * group + thread / 32 * 16 + thread % 32 / 4;
#pragma unroll
    for (int i = 0; i < 2 * PARTS; ++i)
      rows[i / 2][i % 2] = value(!SWAP, row + i / 2 * 64 + i % 2 * 8);
#pragma unroll
    for (int i = 0; i < COLS; i += 128) columns[i / 128] = value(SWAP, tile.left + i + thread);
  }

  __device__ void apply(const Operator& op, unsigned (&staged)[COLS], int group, Sums& sums) {
    pin(rows);
    if constexpr (HAS_COLUMNS) {
      pin(columns);
#pragma unroll
      for (int i = 0; i < COLS; i += 128) {
        if (i + threadIdx.x % 128 < COLS) staged[i + threadIdx.x % 128] = columns[i / 128];
      }
      sync_named(1 + group, 128);
    }
#pragma unroll
    for (int i = 0; i < COLS / 2; i += 4) {
      uint2 two = {};
      if constexpr (HAS_COLUMNS)
        two = *reinterpret_cast<uint2*>(&staged[2 * i + threadIdx.x % 4 * 2]);
#pragma unroll
      for (int j = 0; j < 4 * PARTS; ++j) {
        unsigned row = rows[j / 4][j / 2 % 2], column = j % 2 ? two.y : two.x;
        float& sum = sums[j / 4][i + j % 4];
        sum = op.finish(sum, SWAP ? column : row, SWAP ? row : column);
      }
    }
  }
};
