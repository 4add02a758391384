"""Weights are unpacked in registers, from where the tensor cores take their first operand.

Eight weights cost one shift, four masks and four multiply-adds. The ring, the split of k and the
epilogue are those of linear/.
"""

import functools

import torch

from harness_min import cuda
from harness_min.kernels.int4_gemm.layer import Layer
from harness_min.kernels.shared import hopper, product
from harness_min.kernels.shared.product import Plan, ceil_div
from harness_min.kernels.shared.tiles import multiprocessors

SOURCE = """
#include "product_operands.cuh"

__device__ inline __nv_bfloat162 as_pair(unsigned bits) {
  return __builtin_bit_cast(__nv_bfloat162_raw, bits);
}

// A whole number under 256, read as bf16, is that number times 2^-133. So either nibble of a byte
// needs only a mask and one exact multiply-add to become (value - zero point) / 64.
constexpr unsigned LOW_UNIT = 0x7f007f00, HIGH_UNIT = 0x7d007d00;  // 2^127 and 2^123, twice
__device__ inline unsigned unpack(unsigned word, int pair, __nv_bfloat162 offset) {
  unsigned masked = word >> pair / 2 * 8 & (pair % 2 ? 0x00f000f0 : 0x000f000f);
  __nv_bfloat162 both = __hfma2(as_pair(masked), as_pair(pair % 2 ? HIGH_UNIT : LOW_UNIT), offset);
  return reinterpret_cast<unsigned&>(both);
}

__device__ inline void mma(float* sum, const unsigned* a, const unsigned* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Here a box is one group of weights: 128 along k.
struct Int4 : Plain {
  static constexpr int DEPTH = 128 * BOXES;
  static constexpr bool RUNS_ON = false;
  struct alignas(1024) Stage {
    uint8_t x[2 * BOXES][COLS][128];
    uint4 words[BOXES][ROWS][4];
    uint16_t scales[BOXES][ROWS];
    alignas(128) uint8_t zeros[BOXES][ROWS];
  };
  Operand<COLS> x;
  const uint4* words;
  const CUtensorMap &scales, &zeros;
  Sizes sizes;

  __device__ bool has_margins() const { return true; }
  __device__ float finish(float sum, unsigned, unsigned) const { return 64 * sum; }

  __device__ void prefetch() const { x.prefetch(), prefetch_map(scales), prefetch_map(zeros); }

  // A tile's words for one group are one run of bytes. Past k none are fetched: x is zero there.
  __device__ void fetch(Stage& stage, Barrier& full, Tile tile, int step) const {
    int first = BOXES * step, boxes = max(0, min(BOXES, sizes.k / 128 - first));
    int run = 64 * min(ROWS, sizes.features - tile.top);
    full.arrive_and_expect(boxes * run + BOXES * (2 * x.bytes(tile.left) + 3 * ROWS));
#pragma unroll
    for (int i = 0; i < BOXES; ++i) {
      const uint4* from = words + 4 * (size_t(first + i) * sizes.features + tile.top);
      if (i < boxes) load_bytes(stage.words[i], from, full, run);
    }
    load_box(stage.scales, scales, full, first, tile.top);
    load_box(stage.zeros, zeros, full, first, tile.top);
#pragma unroll
    for (int i = 0; i < 2 * BOXES; ++i) x.fetch(stage.x[i], full, tile.left, 128 * first + 64 * i);
  }

  // A lane's share of one group: 32 weights of one row, and 32 of the row eight below.
  struct Share {
    unsigned words[2][4];
    float scales[2];
    __nv_bfloat162 offsets;

    __device__ Share(const Stage& stage, int box, int row) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        reinterpret_cast<uint4&>(words[i]) = stage.words[box][row + 8 * i][threadIdx.x % 4];
        scales[i] = __uint_as_float(unsigned(stage.scales[box][row + 8 * i]) << 16);
      }
      unsigned zeros = (stage.zeros[box][row] | stage.zeros[box][row + 8] << 16) & 0x000f000f;
      offsets = __hmul2(as_pair(zeros), as_pair(LOW_UNIT | 0x80008000));
    }
    // The tensor cores' four registers for sixteen values of k.
    __device__ void unpack_to(unsigned* weights, int sixteen) const {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        weights[i] = unpack(words[i % 2][sixteen / 2], sixteen % 2 * 2 + i / 2,
                            i % 2 ? __high2bfloat162(offsets) : __low2bfloat162(offsets));
      }
    }
  };

  // One group's sums for up to 8 tokens, by mma.sync: a wgmma takes as long for 8 as for 16.
  __device__ static void by_warp(float* sums, const Share& share, const unsigned (&tokens)[16]) {
#pragma unroll
    for (int sixteen = 0; sixteen < 8; ++sixteen) {
      unsigned weights[4];
      share.unpack_to(weights, sixteen);
      mma(sums, weights, tokens + 2 * sixteen);
    }
  }

  // The same for more tokens. Each pair of products runs while the next is unpacked.
  __device__ static void by_warpgroup(float (&sums)[COLS / 2], const Share& share, uint64_t x) {
    unsigned weights[4][8];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      share.unpack_to(weights[i], 2 * i), share.unpack_to(weights[i] + 4, 2 * i + 1);
      uint64_t tokens = x + i / 2 * COLS * 8 + i % 2 * 4;
      begin_products(weights[i]);
      wgmma(sums, weights[i], tokens, i > 0);
      wgmma(sums, weights[i] + 4, tokens + 2);
      commit_products();
    }
    await_products<0>(sums);
  }

  // A group's scale goes on its sums, which are far fewer than its weights.
  template <class Release>
  __device__ void multiply(const Stage& stage, int group, Sums& sums, bool, Release release) const {
    int lane = threadIdx.x % 32, row = 64 * PARTS * group + threadIdx.x % 128 / 32 * 16 + lane / 4;
#pragma unroll
    for (int box = 0; box < BOXES; ++box) {
      unsigned tokens[16];
#pragma unroll
      for (int i = 0; COLS == 8 && i < 4; ++i) {
        int chunk = (i % 2 * 4 + lane / 8) ^ lane % 8;
        load_matrices(tokens + 4 * i, &stage.x[2 * box + i / 2][lane % 8][16 * chunk]);
      }
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        Share share(stage, box, row + 64 * part);
#if COLS == 8
        float fresh[4] = {};
        by_warp(fresh, share, tokens);
#else
        float fresh[COLS / 2];
        by_warpgroup(fresh, share, describe(stage.x) + 2 * box * COLS * 8);
#endif
#pragma unroll
        for (int i = 0; i < COLS / 2; ++i) sums[part][i] += share.scales[i / 2 % 2] * fresh[i];
      }
    }
    __syncwarp();
    release();
  }
};

PRODUCT_KERNEL multiply(OPERAND(x), const uint4* words, const __grid_constant__ CUtensorMap scales,
                        const __grid_constant__ CUtensorMap zeros,
                        const __grid_constant__ CUtensorMap out, Sizes sizes) {
  product(Int4{{}, {x, x_last, sizes.tokens}, words, scales, zeros, sizes}, out, sizes);
}
"""


@functools.cache
def build(plan: Plan) -> product.Variant:
    stage_bytes = 1024 * ceil_div(plan.boxes * (plan.rows * 67 + plan.cols * 256), 1024)
    registers = 32 + plan.cols // 2  # one group's weights and sums
    # Two parts make the largest stages. Timed, a ring of three of them beat one of five.
    most_stages = 3 if plan.parts == 2 else product.MOST_STAGES
    return product.Variant(SOURCE, plan, stage_bytes, registers, most_stages=most_stages)


def choose(m: int, n: int, sms: int) -> Plan:
    """Unpacking is bound by instructions, so give each SM an equal share, in two to four groups.

    The thresholds are where the faster plan changed, on an H200 from a cold L2.
    """
    if m > 64 and ceil_div(m, 128) * ceil_div(n, 128) >= sms:
        return Plan(True, 2, 1, 128, persistent=True)
    cols = next((cols for cols in (8, 16, 32) if m <= cols), 64)
    few = cols <= 16  # then a stage is small, so it has two groups and an SM has four blocks
    boxes, resident = (2, 4) if few else (1, 2)
    tiles = ceil_div(m, cols) * ceil_div(n, 64)
    if 4 * tiles <= sms * (1 + few):
        return Plan(True, 1, 1, cols, split=4, resident=resident, boxes=boxes)
    if 2 * tiles <= sms * (2 + few):
        return Plan(True, 1, 1, cols, split=2, resident=resident, boxes=boxes)
    if tiles <= 2 * sms:
        return Plan(True, 1, 1, cols, resident=resident, boxes=boxes)
    each = ceil_div(tiles, sms)
    if 3 * ceil_div(each, 3) < 4 * ceil_div(each, 4):
        # With more tiles than SMs, one block's start and end hide behind another's work.
        return Plan(True, 3, 1, cols, resident=2 if few and each > 3 else 1, boxes=boxes)
    return Plan(True, 2, 2, 8, boxes=2) if cols == 8 else Plan(True, 4, 1, cols, boxes=boxes)


def multiply(
    x: torch.Tensor,
    words: torch.Tensor,
    scales: torch.Tensor,
    zeros: torch.Tensor,
    plan: Plan | None = None,
) -> torch.Tensor:
    (m, k), n = x.shape, words.shape[1]
    plan = plan or choose(m, n, multiprocessors(x))
    operands = [
        *product.operand(x, plan.cols),
        hopper.aligned(words.contiguous().view(-1)),
        *(cuda.tensor_map(hopper.aligned(t), box=(plan.boxes, plan.rows)) for t in (scales, zeros)),
    ]
    out = x.new_empty(m, n)
    build(plan).launch(operands, out, k)
    return out


class ModelNew(Layer):
    def __init__(self) -> None:
        super().__init__()
        hopper.require()

    def multiply(
        self, x: torch.Tensor, words: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor
    ) -> torch.Tensor:
        return multiply(x, words, scales, zeros)
