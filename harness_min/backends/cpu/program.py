"""One source on the CPU."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from harness_min.backends.arguments import Geometry, Parameter, parameters
from harness_min.backends.cpu import rejections, toolchain, wire
from harness_min.backends.cpu.loaded import Loaded
from harness_min.backends.device_code import require_standalone
from harness_min.backends.driver import no_such_kernel
from harness_min.backends.errors import LaunchError, Unsupported
from harness_min.backends.source import Source


class CpuProgram:
    """As on a GPU, each template instance is a module of its own, with its own variables."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._modules: dict[str | None, _Module] = {}
        self._constants: dict[str, bytes] = {}
        with contextlib.suppress(Unsupported):  # that waits for a launch; a BuildError does not
            self._module(None)

    def parameters(self, kernel: str) -> tuple[Parameter, ...]:
        return self._module_of(kernel).parameters[kernel]

    def launch(
        self, kernel: str, geometry: Geometry, packed: Sequence[bytes], values: Sequence[Any]
    ) -> None:
        module = self._module_of(kernel)
        expected = module.parameters[kernel]
        pointers = [
            wire.Pointer(parameter.name, x, position)
            for position, (parameter, x) in enumerate(zip(expected, values, strict=True))
            if isinstance(x, torch.Tensor) and x.data_ptr()
        ]
        request = wire.Request(kernel, geometry, expected, packed, values, pointers)
        module.run(request, entry=list(module.parameters).index(kernel))

    def set_constant(self, name: str, data: bytes) -> None:
        for module in self._modules.values():
            module.write(name, data)
        self._constants[name] = data

    def _module_of(self, kernel: str) -> "_Module":
        base = self._module(None)
        if kernel in base.parameters:
            return base
        if construct := base.left_out.get(kernel.partition("<")[0].rpartition("::")[2]):
            raise rejections.refusal(construct, "")
        require_standalone(self._source, kernel)
        if "<" not in kernel:
            raise no_such_kernel(kernel, list(base.parameters))
        return self._module(kernel)

    def _module(self, instance: str | None) -> "_Module":
        if instance not in self._modules:
            module = _Module(self._source, toolchain.build(self._source, instance))
            for name, data in self._constants.items():
                module.write(name, data)
            self._modules[instance] = module
        return self._modules[instance]


class _Module(Loaded):
    def __init__(self, source: Source, build: toolchain.Executable) -> None:
        super().__init__(source, build)
        self.left_out = build.left_out
        self.parameters = {
            name: parameters(name, signature, source.text)
            for name, signature in build.signatures.items()
        }

    def write(self, name: str, data: bytes) -> None:
        if (number := self.variable_named(name)) is None:
            raise LaunchError(f"The source has no __constant__ variable named {name}.")
        if len(data) > len(variable := self.variable(number)):
            raise LaunchError(f"{name} holds {len(variable)} bytes, but {len(data)} were given.")
        variable[: len(data)] = data
