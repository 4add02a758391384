"""The host's side of product.cuh: what a plan needs of an SM, and how to launch it."""

import functools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from harness_min import cuda
from harness_min.kernels.shared import hopper
from harness_min.kernels.shared.tiles import multiprocessors

SM_SHARED_BYTES = 228 * 1024  # of which each block loses 1,024 to the system
MOST_STAGES = 16  # more would add bytes in flight that no latency calls for
SPARE_REGISTERS = 36  # a thread's addresses and counters, beside its sums
GROWN_REGISTERS = {2: 232, 3: 160, 4: 112}  # by warpgroups, once the fetching one gives up its own
BAND_TOKENS = 2048  # the tiles in progress then form about a square, which asks least of HBM


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class Plan(NamedTuple):
    """How a product is cut into tiles. product_tiles.cuh explains each name."""

    swap: bool
    groups: int
    parts: int
    cols: int
    split: int = 1
    share_a: int = 1
    share_b: int = 1
    persistent: bool = False
    resident: int = 1
    boxes: int = 1

    @property
    def rows(self) -> int:
        return 64 * self.groups * self.parts

    @property
    def cluster(self) -> int:
        return self.share_a * self.share_b * self.split

    @property
    def span(self) -> tuple[int, int]:
        """The tokens and features of a whole cluster's tile."""
        rows, cols = self.rows * self.share_b, self.cols * self.share_a
        return (cols, rows) if self.swap else (rows, cols)

    @property
    def registers_at_launch(self) -> int:
        """A quarter of an SM has one warp of every four, and 512 registers for each lane."""
        return min(255, 512 // ceil_div((4 * self.groups + 1) * self.resident, 4) // 8 * 8)

    @property
    def width(self) -> int:
        """The columns of a piece of results."""
        if not self.swap:
            return 64
        if self.split == 1:
            return 8 * ceil_div(self.cols // 8, ceil_div(self.cols, 64))
        # Whole pieces, which the blocks of a split can own in even numbers. Then the widest.
        widths = [width for width in range(128, 0, -8) if self.cols % width == 0]
        return min(widths, key=lambda width: width * self.owned_pieces(width))

    def owned_pieces(self, width: int) -> int:
        return ceil_div(self.groups * self.parts * ceil_div(self.cols, width), self.split)


@dataclass(frozen=True, eq=False)
class Variant:
    """An operator's source, built for one plan. Its kernel is named `multiply`."""

    source: str
    plan: Plan
    stage_bytes: int
    scratch_registers: int = 0  # what the operator needs beside the sums
    constants: tuple[tuple[str, int], ...] = ()
    most_stages: int = MOST_STAGES

    @property
    def least_registers(self) -> int:
        return self.plan.parts * self.plan.cols // 2 + self.scratch_registers + SPARE_REGISTERS

    @functools.cached_property
    def fits(self) -> bool:
        """Can an SM hold this plan's blocks, with a ring that is worth the name and no spills?"""
        plan, layout = self.plan, self.layout
        return (
            layout["STAGES"] >= 2
            and (layout["SHARED_BYTES"] + 1024) * plan.resident <= SM_SHARED_BYTES
            and self.least_registers <= max(plan.registers_at_launch, layout["REGISTERS"])
        )

    @functools.cached_property
    def layout(self) -> dict[str, int]:
        """Share out an SM's memory and registers: the constants that the plan leaves open."""
        plan, piece = self.plan, self.plan.width * 128
        small = 1024 * ceil_div(4 * plan.groups * plan.cols + 16 * MOST_STAGES + 8, 1024)
        room = SM_SHARED_BYTES // plan.resident - 1024 - small

        def stages(slots: int) -> int:
            return min(self.most_stages, (room - slots * plan.groups * piece) // self.stage_bytes)

        # A second slot is worth a stage only while four stages are left.
        slots = 0 if not plan.persistent else 2 if stages(2) >= min(4, stages(1)) else 1
        # A piece of sums, in fp32, from each other block of a split, and then the piece itself.
        ending = plan.owned_pieces(plan.width) * piece * (2 * plan.split - 1) + 2048
        ring = max(stages(slots) * self.stage_bytes, ending)

        at_launch, needed = plan.registers_at_launch, self.least_registers
        grown = GROWN_REGISTERS.get(plan.groups, 0) if plan.resident == 1 else 0
        sums = plan.parts * plan.cols // 2
        defer = plan.persistent and needed + sums // 2 <= max(at_launch, grown)
        return {
            "STAGES": stages(slots),
            "SLOTS": slots,
            "SHARED_BYTES": ring + slots * plan.groups * piece + small,
            "DEFER": defer,
            "REGISTERS": grown if needed + defer * sums // 2 > at_launch else 0,
        }

    @property
    def options(self) -> list[str]:
        named = {name.upper(): value for name, value in self.plan._asdict().items()}
        del named["PERSISTENT"]
        return hopper.options(**named, **self.layout, **dict(self.constants), WIDTH=self.plan.width)

    @functools.cached_property
    def library(self) -> cuda.Library:
        return cuda.compile(self.source, self.options)

    def launch(
        self, operands: Sequence[Any], out: torch.Tensor, k: int, adds: bool = False
    ) -> None:
        """Call `multiply(*operands, out's tensor map, Sizes)`. No size may be zero.

        `adds` says that the kernel adds to what `out` holds.
        """
        if not hopper.is_aligned(out):  # which TMA cannot write
            padded = hopper.aligned(out) if adds else hopper.empty_aligned(out)
            self.launch(operands, padded, k)
            out.copy_(padded)
            return
        kernel, box, sizes = _prepare(self, *out.shape, k, multiprocessors(out))
        kernel(*operands, cuda.tensor_map(out, box, swizzle=128), sizes)


@functools.lru_cache(4096)
def _prepare(
    variant: Variant, tokens: int, features: int, k: int, sms: int
) -> tuple[Callable[..., None], tuple[int, int], bytes]:
    """Work out once for each shape: the launch, the box of the output's map, and Sizes."""
    plan, layout = variant.plan, variant.layout
    down, across = ceil_div(tokens, plan.span[0]), ceil_div(features, plan.span[1])
    clusters = down * across
    if plan.persistent:  # the fewest clusters that need no more waves than all would
        at_once = max(1, sms * plan.resident // plan.cluster)
        clusters = ceil_div(clusters, ceil_div(clusters, at_once))
    band = ceil_div(down, max(1, round(tokens / BAND_TOKENS)))
    threads = 128 * plan.groups + (128 if layout["REGISTERS"] else 32)
    kernel = variant.library.multiply[clusters * plan.cluster, threads, layout["SHARED_BYTES"]]
    return kernel, (plan.width, 64), struct.pack("4i", tokens, features, k, band)


def dense_stage_bytes(plan: Plan) -> int:
    return plan.boxes * (plan.rows + plan.cols) * 128


def operand(x: torch.Tensor, rows: int, transposed: bool = False) -> tuple[Any, Any]:
    """Return the two tensor maps of an Operand: x, of shape (any, k), in tiles of `rows`."""
    if transposed:
        whole = cuda.tensor_map(hopper.aligned(x.t()), box=(64, 64), swizzle=128)
        return whole, whole
    x, span, count = hopper.aligned(x), 128 // x.itemsize, x.shape[0]
    first, last = min(rows, count), count % rows or rows
    whole = cuda.tensor_map(x, box=(first, span), swizzle=128)
    return whole, whole if last == first else cuda.tensor_map(x, box=(last, span), swizzle=128)
