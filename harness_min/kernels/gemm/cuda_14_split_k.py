"""With few rows there are too few tiles for the SMs, so the blocks of a cluster share one.

Each sums a part of k. Then each adds up a slice of the tile, out of all their shared memories, so
partial sums never reach global memory. A product with tiles enough goes to the rung below.
"""

import functools

import torch

from harness_min import Unsupported, cuda, kernels

if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
    raise Unsupported("wgmma exists on compute capability 9.0 alone.")

DEPTH = 64
PLAN = None  # for a sweep: a tile's rows and columns, the blocks that share it, and the stages
SOURCE = """
#include <cuda_bf16.h>
using bf16 = __nv_bfloat16;

constexpr int DEPTH = 64, WARPS = ROWS / 16, THREADS = 32 * WARPS + 32;  // one more warp fetches

// A box's rows are 128 bytes, swizzled by TMA in the way that wgmma undoes.
struct alignas(1024) Tiles {
  bf16 a[ROWS][DEPTH];
  bf16 b[COLS / 64][DEPTH][64];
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

struct Shared {
  union {
    Tiles ring[STAGES];
    float sums[ROWS][COLS + 8];  // padded, so that a warp's rows fall in different banks
  };
  Barrier full[STAGES], empty[STAGES];
};

// Start to copy a box of a matrix. What lies beyond the matrix arrives as zeros.
__device__ void copy(void* to, const CUtensorMap& map, int row, int col, Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];"
      :
      : "r"(shared_address(to)), "l"(&map), "r"(col), "r"(row), "r"(shared_address(&done))
      : "memory");
}

__device__ void fetch(Tiles& tiles, Barrier& full, const CUtensorMap& a, const CUtensorMap& b,
                      int top, int left, int depth) {
  full.arrive_and_expect(sizeof(Tiles));
  copy(tiles.a, a, top, depth, full);
  for (int i = 0; i < COLS / 64; ++i) copy(tiles.b[i], b, depth, left + 64 * i, full);
}

// Tell wgmma where an operand starts, and that it has the 128-byte swizzle. Eight rows on is 1,024
// bytes on. For b, 64 columns on is a whole box on. All three are in units of 16 bytes.
__device__ uint64_t describe(const bf16* start) {
  uint64_t address = (shared_address(start) & 0x3FFFF) / 16, box = DEPTH * 128 / 16, rows = 64;
  return address | box << 16 | rows << 32 | 1ull << 62;
}

// Four warps, a warpgroup, start sum (64 x COLS) += a (64 x 16) * b (16 x COLS), and go on at once.
// Python writes out the two lists of sums, whose length depends on COLS.
__device__ void wgmma(float (&sum)[COLS / 2], uint64_t a, uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.SHAPE.f32.bf16.bf16 {NUMBERS}, %0, %1, 1, 1, 1, 0, 1;"
               : "+l"(a), "+l"(b), SUMS);
}

// Start one step's products, as one batch.
__device__ void multiply(const Tiles& tiles, int y, float (&sum)[COLS / 2]) {
  uint64_t a = describe(tiles.a[y]), b = describe(tiles.b[0][0]);
  asm volatile("wgmma.fence.sync.aligned;" : SUMS : : "memory");
#pragma unroll
  for (int d = 0; d < DEPTH; d += 16) wgmma(sum, a + d * 2 / 16, b + d * 128 / 16);
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

__device__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
}

// Read the same place in the shared memory of another block of the cluster.
__device__ float4 read_from(int block, const float* place) {
  float4 x;
  asm volatile(
      "{.reg .b32 theirs; mapa.shared::cluster.u32 theirs, %4, %5;"
      "ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [theirs];}"
      : "=f"(x.x), "=f"(x.y), "=f"(x.z), "=f"(x.w)
      : "r"(shared_address(place)), "r"(block)
      : "memory");
  return x;
}

__device__ unsigned pair(float low, float high) {
  unsigned both;
  asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
  return both;
}

__global__ void __cluster_dims__(SPLIT) __launch_bounds__(THREADS)
    gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
         bf16* __restrict__ c, int m, int n, int k) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  int down = (m + ROWS - 1) / ROWS, tile = blockIdx.x / SPLIT, part = blockIdx.x % SPLIT;
  int top = tile % down * ROWS, left = tile / down * COLS;
  int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  int steps = (k + DEPTH * SPLIT - 1) / (DEPTH * SPLIT);  // steps past k add zeros
  if (warp == WARPS && lane == 0) {  // so that the first copy need not wait for its description
    asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1];"
                 :
                 : "l"(&a), "l"(&b)
                 : "memory");
  }
  if (threadIdx.x < STAGES) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(WARPS);
  }
  __syncthreads();

  if (warp == WARPS) {
    for (int step = 0; lane == 0 && step < steps; ++step) {
      shared.empty[step % STAGES].wait(step / STAGES - 1);  // phase -1 has always ended
      fetch(shared.ring[step % STAGES], shared.full[step % STAGES], a, b, top, left,
            (part * steps + step) * DEPTH);
    }
  } else {
    float sum[COLS / 2] = {};
    for (int step = 0; step < steps; ++step) {
      shared.full[step % STAGES].wait(step / STAGES);
      multiply(shared.ring[step % STAGES], warp / 4 * 64, sum);
      asm volatile("wgmma.wait_group.sync.aligned 1;" : SUMS : : "memory");
      if (step && lane == 0) shared.empty[(step - 1) % STAGES].arrive();
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS : : "memory");
    asm volatile("bar.sync 1, %0;" : : "n"(32 * WARPS) : "memory");  // the ring is now free
#pragma unroll
    for (int i = 0; i < COLS / 2; i += 2) {
      float* to = &shared.sums[16 * warp + lane / 4 + i % 4 * 4][i / 4 * 8 + lane % 4 * 2];
      *reinterpret_cast<float2*>(to) = {sum[i], sum[i + 1]};
    }
  }
  sync_cluster();

  // Four results at a time. All the reads come before any write, so that they are in flight at
  // once.
  constexpr int ACROSS = COLS / 4, TEAM = SPLIT * THREADS, EACH = (ROWS * ACROSS - 1) / TEAM + 1;
  float4 totals[EACH] = {};
  int first = part * THREADS + threadIdx.x, rows = min(ROWS, m - top);
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    unsigned number = first + i * TEAM, row = min(int(number / ACROSS), rows - 1);
#pragma unroll
    for (int block = 0; block < SPLIT; ++block) {  // always in this order, so results repeat
      float4 x = read_from(block, &shared.sums[row][number % ACROSS * 4]), y = totals[i];
      totals[i] = {x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w};
    }
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    unsigned number = first + i * TEAM, row = number / ACROSS, col = left + number % ACROSS * 4;
    uint2 four = {pair(totals[i].x, totals[i].y), pair(totals[i].z, totals[i].w)};
    if (row < rows && col < n) *reinterpret_cast<uint2*>(c + size_t(top + row) * n + col) = four;
  }
  // No block may leave while another reads its sums. This publishes nothing, so it is relaxed.
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" : : : "memory");
}
"""


@functools.cache
def build(rows: int, cols: int, split: int, stages: int) -> cuda.Library:
    sums = range(cols // 2)
    source = SOURCE.replace("SHAPE", f"m64n{cols}k16")
    source = source.replace("NUMBERS", ", ".join(f"%{i + 2}" for i in sums))
    source = source.replace("SUMS", ", ".join(f'"+f"(sum[{i}])' for i in sums))
    return cuda.compile(
        source, [f"-DROWS={rows}", f"-DCOLS={cols}", f"-DSPLIT={split}", f"-DSTAGES={stages}"]
    )


def choose(m: int, n: int, sms: int) -> tuple[int, int, int, int] | None:
    """A plan with as many blocks as can run at once. None if the largest tile already has them."""
    if m <= 64:  # only b's bytes count. Two of these blocks fit an SM, so clusters of four do too.
        return 64, 128, max(1, min(4, sms // -(-n // 128))), 4
    for cols, split, stages in ((64, 2, 8), (128, 2, 6), (256, 2, 4), (192, 1, 5)):
        if -(-m // 128) * -(-n // cols) * split <= sms:
            return 128, cols, split, stages
    return None


def aligned(x: torch.Tensor) -> torch.Tensor:
    """Return x, or a copy of it, with every row starting on 16 bytes, as TMA needs."""
    rows, cols = x.shape
    if x.stride() == (cols, 1) and cols % 8 == x.data_ptr() % 16 == 0:
        return x
    return x.new_empty(rows, (cols + 7) // 8 * 8)[:, :cols].copy_(x)


class ModelNew(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.persistent = kernels.load("gemm/cuda_13_deferred_store.py")

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        (m, k), n = a.shape, b.shape[1]
        sms = torch.cuda.get_device_properties(a.device).multi_processor_count
        if not (m * n * k and (plan := PLAN or choose(m, n, sms))):
            c: torch.Tensor = self.persistent(a, b)
            return c
        rows, cols, split, stages = plan
        c = a.new_empty(m, (n + 7) // 8 * 8)
        maps = [
            cuda.tensor_map(aligned(a), box=(rows, DEPTH), swizzle=128),
            cuda.tensor_map(aligned(b), box=(DEPTH, 64), swizzle=128),
        ]
        blocks = -(-m // rows) * -(-n // cols) * split
        shared_bytes = max(stages * (rows + cols) * DEPTH * 2, rows * (cols + 8) * 4) + 1024
        build(*plan).gemm[blocks, 2 * rows + 32, shared_bytes](*maps, c, m, c.shape[1], k)
        return c[:, :n].contiguous()
