"""What host code may ask of Python. Each public method answers the message of its name."""

import struct
from typing import Any

import torch

from harness_min.backends import launches, stand_in
from harness_min.backends.arguments import Geometry, Parameter
from harness_min.backends.cpu import rejections, wire
from harness_min.backends.cpu.loaded import Loaded
from harness_min.backends.errors import KernelFault, LaunchError
from harness_min.languages.extension import operators
from harness_min.languages.extension.memory import Memory, is_on_device

# A pointer into the host's memory is given this value, which no kernel can follow either.
_HOST_POINTER = (wire.DEVICE_TAG - 1) << 48
_GPU = torch.device("cuda", 0)


class Services:
    def __init__(self, program: Loaded, memory: Memory) -> None:
        self._program, self._memory = program, memory
        self.operator = operators.call
        self.address, self.from_blob = memory.address, memory.from_blob
        self.malloc, self.free = memory.malloc, memory.free
        self.memset, self.memcpy = memory.memset, memory.memcpy

    # Tensors

    def ask(self, x: torch.Tensor | torch.dtype | None, name: str, *arguments: Any) -> Any:
        found = getattr(_defined(x), name)
        return found(*arguments) if callable(found) else found

    def device(self, x: torch.Tensor | str | None) -> torch.device:
        if isinstance(x, str):
            return torch.device(x)
        return torch.device("cpu") if stand_in.on_host(_defined(x)) else _GPU

    def is_contiguous(self, x: torch.Tensor, memory_format: torch.memory_format) -> bool:
        return x.is_contiguous(memory_format=memory_format)

    def is_same(self, x: torch.Tensor | None, y: torch.Tensor | None) -> bool:
        return x is y

    def index(self, x: torch.Tensor, indices: list[Any], *values: Any) -> torch.Tensor:
        if values:
            x[tuple(indices)] = values[0]
            return x
        part = x[tuple(indices)]
        if stand_in.on_host(x):
            stand_in.put_on_host(part)
        return part

    def tensor(
        self, numbers: Any, dtype: torch.dtype | None, device: torch.device | None
    ) -> torch.Tensor:
        x = torch.tensor(numbers, dtype=dtype, device="cpu")
        if not device or device.type == "cpu":
            stand_in.put_on_host(x)
        return x

    def grad_mode(self, enabled: bool) -> bool:
        before = torch.is_grad_enabled()
        torch.set_grad_enabled(enabled)
        return before

    def pack(self, *items: Any) -> tuple[Any, ...]:
        return items

    def join(self, *parts: Any) -> str:
        return "".join(f"{part:g}" if isinstance(part, float) else str(part) for part in parts)

    def unsupported(self, construct: str) -> None:
        raise rejections.refusal(construct, "")

    # The GPU

    def property(self, name: str) -> Any:
        return getattr(stand_in.PROPERTIES, name)

    def to_symbol(self, symbol: list[int], source: int, size: int) -> None:
        self._variable(symbol, size)[:] = self._memory.fetch(source, size)

    def from_symbol(self, symbol: list[int], to: int, size: int) -> None:
        self._memory.deposit(to, bytes(self._variable(symbol, size)))

    def _variable(self, symbol: list[int], size: int) -> memoryview:
        number, offset = symbol
        if number < 0:
            raise LaunchError("A symbol is a __constant__ or __device__ variable, given by itself.")
        variable = memoryview(self._program.variable(number))
        if not 0 <= offset <= offset + size <= len(variable):
            raise LaunchError(
                f"A copy of {size:,} bytes at offset {offset:,} does not fit its symbol, which has "
                f"{len(variable):,}."
            )
        return variable[offset : offset + size]

    def launch(
        self,
        kernel: str,
        parameter_names: str,
        grid: list[int],
        block: list[int],
        shared_bytes: int,
        allowed_bytes: int | None,
        packed: list[bytes],
        pointee_sizes: list[int],
    ) -> None:
        """The first of `packed` tells the program which kernel to run; the arguments follow."""
        try:
            geometry = Geometry.of((grid, block, shared_bytes))
        except LaunchError as error:
            raise LaunchError(f"{kernel} did not launch. {error}") from None
        limit = stand_in.PROPERTIES.shared_memory_per_block
        if shared_bytes > (limit if allowed_bytes is None else allowed_bytes):
            raise LaunchError(
                f"{kernel} did not launch with {shared_bytes} bytes of dynamic shared memory. "
                f"Over {limit} must be allowed first, with cudaFuncSetAttribute."
            )
        names = parameter_names.split(",")
        names += names[-1:] * (len(pointee_sizes) - len(names))  # the last may be a pack
        pointers: list[wire.Pointer] = []

        on_host = []
        for i, (name, pointee_size) in enumerate(zip(names, pointee_sizes, strict=False), 1):
            found = self._pointers_in(packed[i], name, i, pointee_size)
            pointers += found
            if pointee_size and not found and any(packed[i]):
                packed[i] = struct.pack("Q", _HOST_POINTER)
                on_host.append(name)
        parameters = [Parameter("", name) for name in ["", *names]]
        request = wire.Request(kernel, geometry, parameters, packed, [None] * len(packed), pointers)
        with launches.announce(kernel, [pointer.tensor for pointer in pointers]):
            try:
                self._program.run(request, entry=0)
            except KernelFault as fault:
                if not on_host or f"address {_HOST_POINTER >> 40:#x}" not in str(fault):
                    raise
                raise KernelFault(
                    fault.reason,
                    f"{fault}\n{' and '.join(on_host)}: a pointer into the host's memory, which a "
                    "GPU cannot reach. Make tensors with x.options(), and pass sizes by value.",
                ) from None

    def _pointers_in(
        self, data: bytes, name: str, argument: int, pointee_size: int
    ) -> list[wire.Pointer]:
        """Device addresses are plain to see, so those in a struct or a lambda are found too."""
        found = []
        for i, word in enumerate(memoryview(data[: len(data) // 8 * 8]).cast("Q")):
            if is_on_device(word):
                x, rest = self._memory.locate(word, pointee_size)
                found.append(wire.Pointer(name, x, argument, 8 * i, rest))
        return found


def _defined(x: Any) -> Any:
    if x is None:
        raise RuntimeError("A method was called on an undefined tensor.")
    return x
