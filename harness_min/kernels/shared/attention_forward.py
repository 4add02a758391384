"""Attention's forward pass on Hopper: its tiles by shape, and its kernel's launch."""

import functools
import math
import struct
from typing import NamedTuple

import torch

from harness_min import cuda
from harness_min.kernels.shared import attention, counters, hopper
from harness_min.kernels.shared.tiles import multiprocessors

# The tokens times features of a band of heads: 8 MB of keys and values. Twice that was as fast, and
# eight times that was slower, since it no longer stays in L2.
BAND = 2**21
# The time of one step with one, two and three warpgroups, over that with one, on an H200. Only a
# head of 64 leaves enough registers for three.
STEP_TIMES = {64: (1, 1.4, 1.8)}
OTHER_STEP_TIMES = (1, 1.45)
RESTING = 1.025  # at a head of 64, what the branch for resting costs every step
# A block's shared memory, by how many blocks an SM holds.
SHARED_BYTES = {1: hopper.SHARED_BYTES, 2: 110 * 1024, 3: 72 * 1024}


class Plan(NamedTuple):
    """attention_forward.cu explains each name."""

    groups: int
    keys: int
    resident: int = 1
    rests: bool = False


@functools.lru_cache(1024)
def choose(head: int, heads: int, length: int, causal: bool, multiprocessors: int) -> Plan:
    """More warpgroups in a block overlap better, but make fewer and larger jobs."""
    times = STEP_TIMES.get(head, OTHER_STEP_TIMES)
    keys = 128 if head <= 128 else 64  # as many as leave room in the registers for the sums

    def busiest_block(plan: Plan) -> float:
        ends = range(padded(length), 0, -64 * plan.groups)
        # A job's start and end cost about half a step.
        steps = [-(-(min(end, length) if causal else length) // keys) + 0.5 for end in ends]
        jobs = [count * times[plan.groups - 1] for count in steps]
        if plan.rests and not causal:
            jobs[-1] = steps[-1] * times[ends[-1] // 64 - 1]
        longest = 1 if causal else -(-heads * jobs.count(jobs[0]) // multiprocessors)
        time = longest * jobs[0]
        if jobs[-1] < jobs[0] or causal:  # the short jobs fill the gaps
            time = max(time, heads * sum(jobs) / multiprocessors + jobs[-1] / 2)
        return time * (RESTING if plan.rests and head == 64 else 1)

    if head > 64:
        return min(Plan(1, keys), Plan(2, keys, rests=True), key=busiest_block)
    plans = [Plan(1, keys), Plan(2, keys), Plan(3, keys), Plan(3, keys, rests=True)]
    plan = min(plans, key=busiest_block)
    # Here warpgroups were faster, on an H200, as blocks of their own, whose jobs are smaller.
    if causal and plan.groups > 1 and length <= 1536:
        return Plan(1, 64, resident=3)
    return Plan(1, keys, resident=2) if plan.groups == 2 and length > 1024 else plan


def padded(size: int) -> int:
    """Round up to 64: the features in a box of TMA, and the queries in a warpgroup."""
    return -(-size // 64) * 64


def options(head: int, dtype: torch.dtype, resident: int = 1, **constants: int) -> list[str]:
    """Return the compiler's options for a source that includes attention.cuh."""
    constants |= {"RESIDENT": resident, "SHARED_BYTES": SHARED_BYTES[resident]}
    return hopper.options(HEAD=head, ELEMENT=attention.ELEMENTS[dtype], **constants)


@functools.cache
def library(plan: Plan, head: int, dtype: torch.dtype, huge_scores: bool = False) -> cuda.Library:
    constants = {"GROUPS": plan.groups, "KEYS": plan.keys, "RESTS": plan.rests}
    flags = options(head, dtype, plan.resident, HUGE_SCORES=huge_scores, **constants)
    return cuda.compile(hopper.FOLDER / "attention_forward.cu", flags)


def layout(x: torch.Tensor) -> bytes:
    """Pack attention.cuh's Layout."""
    return struct.pack("3q2i", *x.stride()[:3], *x.shape[2:])


def tile_map(x: torch.Tensor, rows: int) -> object:
    return cuda.tensor_map(x, box=(1, 1, rows, 64), swizzle=128)


def queue(x: torch.Tensor, rows: int, band: int, resident: int = 1) -> tuple[int, bytes]:
    """Return the blocks to launch, and attention.cuh's Queue of x's tiles of `rows` tokens."""
    batch, heads, length, _ = x.shape
    tiles = -(-length // rows)
    blocks = min(batch * heads * tiles, multiprocessors(x) * resident)
    return blocks, struct.pack("5i", batch, heads, tiles, band, min(2 * band, batch * heads))


def forward(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    log_totals: torch.Tensor | None,
    causal: bool,
    huge_scores: bool = False,
) -> torch.Tensor:
    batch, heads, length, head_size = q.shape
    head, group = padded(head_size), heads // k.shape[1]
    plan = choose(head, batch * heads, length, causal, multiprocessors(q))
    q, k, v = map(hopper.aligned, (q, k, v))
    out = torch.empty_like(q)
    band = max(1, BAND // (length * head)) * group
    blocks, jobs = queue(q, 64 * plan.groups, band, plan.resident)
    maps = tile_map(q, 64 * plan.groups), tile_map(k, plan.keys), tile_map(v, plan.keys)
    lib = library(plan, head, q.dtype, huge_scores)
    lib.attention[blocks, 128 * (plan.groups + 1), SHARED_BYTES[plan.resident]](
        *(*maps, tile_map(out, 16), out, layout(out), log_totals),
        *(jobs, counters.zeros(1, q.device), group, math.log2(math.e) * head_size**-0.5, causal),
    )
    return out
