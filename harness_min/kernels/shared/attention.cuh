// What attention's forward and backward kernels share: tiles, the queue of jobs, and the ways in
// and out of a warp's registers. ELEMENT is bf16 or half, and HEAD the head size rounded up to 64.
#pragma once
#include "hopper.cuh"

using T = ELEMENT;
constexpr int BOXES = HEAD / 64;

// Some tokens of one head. A box's rows are 128 bytes, swizzled by TMA as wgmma expects.
template <int ROWS>
struct alignas(1024) Tile {
  T boxes[BOXES][ROWS][64];

  // What lies outside the tensor, in tokens or in features, arrives as zeros.
  __device__ void load(const CUtensorMap& map, Barrier& done, int item, int head, int row) {
#pragma unroll
    for (int i = 0; i < BOXES; ++i) load_box(boxes[i], map, done, item, head, row, 64 * i);
  }
  // Descriptors for step i of a product that sums over features, and of one that sums over tokens.
  __device__ uint64_t features(int i, int row = 0) const {
    return describe(boxes[0][row]) + (i / 4 * sizeof(boxes[0]) + i % 4 * 32) / 16;
  }
  __device__ uint64_t tokens(int i, int box = 0) const {
    return describe(boxes[box], sizeof(boxes[0])) + i * 16 * 128 / 16;
  }
};

// Bring a tile as far as L2, while its place in shared memory is still in use.
__device__ inline void prefetch_tile(const CUtensorMap& map, int item, int head, int row) {
#pragma unroll
  for (int i = 0; i < BOXES; ++i) {
    asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];"
                 :
                 : "l"(&map), "r"(64 * i), "r"(row), "r"(head), "r"(item)
                 : "memory");
  }
}

// The barriers of some slots that one thread fills in turn, and others read.
template <int COUNT>
struct Ring {
  Barrier full[COUNT], empty[COUNT];

  __device__ void init(int writers, int readers) {
    for (int i = 0; i < COUNT; ++i) full[i].init(writers), empty[i].init(readers);
  }
  // Wait until this turn's slot is free, and return the barrier that says when it is full again.
  __device__ Barrier& claim(unsigned turn) {
    empty[turn % COUNT].wait(turn / COUNT - 1);
    return full[turn % COUNT];
  }
  __device__ void wait(unsigned turn) { full[turn % COUNT].wait(turn / COUNT); }
  // One lane speaks for its warp.
  __device__ void release(unsigned turn) {
    if (threadIdx.x % 32 == 0) empty[turn % COUNT].arrive();
  }
};

// A tile of one head's tokens, from `row` on, which meets `steps` tiles of the other kind.
struct Job {
  int item, head, row, steps;
};

// Blocks stay, and take jobs in this order: `band` heads at a time, whose tensors stay in L2, and
// in a band the longest jobs first. The last band has `tail` heads, so that short jobs fill the end.
struct Queue {
  int batch, heads, tiles, band, tail;

  __device__ int size() const { return batch * heads * tiles; }
  // Each job that ends takes one number, so the last of them leaves the counter at zero again.
  __device__ int take(unsigned* taken) const { return gridDim.x + atomicInc(taken, size() - 1); }
  // Returns the item, the head, and the job's rank in that head: 0 for the longest.
  __device__ int3 operator[](int number) const {
    int early = batch * heads - tail, first = early, width = tail;
    if (number < early * tiles) {
      first = number / (band * tiles) * band;
      width = min(band, early - first);
    }
    int within = number - first * tiles, head = first + within % width;
    return {head / heads, head % heads, within / width};
  }
};

// The strides of a tensor of (batch, heads, length, head size), and its last two sizes.
struct Layout {
  int64_t item, head, row;
  int length, head_size;
  __device__ int64_t offset(int i, int h, int r) const { return i * item + h * head + r * row; }
};

// Where a lane points ldmatrix or stmatrix, for 16 columns from `col` of 16 swizzled rows.
__device__ inline T* matrix_row(T (*rows)[64], int col) {
  int lane = threadIdx.x % 32;
  return &rows[lane % 16][(col + lane / 16 * 8) ^ (lane % 8 * 8)];
}

// Sums, rounded in pairs, are laid out just as the next product wants its `a`.
template <int COUNT>
__device__ inline void round_pairs(unsigned (&pairs)[COUNT / 2], const float (&x)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT / 2; ++i) pairs[i] = pair<T>(x[2 * i], x[2 * i + 1]);
}

// Write a warp's 16 rows of sums, each times its factor, straight from registers. A lane has two
// neighbouring columns in eight. It trades with the next lane for four, so a store fills a sector.
template <int COUNT>
__device__ inline void store_rows(T* to, const Layout& layout, int item, int head, int row, int col,
                                  const float (&x)[COUNT], float upper, float lower) {
  int lane = threadIdx.x % 32;
  bool odd = lane % 2;
  row += lane / 4, col += odd * 8 + lane % 4 / 2 * 4;
#pragma unroll
  for (int r = 0; r < 2; ++r, row += 8) {
    T* start = to + layout.offset(item, head, row) + col;
    float factor = r ? lower : upper;
    int room = unsigned(row) < layout.length ? layout.head_size - col : 0;
#pragma unroll
    for (int i = 0; i < COUNT / 8; ++i) {
      const float* four = x + 8 * i + 2 * r;
      unsigned left = pair<T>(four[0] * factor, four[1] * factor);
      unsigned right = pair<T>(four[4] * factor, four[5] * factor);
      unsigned theirs = __shfl_xor_sync(~0u, odd ? left : right, 1);
      uint2 columns = {odd ? theirs : left, odd ? right : theirs};
      if (16 * i < room) *reinterpret_cast<uint2*>(start + 16 * i) = columns;
    }
  }
}
