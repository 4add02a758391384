// Softmax, RMSNorm, LayerNorm and cross-entropy, each from one read of the row.
//
// A row is dealt out to a team of threads, which keep it in registers. The team is a few lanes of
// a warp for a short row, a block for a long one, and a cluster of blocks for a very long one.
// rows.py chooses the team, and sets these:
//
//   OPERATOR  which kernel to build
//   ELEMENT   the elements' type, and PAIR that of two together, where there is one
//   LANES     threads of a block that share a row, of THREADS in all
//   CLUSTER   blocks that share a row
//   HELD      16-byte packs that each thread keeps
//   BLOCKS    how many blocks must fit an SM; above 1, registers are scarce
//   EARLY     1 to load a norm's weights with the row, which hides their latency and costs registers
//   RAGGED    1 unless every row starts and ends on a 16-byte boundary
//   COLS      a norm's row length. Its weights fix that, and knowing it removes most masks.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define ON_GPU (__CUDA_ARCH__ >= 800 && __CUDACC_VER_MAJOR__ >= 12)  // not the CPU runner

#define SOFTMAX 1
#define RMSNORM 2
#define LAYERNORM 3
#define CROSS_ENTROPY 4

using T = ELEMENT;
constexpr int N = 16 / sizeof(T);
constexpr int TEAM = LANES * CLUSTER;
static_assert(LANES <= 32 ? CLUSTER == 1 : LANES == THREADS, "a team is within a warp, or whole blocks");

struct alignas(16) Pack {
  T at[N];
};

// Registers hold a pack as four words, or the compiler would give each element one of its own.
struct Held {
  uint4 words;

  __device__ float operator[](int e) const {
    Pack pack;
    memcpy(&pack, &words, sizeof(pack));
    return float(pack.at[e]);
  }
};

__device__ Held hold(Pack pack) {
  Held held;
  memcpy(&held.words, &pack, sizeof(pack));
  return held;
}

__device__ bool is_whole(const T* row, int col, int cols) {
  if (!RAGGED) return col < cols;
  return col >= 0 && col + N <= cols && size_t(row + col) % 16 == 0;
}

// Columns col to col + N - 1. Those outside the row are not read, and give `padding`.
__device__ Held load(const T* row, int col, int cols, float padding) {
  Pack pack;
#pragma unroll
  for (int e = 0; e < N; ++e) pack.at[e] = T(padding);
  Held held = hold(pack);
  if (is_whole(row, col, cols)) {
    held.words = *(const uint4*)(row + col);
  } else if (RAGGED && col < cols) {
#pragma unroll
    for (int e = 0; e < N; ++e) {
      if (col + e >= 0 && col + e < cols) pack.at[e] = row[col + e];
    }
    held = hold(pack);
  }
  return held;
}

__device__ void store(T* row, int col, int cols, Pack pack) {
  if (is_whole(row, col, cols)) {
    *(uint4*)(row + col) = hold(pack).words;
  } else if (RAGGED && col < cols) {
#pragma unroll
    for (int e = 0; e < N; ++e) {
      if (col + e >= 0 && col + e < cols) row[col + e] = pack.at[e];
    }
  }
}

struct Max {
  static __device__ float neutral() { return -INFINITY; }
  static __device__ float of(float a, float b) { return fmaxf(a, b); }
};
struct Sum {
  static __device__ float neutral() { return 0.0f; }
  static __device__ float of(float a, float b) { return a + b; }
};

template <class Op, int WIDTH>
__device__ float across_lanes(float value) {
#pragma unroll
  for (int m = WIDTH / 2; m > 0; m /= 2) value = Op::of(value, __shfl_xor_sync(~0u, value, m));
  return value;
}

#if CLUSTER > 1
__shared__ unsigned long long arrived[2];  // an mbarrier for each reduction, counting bytes

__device__ unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

__device__ void start_cluster() {
  if (threadIdx.x < 2) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;"
                 :
                 : "r"(shared_address(arrived + threadIdx.x))
                 : "memory");
  }
  asm volatile("barrier.cluster.arrive.relaxed;" : : : "memory");
}

// Write a warp's value to `slot` in every block, and wait for all the others. A cluster barrier
// would do, but it waits for every load in flight and empties L1, where the weights are. Nothing
// is read from another block, so a block may exit while the others still run.
template <int STEP>
__device__ void exchange(float* slot, float value) {
  if (STEP == 0) asm volatile("barrier.cluster.wait;" : : : "memory");  // their mbarriers exist
  unsigned barrier = shared_address(arrived + STEP), block = threadIdx.x % 32;
  if (threadIdx.x == 0) {  // bytes may land before this: the phase cannot end without the arrival
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :
                 : "r"(barrier), "n"(TEAM / 32 * 4)
                 : "memory");
  }
  if (block < CLUSTER) {
    asm volatile(
        "{.reg .b32 slot, barrier;"
        "mapa.shared::cluster.u32 slot, %0, %2; mapa.shared::cluster.u32 barrier, %1, %2;"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [slot], %3, [barrier];}"
        :
        : "r"(shared_address(slot)), "r"(barrier), "r"(block), "r"(__float_as_uint(value))
        : "memory");
  }
  asm volatile(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;"
      "@!done bra again;}"
      :
      : "r"(barrier)
      : "memory");
}
#endif

// Every thread gets the result over its team. STEP counts a kernel's calls from 0: each call has
// its own shared memory, so none waits for the readers of the one before.
template <class Op, int STEP>
__device__ float across_team(float value) {
  value = across_lanes<Op, LANES < 32 ? LANES : 32>(value);
#if LANES > 32
  __shared__ __align__(16) float partial[TEAM / 32];
  int lane = threadIdx.x % 32, warp = blockIdx.x % CLUSTER * (LANES / 32) + threadIdx.x / 32;
#if CLUSTER > 1
  exchange<STEP>(partial + warp, value);
#else
  if (lane == 0) partial[warp] = value;
  __syncthreads();
#endif
  if constexpr (TEAM <= 512) {  // reading every warp's value is quicker than five more shuffles
    float all[TEAM / 32];
#pragma unroll
    for (int i = 0; i < TEAM / 32; ++i) all[i] = partial[i];
#pragma unroll
    for (int step = 1; step < TEAM / 32; step *= 2) {
#pragma unroll
      for (int i = 0; i + step < TEAM / 32; i += 2 * step) all[i] = Op::of(all[i], all[i + step]);
    }
    return all[0];
  }
  value = Op::neutral();
#pragma unroll
  for (int first = 0; first < TEAM / 32; first += 32) {
    if (first + lane < TEAM / 32) value = Op::of(value, partial[first + lane]);
  }
  value = across_lanes<Op, 32>(value);
#endif
  return value;
}

// One thread's share of one row.
struct Share {
  long long row;
  bool spare;  // a team past the last row repeats that one, to take part in its warp's shuffles
  int cols;
  int first;      // the column of the first pack: in a ragged row it may be below 0, to align it
  unsigned zero;  // a 0 that the compiler cannot see through
  Held held[HELD];

  __device__ Share(const T* x, long long stride, long long rows, int width, float padding) {
#if CLUSTER > 1
    start_cluster();
#endif
    row = (long long)(blockIdx.x / CLUSTER) * (THREADS / LANES) + threadIdx.x / LANES;
    spare = LANES < THREADS && row >= rows;
    if (spare) row = rows - 1;
    cols = width, zero = size_t(rows) >> 63;
    x += row * stride;
    first = (blockIdx.x % CLUSTER * HELD * LANES + threadIdx.x % LANES) * N;
    if (RAGGED) first -= size_t(x) % 16 / sizeof(T);
#pragma unroll
    for (int j = 0; j < HELD; ++j) held[j] = load(x, col(j), cols, padding);
  }

  __device__ int col(int j) const { return first + j * LANES * N; }

  __device__ void write(T* out, int j, Pack pack) const {
    if (!spare) store(out + row * cols, col(j), cols, pack);
  }

  // Combine term(element) over the row. With `masked`, the padding adds nothing to a sum.
  template <class Op, int STEP, class Term>
  __device__ float reduce(Term term, bool masked = false) {
    float result = Op::neutral();
#pragma unroll
    for (int j = 0; j < HELD; ++j) {
      float part = Op::neutral();
#pragma unroll
      for (int e = 0; e < N; ++e) {
        bool outside = masked && RAGGED && unsigned(col(j) + e) >= unsigned(cols);
        float value = term(held[j][e]);
        if (!outside) part = e ? Op::of(part, value) : value;
      }
      if (!masked || RAGGED || col(j) < cols) result = Op::of(result, part);
      // The compiler would keep the floats for the next pass, in twice the registers, and fewer
      // blocks would fit an SM. Adding `zero` makes it convert again.
      if (BLOCKS > 1 && HELD > 2 && N > 4) {
        uint4& words = held[j].words;
        words = {words.x + zero, words.y + zero, words.z + zero, words.w + zero};
      }
    }
    return across_team<Op, STEP>(result);
  }

  __device__ float maximum() {
#if ON_GPU && defined(PAIR)  // two 16-bit elements to an instruction, with no conversion
    PAIR top, pairs[4];
    memcpy(&top, &held[0].words, sizeof(top));
#pragma unroll
    for (int j = 0; j < HELD; ++j) {
      memcpy(pairs, &held[j].words, sizeof(pairs));
      top = __hmax2(top, __hmax2(__hmax2(pairs[0], pairs[1]), __hmax2(pairs[2], pairs[3])));
    }
    return across_team<Max, 0>(fmaxf(float(top.x), float(top.y)));
#else
    return reduce<Max, 0>([](float v) { return v; });
#endif
  }
};

// e^x without __expf's care for subnormal results, which a sum of at least 1 cannot see.
__device__ float fast_exp(float x) {
#if ON_GPU
  x *= float(M_LOG2E);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return expf(x);
#endif
}

#if CLUSTER > 1
#define KERNEL __global__ void __cluster_dims__(CLUSTER) __launch_bounds__(THREADS, BLOCKS)
#else
#define KERNEL __global__ void __launch_bounds__(THREADS, BLOCKS)
#endif

#if OPERATOR == SOFTMAX
KERNEL softmax(const T* __restrict__ x, long long stride, long long rows, int cols,
               T* __restrict__ out) {
  Share share(x, stride, rows, cols, -INFINITY);
  float top = share.maximum();
  float sum = share.reduce<Sum, 1>([&](float v) { return fast_exp(v - top); });
  float scale = __fdividef(1.0f, sum);
#pragma unroll
  for (int j = 0; j < HELD; ++j) {
    Pack result;
#pragma unroll
    for (int e = 0; e < N; ++e) result.at[e] = T(fast_exp(share.held[j][e] - top) * scale);
    share.write(out, j, result);
  }
}
#elif OPERATOR == RMSNORM
KERNEL rmsnorm(const T* __restrict__ x, long long stride, long long rows, int cols,
               T* __restrict__ out, const T* __restrict__ weight, float eps) {
  cols = COLS;
  Share share(x, stride, rows, cols, 0.0f);
  Held weights[HELD];
#pragma unroll
  for (int j = 0; j < HELD; ++j) {
    if (EARLY) weights[j] = load(weight, share.col(j), cols, 0.0f);
  }
  float squares = share.reduce<Sum, 0>([](float v) { return v * v; });
  float scale = rsqrtf(__fdividef(squares, cols) + eps);
#pragma unroll
  for (int j = 0; j < HELD; ++j) {
    if (!EARLY) weights[j] = load(weight, share.col(j), cols, 0.0f);
    Pack result;
#pragma unroll
    for (int e = 0; e < N; ++e) result.at[e] = T(share.held[j][e] * scale * weights[j][e]);
    share.write(out, j, result);
  }
}
#elif OPERATOR == LAYERNORM
KERNEL layernorm(const T* __restrict__ x, long long stride, long long rows, int cols,
                 T* __restrict__ out, const T* __restrict__ weight, const T* __restrict__ bias,
                 float eps) {
  cols = COLS;
  Share share(x, stride, rows, cols, 0.0f);
  Held weights[HELD], biases[HELD];
  auto load_parameters = [&](int j) {
    weights[j] = load(weight, share.col(j), cols, 0.0f);
    biases[j] = load(bias, share.col(j), cols, 0.0f);
  };
#pragma unroll
  for (int j = 0; j < HELD; ++j) {
    if (EARLY) load_parameters(j);
  }
  float sum = share.reduce<Sum, 0>([](float v) { return v; }), each = __fdividef(1.0f, cols);
  // One step of Newton's method, in place of a division: a constant row needs its exact mean.
  float mean = fmaf(fmaf(-sum * each, cols, sum), each, sum * each);
  float squares = share.reduce<Sum, 1>([&](float v) { return (v - mean) * (v - mean); }, true);
  float scale = rsqrtf(squares * each + eps);
#pragma unroll
  for (int j = 0; j < HELD; ++j) {
    if (!EARLY) load_parameters(j);
    Pack result;
#pragma unroll
    for (int e = 0; e < N; ++e) {
      result.at[e] = T((share.held[j][e] - mean) * scale * weights[j][e] + biases[j][e]);
    }
    share.write(out, j, result);
  }
}
#elif OPERATOR == CROSS_ENTROPY
KERNEL cross_entropy(const T* __restrict__ x, long long stride, long long rows, int cols,
                     float* __restrict__ loss, const long long* __restrict__ targets) {
  Share share(x, stride, rows, cols, -INFINITY);
  bool leads = !share.spare && threadIdx.x % LANES == 0 && blockIdx.x % CLUSTER == 0;
  long long target = leads ? targets[share.row] : -1;
  // A target that is no class gives NaN. Raising an error would make the host wait for the GPU.
  T chosen = T(NAN);
  if (target >= 0 && target < cols) chosen = x[share.row * stride + target];
  float top = share.maximum();
  float sum = share.reduce<Sum, 1>([&](float v) { return fast_exp(v - top); });
  if (leads) loss[share.row] = target == -100 ? 0.0f : top - float(chosen) + logf(sum);
}
#endif
