"""One source on the CPU."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from harness_min.backends.arguments import Geometry, Parameter, parameters
from harness_min.backends.cpu import findings, model, toolchain, wire
from harness_min.backends.cpu.places import Places
from harness_min.backends.driver import no_such_kernel
from harness_min.backends.errors import LaunchError, Unsupported
from harness_min.backends.source import Source

_MAX_BLOCKS = 2**31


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
        if geometry.shared_bytes > findings.SHARED_LIMIT:
            raise findings.too_much_shared(kernel, geometry.shared_bytes)
        if (blocks := math.prod(geometry.grid)) > _MAX_BLOCKS:
            raise Unsupported(f"A grid of {blocks:,} blocks is too large to run on a CPU.")
        module = self._module_of(kernel)
        module.run(wire.Request(kernel, geometry, module.parameters[kernel], packed, values))

    def set_constant(self, name: str, data: bytes) -> None:
        for module in self._modules.values():
            module.write(name, data)
        self._constants[name] = data

    def _module_of(self, kernel: str) -> "_Module":
        base = self._module(None)
        if kernel in base.parameters:
            return base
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


class _Module:
    """A build, and the contents of its `__constant__` and `__device__` variables."""

    def __init__(self, source: Source, build: toolchain.Executable) -> None:
        self._build = build
        self._places = Places(source, build.places)
        self._variables: dict[int, bytes] = {}
        self._numbers: dict[str, int] = {}
        self.parameters = {
            name: parameters(name, signature, source.text)
            for name, signature in build.signatures.items()
        }

    def write(self, name: str, data: bytes) -> None:
        if not self._numbers:
            self._keep_variables(wire.run(self._build.program, {}))
        if name not in self._numbers:
            raise LaunchError(f"The source has no __constant__ variable named {name}.")
        old = self._variables[self._numbers[name]]
        if len(data) > len(old):
            raise LaunchError(f"{name} holds {len(old)} bytes, but {len(data)} were given.")
        self._variables[self._numbers[name]] = data + old[len(data) :]

    def run(self, launch: wire.Request) -> None:
        reports = model.listening()
        entry = list(self.parameters).index(launch.kernel)
        request = launch.encode(entry, self._build.needs_lockstep or bool(reports), bool(reports))
        records = wire.run(self._build.program, self._variables, request)
        if "stop" in records[-1]:
            raise findings.error(records, launch, self._places)
        launch.write_back(records)
        self._keep_variables(records)
        for report in reports:
            report.add(launch.kernel, [r for r in records if "site" in r], self._places)

    def _keep_variables(self, records: Sequence[wire.Record]) -> None:
        for record in records:
            if "variable" in record:
                self._numbers[record["name"]] = record["variable"]
                self._variables[record["variable"]] = record["data"]
