"""The tensor cores multiply the FP8 values as they are, and the scales go on the sums.

A scale belongs to a whole row or column, so it can wait until the walk along k is over.
"""

import torch
import triton
import triton.language as tl

from harness_min.kernels.fp8_gemm.layer import Layer
from harness_min.kernels.gemm.triton_2_grouped import locate

BLOCK = 128  # the tile's side, and the step along k


@triton.jit
def product(
    x_ptr,
    weight_ptr,
    x_scales_ptr,
    weight_scales_ptr,
    out_ptr,
    m,
    n,
    k,
    FAST: tl.constexpr,
    BLOCK: tl.constexpr,
):
    tile_m, tile_n = locate(tl.program_id(0), tl.cdiv(m, BLOCK), tl.cdiv(n, BLOCK))
    steps = tl.arange(0, BLOCK)
    rows = tile_m.to(tl.int64) * BLOCK + steps[:, None]
    cols = tile_n.to(tl.int64) * BLOCK + steps[None, :]
    x_ptrs = x_ptr + rows * k + steps[None, :]
    weight_ptrs = weight_ptr + steps[:, None] + cols * k

    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, k, BLOCK):
        x = tl.load(x_ptrs + start, mask=(rows < m) & (steps[None, :] < k - start), other=0.0)
        weight = tl.load(
            weight_ptrs + start, mask=(steps[:, None] < k - start) & (cols < n), other=0.0
        )
        # On Hopper, Triton's default leaves the whole sum in the tensor cores' short format.
        total = tl.dot(x, weight, total, max_num_imprecise_acc=None if FAST else BLOCK)
    total *= tl.load(x_scales_ptr + rows, mask=rows < m)
    total *= tl.load(weight_scales_ptr + cols, mask=cols < n)
    tl.store(out_ptr + rows * n + cols, total, mask=(rows < m) & (cols < n))


class ModelNew(Layer):
    def multiply(
        self,
        x: torch.Tensor,
        weight: torch.Tensor,
        x_scales: torch.Tensor,
        weight_scales: torch.Tensor,
    ) -> torch.Tensor:
        (m, k), n = x.shape, len(weight)
        out = x.new_empty(m, n, dtype=torch.bfloat16)
        product[(triton.cdiv(m, BLOCK) * triton.cdiv(n, BLOCK),)](
            *(x.contiguous(), weight.contiguous(), x_scales, weight_scales, out, m, n, k),
            *(self.fast_accumulation, BLOCK),
            num_warps=8,
        )
        return out
