"""Two small programs share each multiprocessor, so that one multiplies while the other cannot.

A step is a chain: scores, softmax, values. The tensor cores idle through the middle link, and while
a program loads its first tiles or stores its last. Tiles of 64 take under half of an H100's shared
memory, which leaves room for a second program to fill those gaps.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from harness_min import Unsupported


def set_tiles(args: dict[str, Any]) -> None:
    """A descriptor includes its tile's shape, which is known only once a config is chosen."""
    for name in ("q_desc", "out_desc"):
        args[name].block_shape = [1, 1, args["BLOCK_M"], args["HEAD_SIZE"]]
    for name in ("k_desc", "v_desc"):
        args[name].block_shape = [1, 1, args["BLOCK_N"], args["HEAD_SIZE"]]


# Three stages are for an H100. Two fit the 64 KB of AMD's gfx942, and smaller NVIDIA GPUs.
# BLOCK_N must divide BLOCK_M.
CONFIGS = [
    triton.Config({"BLOCK_M": 64, "BLOCK_N": 64}, num_warps=4, num_stages=3, pre_hook=set_tiles),
    triton.Config({"BLOCK_M": 64, "BLOCK_N": 64}, num_warps=4, num_stages=2, pre_hook=set_tiles),
]
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def absorb(scores, v, scale, peak, total, out):
    """One step of the online softmax. It works in powers of 2, which the hardware has."""
    new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
    weights = tl.exp2(scores * scale - new_peak[:, None])
    shrink = tl.exp2(peak - new_peak)
    total = total * shrink + tl.sum(weights, axis=1)
    return new_peak, total, tl.dot(weights.to(v.dtype), v, out * shrink[:, None])


@triton.autotune(CONFIGS, key=["HEAD_SIZE"])
@triton.jit
def attention(
    q_desc,
    k_desc,
    v_desc,
    out_desc,
    heads,
    length,
    group,
    scale,
    CAUSAL: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    tiles = tl.cdiv(length, BLOCK_M)
    item, head = tl.program_id(0) // tiles // heads, tl.program_id(0) // tiles % heads
    # Later queries see more keys. They start first, so that short programs fill the last wave.
    first = (tiles - 1 - tl.program_id(0) % tiles) * BLOCK_M
    rows = first + tl.arange(0, BLOCK_M)[:, None]
    q = q_desc.load([item, head, first, 0]).reshape(BLOCK_M, HEAD_SIZE)

    peak = tl.full([BLOCK_M], -float("inf"), tl.float32)  # each query's largest score so far
    total = tl.zeros([BLOCK_M], tl.float32)  # its sum of exp(score - peak)
    out = tl.zeros([BLOCK_M, HEAD_SIZE], tl.float32)  # its values, summed with those weights
    scale *= LOG2_E  # exp(x) is exp2(x * log2(e))
    clear = first if CAUSAL else length // BLOCK_N * BLOCK_N  # all rows see the keys before this
    end = tl.minimum(first + BLOCK_M, length) if CAUSAL else length  # and none from here on
    tl.assume(end > 0)  # so the compiler needs no path around the loop
    for start in range(0, end, BLOCK_N):
        k = k_desc.load([item, head // group, start, 0]).reshape(BLOCK_N, HEAD_SIZE)
        v = v_desc.load([item, head // group, start, 0]).reshape(BLOCK_N, HEAD_SIZE)
        scores = tl.dot(q, k.T)
        if start >= clear:  # a second loop would have to fill its pipeline afresh
            keys = start + tl.arange(0, BLOCK_N)[None, :]
            scores = tl.where(keys <= rows if CAUSAL else keys < length, scores, -float("inf"))
        peak, total, out = absorb(scores, v, scale, peak, total, out)
    out = (out * (1 / total)[:, None]).to(out_desc.dtype)
    out_desc.store([item, head, first, 0], out.reshape(1, 1, BLOCK_M, HEAD_SIZE))


def aligned(x: torch.Tensor) -> torch.Tensor:
    """A descriptor follows any strides, if each row is contiguous and on a 16-byte boundary."""
    if x.stride(3) != 1 or x.data_ptr() % 16 or any(n % 8 or not n for n in x.stride()[:3]):
        return x.new_empty(x.shape).copy_(x)
    return x


class ModelNew(torch.nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
    ) -> torch.Tensor:
        batch, heads, length, head_size = q.shape
        if head_size not in (64, 128):
            raise Unsupported(f"This kernel takes a head size of 64 or 128, not {head_size}.")
        if not k.shape == v.shape == (batch, k.shape[1], length, head_size) or heads % k.shape[1]:
            raise Unsupported(
                "Keys and values must have the queries' shape, or a divisor of their heads: "
                f"{q.shape=}, {k.shape=}, {v.shape=}."
            )
        if not q.numel():  # a descriptor cannot be empty
            return torch.empty_like(q)
        q, k, v = aligned(q), aligned(k), aligned(v)
        out = torch.empty_like(q)
        # set_tiles replaces the tile's shape.
        tensors = [TensorDescriptor.from_tensor(x, [1, 1, 1, 1]) for x in (q, k, v, out)]

        def grid(meta: dict[str, int]) -> tuple[int]:
            return (batch * heads * triton.cdiv(length, meta["BLOCK_M"]),)

        group = heads // k.shape[1]
        attention[grid](*tensors, heads, length, group, head_size**-0.5, causal, head_size)
        return out
