"""A step's softmax runs while the step before's weights are multiplied by their values."""

import torch

from harness_min import Unsupported, cuda

if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
    raise Unsupported("wgmma exists on compute capability 9.0 alone.")

STAGES = 2  # tiles of keys in flight
BAND = 8  # heads in progress at a time, whose keys and values stay in L2
SOURCE = """
#include <cuda_bf16.h>
using bf16 = __nv_bfloat16;

constexpr int TILE = 128, THREADS = 384;  // a tile is 128 tokens by 128 features

// A box's rows are 128 bytes, swizzled by TMA in the way that wgmma undoes.
struct alignas(1024) Tile {
  bf16 boxes[2][TILE][64];
};

// A tile of one head's tokens, from `row` on. For queries, `steps` tiles of keys go with it.
struct Job {
  int item, head, row, steps;
};

__device__ unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

// A phase ends when enough threads have arrived and all the expected bytes are in. Then the next
// phase begins, so a waiter names the one it means by its parity.
struct Barrier {
  uint64_t state;
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(arrivals)
                 : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" : : : "memory");
  }
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];"
                 :
                 : "r"(shared_address(this))
                 : "memory");
  }
  __device__ void wait(unsigned phase) {
    for (unsigned ended = 0; !ended;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          "selp.b32 %0, 1, 0, p;}"
          : "=r"(ended)
          : "r"(shared_address(this)), "r"(phase % 2)
          : "memory");
    }
  }
};

// Tiles on their way from the thread that fetches to the eight warps that multiply.
template <int SLOTS>
struct Ring {
  Tile tiles[SLOTS];
  Barrier full[SLOTS], empty[SLOTS];
  __device__ void init() {
    for (int i = 0; i < SLOTS; ++i) full[i].init(1), empty[i].init(8);
  }
  // What lies beyond the tensor, in tokens or in features, arrives as zeros.
  __device__ void fetch(unsigned turn, const CUtensorMap& map, Job job) {
    unsigned slot = turn % SLOTS;
    empty[slot].wait(turn / SLOTS - 1);  // phase -1 has always ended
    full[slot].arrive_and_expect(sizeof(Tile));
    for (int i = 0; i < 2; ++i) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[%0], [%1, {%2, %3, %4, %5}], [%6];"
          :
          : "r"(shared_address(tiles[slot].boxes[i])), "l"(&map), "r"(64 * i), "r"(job.row),
            "r"(job.head), "r"(job.item), "r"(shared_address(&full[slot]))
          : "memory");
    }
  }
  __device__ void wait(unsigned turn) { full[turn % SLOTS].wait(turn / SLOTS); }
  __device__ void release(unsigned turn) {
    if (threadIdx.x % 32 == 0) empty[turn % SLOTS].arrive();
  }
  __device__ const Tile& operator[](unsigned turn) { return tiles[turn % SLOTS]; }
};

struct Shared {
  Ring<1> q;
  Ring<STAGES> k;
  Ring<2> v;
  bf16 boxes[8][2][16][64];  // each warp's results, on their way out
};

#define FOUR(i) "+f"(sum[i]), "+f"(sum[i + 1]), "+f"(sum[i + 2]), "+f"(sum[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define SIXTY_FOUR SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)

// A warpgroup starts a product of its 64 rows of `a`, in registers, and goes on at once:
// sum = a * tile^T for keys, and sum += a * tile for values.
template <bool VALUES>
__device__ void multiply(float (&sum)[64], const unsigned (&a)[32], const Tile& tile) {
  // In units of 16 bytes: where the tile starts, how far the next box is, and the next eight rows.
  uint64_t address = (shared_address(&tile) & 0x3FFFF) / 16, box = TILE * 128 / 16, rows = 64;
  uint64_t b = address | box << 16 | rows << 32 | 1ull << 62;  // with the 128-byte swizzle
  asm volatile("wgmma.fence.sync.aligned;" : SIXTY_FOUR : : "memory");
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    uint64_t offset = VALUES ? i * 16 * 128 / 16 : i / 4 * box + i % 4 * 32 / 16;
    asm volatile(
        "{.reg .pred add; setp.ne.b32 add, %69, 0;"
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
        "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
        "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
        "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
        "{%64, %65, %66, %67}, %68, add, 1, 1, %70;}"
        : SIXTY_FOUR
        : "r"(a[4 * i]), "r"(a[4 * i + 1]), "r"(a[4 * i + 2]), "r"(a[4 * i + 3]), "l"(b + offset),
          "r"(int(VALUES || i)), "n"(int(VALUES)));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

// Wait for all products but the latest PENDING. Naming the sums keeps any use of them after it.
template <int PENDING>
__device__ void await_products(float (&sum)[64]) {
  asm volatile("wgmma.wait_group.sync.aligned %64;" : SIXTY_FOUR : "n"(PENDING) : "memory");
}

// Where a lane points ldmatrix or stmatrix, for 16 columns from `col` of 16 swizzled rows.
__device__ unsigned matrix_address(const bf16 (*rows)[64], int col) {
  int lane = threadIdx.x % 32;
  return shared_address(&rows[lane % 16][(col + lane / 16 * 8) ^ (lane % 8 * 8)]);
}

__device__ void read_queries(unsigned (&a)[32], const Tile& tile, int warp) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[4 * i]), "=r"(a[4 * i + 1]), "=r"(a[4 * i + 2]), "=r"(a[4 * i + 3])
                 : "r"(matrix_address(tile.boxes[i / 4] + 16 * warp, i % 4 * 16))
                 : "memory");
  }
}

// Of a thread's 64 sums, number i is in the warp's row lane / 4 + 8 * (i / 2 % 2), and in column
// 8 * (i / 4) + 2 * (lane % 4) + i % 2. In pairs, that is just how the next product wants its `a`.
__device__ void round_pairs(unsigned (&pairs)[32], const float (&x)[64]) {
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;"
                 : "=r"(pairs[i])
                 : "f"(x[2 * i + 1]), "f"(x[2 * i]));
  }
}

__device__ void scale_rows(float (&x)[64], const float (&by)[2]) {
#pragma unroll
  for (int i = 0; i < 64; ++i) x[i] *= by[i / 2 % 2];
}

// Only a job's first tile of keys needs this, since it walks from the last key to the first.
__device__ void mask(float (&scores)[64], Job job, int length, bool causal) {
  int lane = threadIdx.x % 32, row = threadIdx.x / 32 * 16 + lane / 4;
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    int last = causal ? row + i / 2 % 2 * 8 : length - 1 - (job.steps - 1) * TILE;
    if (i / 4 * 8 + i % 2 > last - lane % 4 * 2) scores[i] = -INFINITY;
  }
}

__device__ float power_of_2(float x) {
  asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The online softmax of a thread's two rows. Four lanes share a row, and each has its own total.
struct Softmax {
  float peak[2] = {-INFINITY, -INFINITY}, total[2] = {0, 0}, shrink[2] = {0, 0};

  __device__ void weigh(float (&scores)[64], float scale) {
    float top[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int i = 0; i < 64; ++i) top[i / 2 % 2] = fmaxf(top[i / 2 % 2], scores[i]);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      top[r] = fmaxf(top[r], __shfl_xor_sync(~0u, top[r], 1));
      top[r] = fmaxf(top[r], __shfl_xor_sync(~0u, top[r], 2)) * scale;
      top[r] = fmaxf(top[r], peak[r]);
      shrink[r] = power_of_2(peak[r] - top[r]);
      peak[r] = top[r];
      total[r] *= shrink[r];
    }
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      scores[i] = power_of_2(scores[i] * scale - peak[i / 2 % 2]);
      total[i / 2 % 2] += scores[i];
    }
    // Never true. Without it, ptxas puts the exponentials after the wait for the next product.
    if (total[0] + total[1] < 0) __nanosleep(1);
  }
};

// Divide a warp's 16 rows by their totals, lay them out, and leave TMA to write them.
__device__ void store(const CUtensorMap& map, Job job, int warp, bf16 (&boxes)[2][16][64],
                      float (&out)[64], Softmax softmax) {
  for (float& total : softmax.total) {
    total += __shfl_xor_sync(~0u, total, 1);
    total = __fdividef(1, total + __shfl_xor_sync(~0u, total, 2));
  }
  scale_rows(out, softmax.total);
  unsigned pairs[32];
  round_pairs(pairs, out);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(matrix_address(boxes[i / 4], i % 4 * 16)), "r"(pairs[4 * i]),
                   "r"(pairs[4 * i + 1]), "r"(pairs[4 * i + 2]), "r"(pairs[4 * i + 3])
                 : "memory");
  }
  asm volatile("fence.proxy.async.shared::cta;" : : : "memory");  // or TMA may not see them
  __syncwarp();
  for (int i = 0; i < 2 && threadIdx.x % 32 == 0; ++i) {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
        "cp.async.bulk.commit_group;"
        :
        : "l"(&map), "r"(64 * i), "r"(job.row + 16 * warp), "r"(job.head), "r"(job.item),
          "r"(shared_address(boxes[i]))
        : "memory");
  }
}

// Number the jobs band by band. Later queries see more keys, so in a band they come first.
__device__ Job job_number(int number, int batch, int heads, int length, bool causal) {
  int tiles = (length + TILE - 1) / TILE;
  int first = number / (BAND * tiles) * BAND, within = number % (BAND * tiles);
  int width = min(BAND, batch * heads - first);  // the last band may be narrower
  int head = first + within % width, tile = tiles - 1 - within / width;
  return {head / heads, head % heads, tile * TILE, causal ? tile + 1 : tiles};
}

__global__ void __launch_bounds__(THREADS, 1)
    attention(const __grid_constant__ CUtensorMap q, const __grid_constant__ CUtensorMap k,
              const __grid_constant__ CUtensorMap v, const __grid_constant__ CUtensorMap o,
              int batch, int heads, int group, int length, float scale, bool causal) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // so the compiler knows that lanes agree
  if (threadIdx.x == 0) shared.q.init(), shared.k.init(), shared.v.init();
  __syncthreads();
  Job job = job_number(blockIdx.x, batch, heads, length, causal);

  if (warp >= 8) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");  // registers pass between warpgroups
    if (threadIdx.x != 256) return;
    auto keys = [&](int turn) {
      return Job{job.item, job.head / group, (job.steps - 1 - turn) * TILE};
    };
    shared.q.fetch(0, q, job);
    for (int turn = 0; turn <= job.steps; ++turn) {
      if (turn < job.steps) shared.k.fetch(turn, k, keys(turn));
      if (turn) shared.v.fetch(turn - 1, v, keys(turn - 1));
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    float scores[64], out[64] = {};
    unsigned queries[32], weights[32] = {};
    Softmax softmax;
    shared.q.wait(0);
    read_queries(queries, shared.q[0], warp);
    shared.k.wait(0);
    multiply<false>(scores, queries, shared.k[0]);
    await_products<0>(scores);
    shared.k.release(0);
    mask(scores, job, length, causal);
    softmax.weigh(scores, scale);
    round_pairs(weights, scores);
    for (int turn = 1; turn < job.steps; ++turn) {  // values run one turn behind
      shared.k.wait(turn);
      shared.v.wait(turn - 1);
      multiply<false>(scores, queries, shared.k[turn]);
      multiply<true>(out, weights, shared.v[turn - 1]);
      await_products<1>(scores);
      shared.k.release(turn);
      softmax.weigh(scores, scale);  // while the values are multiplied
      await_products<0>(out);
      shared.v.release(turn - 1);
      round_pairs(weights, scores);
      scale_rows(out, softmax.shrink);
    }
    shared.v.wait(job.steps - 1);
    multiply<true>(out, weights, shared.v[job.steps - 1]);
    await_products<0>(out);
    store(o, job, warp, shared.boxes[warp], out, softmax);
    asm volatile("cp.async.bulk.wait_group.read 0;" : : : "memory");  // before the memory goes
  }
}
"""
lib = cuda.compile(SOURCE, [f"-DSTAGES={STAGES}", f"-DBAND={BAND}"])
TILE, THREADS = 128, 384
SHARED_BYTES = (STAGES + 4) * TILE * TILE * 2 + 3 * 1024  # and each ring's barriers
LOG2_E = 1.4426950408889634


def aligned(x: torch.Tensor) -> torch.Tensor:
    """TMA follows any strides, if each row is contiguous and on a 16-byte boundary."""
    if x.stride(3) != 1 or x.data_ptr() % 16 or any(n % 8 or not n for n in x.stride()[:3]):
        return x.new_empty(x.shape).copy_(x)
    return x


class ModelNew(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
    ) -> torch.Tensor:
        batch, heads, length, head_size = q.shape
        if head_size > TILE or head_size % 8:  # a narrower head is right, but no faster
            raise Unsupported(f"The head size must be a multiple of 8 up to 128, not {head_size}.")
        if not k.shape == v.shape == (batch, k.shape[1], length, head_size) or heads % k.shape[1]:
            raise Unsupported(
                "Keys and values must have the queries' shape, or a divisor of their heads: "
                f"{q.shape=}, {k.shape=}, {v.shape=}."
            )
        if not q.dtype == k.dtype == v.dtype == torch.bfloat16:
            raise Unsupported(f"This kernel takes bf16, not {q.dtype}, {k.dtype} and {v.dtype}.")
        if not q.numel():
            return torch.empty_like(q)
        q, k, v = aligned(q), aligned(k), aligned(v)
        out = torch.empty_like(q)
        maps = [cuda.tensor_map(x, box=(1, 1, TILE, 64), swizzle=128) for x in (q, k, v)]
        maps.append(cuda.tensor_map(out, box=(1, 1, 16, 64), swizzle=128))
        jobs = batch * heads * -(-length // TILE)
        sizes = batch, heads, heads // k.shape[1], length, LOG2_E * head_size**-0.5, causal
        lib.attention[jobs, THREADS, SHARED_BYTES](*maps, *sizes)
        return out
