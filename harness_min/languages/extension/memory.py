"""The addresses that host code sees.

The GPU's memory gets made-up addresses, so host code that follows one crashes, as it would on a
real machine. A tensor on the host gets a copy in the host code's own process, kept in step.
"""

import itertools
import weakref
from dataclasses import dataclass
from typing import Protocol

import torch

from harness_min.backends import internals, stand_in
from harness_min.backends.cpu import wire
from harness_min.backends.errors import KernelFault, LaunchError, Unsupported

# An address is the tag, a slot, and 32 bits. A storage starts in the middle of its slot, so a
# pointer that strays by up to 2 GiB still tells which one it left.
_SLOTS, _MIDDLE = 2**16, 2**31
_KINDS = ["cudaMemcpyHostToHost", "cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost"]
_KINDS += ["cudaMemcpyDeviceToDevice", "cudaMemcpyDefault"]


class Process(Protocol):
    """The host code's own memory."""

    def allocate(self, size: int) -> int: ...
    def free(self, address: int) -> None: ...
    def read(self, address: int, size: int) -> bytes: ...
    def write(self, address: int, data: bytes) -> None: ...


@dataclass
class _Slot:
    storage: "weakref.ref[torch.UntypedStorage]"
    dtype: torch.dtype


@dataclass
class _Copy:
    storage: "weakref.ref[torch.UntypedStorage]"
    address: int
    is_owned: bool  # else from_blob was given the memory
    agreed: bytes  # what both sides held when they were last in step


def is_on_device(address: int) -> bool:
    return address >> 48 == wire.DEVICE_TAG


class Memory:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._slots: dict[int, _Slot] = {}
        self._numbers = itertools.cycle(range(_SLOTS))
        self._allocated: dict[int, torch.Tensor] = {}  # by cudaMalloc
        self._copies: list[_Copy] = []

    def address(self, x: torch.Tensor) -> int:
        """What data_ptr() gives."""
        if not x.numel():
            return 0
        storage = x.untyped_storage()
        offset = wire.address_of(x) - storage.data_ptr()
        if stand_in.on_host(x):
            return self._copy_of(storage).address + offset
        self._slots = {n: slot for n, slot in self._slots.items() if slot.storage() is not None}
        number = next((n for n, slot in self._slots.items() if slot.storage() is storage), None)
        if number is None:
            number = next(n for n in self._numbers if n not in self._slots)
        self._slots[number] = _Slot(weakref.ref(storage), x.dtype)
        return _start(number, storage) + offset

    def locate(self, address: int, item_size: int = 0) -> tuple[torch.Tensor, int]:
        """Give a flat tensor that starts as near to a device address as one can, and the bytes
        that are left over. With `item_size`, its elements have that size if any dtype has."""
        slot = self._slots.get(number := address >> 32 & _SLOTS - 1)
        if not slot or (storage := slot.storage()) is None:
            raise Unsupported(
                "The CPU runner cannot follow a pointer into memory that has been freed. On a GPU "
                "it may hold another tensor by now; keep the tensor in a variable while it is used."
            )
        dtype = slot.dtype
        if item_size and dtype == torch.uint8:
            dtype = {2: torch.int16, 4: torch.int32, 8: torch.int64}.get(item_size, dtype)
        offset, count = address - _start(number, storage), storage.nbytes() // dtype.itemsize
        first = offset // dtype.itemsize if 0 <= offset < storage.nbytes() else 0
        with internals.modes_disabled():
            flat = torch.empty(0, dtype=dtype, device="cpu").set_(
                storage, first, (count - first,), (1,)
            )
        return flat, offset - first * dtype.itemsize

    # CUDA's runtime. Device memory changes through torch, so that the judge can follow it.

    def malloc(self, size: int) -> int:
        if size < 0:
            raise LaunchError(f"cudaMalloc was asked for {size % 2**64:,} bytes.")
        x = torch.empty(size, dtype=torch.uint8, device="cpu")
        self._allocated[address := self.address(x)] = x
        return address

    def free(self, address: int) -> None:
        if address and self._allocated.pop(address, None) is None:
            raise Unsupported(
                "The CPU runner's cudaFree takes only what cudaMalloc returned, once."
            )

    def memset(self, address: int, byte: int, size: int) -> None:
        if size:
            span = self._span("cudaMemset", address, size)
            span.view(torch.uint8).fill_(byte) if byte else span.zero_()

    def memcpy(self, to: int, source: int, size: int, kind: int) -> None:
        """The driver goes by the addresses, whatever `kind` says, unless it is plainly wrong."""
        if not size:
            return
        actual = is_on_device(to) + 2 * is_on_device(source)
        if kind not in (actual, _KINDS.index("cudaMemcpyDefault")):
            raise Unsupported(
                f"A copy is {_KINDS[actual]} by its pointers but is called {_KINDS[kind]}, which "
                "CUDA leaves undefined. The CPU runner cannot say what a GPU would do."
            )
        if not is_on_device(to):
            self._process.write(to, self.fetch(source, size))
        elif is_on_device(source):
            target, values = (self._span("cudaMemcpy", at, size) for at in (to, source))
            if target.dtype != values.dtype:
                target, values = target.view(torch.uint8), values.view(torch.uint8)
            target.copy_(values)
        else:
            target = self._span("cudaMemcpy", to, size)
            target.copy_(_tensor_of(self.fetch(source, size)).view(target.dtype))

    def fetch(self, address: int, size: int) -> bytes:
        if not is_on_device(address):
            return self._process.read(address, size)
        start = wire.address_of(self._span("cudaMemcpy", address, size))
        return wire.read(range(start, start + size))

    def deposit(self, address: int, data: bytes) -> None:
        if is_on_device(address):
            self._span("cudaMemcpy", address, len(data)).view(torch.uint8).copy_(_tensor_of(data))
        else:
            self._process.write(address, data)

    def _span(self, call: str, address: int, size: int) -> torch.Tensor:
        if not is_on_device(address):
            raise LaunchError(f"{call} was given a pointer that is not to the GPU's memory.")
        flat, rest = self.locate(address)
        if not 0 <= rest <= rest + size <= flat.nbytes:
            raise KernelFault(
                "out_of_bounds",
                f"{call} covers {size:,} bytes, from a pointer that has "
                f"{max(flat.nbytes - rest, 0) * (rest >= 0):,} left in its allocation.",
            )
        if rest or size % flat.element_size():
            return flat.view(torch.uint8)[rest : rest + size]
        return flat[: size // flat.element_size()]

    # Tensors on the host

    def from_blob(
        self,
        address: int,
        sizes: list[int],
        strides: list[int],
        dtype: torch.dtype,
        to: torch.device,
    ) -> torch.Tensor:
        if is_on_device(address) != (to.type == "cuda"):
            raise RuntimeError(f"from_blob was given a pointer that is not to {to.type} memory.")
        strides = strides or list(torch.empty(sizes, device="meta").stride())
        count = all(sizes) * (
            1 + sum((n - 1) * step for n, step in zip(sizes, strides, strict=True))
        )
        if is_on_device(address):
            flat = self._span("from_blob", address, count * dtype.itemsize)
            return flat.view(torch.uint8).view(dtype).as_strided(sizes, strides)
        data = self._process.read(address, count * dtype.itemsize)
        x = _tensor_of(data).view(dtype).as_strided(sizes, strides)
        self._copies.append(_Copy(weakref.ref(x.untyped_storage()), address, False, data))
        stand_in.put_on_host(x)
        return x

    def _copy_of(self, storage: torch.UntypedStorage) -> _Copy:
        known = (
            c for c in self._copies if c.storage() is storage and len(c.agreed) == len(storage)
        )
        if not (copy := next(known, None)):
            copy = _Copy(weakref.ref(storage), self._process.allocate(len(storage)), True, b"")
            self._process.write(copy.address, data := wire.read(_addresses(storage)))
            copy.agreed = data
            self._copies.append(copy)
        return copy

    def pull(self) -> None:
        """Take over what host code has written."""
        for copy, storage in self._living_copies():
            if (data := self._process.read(copy.address, len(copy.agreed))) != copy.agreed:
                wire.write(_addresses(storage), data)
                copy.agreed = data

    def push(self) -> None:
        """Hand over what torch has written."""
        for copy, storage in self._living_copies():
            if (data := wire.read(_addresses(storage))) != copy.agreed:
                self._process.write(copy.address, data)
                copy.agreed = data

    def _living_copies(self) -> list[tuple[_Copy, torch.UntypedStorage]]:
        living = []
        for copy in self._copies:
            if (storage := copy.storage()) is not None and len(storage) == len(copy.agreed):
                living.append((copy, storage))
            elif copy.is_owned:
                self._process.free(copy.address)
        self._copies = [copy for copy, _ in living]
        return living


def _start(slot: int, storage: torch.UntypedStorage) -> int:
    return wire.DEVICE_TAG << 48 | slot << 32 | _MIDDLE + storage.data_ptr() % wire.HOST_ALIGNMENT


def _addresses(storage: torch.UntypedStorage) -> range:
    return range(storage.data_ptr(), storage.data_ptr() + len(storage))


def _tensor_of(data: bytes) -> torch.Tensor:
    with internals.modes_disabled():
        x = torch.empty(len(data), dtype=torch.uint8, device="cpu")
    wire.write(_addresses(x.untyped_storage()), data)
    return x
