"""Hand a launch to a built program and read its reports. runtime/main.cpp is the other end."""

import ctypes
import io
import json
import os
import struct
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness_min.backends.arguments import Geometry, Parameter
from harness_min.backends.errors import KernelFault, SetupError

Record = dict[str, Any]

# A GPU aligns allocations to 256 bytes or more, and torch's CPU allocator to this many. So a
# storage is placed on a GPU's boundary, plus whatever it is off by here.
_HOST_ALIGNMENT = 64


@dataclass(frozen=True)
class Request:
    kernel: str
    geometry: Geometry
    parameters: Sequence[Parameter]
    packed: Sequence[bytes]
    values: Sequence[Any]

    def spans(self) -> list[range]:
        """The addresses of the tensors' storages, with those that overlap joined."""
        storages = [x.untyped_storage() for x in self.values if isinstance(x, torch.Tensor)]
        spans: list[range] = []
        for start, size in sorted({(s.data_ptr(), s.nbytes()) for s in storages}):
            if spans and start < spans[-1].stop:
                spans[-1] = range(spans[-1].start, max(spans[-1].stop, start + size))
            else:
                spans.append(range(start, start + size))
        return spans

    def span_of(self, value: Any) -> int | None:
        if not isinstance(value, torch.Tensor):
            return None
        start = value.untyped_storage().data_ptr()
        return max(n for n, span in enumerate(self.spans()) if span.start <= start)

    def encode(self, entry: int, lockstep: bool, modelling: bool) -> list[bytes]:
        shape, spans = self.geometry, self.spans()
        parts = [_numbers(entry + 1, *shape.grid, *shape.block, shape.shared_bytes)]
        parts.append(_numbers(lockstep, modelling, len(spans)))
        for span in spans:
            parts += [_numbers(span.start % _HOST_ALIGNMENT, len(span)), _read(span)]
        parts.append(_numbers(len(self.packed)))
        for value, data in zip(self.values, self.packed, strict=True):
            if (number := self.span_of(value)) is None or not value.data_ptr():
                parts += [_numbers(0, len(data)), data]
            else:
                parts.append(_numbers(number + 1, 8, value.data_ptr() - spans[number].start))
        return parts

    def write_back(self, records: Sequence[Record]) -> None:
        spans = self.spans()
        for record in records:
            # An input may be mapped read-only, so only what changed is written.
            if "tensor" in record and record["data"] != _read(span := spans[record["tensor"]]):
                ctypes.memmove(span.start, record["data"], len(span))


def run(program: str, variables: dict[int, bytes], launch: Sequence[bytes] = ()) -> list[Record]:
    """Run the program and return its records. With no launch, it only lists its variables."""
    parts = [_numbers(os.getpid(), len(variables))]
    for number, data in variables.items():
        parts += [_numbers(number), data]
    try:
        request = b"".join([*parts, *(launch or [_numbers(0)])])
        done = subprocess.run([program], input=request, capture_output=True)
    except OSError as error:
        raise SetupError(
            f"Cannot run {program}: {error.strerror}. "
            "Set HARNESS_MIN_CACHE to a folder that allows programs to run."
        ) from error
    sys.stdout.write(done.stderr.decode(errors="replace"))
    if done.returncode == -9:
        raise MemoryError("The system ended the CPU runner, most likely for lack of memory.")
    if done.returncode:
        raise KernelFault("crash", f"The kernel crashed the CPU runner ({done.returncode}).")
    stream, records = io.BytesIO(done.stdout), []
    while line := stream.readline():
        records.append(record := json.loads(line))
        if "bytes" in record:
            record["data"] = stream.read(record["bytes"])
    return records


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}Q", *numbers)


def _read(span: range) -> bytes:
    return bytes((ctypes.c_char * len(span)).from_address(span.start)) if span else b""
