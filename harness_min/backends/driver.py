"""Load and launch NVRTC's builds through the CUDA driver, on torch's current stream."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from harness_min.backends import internals, nvrtc
from harness_min.backends.arguments import Blob, Geometry, Parameter, parameters
from harness_min.backends.device_code import require_standalone
from harness_min.backends.errors import LaunchError, SetupError, Unsupported
from harness_min.backends.source import Source

_STATIC_SHARED_LIMIT = 48 * 1024

# (name, registers, bytes of local memory per thread) of each kernel, for profiles
loaded_kernels: set[tuple[str, int, int]] = set()


@functools.cache
def api() -> Any:
    if torch.version.hip:
        raise Unsupported("CUDA C++ needs an NVIDIA GPU. On this one, use Triton, or --device cpu.")
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise SetupError(f"cuda-bindings is not installed. {nvrtc.install_advice()}") from error
    return driver


def call(function: str, *arguments: Any) -> Any:
    """Call the driver, and raise unless it succeeds."""
    status, *results = getattr(api(), function)(*arguments)
    if int(status):
        if status == api().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise torch.OutOfMemoryError(f"CUDA is out of memory in {function}.")
        meaning = api().cuGetErrorString(status)[1].decode()
        raise LaunchError(f"CUDA error in {function}: {meaning} ({status.name}).")
    return results[0] if len(results) == 1 else results


def enter(index: int) -> None:
    """Give this thread the device's context, which torch otherwise binds only when it needs it."""
    if not int(call("cuCtxGetCurrent") or 0) or int(call("cuCtxGetDevice")) != index:
        torch.cuda.synchronize(index)


def architecture(index: int) -> str:
    """Name the device's own target. From Hopper on, the "a" unlocks instructions such as wgmma."""
    major, minor = torch.cuda.get_device_capability(index)
    return f"sm_{major}{minor}{'a' if major >= 9 else ''}"


class _Launched(NamedTuple):
    """What a kernel's last checked launch found, so that the next need not ask the driver."""

    function: Any
    pointers: Any  # the type of an array with one for each argument
    shared_bytes: int  # the most that needs no more checks
    sizes: list[int]  # of the arguments, if one is a struct: no other's size can be wrong


class GpuProgram:
    """One source on one GPU. Each template instance is a module of its own."""

    def __init__(self, source: Source, index: int) -> None:
        api()
        self._source, self._index = source, index
        self._base = nvrtc.build(source, architecture(index))
        self._modules: dict[bytes, Any] = {}
        self._kernels: dict[str, tuple[Any, tuple[Parameter, ...]]] = {}
        self._constants: dict[str, bytes] = {}
        self._launched: dict[str, _Launched] = {}

    def parameters(self, kernel: str) -> tuple[Parameter, ...]:
        return self._kernel(kernel)[1]

    def launch(
        self, kernel: str, geometry: Geometry, packed: Sequence[bytes], values: Sequence[Any]
    ) -> None:
        """Once a kernel has been launched, the next launch usually needs one call of the driver."""
        if (last := self._launched.get(kernel)) and torch.cuda.current_device() == self._index:
            function, array, shared_bytes, sizes = last
            if geometry.shared_bytes <= shared_bytes and (
                not sizes or sizes == [*map(len, packed)]
            ):
                pointers, stream = array(*packed), internals.raw_stream(self._index)
                address = ctypes.addressof(pointers)
                if not api().cuLaunchKernel(function, *geometry.numbers, stream, address, 0)[0]:
                    return
        self._check_and_launch(kernel, geometry, packed, values)

    def _check_and_launch(
        self, kernel: str, geometry: Geometry, packed: Sequence[bytes], values: Sequence[Any]
    ) -> None:
        function, expected = self._kernel(kernel)
        pointers = (ctypes.c_char_p * len(packed))(*packed)
        stream, address = internals.raw_stream(self._index), ctypes.addressof(pointers)
        allowed = self._launched[kernel].shared_bytes if kernel in self._launched else 0
        with torch.cuda.device(self._index):
            enter(self._index)
            for position, value in enumerate(values):
                if isinstance(value, bytes | Blob):
                    size = call("cuFuncGetParamInfo", function, position)[1]
                    given = packed[position]
                    if size != len(given):
                        raise LaunchError(
                            f"{kernel}: parameter {expected[position].name} has {size} bytes, "
                            f"but {len(given)} were given."
                        )
            if geometry.shared_bytes > allowed:
                self._allow_shared(kernel, function, allowed := geometry.shared_bytes)
            try:
                call("cuLaunchKernel", function, *geometry.numbers, stream, address, 0)
            except LaunchError as error:
                raise LaunchError(
                    f"{kernel} did not launch with blocks of {geometry.block}; its registers and "
                    f"__launch_bounds__ allow {_attribute(function, 'MAX_THREADS_PER_BLOCK')} "
                    f"threads. {error}"
                ) from None
        has_struct = any(isinstance(value, bytes | Blob) for value in values)
        sizes = [*map(len, packed)] if has_struct else []
        self._launched[kernel] = _Launched(function, type(pointers), allowed, sizes)

    def set_constant(self, name: str, data: bytes) -> None:
        with torch.cuda.device(self._index):
            self._module(self._base)
            for module in self._modules.values():
                self._write(module, name, data)
        self._constants[name] = data

    def _write(self, module: Any, name: str, data: bytes) -> None:
        enter(self._index)
        try:
            address, size = call("cuModuleGetGlobal", module, name.encode())
        except LaunchError:
            raise LaunchError(f"The source has no __constant__ variable named {name}.") from None
        if len(data) > size:
            raise LaunchError(f"{name} holds {size} bytes, but {len(data)} were given.")
        call("cuMemcpyHtoDAsync", address, data, len(data), torch.cuda.current_stream().cuda_stream)

    def _allow_shared(self, kernel: str, function: Any, dynamic: int) -> None:
        total = dynamic + _attribute(function, "SHARED_SIZE_BYTES")
        if total <= _STATIC_SHARED_LIMIT:
            return
        limit = torch.cuda.get_device_properties(self._index).shared_memory_per_block_optin
        if total > limit:
            raise LaunchError(
                f"{kernel} asks for {total} bytes of shared memory; this GPU allows {limit}."
            )
        opt_in = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call("cuFuncSetAttribute", function, opt_in, dynamic)

    def _kernel(self, kernel: str) -> tuple[Any, tuple[Parameter, ...]]:
        if kernel not in self._kernels:
            build = self._base
            if kernel not in build.symbols:
                require_standalone(self._source, kernel)
                if "<" not in kernel:
                    raise no_such_kernel(kernel, list(build.symbols))
                build = nvrtc.build(self._source, architecture(self._index), [kernel])
            with torch.cuda.device(self._index):
                symbol = build.symbols[kernel].encode()
                function = call("cuModuleGetFunction", self._module(build), symbol)
            used = _attribute(function, "NUM_REGS"), _attribute(function, "LOCAL_SIZE_BYTES")
            loaded_kernels.add((kernel, *used))
            expected = parameters(kernel, build.signatures[kernel], self._source.text)
            self._kernels[kernel] = function, expected
        return self._kernels[kernel]

    def _module(self, build: nvrtc.Cubin) -> Any:
        enter(self._index)
        if build.cubin not in self._modules:
            self._modules[build.cubin] = call("cuModuleLoadData", build.cubin)
            for name, data in self._constants.items():
                self._write(self._modules[build.cubin], name, data)
        return self._modules[build.cubin]


def no_such_kernel(kernel: str, known: Sequence[str]) -> LaunchError:
    return LaunchError(
        f"The source has no kernel named {kernel}. It has: {', '.join(known) or 'none'}. "
        f'A template is launched by instance, as in lib["{kernel}<float>"].'
    )


def _attribute(function: Any, name: str) -> int:
    which = getattr(api().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
    return int(call("cuFuncGetAttribute", which, function))
