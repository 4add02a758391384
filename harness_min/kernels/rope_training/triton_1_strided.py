"""One launch turns q and k, in whatever layout they come. The backward pass turns them back.

A rotation's transpose is the rotation by the opposite angle, so one kernel serves both passes.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from harness_min.kernels.shared.tiles import WARP


@triton.jit
def locate(ptr, strides, sequence, position, heads, HALF, HEADS: tl.constexpr, BLOCK: tl.constexpr):
    """Point at the first half of each of a token's heads. Strides: batch, head, position."""
    head, pair = tl.arange(0, HEADS)[:, None].to(tl.int64), tl.arange(0, BLOCK)[None, :]
    ptrs = ptr + sequence * strides[0] + head * strides[1] + position * strides[2] + pair
    return ptrs, (head < heads) & (pair < HALF)


@triton.jit
def store_turned(ptrs, inside, a, b, tables, HALF):
    a, b = a.to(tl.float32), b.to(tl.float32)
    a_to_a, b_to_a, a_to_b, b_to_b = tables
    tl.store(ptrs, a * a_to_a + b * b_to_a, mask=inside)
    tl.store(ptrs + HALF, a * a_to_b + b * b_to_b, mask=inside)


@triton.jit
def rope(
    q_ptr, k_ptr, q_out_ptr, k_out_ptr, cos_ptr, sin_ptr,
    q_strides, k_strides, q_out_strides, k_out_strides, table_stride, length, heads, kv_heads,
    HALF: tl.constexpr, HEADS: tl.constexpr, KV_HEADS: tl.constexpr, BLOCK: tl.constexpr,
    BACKWARD: tl.constexpr,
):  # fmt: skip
    sequence = (tl.program_id(0) // length).to(tl.int64)
    position = (tl.program_id(0) % length).to(tl.int64)

    # Every load is issued before the first store, so a program waits for memory only once.
    q_ptrs, in_q = locate(q_ptr, q_strides, sequence, position, heads, HALF, HEADS, BLOCK)
    k_ptrs, in_k = locate(k_ptr, k_strides, sequence, position, kv_heads, HALF, KV_HEADS, BLOCK)
    q_a, q_b = tl.load(q_ptrs, mask=in_q), tl.load(q_ptrs + HALF, mask=in_q)
    k_a, k_b = tl.load(k_ptrs, mask=in_k), tl.load(k_ptrs + HALF, mask=in_k)
    pair = tl.arange(0, BLOCK)[None, :]
    angle = sequence * table_stride + position * 2 * HALF + pair
    cos_a = tl.load(cos_ptr + angle, mask=pair < HALF).to(tl.float32)
    cos_b = tl.load(cos_ptr + angle + HALF, mask=pair < HALF).to(tl.float32)
    sin_a = tl.load(sin_ptr + angle, mask=pair < HALF).to(tl.float32)
    sin_b = tl.load(sin_ptr + angle + HALF, mask=pair < HALF).to(tl.float32)
    tables = (cos_a, sin_b, -sin_a, cos_b) if BACKWARD else (cos_a, -sin_a, sin_b, cos_b)

    q_ptrs, _ = locate(q_out_ptr, q_out_strides, sequence, position, heads, HALF, HEADS, BLOCK)
    k_ptrs, _ = locate(
        k_out_ptr, k_out_strides, sequence, position, kv_heads, HALF, KV_HEADS, BLOCK
    )
    store_turned(q_ptrs, in_q, q_a, q_b, tables, HALF)
    store_turned(k_ptrs, in_k, k_a, k_b, tables, HALF)


def launch(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, backward: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    (batch, heads, length, head_size), kv_heads = q.shape, k.shape[1]
    q, k = (x if x.stride(3) == 1 else x.contiguous() for x in (q, k))
    # A token's heads are adjacent, as attention and the projections' gradients both want them.
    q_out, k_out = (
        x.new_empty_strided(x.shape, (length * n * head_size, head_size, n * head_size, 1))
        for x, n in ((q, heads), (k, kv_heads))
    )
    tiles = [triton.next_power_of_2(max(n, 1)) for n in (heads, kv_heads, head_size // 2)]
    warps = min(max(1, tiles[0] * tiles[2] // (16 * WARP)), 16)  # 16 pairs to a thread
    rope[(batch * length,)](
        q, k, q_out, k_out, cos, sin, *(x.stride()[:3] for x in (q, k, q_out, k_out)),
        cos.stride(0) if len(cos) > 1 else 0, length, heads, kv_heads,
        head_size // 2, *tiles, backward, num_warps=warps,
    )  # fmt: skip
    return q_out, k_out


class Rope(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        cos, sin = cos.contiguous(), sin.contiguous()
        ctx.save_for_backward(cos, sin)
        return launch(q, k, cos, sin, backward=False)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(
        ctx: Any, d_q: torch.Tensor, d_k: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, None, None]:
        cos, sin = ctx.saved_tensors
        return *launch(d_q, d_k, cos, sin, backward=True), None, None


class ModelNew(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        batch, _, length, head_size = q.shape
        tables = [(n, length, head_size) for n in (1, batch)]
        if (
            head_size % 2
            or (k.shape[0], *k.shape[2:]) != (batch, length, head_size)
            or cos.shape != sin.shape
            or cos.shape not in tables
        ):
            raise ValueError(
                "Expected an even head_size, q and k that differ only in their heads, and tables "
                f"of (1 or batch, length, head_size): {q.shape=}, {k.shape=}, {cos.shape=}, "
                f"{sin.shape=}."
            )
        if len({x.dtype for x in (q, k, cos, sin)}) > 1 or q.dtype == torch.float64:
            raise TypeError("Expected q, k and the tables in one type of 16 or 32 bits.")
        if torch.is_grad_enabled() and (cos.requires_grad or sin.requires_grad):
            raise ValueError("This kernel gives the tables no gradient.")
        q, k = Rope.apply(q, k, cos, sin)
        return q, k
