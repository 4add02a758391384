"""Memory that the judge owns and a worker can see: CUDA IPC on a GPU, or else a mapped file."""

import contextlib
import ctypes
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from harness_min.backends import driver
from harness_min.backends.errors import KernelError
from harness_min.backends.tensors import View, carve, put_together, take_apart

GUARD = 4096  # bytes before and after each tensor
GUARD_BYTE = 0xFF  # NaN in every float type, so a stray read spoils the result
_IPC_HANDLE_BYTES = 64


@dataclass(frozen=True)
class Handle:
    """What a worker needs to open a buffer."""

    nbytes: int
    ipc: bytes | None = None
    file: str | None = None
    pointer: int = 0  # for a side in the judge's own process, which IPC would refuse
    owner: int = field(default_factory=os.getpid)

    def open(self, device: torch.device) -> torch.Tensor:
        if self.file:
            return torch.from_file(self.file, shared=True, size=self.nbytes, dtype=torch.uint8)
        if self.owner == os.getpid():
            return _wrap(self.pointer, self.nbytes, device)
        driver.enter(device.index)
        handle = driver.api().CUipcMemHandle()
        ctypes.memmove(handle.getPtr(), self.ipc or b"", _IPC_HANDLE_BYTES)
        return _wrap(driver.call("cuIpcOpenMemHandle", handle, 1), self.nbytes, device)


@dataclass(frozen=True)
class Slot:
    """The place of one flat row of numbers in a buffer."""

    start: int
    nbytes: int
    dtype: torch.dtype

    def row(self, raw: torch.Tensor) -> torch.Tensor:
        return carve(raw, self.start, self.nbytes, self.dtype)

    def guards(self, raw: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        end = self.start + self.nbytes
        return raw[self.start - GUARD : self.start], raw[end : end + GUARD]


@dataclass(frozen=True)
class Parcel:
    """Tensors in a buffer, as a worker is told of them."""

    handle: Handle
    slots: list[Slot]
    layout: Any  # see take_apart

    def rows(self, raw: torch.Tensor) -> list[torch.Tensor]:
        return [slot.row(raw) for slot in self.slots]

    def unpack(self, raw: torch.Tensor, made: dict[View, torch.Tensor] | None = None) -> Any:
        return put_together(self.rows(raw), self.layout, made)


class Buffer:
    """A growing block. Close it only after the workers that opened it have ended."""

    def __init__(self, device: torch.device, folder: Path) -> None:
        self._device, self._folder = device, folder
        declined = torch.version.hip or os.environ.get("HARNESS_MIN_IPC") == "0"
        self._ipc = device.type == "cuda" and not declined
        self._pointers: list[object] = []
        self.handle, self.raw = Handle(0), torch.empty(0, dtype=torch.uint8)
        self.warning = ""  # if CUDA IPC was wanted, and could not be had

    def write(self, values: Any) -> Parcel:
        """Copy in the tensors of a nest of lists and dicts, each between two guards."""
        rows, layout = take_apart(values)
        slots = self._lay_out(rows)
        for slot, row in zip(slots, rows, strict=True):
            slot.row(self.raw).copy_(row)
            for guard in slot.guards(self.raw):
                guard.fill_(GUARD_BYTE)
        self._synchronize()
        return Parcel(self.handle, slots, layout)

    def reserve(self, forms: Mapping[str, tuple[Sequence[int], torch.dtype]]) -> Parcel:
        """Make room for a worker to write tensors of these shapes and dtypes."""
        blanks = {
            name: torch.empty(shape, dtype=dtype, device="meta")
            for name, (shape, dtype) in forms.items()
        }
        rows, layout = take_apart(blanks)
        slots = self._lay_out(rows)
        self.raw.fill_(GUARD_BYTE)  # or one worker could pass on what another wrote
        self._synchronize()
        return Parcel(self.handle, slots, layout)

    def read(self, parcel: Parcel) -> list[torch.Tensor]:
        """Return a parcel's rows as they are now."""
        return [row.to(self._device) for row in parcel.rows(self.raw)]

    def overrun(self, parcel: Parcel) -> int | None:
        """Return the number of the first row whose guards were written to."""
        for number, slot in enumerate(parcel.slots):
            if any((guard != GUARD_BYTE).any() for guard in slot.guards(self.raw)):
                return number
        return None

    def close(self) -> None:
        self.raw = torch.empty(0, dtype=torch.uint8)
        while self._pointers:
            with contextlib.suppress(KernelError):  # a failed reference may have cost the context
                driver.call("cuMemFree", self._pointers.pop())

    def _lay_out(self, rows: Sequence[torch.Tensor]) -> list[Slot]:
        slots, end = [], 0
        for row in rows:
            slots.append(Slot(end + GUARD, row.nbytes, row.dtype))
            end = -(-(end + 2 * GUARD + row.nbytes) // GUARD) * GUARD
        if max(end, GUARD) > self.handle.nbytes:
            if self._ipc:
                torch.cuda.empty_cache()  # the driver cannot use what torch has cached
            self._allocate(max(end, 2**21))
        return slots

    def _synchronize(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)

    def _allocate(self, nbytes: int) -> None:
        if self._ipc:
            # Not from torch's allocator, which would share a whole segment, answers and all.
            try:
                driver.enter(self._device.index)
                self._pointers.append(pointer := driver.call("cuMemAlloc", nbytes))
                shared = driver.call("cuIpcGetMemHandle", pointer)
                handle = ctypes.string_at(shared.getPtr(), _IPC_HANDLE_BYTES)
                self.handle = Handle(nbytes, ipc=handle, pointer=int(pointer))
                self.raw = self.handle.open(self._device)
                return
            except KernelError as error:
                self._ipc = False
                self.warning = (
                    f"CUDA IPC does not work here: {error} Tensors went through a mapped file, "
                    "which is slower. Set HARNESS_MIN_IPC=0 to choose that, and drop this warning."
                )
        file = self._folder / uuid.uuid4().hex
        with file.open("wb") as stream:
            stream.truncate(nbytes)
        self.handle = Handle(nbytes, file=str(file))
        self.raw = self.handle.open(self._device)


def _wrap(pointer: int, nbytes: int, device: torch.device) -> torch.Tensor:
    interface = {"shape": (nbytes,), "typestr": "|u1", "data": (int(pointer), False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=device)
