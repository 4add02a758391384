"""The tile of C is stored in two halves, one after the other.

Half a tile needs half the shared memory, which gives the fourth stage back.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def set_tiles(args: dict[str, Any]) -> None:
    """A descriptor includes its tile's shape, which is known only once a config is chosen."""
    args["a"].block_shape = [args["BLOCK_M"], args["BLOCK_K"]]
    args["b"].block_shape = [args["BLOCK_K"], args["BLOCK_N"]]
    args["c"].block_shape = [args["BLOCK_M"], args["BLOCK_N"] // 2]


# The first tile is for an H100. The second fits the 64 KB of AMD's gfx942, and smaller NVIDIA GPUs.
# The first call times those that fit, and with no key its choice holds for every shape.
CONFIGS = [
    triton.Config(
        {"BLOCK_M": 128, "BLOCK_N": 256, "BLOCK_K": 64},
        num_warps=8,
        num_stages=4,
        pre_hook=set_tiles,
    ),
    triton.Config(
        {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 32},
        num_warps=4,
        num_stages=2,
        pre_hook=set_tiles,
    ),
]
GROUP = tl.constexpr(16)  # rows of tiles


@triton.jit
def locate(tile, tiles_m, tiles_n):
    """Number the tiles down the columns of one group of rows, then those of the next group."""
    first = tile // (GROUP * tiles_n) * GROUP
    height = tl.minimum(tiles_m - first, GROUP)  # the last group may be short
    within = tile % (GROUP * tiles_n)
    return first + within % height, within // height


@triton.autotune(CONFIGS, key=[])
@triton.jit
def gemm(a, b, c, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    tiles_m, tiles_n = tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N)
    for tile in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        tile_m, tile_n = locate(tile, tiles_m, tiles_n)
        row, col = tile_m * BLOCK_M, tile_n * BLOCK_N
        total = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
        for start in range(0, k, BLOCK_K):
            total = tl.dot(a.load([row, start]), b.load([start, col]), total)
        left, right = total.to(c.dtype).reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1).split()
        c.store([row, col], left)
        c.store([row, col + BLOCK_N // 2], right)


def aligned_empty(like: torch.Tensor, rows: int, cols: int) -> torch.Tensor:
    """A descriptor needs every row to start on a 16-byte boundary."""
    return like.new_empty(rows, triton.cdiv(cols, 8) * 8)[:, :cols]


def describe(x: torch.Tensor) -> TensorDescriptor:
    if x.stride(1) != 1 or x.stride(0) % 8 or x.data_ptr() % 16:
        x = aligned_empty(x, *x.shape).copy_(x)
    return TensorDescriptor.from_tensor(x, [1, 1])  # set_tiles replaces the tile's shape


class ModelNew(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        (m, k), n = a.shape, b.shape[1]
        if b.shape != (k, n):
            raise ValueError(f"Cannot multiply {tuple(a.shape)} by {tuple(b.shape)}.")
        if 0 in (m, n, k):  # a descriptor cannot be empty
            return a.new_zeros(m, n)
        c = aligned_empty(a, m, n)
        processors = torch.cuda.get_device_properties(a.device).multi_processor_count

        def grid(meta: dict[str, int]) -> tuple[int]:
            tiles = triton.cdiv(m, meta["BLOCK_M"]) * triton.cdiv(n, meta["BLOCK_N"])
            # As few programs as can finish in the same number of turns: 512 tiles go to 128, not
            # 132, so that each turn is whole columns of a group, which share the most in L2.
            return (triton.cdiv(tiles, triton.cdiv(tiles, processors)),)

        gemm[grid](describe(a), describe(b), describe(c), m, n, k)
        return c.contiguous()
