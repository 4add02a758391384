"""The layer on Hopper, with RoPE, SwiGLU and both residual sums in the products' epilogues.

The kernel is gemm's rung 13, which sends a tile off while the next one's products run. So work on
the way out is hidden, and the two largest intermediates never reach memory.
"""

import torch

from harness_min import Unsupported, cuda, kernels

if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
    raise Unsupported("wgmma exists on compute capability 9.0 alone.")

BAND = 8  # rows of tiles that share L2
SOURCE = """
#include <cuda_bf16.h>
using bf16 = __nv_bfloat16;

constexpr int ROWS = 128, COLS = 256, DEPTH = 64, THREADS = 384, STAGES = 4, SLOTS = 2;

// GATED takes half of b's tile from the gate's weights and half from up's, so its results are half
// as wide. ADDED adds a residual, and ROTATED is RoPE for heads of 128.
enum Epilogue { PLAIN, GATED, ADDED, ROTATED };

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
  Tiles ring[STAGES];
  bf16 boxes[8][SLOTS][16][64];  // each warp's results, on their way out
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

template <int BOXES>
__device__ void fetch(Tiles& tiles, Barrier& full, const CUtensorMap& a, const CUtensorMap& b,
                      const CUtensorMap& up, int top, int left, int depth) {
  full.arrive_and_expect(sizeof(Tiles));
  copy(tiles.a, a, top, depth, full);
  for (int i = 0; i < COLS / 64; ++i)
    copy(tiles.b[i], i < BOXES ? b : up, depth, left + 64 * (i % BOXES), full);
}

// Tell wgmma where an operand starts, and that it has the 128-byte swizzle. Eight rows on is 1,024
// bytes on. For b, 64 columns on is a whole box on. All three are in units of 16 bytes.
__device__ uint64_t describe(const bf16* start) {
  uint64_t address = (shared_address(start) & 0x3FFFF) / 16, box = DEPTH * 128 / 16, rows = 64;
  return address | box << 16 | rows << 32 | 1ull << 62;
}

#define FOUR(i) "+f"(sum[i]), "+f"(sum[i + 1]), "+f"(sum[i + 2]), "+f"(sum[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define SIXTY_FOUR(i) SIXTEEN(i), SIXTEEN(i + 16), SIXTEEN(i + 32), SIXTEEN(i + 48)

// Four warps, a warpgroup, start sum (64 x 256) += a (64 x 16) * b (16 x 256), and go on at once.
// Without `add`, the product replaces the sum. The last 1 says that b's rows run along n.
__device__ void wgmma(float (&sum)[128], uint64_t a, uint64_t b, int add) {
  asm volatile(
      "{.reg .pred add; setp.ne.b32 add, %130, 0;"
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, "
      "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, "
      "%87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "
      "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, "
      "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127}, "
      "%128, %129, add, 1, 1, 0, 1;}"
      : SIXTY_FOUR(0), SIXTY_FOUR(64)
      : "l"(a), "l"(b), "r"(add));
}

// Start one step's products, as one batch.
__device__ void multiply(const Tiles& tiles, int y, float (&sum)[128], bool first) {
  uint64_t a = describe(tiles.a[y]), b = describe(tiles.b[0][0]);
  asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
#pragma unroll
  for (int d = 0; d < DEPTH; d += 16) wgmma(sum, a + d * 2 / 16, b + d * 128 / 16, d || !first);
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

// Wait for all batches but the latest PENDING. Naming the sums keeps any use of them after it.
template <int PENDING>
__device__ void await_products(float (&sum)[128]) {
  asm volatile("wgmma.wait_group.sync.aligned %128;"
               : SIXTY_FOUR(0), SIXTY_FOUR(64)
               : "n"(PENDING)
               : "memory");
}

// Two bf16 in a register.
__device__ float2 unpack(unsigned pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}
__device__ unsigned pack(float low, float high) {
  unsigned pair;
  asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ float silu(float x) { return __fdividef(x, 1 + __expf(-x)); }

// What the epilogues read. `period` is the residual's stride, or the length of RoPE's tables.
struct Extras {
  const bf16* residual;
  const float *cos, *sin;
  int period;
};

// Do a quarter of the epilogue. A thread's pair number i is in its warp's row lane / 4 + i % 2 * 8,
// from column i / 2 * 8 + lane % 4 * 2. What lies beyond the matrix is never stored.
template <Epilogue EPILOGUE>
__device__ void finish(unsigned (&pairs)[64], int quarter, int top, int left, int m,
                       Extras extras) {
  constexpr int COUNTS[] = {0, 8, 16, 4}, COUNT = COUNTS[EPILOGUE];
  top += threadIdx.x % 32 / 4;
  int inset = threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = COUNT * quarter; i < COUNT * (quarter + 1); ++i) {
    int row = top + i % 2 * 8, col = i / 2 * 8;
    if constexpr (EPILOGUE == GATED) {
      float2 gate = unpack(pairs[i]), up = unpack(pairs[i + 32]);
      pairs[i] = pack(silu(gate.x) * up.x, silu(gate.y) * up.y);
    } else if constexpr (EPILOGUE == ADDED) {
      const bf16* start = extras.residual + size_t(min(row, m - 1)) * extras.period + left + inset;
      bool inside = col < extras.period - left;  // the stride is a multiple of 8
      float2 x = unpack(inside ? __ldg(reinterpret_cast<const unsigned*>(start + col)) : 0);
      float2 y = unpack(pairs[i]);
      pairs[i] = pack(x.x + y.x, x.y + y.y);
    } else {
      size_t at = size_t(row % extras.period) * 64 + inset + col;
      float2 cos = __ldg(reinterpret_cast<const float2*>(extras.cos + at));
      float2 sin = __ldg(reinterpret_cast<const float2*>(extras.sin + at));
#pragma unroll
      for (int j = i; j < 64; j += 32) {  // the tile's two heads. A partner is 64 columns on.
        float2 a = unpack(pairs[j]), b = unpack(pairs[j + 16]);
        pairs[j] = pack(a.x * cos.x - b.x * sin.x, a.y * cos.y - b.y * sin.y);
        pairs[j + 16] = pack(b.x * cos.x + a.x * sin.x, b.y * cos.y + a.y * sin.y);
      }
    }
  }
}

// A warp has 16 rows. It lays out 64 columns of them, and leaves TMA to write that box.
__device__ void store(const CUtensorMap& c, int top, int left, bf16 (&slot)[16][64],
                      const unsigned* pairs) {
  int lane = threadIdx.x % 32, row = lane % 16;
  asm volatile("cp.async.bulk.wait_group.read %0;" : : "n"(SLOTS - 1) : "memory");
  __syncwarp();  // lane 0's earlier copy out of this slot has read it
#pragma unroll
  for (int col = 0; col < 64; col += 16, pairs += 4) {
    bf16* to = &slot[row][(col + lane / 16 * 8) ^ (row % 8 * 8)];
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(shared_address(to)), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]),
                   "r"(pairs[3])
                 : "memory");
  }
  asm volatile("fence.proxy.async.shared::cta;" : : : "memory");  // or TMA may not see them
  __syncwarp();
  if (lane == 0) {
    asm volatile(
        "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
        "cp.async.bulk.commit_group;"
        :
        : "l"(&c), "r"(left), "r"(top), "r"(shared_address(slot))
        : "memory");
  }
}

// Number the tiles down bands of BAND rows, so that those in progress share more in L2.
__device__ int2 corner(int number, int down, int across, int width) {
  int band = number / (BAND * across), within = number % (BAND * across);
  int height = min(BAND, down - BAND * band);  // the last band may be lower
  return {within / height * width, (BAND * band + within % height) * ROWS};
}

template <Epilogue EPILOGUE>
__global__ void __launch_bounds__(THREADS, 1)
    gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
         const __grid_constant__ CUtensorMap up, const __grid_constant__ CUtensorMap c, int m,
         int n, int k, const bf16* residual, const float* cos, const float* sin, int period) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  constexpr int WIDTH = EPILOGUE == GATED ? COLS / 2 : COLS, BOXES = WIDTH / 64, PIECES = 4 + BOXES;
  int down = (m + ROWS - 1) / ROWS, across = (n + WIDTH - 1) / WIDTH;
  int warp = threadIdx.x / 32;
  int steps = max(PIECES, (k + DEPTH - 1) / DEPTH);  // steps past k add zeros
  auto release = [&](unsigned turn) {
    if (threadIdx.x % 128 == 0) shared.empty[turn % STAGES].arrive();
  };
  if (threadIdx.x < STAGES) {
    shared.full[threadIdx.x].init(1);
    shared.empty[threadIdx.x].init(2);  // each warpgroup that multiplies
  }
  __syncthreads();

  unsigned turn = 0;  // the steps so far, over all tiles: the ring never starts afresh
  if (warp >= 8) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");  // registers pass between warpgroups
    for (int tile = blockIdx.x; threadIdx.x == 256 && tile < down * across; tile += gridDim.x) {
      int2 at = corner(tile, down, across, WIDTH);
      for (int step = 0; step < steps; ++step, ++turn) {
        shared.empty[turn % STAGES].wait(turn / STAGES - 1);  // phase -1 has always ended
        fetch<BOXES>(shared.ring[turn % STAGES], shared.full[turn % STAGES], a, b, up, at.y, at.x,
                     step * DEPTH);
      }
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    float sum[128];
    unsigned pairs[64];      // the last tile's results, in bf16
    int top = -1, left = 0;  // and where they belong

    // A little at each step, so that the tensor cores never wait.
    auto send = [&](int piece) {
      if (top < 0) return;
      if (piece < 4)
        return finish<EPILOGUE>(pairs, piece, top, left, m, {residual, cos, sin, period});
      int box = piece - 4;
      store(c, top, left + 64 * box, shared.boxes[warp][box % SLOTS], pairs + 16 * box);
    };
    auto advance = [&](int step) {
      shared.full[turn % STAGES].wait(turn / STAGES);
      multiply(shared.ring[turn % STAGES], warp / 4 * 64, sum, step == 0);
      await_products<1>(sum);
      if (step) release(turn - 1);
      ++turn;
    };
    for (int tile = blockIdx.x; tile < down * across; tile += gridDim.x) {
#pragma unroll
      for (int piece = 0; piece < PIECES; ++piece) {
        advance(piece);
        send(piece);
      }
      for (int step = PIECES; step < steps; ++step) advance(step);
      int2 at = corner(tile, down, across, WIDTH);
      top = at.y + 16 * warp, left = at.x;
      await_products<0>(sum);
      release(turn - 1);
#pragma unroll
      for (int i = 0; i < 64; ++i) pairs[i] = pack(sum[2 * i], sum[2 * i + 1]);
    }
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) send(piece);
    asm volatile("cp.async.bulk.wait_group.read 0;" : : : "memory");  // before the memory goes
  }
}
"""
lib = cuda.compile(SOURCE, [f"-DBAND={BAND}"])
ROWS, COLS, DEPTH, THREADS, STAGES, SLOTS = 128, 256, 64, 384, 4, 2
SHARED_BYTES = (STAGES * (ROWS + COLS) * DEPTH + SLOTS * ROWS * 64) * 2 + 1024  # and the barriers


def aligned_empty(like: torch.Tensor, rows: int, cols: int) -> torch.Tensor:
    """TMA needs every row to start on 16 bytes."""
    padded = like.new_empty(rows, (cols + 7) // 8 * 8)
    return padded[:, :cols] if cols % 8 else padded


def aligned(x: torch.Tensor) -> torch.Tensor:
    if x.stride() == (x.shape[1], 1) and x.shape[1] % 8 == x.data_ptr() % 16 == 0:
        return x
    return aligned_empty(x, *x.shape).copy_(x)


def product(
    a: torch.Tensor,
    *weights: torch.Tensor,
    residual: torch.Tensor | None = None,
    tables: tuple[torch.Tensor, torch.Tensor] | None = None,
) -> torch.Tensor:
    """a @ w, plus a residual or turned by RoPE's tables. With two weights, their SwiGLU."""
    (m, k), n = a.shape, weights[0].shape[1]
    epilogue, period = "GATED" if len(weights) == 2 else "PLAIN", 0
    if residual is not None:
        residual = aligned(residual)
        epilogue, period = "ADDED", residual.stride(0)
    elif tables:
        epilogue, period = "ROTATED", len(tables[0])
    c = aligned_empty(a, m, n)
    b = [cuda.tensor_map(aligned(w), box=(DEPTH, 64), swizzle=128) for w in weights]
    maps = [cuda.tensor_map(aligned(a), box=(ROWS, DEPTH), swizzle=128), b[0], b[-1]]
    maps.append(cuda.tensor_map(c, box=(16, 64), swizzle=128))
    tiles = -(-m // ROWS) * -(-n // (COLS // len(weights)))
    waves = -(-tiles // torch.cuda.get_device_properties(a.device).multi_processor_count)
    launch = lib[f"gemm<{epilogue}>"][-(-tiles // waves), THREADS, SHARED_BYTES]
    launch(*maps, m, n, k, residual, *(tables or (None, None)), period)
    return c


def matrix(inputs: int, outputs: int) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.empty(inputs, outputs, dtype=torch.bfloat16))


class ModelNew(torch.nn.Module):
    def __init__(
        self, hidden: int, intermediate: int, heads: int, group: int, head_size: int
    ) -> None:
        super().__init__()
        if head_size != 128:
            raise Unsupported(f"The RoPE epilogue takes a head size of 128, not {head_size}.")
        self.attention_norm = torch.nn.Parameter(torch.ones(hidden, dtype=torch.bfloat16))
        self.q = matrix(hidden, heads * head_size)
        self.k = matrix(hidden, heads // group * head_size)
        self.v = matrix(hidden, heads // group * head_size)
        self.out = matrix(heads * head_size, hidden)
        self.mlp_norm = torch.nn.Parameter(torch.ones(hidden, dtype=torch.bfloat16))
        self.gate = matrix(hidden, intermediate)
        self.up = matrix(hidden, intermediate)
        self.down = matrix(intermediate, hidden)
        self.rmsnorm = kernels.load("rmsnorm/cuda_4_cache_hints.py")
        self.flash_attention = kernels.load("flash_attention/cuda_1_hopper.py")

    def forward(self, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        batch, length, _ = shape = x.shape
        if not cos.shape == sin.shape == (length, 64):
            raise ValueError(f"Expected tables of ({length}, 64): {cos.shape=}, {sin.shape=}.")
        if not x.numel():
            return torch.empty_like(x)
        x, tables = x.flatten(0, 1), (aligned(cos), aligned(sin))
        h = self.rmsnorm(x, self.attention_norm)
        q, k, v = (
            product(h, w, tables=turn).view(batch, length, -1, 128).transpose(1, 2)
            for w, turn in ((self.q, tables), (self.k, tables), (self.v, None))
        )
        h = self.flash_attention(q, k, v, True).transpose(1, 2).reshape(len(x), -1)
        x = product(h, self.out, residual=x)
        h = product(self.rmsnorm(x, self.mlp_norm), self.gate, self.up)
        return product(h, self.down, residual=x).contiguous().view(shape)
