"""CUDA C++ kernels from Python, with no binding code.

    lib = cuda.compile(source)
    lib.scale[blocks, threads](x, out, 2.0, n)

The launch runs on the GPU for CUDA tensors, and on the CPU runner for CPU tensors.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch

from harness_min.backends import launches, nvrtc, stand_in, swallowed
from harness_min.backends.arguments import Geometry, Parameter, pack, tensors_in
from harness_min.backends.cpu import CpuProgram, model_memory
from harness_min.backends.driver import GpuProgram
from harness_min.backends.errors import LaunchError
from harness_min.backends.source import Source
from harness_min.backends.tensor_map import tensor_map

__all__ = ["Kernel", "Library", "compile", "model_memory", "tensor_map"]


class Program(Protocol):
    """A source built for one device."""

    def parameters(self, kernel: str) -> tuple[Parameter, ...]: ...

    def launch(
        self, kernel: str, geometry: Geometry, packed: Sequence[bytes], values: Sequence[Any]
    ) -> None: ...

    def set_constant(self, name: str, data: bytes) -> None: ...


def compile(source: str | Path, options: Sequence[str] = ()) -> "Library":
    """Build CUDA C++ text, or the file at a Path, and return its kernels.

    `options` are NVRTC's, such as "-DTILE=32" or "--use_fast_math". Builds are cached by source,
    options and architecture. Raises BuildError, which names the line in your file.
    """
    if isinstance(options, str):
        raise TypeError(f"options is a list, such as [{options!r}].")
    caller = sys._getframe(1)
    with swallowed.building():
        return Library(Source.of(source, tuple(options), caller))


class Library:
    """The kernels of one source: `lib.name`, or `lib["name<float, 4>"]` for a template."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._programs: dict[torch.device, Program] = {}
        self._constants: dict[str, bytes] = {}
        if _default_device().type == "cpu" and nvrtc.version():
            nvrtc.build(source, nvrtc.DEFAULT_ARCH)
        else:
            self._program(_default_device())

    def __getattr__(self, name: str) -> "Kernel":
        if name.startswith("__"):
            raise AttributeError(name)
        return Kernel(self, name)

    def __getitem__(self, name: str) -> "Kernel":
        return Kernel(self, name)

    def __deepcopy__(self, memo: object) -> "Library":
        return self  # a module that holds a library can be copied; loaded code cannot

    def set_constant(self, name: str, values: torch.Tensor) -> None:
        """Copy a tensor into a `__constant__` variable, for every later launch."""
        if not isinstance(values, torch.Tensor):
            raise LaunchError(f"{name} is set from a tensor, not from {type(values).__name__}.")
        data = values.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
        for program in self._programs.values():
            program.set_constant(name, data)
        self._constants[name] = data

    def _program(self, device: torch.device) -> Program:
        if (program := self._programs.get(device)) is None:
            if device.type == "cuda":
                program = GpuProgram(self._source, device.index)
            elif device.type == "cpu":
                program = CpuProgram(self._source)
            else:
                raise LaunchError(f"CUDA kernels take CUDA or CPU tensors, not {device.type} ones.")
            for name, data in self._constants.items():
                program.set_constant(name, data)
            self._programs[device] = program
        return program


class Kernel:
    """One kernel. `kernel[blocks, threads, shared_bytes](*arguments)` launches it."""

    def __init__(self, library: Library, name: str) -> None:
        self._library, self.name = library, name

    def __call__(self, *values: Any) -> None:
        raise LaunchError(f"Give the launch a shape: {self.name}[blocks, threads](...).")

    def __getitem__(self, items: Any) -> Callable[..., None]:
        geometry = Geometry.of(items)

        def launch(*values: Any) -> None:
            if torch.compiler.is_compiling():  # Dynamo cannot trace a launch, so end its graph here
                torch.compiler.disable(launch)(*values)
                return
            tensors = tensors_in(values)
            device = tensors[0].device if tensors else _default_device()
            for tensor in tensors[1:]:
                if tensor.device != device:
                    names = " and ".join(sorted({str(x.device) for x in tensors}))
                    raise LaunchError(f"{self.name} was given tensors on {names}; use one device.")
            if stand_in.installed() and any(map(stand_in.on_host, tensors)):
                raise LaunchError(
                    f"{self.name} was given a tensor made with no device, which a GPU cannot "
                    "reach. Pass device=x.device, or use torch.empty_like(x)."
                )
            program = self._library._program(device)
            with launches.announce(self.name, tensors):
                packed = pack(self.name, program.parameters(self.name), values)
                program.launch(self.name, geometry, packed, values)

        return launch


def _default_device() -> torch.device:
    if torch.cuda.is_available() and not torch.version.hip:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")
