"""Check every access against the storage of the tensor that its pointer came from.

A kernel sees made-up addresses, one far-apart window for each storage. So a pointer that strays
is still known to be x's, even where the real memory next to x is another argument's.
"""

import functools
import gc
from dataclasses import dataclass
from typing import Any

import numpy
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from harness_min.backends import launches, stand_in
from harness_min.backends.errors import KernelFault, LaunchError
from harness_min.backends.interpreter.numbers import Array, storage_type
from harness_min.backends.tensors import carved_at

_WINDOW = 44  # bits; a storage starts in the middle of its window
_ADVICE = {
    "load": "Give tl.load a mask, and an `other` value for the lanes that it turns off.",
    "store": "Give tl.store a mask.",
    "atomic": "Give it a mask.",
}


@dataclass
class Region:
    name: str
    real: int  # where the storage really starts
    start: int  # where the kernel sees it start
    nbytes: int
    origin: int  # where the kernel sees the argument start
    unnamed: torch.Tensor | None = None  # the tensor, if it is no argument but was found by address


@dataclass
class Span:
    """The part of one access that falls in one storage."""

    region: Region
    offsets: Array  # of each lane, in bytes from the start of the storage
    size: int  # of an element
    lanes: Array | slice  # which of the lanes that are on

    def element(self, lane: int) -> str:
        offset = int(self.offsets[lane]) + self.region.start - self.region.origin
        return f"{self.region.name}[{offset // self.size}]"


class Memory:
    def __init__(self) -> None:
        self._regions: list[Region] = []

    def pointer_to(self, name: str, argument: Any, dtype: Any) -> Any:
        if isinstance(argument, int):
            address = self.from_real(numpy.array([argument], numpy.uint64))
        else:
            # triton.reinterpret wraps a tensor.
            x = argument if isinstance(argument, torch.Tensor) else argument.base
            if stand_in.on_host(x):
                raise LaunchError(
                    f"{name} is in host memory, where a GPU cannot reach it. Create it with "
                    "device=x.device, or with torch.empty_like(x)."
                )
            if x.device.type != "cpu":
                raise LaunchError(f"{name} is on {x.device}, but Triton runs on the CPU here.")
            region = self._add(name, x)
            address = numpy.array([region.origin], numpy.uint64)
        return tl.tensor(TensorHandle(address, dtype), dtype)

    def resolve(self, pointers: Any, mask: Any, access: str) -> tuple[Any, list[Span]]:
        """Return the real addresses and where they fall, or raise if a lane leaves its tensor."""
        size = storage_type(pointers.dtype.scalar.element_ty).itemsize
        addresses, on = numpy.broadcast_arrays(pointers.data, numpy.asarray(mask.data))
        used = addresses[on]
        if not used.size:
            return TensorHandle(addresses, pointers.dtype), []
        low, high = int(used.min()), int(used.max())
        region = self._region(low)
        if (
            region
            and region.start <= low <= high <= region.start + region.nbytes - size
            and not numpy.bitwise_or.reduce(used) % size
        ):
            real = addresses - (region.start - region.real)
            parts: list[tuple[Region, Array | slice]] = [(region, slice(None))]
        else:  # a fault, unless the lanes point into several tensors
            self._inspect(addresses, on, size, access)
            real, windows = self.to_real(addresses), _window(used)
            parts = [(self._regions[w - 1], windows == w) for w in numpy.unique(windows).tolist()]
        spans = []
        for region, lanes in parts:
            spans.append(Span(region, (used[lanes] - region.start).view(numpy.int64), size, lanes))
            if region.unnamed is not None and access != "load":
                launches.reach(region.unnamed)
        return TensorHandle(real, pointers.dtype), spans

    def to_real(self, addresses: Array) -> Array:
        shifts = numpy.array([0, *(r.start - r.real for r in self._regions), 0], numpy.uint64)
        return addresses - shifts[numpy.minimum(_window(addresses), len(shifts) - 1)]

    def from_real(self, addresses: Array) -> Array:
        """Place addresses that came as numbers, as in a table of `data_ptr()`s."""
        placed = numpy.zeros_like(addresses)
        for look_further in (False, True):
            if look_further and (lost := addresses[(placed == 0) & (addresses != 0)]).size:
                for x in self._every_tensor:
                    storage = x.untyped_storage()
                    inside = lost - numpy.uint64(storage.data_ptr()) < storage.nbytes()
                    if inside.any():
                        self._add(f"a tensor of shape {tuple(x.shape)}", x).unnamed = x
                        lost = lost[~inside]
            for region in self._regions:
                inside = addresses - numpy.uint64(region.real) < region.nbytes
                placed[inside] = addresses[inside] + (region.start - region.real)
        return placed

    @functools.cached_property
    def _every_tensor(self) -> list[torch.Tensor]:
        """List the likeliest owner of an address first.

        Every call's inputs are carved from the same buffer, and an earlier call's may live on, so
        the latest leads. Of other tensors the largest does. Raw bytes come last, the smallest
        first: a larger one may be the block they were cut from.
        """
        found = (x for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter))
        dense = [x for x in found if x.device.type == "cpu" and x.layout == torch.strided]
        dense.sort(key=lambda x: x.untyped_storage().nbytes())
        raw = [x for x in dense if x.dtype == torch.uint8]
        typed = [x for x in reversed(dense) if x.dtype != torch.uint8]
        return sorted(typed + raw, key=carved_at, reverse=True)

    def _add(self, name: str, x: torch.Tensor) -> Region:
        storage = x.untyped_storage()
        real = storage.data_ptr()
        start = (2**12 + len(self._regions) + 1 << _WINDOW) + 2 ** (_WINDOW - 1) + real % 4096
        origin = start + int(x.storage_offset()) * x.element_size()
        self._regions.append(Region(name, real, start, storage.nbytes(), origin))
        return self._regions[-1]

    def _region(self, address: int) -> Region | None:
        index = (address >> _WINDOW) - 2**12 - 1
        return self._regions[index] if 0 <= index < len(self._regions) else None

    def _inspect(self, addresses: Array, on: Array, size: int, access: str) -> None:
        starts = numpy.array([0, *(r.start for r in self._regions), 0], numpy.uint64)
        lengths = numpy.array([0, *(r.nbytes for r in self._regions), 0], numpy.int64)
        window = numpy.minimum(_window(addresses), len(starts) - 1)
        offsets = (addresses - starts[window]).view(numpy.int64)
        if (outside := on & ((offsets < 0) | (offsets > lengths[window] - size))).any():
            raise KernelFault("out_of_bounds", self._explain(addresses, outside, size, access))
        if (crooked := on & (addresses % size != 0)).any():
            raise KernelFault(
                "misaligned_access",
                f"A {access} of {size}-byte elements at an address that is no multiple of {size}, "
                f"in {_lanes(crooked)}.",
            )

    def _explain(self, addresses: Array, outside: Array, size: int, access: str) -> str:
        first, last = map(int, addresses[outside][[0, -1]])
        if not (region := self._region(first)):
            return f"Out-of-bounds {access}, in {_lanes(outside)}: the pointer is to no tensor."
        low, high = region.start - region.origin, region.start + region.nbytes - region.origin
        reached = dict.fromkeys(f"[{(end - region.origin) // size}]" for end in (first, last))
        valid = f"[{low // size}] to [{high // size - 1}]" if region.nbytes else "empty"
        return (
            f"Out-of-bounds {access} at {region.name}{' to '.join(reached)}, in {_lanes(outside)}. "
            f"The tensor's storage is {valid}. {_ADVICE[access]} If it has one, check the offsets."
        )


def _window(addresses: Array) -> Array:
    return (addresses >> _WINDOW) - numpy.uint64(2**12)


def _lanes(chosen: Array) -> str:
    if chosen.size == 1:
        return "its one lane"
    ends = numpy.argwhere(chosen)[[0, -1]].tolist()
    names = dict.fromkeys(str(tuple(lane) if len(lane) > 1 else lane[0]) for lane in ends)
    return f"{chosen.sum()} of {chosen.size} lanes ({' to '.join(names)})"
