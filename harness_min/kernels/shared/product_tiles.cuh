// The tiles, the cluster and the shared memory of product.cuh. product.py's Plan defines these:
//
//   GROUPS, PARTS     the warpgroups that multiply, and the parts of 64 rows that each has
//   COLS              the tile's other side, which is wgmma's N
//   SWAP              rows (operand a) are features and columns (b) are tokens, not the reverse
//   SHARE_A, SHARE_B  the blocks of a cluster that one fetch of that operand serves
//   SPLIT             the blocks of a cluster that each sum a range of k, for the same tile
//   STAGES, BOXES     the ring's length, and the boxes of 128 bytes along k in each stage
//   WIDTH             results leave in pieces of 64 rows by this many columns
//   SLOTS             pieces on their way out of a warpgroup. With 0, a block has only one tile.
//   DEFER             results wait in registers, and leave while the next tile's products run
//   REGISTERS         what a warpgroup that multiplies grows to, or 0 if it has enough
//   RESIDENT          the blocks on one SM
#pragma once
#include "hopper.cuh"

constexpr int ROWS = 64 * PARTS * GROUPS, SHARERS = SHARE_A * SHARE_B, CLUSTER = SHARERS * SPLIT;
constexpr int THREADS = 128 * GROUPS + (REGISTERS ? 128 : 32);
constexpr int ACROSS = (COLS + WIDTH - 1) / WIDTH, PIECES = PARTS * ACROSS;  // of a warpgroup
static_assert(SPLIT == 1 || (SLOTS == 0 && COLS % WIDTH == 0));
static_assert(WIDTH <= COLS && (SWAP || WIDTH == 64));

#if SHARE_A * SHARE_B * SPLIT > 1
#define PRODUCT_KERNEL \
  __global__ void __cluster_dims__(CLUSTER) __launch_bounds__(THREADS, RESIDENT)
#else
#define PRODUCT_KERNEL __global__ void __launch_bounds__(THREADS, RESIDENT)
#endif

using Sums = float[PARTS][COLS / 2];
using Pairs = unsigned[PARTS][COLS / 4];

struct Sizes {
  int tokens, features, k;
  int band;  // tiles are numbered down bands of this many, so that those in progress share L2
};

// This block's place in its cluster. Blocks side by side share a, and those above each other b.
struct Place {
  unsigned rank = blockIdx.x % CLUSTER;
  unsigned y = rank % SHARE_B, x = rank / SHARE_B % SHARE_A, range = rank / SHARERS;

  __device__ uint16_t sharing_a() const {
    unsigned blocks = 0;
    for (int i = 0; i < SHARE_A; ++i) blocks |= 1 << i * SHARE_B;
    return blocks << (range * SHARERS + y);
  }
  __device__ uint16_t sharing_b() const { return ((1 << SHARE_B) - 1) << (rank - y); }
};

struct Tile {
  int top, left;  // its first row of a, and of b
};

// The tiles of whole clusters, in the order in which they are taken.
struct Tiling {
  static constexpr int TOKENS = SWAP ? COLS * SHARE_A : ROWS * SHARE_B;
  static constexpr int FEATURES = SWAP ? ROWS * SHARE_B : COLS * SHARE_A;
  unsigned down, across, band;

  __device__ Tiling(Sizes sizes)
      : down((sizes.tokens - 1u) / TOKENS + 1),
        across((sizes.features - 1u) / FEATURES + 1),
        band(sizes.band) {}
  __device__ bool has(unsigned number) const { return number < down * across; }
  __device__ Tile operator[](unsigned number) const {
    // Blocks with one tile each are for few tokens, where the time of a division shows.
    unsigned first = SLOTS ? number / (band * across) * band : 0, within = number - first * across;
    unsigned height = SLOTS ? min(band, down - first) : down;  // the last band may be lower
    int token = (first + within % height) * TOKENS, feature = within / height * FEATURES;
    Place place;
    return {(SWAP ? feature : token) + int(place.y) * ROWS,
            (SWAP ? token : feature) + int(place.x) * COLS};
  }
};

struct Cursor {
  unsigned slot = 0, lap = 0;
  __device__ void advance() {
    if (++slot == STAGES) slot = 0, lap ^= 1;
  }
};

struct alignas(1024) Piece {
  bf16 values[WIDTH][64];  // tokens by features, swizzled
};

template <class Stage>
struct Shared {
  static constexpr int OWNED = (GROUPS * PIECES + SPLIT - 1) / SPLIT;  // pieces, at most
  union {
    struct {
      Stage ring[STAGES];
    };
    struct {  // after the block's last step
      Piece last[OWNED];
      float4 inbox[SPLIT > 1 ? OWNED * (SPLIT - 1) * WIDTH / 8 : 1][128];
    };
  };
#if SLOTS
  Piece leaving[GROUPS][SLOTS];
#endif
  alignas(8) unsigned columns[GROUPS][COLS];
  Barrier full[STAGES], empty[STAGES], delivered;
};
