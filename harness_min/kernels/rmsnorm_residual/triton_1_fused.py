"""One kernel each way, and a small third for the weight's gradient.

That gradient is a sum over all rows. Atomics would make it differ from run to run, so each program
of the backward pass walks many rows and keeps its own sum, and the third kernel adds those up.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from harness_min.kernels.shared.tiles import WARP, as_rows, multiprocessors

EPS = 1e-6
LONGEST = 32768  # a row stays in registers


@triton.jit
def forward(
    x_ptr, residual_ptr, weight_ptr, out_ptr, total_ptr, scale_ptr, x_stride, residual_stride,
    rows, cols, eps, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    inside = (row < rows) & (col < cols)
    x = tl.load(x_ptr + row * x_stride + col, mask=inside, other=0)
    residual = tl.load(residual_ptr + row * residual_stride + col, mask=inside, other=0)
    weight = tl.load(weight_ptr + col, mask=col < cols, other=0).to(tl.float32)
    # The sum is rounded before it is normalised, so the backward pass sees the same values.
    rounded = (x.to(tl.float32) + residual.to(tl.float32)).to(x.dtype)
    tl.store(total_ptr + row * cols + col, rounded, mask=inside)
    total = rounded.to(tl.float32)
    scale = tl.rsqrt(tl.sum(total * total, 1, keep_dims=True) / cols + eps)
    tl.store(out_ptr + row * cols + col, total * scale * weight, mask=inside)
    tl.store(scale_ptr + row, scale, mask=row < rows)


@triton.jit
def backward(
    d_out_ptr, d_total_ptr, total_ptr, scale_ptr, weight_ptr, d_x_ptr, partial_ptr,
    d_out_stride, d_total_stride, rows, cols,
    ROWS: tl.constexpr, BLOCK: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    col = tl.arange(0, BLOCK)[None, :]
    weight = tl.load(weight_ptr + col, mask=col < cols, other=0)
    d_weight = tl.zeros([ROWS, BLOCK], tl.float32)
    first, step = tl.program_id(0) * ROWS, tl.num_programs(0) * ROWS
    for start in tl.range(first, rows, step, num_stages=STAGES):
        row = (start + tl.arange(0, ROWS)[:, None]).to(tl.int64)
        inside = (row < rows) & (col < cols)
        d_out = tl.load(d_out_ptr + row * d_out_stride + col, mask=inside, other=0)
        total = tl.load(total_ptr + row * cols + col, mask=inside, other=0)
        d_total = tl.load(d_total_ptr + row * d_total_stride + col, mask=inside, other=0)
        scale = tl.load(scale_ptr + row, mask=row < rows, other=0)
        normal = total.to(tl.float32) * scale
        d_weight += d_out.to(tl.float32) * normal
        d_normal = d_out.to(tl.float32) * weight.to(tl.float32)
        # Stretching a row does not change its norm, so that direction leaves the gradient.
        along = tl.sum(d_normal * normal, 1, keep_dims=True) / cols
        d_x = (d_normal - normal * along) * scale + d_total.to(tl.float32)
        tl.store(d_x_ptr + row * cols + col, d_x, mask=inside)
    partial = tl.sum(d_weight, 0, keep_dims=True)
    tl.store(partial_ptr + tl.program_id(0) * cols + col, partial, mask=col < cols)


@triton.jit
def column_sums(partial_ptr, out_ptr, rows, cols, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    col = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros([ROWS, BLOCK], tl.float32)
    for start in range(0, rows, ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        sums += tl.load(partial_ptr + row * cols + col, mask=(row < rows) & (col < cols), other=0)
    tl.store(out_ptr + col, tl.sum(sums, 0), mask=col < cols)


def tile(cols: int, elements: int) -> dict[str, int]:
    """Give a program as many whole rows as make `elements`, and at least one."""
    block = triton.next_power_of_2(max(cols, 1))
    rows = max(1, elements // block)
    warps = min(max(1, rows * block // (16 * WARP)), 1024 // WARP)  # 16 elements to a thread
    return {"ROWS": rows, "BLOCK": block, "num_warps": warps}


class RMSNormResidual(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        out, total = x.new_empty(x.shape), x.new_empty(x.shape)
        x, residual, weight = as_rows(x), as_rows(residual), weight.contiguous()
        rows, cols = x.shape
        scale = x.new_empty(rows, dtype=torch.float32)
        sizes = tile(cols, 1024)
        forward[(triton.cdiv(rows, sizes["ROWS"]),)](
            x, residual, weight, out, total, scale, x.stride(0), residual.stride(0),
            rows, cols, eps, **sizes,
        )  # fmt: skip
        ctx.save_for_backward(total, scale, weight)
        return out, total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(
        ctx: Any, d_out: torch.Tensor, d_total: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, None]:
        total, scale, weight = ctx.saved_tensors
        d_out, d_total = as_rows(d_out), as_rows(d_total)
        rows, cols = d_out.shape
        sizes = tile(cols, 2048)
        # About 8,192 elements at a time keep an SM busy. More programs only add partial sums.
        resident = max(1, 8192 // (sizes["ROWS"] * sizes["BLOCK"])) * multiprocessors(total)
        programs = min(triton.cdiv(rows, sizes["ROWS"]), resident)
        # Two steps' rows wait in shared memory, while those take at most 96 KiB.
        stages = 3 if sizes["BLOCK"] * total.itemsize <= 16384 and not torch.version.hip else 1
        d_x, d_weight = torch.empty_like(total), torch.empty_like(weight)
        partial = scale.new_empty(programs, cols)
        backward[(programs,)](
            d_out, d_total, total, scale, weight, d_x, partial, d_out.stride(0), d_total.stride(0),
            rows, cols, STAGES=stages, **sizes,
        )  # fmt: skip
        column_sums[(triton.cdiv(cols, 32),)](
            partial, d_weight, programs, cols, 256, 32, num_warps=8
        )
        return d_x, d_x, d_weight, None


class ModelNew(torch.nn.Module):
    def __init__(self, eps: float = EPS) -> None:
        super().__init__()
        self.eps = eps

    def forward(
        self, x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if x.shape != residual.shape or weight.shape != x.shape[-1:] or x.shape[-1] > LONGEST:
            raise ValueError(
                f"Expected equal shapes, rows of at most {LONGEST}, and a weight for each column: "
                f"{x.shape=}, {residual.shape=}, {weight.shape=}."
            )
        if x.dtype != residual.dtype or x.dtype == torch.float64:
            raise TypeError(f"Expected one type of 16 or 32 bits: {x.dtype=}, {residual.dtype=}.")
        out, total = RMSNormResidual.apply(x, residual, weight, self.eps)
        return out, total
