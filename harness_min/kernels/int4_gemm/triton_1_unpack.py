"""Weights stay packed in memory, and become bf16 only on their way into the tensor cores.

A step is one group. Its whole numbers are exact in bf16, and its scale goes on the sums. The tile
is features by tokens, since the tensor cores want 64 rows and are content with 16 columns.
"""

import torch
import triton
import triton.language as tl

from harness_min.kernels.int4_gemm.layer import Layer

BLOCK_N = 64


@triton.jit
def unpack(words, ROWS: tl.constexpr):
    """Undo model.py's `pack` for one group: 16 words of each row become its 128 values."""
    shifts = 4 * tl.arange(0, 4)[:, None, None] + 16 * tl.arange(0, 2)[None, None, :]
    words = words.reshape(ROWS, 4, 4).permute(0, 2, 1).reshape(ROWS, 4, 1, 4, 1)
    values = words >> shifts[None, None, :, :, :]  # row, word, pair, lane, half
    return (values & 15).reshape(ROWS, 128)


@triton.jit
def product(
    x_ptr,
    words_ptr,
    scales_ptr,
    zeros_ptr,
    out_ptr,
    m,
    n,
    groups,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    tile, tiles_m = tl.program_id(0).to(tl.int64), tl.cdiv(m, BLOCK_M)
    features = tile // tiles_m * BLOCK_N + tl.arange(0, BLOCK_N)[:, None]
    tokens = tile % tiles_m * BLOCK_M + tl.arange(0, BLOCK_M)[None, :]
    words_ptrs = words_ptr + features * 16 + tl.arange(0, 16)[None, :]
    x_ptrs = x_ptr + tokens * groups * 128 + tl.arange(0, 128)[:, None]
    scales_ptrs, zeros_ptrs = scales_ptr + features, zeros_ptr + features

    total = tl.zeros([BLOCK_N, BLOCK_M], tl.float32)
    for _ in range(groups):
        values = unpack(tl.load(words_ptrs, mask=features < n, other=0), BLOCK_N)
        values -= tl.load(zeros_ptrs, mask=features < n, other=0).to(tl.int32) & 15
        x = tl.load(x_ptrs, mask=tokens < m, other=0)
        scales = tl.load(scales_ptrs, mask=features < n, other=0).to(tl.float32)
        total += scales * tl.dot(values.to(tl.float32).to(x.dtype), x)
        words_ptrs += 16 * tl.cast(n, tl.int64)
        x_ptrs += 128
        scales_ptrs += n
        zeros_ptrs += n
    tl.store(out_ptr + tokens * n + features, total, mask=(features < n) & (tokens < m))


class ModelNew(Layer):
    def multiply(
        self, x: torch.Tensor, words: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor
    ) -> torch.Tensor:
        m, (groups, n) = len(x), scales.shape
        out, block_m = x.new_empty(m, n), 16 if m <= 16 else 64
        product[(triton.cdiv(m, block_m) * triton.cdiv(n, BLOCK_N),)](
            *(t.contiguous() for t in (x, words, scales, zeros)),
            *(out, m, n, groups, block_m, BLOCK_N),
        )
        return out
