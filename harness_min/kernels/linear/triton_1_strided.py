"""The tiled product of gemm/, following its operands' strides, so that nothing is transposed first.

The bias joins the fp32 sums, and the result is rounded once. With few tokens the tile is low and
narrow, so that there are programs enough to read the weights at full speed.
"""

import torch
import triton
import triton.language as tl

from harness_min import Unsupported
from harness_min.kernels.gemm.triton_2_grouped import locate
from harness_min.kernels.linear.layer import linear


@triton.jit
def product(
    x_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
    m,
    n,
    k,
    x_stride_m,
    x_stride_k,
    weight_stride_n,
    weight_stride_k,
    out_stride_m,
    ADD: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    tile_m, tile_n = locate(tl.program_id(0), tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N))
    # In 64 bits: any index times its stride may pass 2^31.
    rows = tile_m.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    cols = tile_n.to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    steps = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + rows * x_stride_m + steps[None, :].to(tl.int64) * x_stride_k
    weight_ptrs = (
        weight_ptr + steps[:, None].to(tl.int64) * weight_stride_k + cols * weight_stride_n
    )

    total = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for start in range(0, k, BLOCK_K):
        x = tl.load(x_ptrs, mask=(rows < m) & (steps[None, :] < k - start), other=0)
        weight = tl.load(weight_ptrs, mask=(steps[:, None] < k - start) & (cols < n), other=0)
        total = tl.dot(x, weight, total, input_precision="ieee")
        x_ptrs += BLOCK_K * tl.cast(x_stride_k, tl.int64)
        weight_ptrs += BLOCK_K * tl.cast(weight_stride_k, tl.int64)

    out_ptrs, inside = out_ptr + rows * out_stride_m + cols, (rows < m) & (cols < n)
    if bias_ptr is not None:
        total += tl.load(bias_ptr + cols, mask=cols < n).to(tl.float32)
    if ADD:
        total += tl.load(out_ptrs, mask=inside).to(tl.float32)
    tl.store(out_ptrs, total, mask=inside)


def multiply_into(
    out: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    add: bool = False,
) -> None:
    if x.dtype not in (torch.bfloat16, torch.float16, torch.float32):
        raise Unsupported(f"This kernel takes bf16, fp16 or fp32, not {x.dtype}.")
    (m, k), n = x.shape, len(weight)
    # A step is 32 KB at most, which fits the 64 KB of AMD's gfx942 and of a small NVIDIA GPU.
    block_m, block_n, step_bytes = (16, 32, 256) if m <= 32 else (64, 64, 128)
    if m > 256:
        block_m = block_n = 128
    product[(triton.cdiv(m, block_m) * triton.cdiv(n, block_n),)](
        *(x, weight, bias, out, m, n, k, *x.stride(), *weight.stride(), out.stride(0)),
        *(add, block_m, block_n, step_bytes // x.itemsize),
        num_warps=8 if block_m == 128 else 4,
    )


class ModelNew(torch.nn.Module):
    def forward(
        self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        return linear(multiply_into, x, weight, bias)
