"""The backward pass computes the sigmoid again, so the forward pass saves only its inputs.

An exp costs less than the four bytes that storing silu(gate) and reading it back would move.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from harness_min.kernels.shared.tiles import WARP, as_rows

BLOCK = 1024
WARPS = BLOCK // (8 * WARP)  # 16 bytes of each tensor to a thread


@triton.jit
def place(block, cols, BLOCK: tl.constexpr):
    blocks = tl.cdiv(cols, BLOCK)
    return (block // blocks).to(tl.int64), block % blocks * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def forward(gate_ptr, up_ptr, out_ptr, gate_stride, up_stride, cols, BLOCK: tl.constexpr):
    row, col = place(tl.program_id(0), cols, BLOCK)
    gate = tl.load(gate_ptr + row * gate_stride + col, mask=col < cols).to(tl.float32)
    up = tl.load(up_ptr + row * up_stride + col, mask=col < cols).to(tl.float32)
    tl.store(out_ptr + row * cols + col, gate * tl.sigmoid(gate) * up, mask=col < cols)


@triton.jit
def backward(
    d_out_ptr, gate_ptr, up_ptr, d_gate_ptr, d_up_ptr, d_out_stride, gate_stride, up_stride, cols,
    BLOCK: tl.constexpr,
):  # fmt: skip
    # From the end, since L2 still holds what the kernel before this one touched last.
    row, col = place(tl.num_programs(0) - 1 - tl.program_id(0), cols, BLOCK)
    d_out = tl.load(d_out_ptr + row * d_out_stride + col, mask=col < cols).to(tl.float32)
    gate = tl.load(gate_ptr + row * gate_stride + col, mask=col < cols).to(tl.float32)
    up = tl.load(up_ptr + row * up_stride + col, mask=col < cols).to(tl.float32)
    sigmoid = tl.sigmoid(gate)
    silu = gate * sigmoid
    slope = sigmoid + silu * (1 - sigmoid)
    tl.store(d_gate_ptr + row * cols + col, d_out * up * slope, mask=col < cols)
    tl.store(d_up_ptr + row * cols + col, d_out * silu, mask=col < cols)


def launch(kernel: Any, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
    """Follow each input's row stride: gate and up are often the halves of one product."""
    if all(x.is_contiguous() for x in inputs) and inputs[0].numel() < 2**30:
        inputs = [x.view(-1) for x in inputs]  # as one row, only the last block is part empty
    inputs = [as_rows(x) for x in inputs]
    rows, cols = inputs[0].shape
    strides = [x.stride(0) for x in inputs]
    grid = (rows * triton.cdiv(cols, BLOCK),)
    kernel[grid](*inputs, *outputs, *strides, cols, BLOCK, num_warps=WARPS)


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        out = gate.new_empty(gate.shape)
        launch(forward, [gate, up], [out])
        ctx.save_for_backward(gate, up)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        gate, up = ctx.saved_tensors
        d_gate, d_up = gate.new_empty(gate.shape), up.new_empty(up.shape)
        launch(backward, [d_out, gate, up], [d_gate, d_up])
        return d_gate, d_up


class ModelNew(torch.nn.Module):
    def forward(self, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        if gate.shape != up.shape:
            raise ValueError(f"The shapes must agree: {gate.shape=}, {up.shape=}.")
        if gate.dtype != up.dtype or gate.dtype == torch.float64:
            raise TypeError(f"Expected one type of 16 or 32 bits: {gate.dtype=}, {up.dtype=}.")
        out: torch.Tensor = SwiGLU.apply(gate, up)
        return out
