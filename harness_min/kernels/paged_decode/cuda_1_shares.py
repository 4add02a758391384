"""Give every block an equal share of all the sequences' tiles, and finish in one launch.

The shares are worked out on the GPU from the lengths, so a ragged batch keeps every multiprocessor
busy, and a captured graph stays right as the sequences grow. A length or a page that is out of
range touches no memory, and makes its sequence's result NaN.
"""

import functools
import math
import struct
from pathlib import Path
from typing import NamedTuple

import torch

from harness_min import Unsupported, cuda
from harness_min.kernels.paged_decode import arguments
from harness_min.kernels.shared import attention, counters, hopper

SOURCE = Path(__file__).with_name("decode.cu")
TILE = 16  # tokens, and the most query heads in one product


class Plan(NamedTuple):
    warps: int
    stages: int  # each warp's tiles in flight
    blocks: int  # to a multiprocessor
    span: int = 1
    hint: int = 1
    trace: int = 0
    spare: int = 0
    part: int = 16


def choose(head_size: int, sequences: int, capacity: int) -> Plan:
    return Plan(4, 2, 1) if head_size > 128 else Plan(8, 2, 1)


@functools.cache
def library(plan: Plan, head_size: int, group: int, page: int, dtype: torch.dtype) -> cuda.Library:
    sizes: dict[str, int | str] = {
        "HEAD": head_size,
        "GROUP": group,
        "PAGE": page,
        "ELEMENT": attention.ELEMENTS[dtype],
    }
    return cuda.compile(
        SOURCE,
        hopper.options(
            WARPS=plan.warps,
            STAGES=plan.stages,
            HINT=plan.hint,
            SPARE=plan.spare,
            PART=plan.part,
            LONG=128,
            SPAN=plan.span,
            TRACE=plan.trace,
            **sizes,
        ),
    )


def takes(cache: torch.Tensor) -> bool:
    """Say whether a cache's rows can be copied 16 bytes at a time, and multiplied 16 at a time."""
    if cache.dim() != 4 or cache.shape[3] % 16 or cache.stride(3) != 1:
        return False
    return cache.data_ptr() % 16 == 0 and all(step % 8 == 0 for step in cache.stride()[:3])


def as_int32(indices: torch.Tensor) -> torch.Tensor:
    """An index that is too large must stay out of range, and not wrap into it."""
    if indices.dtype != torch.int32:
        indices = indices.clamp(-1, 2**31 - 1).int()
    return indices.contiguous()


def decode(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    plan: Plan | None = None,
) -> torch.Tensor:
    arguments.check(q, k, v, k_cache, v_cache, table, lengths)
    out = q.new_empty(q.shape)
    if not out.numel():
        return out
    if not (takes(k_cache) and takes(v_cache)):
        raise Unsupported(
            "This kernel needs a head size that is a multiple of 16, and caches whose rows are "
            "contiguous and start on 16 bytes. paged_decode/auto.py takes any."
        )
    hopper.require()
    batch, heads, head_size = q.shape
    pages, page_size, kv_heads, _ = k_cache.shape
    group, width = heads // kv_heads, table.shape[1]
    if max(width * page_size, batch * (width * page_size // TILE + 64)) > 2**30:
        raise Unsupported(
            f"A table of {batch} x {width} pages has too many tiles to count in int32."
        )
    columns = kv_heads * -(-group // TILE)
    plan = plan or choose(head_size, batch * columns, width * page_size)
    columns //= plan.span
    shares = max(1, plan.blocks * hopper.multiprocessors(q) // columns)
    rows, most_shares = min(group, TILE), shares * (1 + plan.spare)
    partial_bytes = 4 * rows * head_size + -(-rows // 2) * 16
    partials = q.new_empty(
        columns, batch + most_shares, plan.span * partial_bytes, dtype=torch.uint8
    )
    # A new token is a page of one slot.
    strided = *(hopper.aligned(x)[:, None] for x in (q, k, v)), k_cache, v_cache
    shared_bytes = plan.warps * (
        plan.stages * 2 * TILE * (head_size + 8) * q.itemsize + partial_bytes
    )
    kernel = library(plan, head_size, group, page_size, q.dtype).paged_decode
    kernel[(columns, shares), 32 * plan.warps, shared_bytes](
        *(each for x in strided for each in (x, struct.pack("3q", *x.stride()[:3]))),
        *(as_int32(table), as_int32(lengths), out, partials),
        counters.zeros((most_shares + 1) * columns, q.device),
        *(batch, width, pages, math.log2(math.e) * head_size**-0.5),
    )
    return out


class ModelNew(torch.nn.Module):
    forward = staticmethod(decode)
